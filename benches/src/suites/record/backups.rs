//! A series of backups, with 1% of the rows overwritten between each and the next.

use crate::data::Data;
use crate::engines::{Engine, Purpose, Seekless};
use crate::metric::{Metric, Unit, own};
use crate::run::Run;
use crate::timing::{mean, median, peak, timed};
use crate::workloads::{load, put_rows};
use anyhow::{Result, ensure};
use seekless::{Db, Vault};
use std::hash::{DefaultHasher, Hash, Hasher};

/// With a million keys, that makes 2 GB which do not compress.
const ROWS_PER_KEY: u64 = 2;
const VALUE_BYTES: usize = 1000;
const LATER_BACKUPS: usize = 10;

pub fn metrics() -> Vec<Metric> {
    vec![
        own("backup-size", "The first backup: bytes copied", Unit::Bytes, None),
        own("backup-first", "The first backup: time", Unit::Nanos, None),
        own("backup-later-mean", "A later backup: bytes copied, mean", Unit::Bytes, None),
        own("backup-later-peak", "A later backup: bytes copied, most", Unit::Bytes, None),
        own("backup-later-share", "Copied over flushed and compacted, most", Unit::Multiple, 1.05),
        own("backup-later-time", "A later backup: time", Unit::Nanos, None),
        own("backup-restore", "Restore one", Unit::Nanos, None),
    ]
}

/// A hash of every byte of every row, in order.
fn fingerprint(db: &Db) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for name in db.keyspace_names() {
        for row in db.keyspace(&name)?.iter() {
            let (key, value) = row?;
            (&name, &key[..], &value[..]).hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

fn written_bytes(db: &Db) -> u64 {
    let stats = db.stats();
    stats.flushed_bytes + stats.compacted_bytes
}

pub fn under_churn(run: &Run) -> Result<()> {
    let rows = ROWS_PER_KEY * run.data.rows;
    let data = Data { rows, value_bytes: VALUE_BYTES, is_compressible: false, ..run.data };
    let folder = run.folder(Purpose::General, data)?;
    let vault_folder = run.folder(Purpose::General, data)?;
    let engine = folder.open::<Seekless>()?;
    let db = &engine.db;
    let vault = Vault::open(vault_folder.path())?;
    load(&engine, data)?;
    let (first, nanos) = timed(|| Ok(vault.backup(db)?))?;
    run.report("backup-size", first.copied_bytes as f64);
    run.report("backup-first", nanos);

    let mut expected = vec![(first.id, rows, fingerprint(db)?)];
    let mut copied = Vec::new();
    let mut shares = Vec::new();
    let mut times = Vec::new();
    let mut churn = data.random_rows();
    for round in 1..=LATER_BACKUPS as u64 {
        let before = written_bytes(db);
        put_rows(&engine.keyspace(0)?, &mut churn, rows / 100)?;
        engine.settle()?;
        let (backup, nanos) = timed(|| Ok(vault.backup(db)?))?;
        copied.push(backup.copied_bytes as f64);
        shares.push(backup.copied_bytes as f64 / (written_bytes(db) - before) as f64);
        times.push(nanos);
        expected.push((backup.id, rows + round * (rows / 100), fingerprint(db)?));
    }
    drop((engine, folder));

    let mut restores = Vec::new();
    for (id, position, contents) in expected {
        let target = run.folder(Purpose::General, data)?;
        restores.push(timed(|| Ok(vault.restore(id, target.path())?))?.1);
        let restored = target.open::<Seekless>()?.db;
        ensure!(restored.position() == position, "backup {id} is at the wrong position");
        ensure!(fingerprint(&restored)? == contents, "backup {id} has the wrong rows");
    }
    run.report("backup-later-mean", mean(copied.clone()));
    run.report("backup-later-peak", peak(copied));
    run.report("backup-later-share", peak(shares));
    run.report("backup-later-time", median(times));
    run.report("backup-restore", median(restores));
    Ok(())
}
