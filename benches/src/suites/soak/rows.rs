//! Rows that are overwritten and deleted at random, beside a model of what each should hold.

use crate::data::{Data, Row, fresh_random, stamp_of};
use crate::timing::Latencies;
use anyhow::{Result, ensure};
use seekless::{Bytes, Keyspace, Snapshot};
use std::collections::BTreeMap;

const DELETE_PERCENT: u32 = 10;
/// A snapshot is asked for this many of the rows that changed after it.
const SNAPSHOT_CHECKS: usize = 200;

#[derive(Default)]
pub struct Times {
    pub puts: Latencies,
    pub gets: Latencies,
}

pub struct Rows {
    keyspace: Keyspace,
    data: Data,
    /// The stamp of each row's newest value, or `None` once it is deleted.
    stamps: Vec<Option<u64>>,
    live_rows: u64,
    held: Option<Held>,
}

/// A snapshot, and by their numbers some rows that changed after it, each with its stamp before.
struct Held {
    snapshot: Snapshot,
    changed: BTreeMap<u64, (Row, Option<u64>)>,
}

impl Rows {
    pub fn load(keyspace: Keyspace, data: Data) -> Result<Self> {
        let mut feed = data.in_load_order();
        let mut stamps = Vec::with_capacity(data.rows as usize);
        for _ in 0..data.rows {
            let row = feed.advance();
            keyspace.put(&row.key, &row.value)?;
            stamps.push(stamp_of(&row.value));
        }
        Ok(Self { keyspace, data, stamps, live_rows: data.rows, held: None })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_rows * self.data.row_bytes()
    }

    pub fn churn(&mut self, writes: u64, gets: u64, times: &mut Times) -> Result<()> {
        let mut random = fresh_random();
        let mut feed = self.data.random_rows();
        for _ in 0..writes {
            let row = feed.advance();
            if random.u32(..100) < DELETE_PERCENT {
                self.keyspace.delete(&row.key)?;
                self.note(row, None);
            } else {
                times.puts.time(|| self.keyspace.put(&row.key, &row.value))?;
                self.note(row, stamp_of(&row.value));
            }
        }
        let mut feed = self.data.random_keys(0);
        for _ in 0..gets {
            let row = feed.advance();
            let found = times.gets.time(|| self.keyspace.get(&row.key))?;
            self.check(row, found, self.stamps[row.id.number() as usize])?;
        }
        Ok(())
    }

    fn note(&mut self, row: &Row, stamp: Option<u64>) {
        let old = std::mem::replace(&mut self.stamps[row.id.number() as usize], stamp);
        self.live_rows += u64::from(stamp.is_some());
        self.live_rows -= u64::from(old.is_some());
        if let Some(held) = &mut self.held
            && held.changed.len() < SNAPSHOT_CHECKS
        {
            held.changed.entry(row.id.number()).or_insert_with(|| (row.clone(), old));
        }
    }

    pub fn hold(&mut self, snapshot: Snapshot) {
        self.held = Some(Held { snapshot, changed: BTreeMap::new() });
    }

    pub fn check_and_release_snapshot(&mut self) -> Result<()> {
        let Some(Held { snapshot, changed }) = self.held.take() else {
            return Ok(());
        };
        changed.values().try_for_each(|(row, stamp)| {
            self.check(row, snapshot.get(&self.keyspace, &row.key)?, *stamp)
        })
    }

    /// Checks every row, and that there are no others.
    pub fn verify(&self) -> Result<()> {
        let mut feed = self.data.in_load_order();
        for &stamp in &self.stamps {
            let row = feed.advance();
            self.check(row, self.keyspace.get(&row.key)?, stamp)?;
        }
        let found = self.keyspace.iter().try_count()? as u64;
        ensure!(found == self.live_rows, "a scan found {found} rows of {}", self.live_rows);
        Ok(())
    }

    fn check(&self, row: &Row, found: Option<Bytes>, stamp: Option<u64>) -> Result<()> {
        let is_right = match found {
            Some(value) => self.data.is_value_of(row.token, &value) && stamp_of(&value) == stamp,
            None => stamp.is_none(),
        };
        ensure!(is_right, "wrong or stale answer to a get of \"{}\"", row.key.escape_ascii());
        Ok(())
    }
}

#[test]
fn a_write_behind_the_models_back_is_caught() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let db = seekless::Db::open(folder.path())?;
    let data = Data::new(5, crate::data::Shape::Random, 100);
    let mut rows = Rows::load(db.keyspace("rows")?, data)?;
    rows.hold(db.snapshot());
    rows.churn(20, 20, &mut Times::default())?;
    rows.check_and_release_snapshot()?;
    rows.verify()?;

    let stale = data.in_load_order().advance().clone();
    rows.keyspace.put(&stale.key, &stale.value)?;
    assert!(rows.verify().is_err());
    Ok(())
}
