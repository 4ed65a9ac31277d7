//! Single operations on a small database, with its rows first in the memtable and then in tables.
//! `benches/compare` measures large ones.

use criterion::Criterion;
use seekless::{Db, Durability, Options};
use seekless_benches::{Data, Shape};

const DATA: Data = Data::new(200_000, Shape::Random, 100);

fn reads(criterion: &mut Criterion, name: &str, db: &Db) {
    let mut group = criterion.benchmark_group(name);
    let (mut present, mut absent) = (DATA.random_keys(0), DATA.random_keys(100));
    group.bench_function("get", |bencher| {
        bencher.iter(|| {
            let row = present.advance();
            assert!(DATA.is_value_of(row.token, &db.get(&row.key).unwrap().unwrap()));
        });
    });
    group.bench_function("absent get", |bencher| {
        bencher.iter(|| assert!(db.get(&absent.advance().key).unwrap().is_none()));
    });
    let mut cursor = db.cursor();
    group.bench_function("seek", |bencher| {
        bencher.iter(|| {
            let row = present.advance();
            let (key, value) = cursor.seek(&row.key).unwrap().unwrap();
            assert_eq!(DATA.token_of(key, value), Some(row.token));
        });
    });
}

fn main() -> anyhow::Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let db = Db::open_with(&folder, Options::default().durability(Durability::ProcessCrash))?;
    let mut rows = DATA.in_load_order();
    let mut put = || {
        let row = rows.advance();
        db.put(&row.key, &row.value)
    };
    (0..DATA.rows).try_for_each(|_| put())?;
    reads(&mut criterion, "engine/memtable", &db);
    db.compact()?;
    reads(&mut criterion, "engine/tables", &db);
    criterion.bench_function("engine/put", |bencher| bencher.iter(|| put().unwrap()));
    criterion.final_summary();
    Ok(())
}
