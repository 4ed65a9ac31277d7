//! Typed records with two secondary indexes, and paging through both.

use seekless::typed::{Key, TypedBounds, TypedKeyspace};
use seekless::{Db, ReadView, Result};
use serde::{Deserialize, Serialize};

const PAGE_ROWS: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
struct Person {
    city: String,
    age: u8,
}

struct People {
    db: Db,
    by_id: TypedKeyspace<u64, Person>,
    by_city: TypedKeyspace<(String, u64), ()>,
    by_age: TypedKeyspace<(u8, u64), ()>,
}

impl People {
    fn open(db: Db) -> Result<Self> {
        Ok(Self {
            by_id: db.keyspace("people")?.typed(),
            by_city: db.keyspace("people by city")?.typed(),
            by_age: db.keyspace("people by age")?.typed(),
            db,
        })
    }

    /// The record and its index entries change together.
    fn save(&self, id: u64, person: &Person) -> Result<()> {
        self.db.transact(|tx| {
            if let Some(old) = self.by_id.get_in(tx, id)? {
                self.by_city.delete_in(tx, (old.city, id));
                self.by_age.delete_in(tx, (old.age, id));
            }
            self.by_city.put_in(tx, (&person.city, id), &())?;
            self.by_age.put_in(tx, (person.age, id), &())?;
            self.by_id.put_in(tx, id, person)
        })
    }

    /// Goes through `bounds` of `index` a page at a time, and returns how many people it showed.
    fn show<F: Key>(
        &self,
        view: &ReadView,
        index: &TypedKeyspace<(F, u64), ()>,
        mut bounds: TypedBounds<(F, u64)>,
    ) -> Result<usize> {
        let mut shown = 0;
        loop {
            let page = index.scan_in(view, bounds.clone()).keys().take(PAGE_ROWS);
            let page = page.collect::<Result<Vec<_>>>()?;
            for (_, id) in &page {
                println!("{id}: {:?}", self.by_id.get_in(view, id)?.expect("the index is right"));
            }
            shown += page.len();
            match page.last() {
                Some(last) => bounds = bounds.after(last),
                None => return Ok(shown),
            }
        }
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let people = People::open(Db::open(folder.path())?)?;
    for id in 0..90 {
        let city = ["Lagos", "Lima", "Oslo"][id as usize % 3].into();
        people.save(id, &Person { city, age: id as u8 })?;
    }
    people.save(0, &Person { city: "Oslo".into(), age: 35 })?;

    let snapshot = people.db.snapshot();
    let in_oslo = people.show(&snapshot, &people.by_city, TypedBounds::prefix(("Oslo",)))?;
    let in_thirties = people.show(&snapshot, &people.by_age, ((30, 0)..(40, 0)).into())?;
    assert_eq!((in_oslo, in_thirties), (31, 11));
    Ok(())
}

#[test]
fn runs() -> std::result::Result<(), Box<dyn std::error::Error>> {
    main()
}
