//! One transaction that takes the first row and deletes it, until none is left.

use crate::engines::{Purpose, Seekless};
use crate::metric::{Metric, Unit, near, own};
use crate::run::Run;
use crate::timing::nanos_each;
use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
enum Drain {
    PointDeletes,
    /// Each covers one key, so that no two touch.
    RangeDeletes,
    OwnPuts,
}

const SIZES: [u64; 2] = [10_000, 1_000_000];
/// Each with the names of its two sizes.
const DRAINS: [(Drain, [&str; 2], &str); 3] = [
    (Drain::PointDeletes, ["drain-points-small", "drain-points-large"], "by point deletes"),
    (Drain::RangeDeletes, ["drain-ranges-small", "drain-ranges-large"], "by range deletes"),
    (Drain::OwnPuts, ["drain-own-small", "drain-own-large"], "of its own puts"),
];

pub fn metrics() -> Vec<Metric> {
    let pair = |(_, [small, large], how): (_, [&'static str; 2], _)| {
        let title = format!("A transaction's drain {how}, per row of 10,000");
        [own(small, title, Unit::Nanos, None), near(large, "The same, of a million", small)]
    };
    DRAINS.into_iter().flat_map(pair).collect()
}

pub fn run(run: &Run) {
    for (kind, names, _) in DRAINS {
        for (name, rows) in names.into_iter().zip(SIZES) {
            run.measure(name, || drain(run, kind, rows));
        }
    }
}

/// The time includes the commit.
fn drain(run: &Run, kind: Drain, rows: u64) -> Result<f64> {
    let folder = run.folder(Purpose::General, run.data)?;
    let db = folder.open::<Seekless>()?.db;
    let mut keys = (0..rows).map(u64::to_be_bytes);
    if kind != Drain::OwnPuts {
        let mut ingest = db.ingest()?;
        keys.try_for_each(|key| ingest.put(key, "row"))?;
        ingest.commit()?;
    }
    let mut tx = db.transaction();
    keys.for_each(|key| tx.put(&db, key, "row"));
    let nanos = nanos_each(rows, || {
        let mut taken = 0u64;
        while let Some((key, _)) = tx.first(&db)? {
            ensure!(key == taken.to_be_bytes(), "row {taken} is not the first");
            if kind == Drain::RangeDeletes {
                tx.delete_range(&db, &key[..]..=&key[..]);
            } else {
                tx.delete(&db, key);
            }
            taken += 1;
        }
        ensure!(taken == rows, "it took {taken} rows of {rows}");
        Ok(tx.commit()?)
    })?;
    ensure!(db.is_empty()?, "rows are left");
    Ok(nanos)
}
