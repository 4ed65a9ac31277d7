//! Typed keyspaces, and the bytes that they store.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use seekless::typed::{Key, TypedBounds, TypedKeyspace};
use seekless::{Db, Error, Expiry, Result};
use seekless_tests::{Outcome, Scratch, assert_fails, quick_or_long, small_buffer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Person {
    name: String,
    age: u8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u16),
}

/// Asserts that the row is stored as these bytes, and that they read back as it.
#[track_caller]
fn assert_stored<K, V>(db: &Db, row: (K, V), key: &[u8], value: &[u8])
where
    K: Key + Debug + PartialEq,
    V: Serialize + DeserializeOwned + Debug + PartialEq,
{
    let typed = db.typed::<K, V>();
    db.clear().unwrap();
    typed.put(&row.0, &row.1).unwrap();
    assert_eq!(db.first().unwrap(), Some((key.into(), value.into())));
    assert_eq!(typed.scan(..).next().unwrap().unwrap(), row);
}

/// These bytes are the stored format. They may never change.
#[test]
fn the_encodings_are_as_documented() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    assert_stored(&db, (1u8, ()), b"\x01", b"\xc0");
    assert_stored(&db, (258u16, true), b"\x01\x02", b"\xc3");
    assert_stored(&db, (258u32, 7u64), b"\0\0\x01\x02", b"\x07");
    assert_stored(&db, (258u64, -300i64), b"\0\0\0\0\0\0\x01\x02", b"\xd1\xfe\xd4");
    assert_stored(&db, (u128::MAX - 1, None::<u8>), &(u128::MAX - 1).to_be_bytes(), b"\xc0");
    assert_stored(&db, (-1i8, 1.5f64), b"\x7f", b"\xcb\x3f\xf8\0\0\0\0\0\0");
    assert_stored(&db, (-2i16, Shape::Point), b"\x7f\xfe", b"\xa5Point");
    assert_stored(&db, (1i32, Shape::Circle(3)), b"\x80\0\0\x01", b"\x81\xa6Circle\x03");
    assert_stored(&db, (i64::MIN, (1u8, 2u8)), &[0; 8], b"\x92\x01\x02");
    assert_stored(&db, (i128::MAX, vec![1u8, 200]), &[0xff; 16], b"\x92\x01\xcc\xc8");
    assert_stored(
        &db,
        ((false, true), 1u128),
        b"\x02\x03",
        &[&b"\xc4\x10"[..], &1u128.to_be_bytes()].concat(),
    );
    assert_stored(&db, ([0u8, 1], IpAddr::from([10, 0, 0, 1])), b"\0\x01", b"\xa810.0.0.1");
    assert_stored(&db, (vec![0u8, 1, 2], Some(1u8)), b"\x01\0\x01\x01\x02\0", b"\x01");
    let ada = Person { name: "Ada".into(), age: 36 };
    let key = (String::from("é\0"), 7u16);
    assert_stored(&db, (key, ada), b"\xc3\xa9\x01\0\0\0\x07", b"\x82\xa4name\xa3Ada\xa3age\x24");
    Ok(())
}

#[test]
fn keys_sort_as_rust_sorts_them_and_prefixes_match_whole_fields() -> Outcome {
    type Fields = (Vec<u8>, i16, String, (bool, u8));
    let mut rng = Rng::with_seed(0);
    let mut random_key = move || -> Fields {
        let bytes = (0..rng.usize(..3)).map(|_| [0, 1, 2, 0xff][rng.usize(..4)]).collect();
        let number = [i16::MIN, -32512, -1, 0, 1, i16::MAX][rng.usize(..6)];
        let text = (0..rng.usize(..3)).map(|_| ['\0', '\x01', 'a', 'é'][rng.usize(..4)]).collect();
        (bytes, number, text, (rng.bool(), rng.u8(..3)))
    };
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let typed: TypedKeyspace<Fields, u32> = db.typed();
    let mut model = BTreeMap::new();
    for number in 0..2000 {
        let key = random_key();
        typed.put(&key, &number)?;
        model.insert(key, number);
    }
    let check = |bounds: TypedBounds<Fields>, holds: &dyn Fn(&Fields) -> bool| -> Result<()> {
        let found = typed.scan(bounds).collect::<Result<Vec<_>>>()?;
        let expected = model.iter().filter(|(key, _)| holds(key));
        assert!(found.iter().map(|(key, value)| (key, value)).eq(expected));
        Ok(())
    };
    for _ in 0..quick_or_long(30, 1000) {
        let (a, b) = (random_key(), random_key());
        check((&a..&b).into(), &|key| (&a..&b).contains(&key))?;
        check((&a..=&b).into(), &|key| (&a..=&b).contains(&key))?;
        check(TypedBounds::prefix((&a.0[..],)), &|key| key.0 == a.0)?;
        check(TypedBounds::prefix((&a.0, a.1)).after(&a), &|key| {
            (&key.0, key.1) == (&a.0, a.1) && *key > a
        })?;
        check(TypedBounds::prefix((&a.0, a.1, &a.2[..])), &|key| {
            (&key.0, key.1, &key.2) == (&a.0, a.1, &a.2)
        })?;
    }
    Ok(())
}

#[test]
fn they_work_in_batches_snapshots_and_transactions() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let squares: TypedKeyspace<i32, i32> = db.keyspace("squares")?.typed();
    let before = db.snapshot();
    let mut batch = db.batch();
    (-3..4).try_for_each(|number| squares.put_in(&mut batch, number, &(number * number)))?;
    squares.delete_in(&mut batch, 0);
    squares.put_until_in(&mut batch, 4, &16, SystemTime::UNIX_EPOCH)?;
    batch.commit()?;
    assert!(!squares.contains_in(&before, 1)? && squares.contains(1)?);

    let mut tx = db.transaction();
    squares.delete_range_in(&mut tx, ..-1);
    assert_eq!(squares.scan_in(&tx, ..).keys().rev().collect::<Result<Vec<_>>>()?, [3, 2, 1, -1]);
    assert_eq!((squares.get_in(&tx, -2)?, squares.get(-2)?), (None, Some(4)));
    squares.delete(3)?;
    assert_fails!(tx.commit(), Conflict);

    squares.delete_range(-2..)?;
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 33);
    squares.put_until(-3, &9, time)?;
    let (key, _) = squares.untyped().last()?.unwrap();
    assert_eq!(squares.untyped().expiry(key)?, Some(Expiry::At(time)));
    assert_eq!(squares.scan(..).try_count()?, 1);
    Ok(())
}

#[test]
fn bytes_that_do_not_decode_are_an_error_that_names_the_key() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let typed: TypedKeyspace<String, u8> = db.keyspace("ages")?.typed();
    typed.put("zoe", &30)?;
    let rows: [(&[u8], &[u8]); 6] = [
        (b"ada\0", b"\xa3old"),
        (b"bob\0", b""),
        (b"cy\0", b"\x01\x02"),
        (b"no end", b"\x01"),
        (b"not\xff\0", b"\x01"),
        (b"too\0long", b"\x01"),
    ];
    rows.iter().try_for_each(|(key, value)| typed.untyped().put(key, value))?;
    let mut scan = typed.scan(..);
    for (bad, _) in rows {
        assert_fails!(scan.next().unwrap(), Undecodable { key, .. } if key == bad);
    }
    assert_eq!(scan.next().transpose()?, Some(("zoe".into(), 30)));
    let message = typed.get("ada").unwrap_err().to_string();
    assert!(message.contains("ada") && message.contains("ages") && message.contains("u8"));
    Ok(())
}

#[derive(Debug, Serialize, Deserialize)]
struct Nested(Vec<Nested>);

#[derive(Debug, Serialize, Deserialize)]
enum Chain {
    End,
    Link(Box<Chain>),
}

#[test]
fn no_bytes_cause_a_panic() -> Outcome {
    type Value = (Person, Vec<String>, Shape);
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let typed: TypedKeyspace<(String, u16, Vec<u8>), Value> = db.typed();
    let ada = Person { name: "Ada".into(), age: 36 };
    typed.put(("a\0", 1, vec![1]), &(ada, vec!["x".into()], Shape::Circle(300)))?;
    let (key, value) = db.first()?.unwrap();
    let mut rng = Rng::with_seed(0);
    let mut damage = |bytes: &[u8]| {
        let mut bytes = bytes[..bytes.len() - rng.usize(..2)].to_vec();
        let place = rng.usize(..bytes.len());
        bytes[place] = rng.u8(..);
        bytes
    };
    for _ in 0..quick_or_long(3000, 100_000) {
        db.put(damage(&key), damage(&value))?;
    }
    let errors = Vec::from_iter(typed.scan(..).filter_map(Result::err));
    assert!(errors.len() > 500 && errors.iter().all(|it| matches!(it, Error::Undecodable { .. })));

    db.put([1], vec![0x91; 1 << 20])?;
    assert_fails!(db.typed::<u8, Nested>().get(1), Undecodable { .. });
    db.put([1], b"\x81\xa4Link".repeat(1 << 18))?;
    assert_fails!(db.typed::<u8, Chain>().get(1), Undecodable { .. });
    Ok(())
}

#[test]
fn a_value_that_would_not_read_back_is_refused() -> Outcome {
    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    let deep = (0..200).fold(Nested(Vec::new()), |inner, _| Nested(vec![inner]));
    assert_fails!(db.typed::<u8, _>().put(1, &deep), InvalidArgument { .. });
    assert_fails!(db.typed::<u8, _>().put(1, &Some(None::<u8>)), InvalidArgument { .. });
    assert!(db.is_empty()?);
    Ok(())
}

#[test]
fn a_struct_can_gain_and_lose_fields() -> Outcome {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        email: Option<String>,
        name: String,
    }

    let (_scratch, db) = Scratch::with_db(small_buffer())?;
    db.typed::<u8, _>().put(1, &Person { name: "Ada".into(), age: 36 })?;
    assert_eq!(db.typed::<u8, _>().get(1)?, Some(Later { email: None, name: "Ada".into() }));
    Ok(())
}
