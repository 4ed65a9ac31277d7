//! Every way to write, and what watchers make of it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use seekless::{BulkLoad, Change, Durability, Ingest, Result, Watcher};

use super::{Session, Trial};
use crate::clock::DAWN;
use crate::data::{Interval, Key, Span, Value};
use crate::history::{Slot, Write};
use crate::model::{Space, State};

/// A write, and when it was made.
pub type Timed = (Write, SystemTime);

pub struct Watch {
    watcher: Watcher,
    space: Space,
    keys: Interval,
}

pub struct Load {
    loader: Loader,
    writes: Vec<Timed>,
}

enum Loader {
    Sorted(Box<Ingest>),
    Bulk(Box<BulkLoad>),
}

/// Makes `$write` through a keyspace, or through a batch or a transaction and a keyspace.
macro_rules! make {
    ($write:expr, $target:expr $(, $keyspace:expr)?) => {
        match $write {
            Write::Put(space, key, value) => $target.put($($keyspace,)? key.bytes(), space.bytes(value)),
            Write::PutWithTtl(space, key, value, millis) => {
                let ttl = std::time::Duration::from_millis(millis);
                $target.put_with_ttl($($keyspace,)? key.bytes(), space.bytes(value), ttl)
            }
            Write::Merge(space, key, value) => {
                $target.merge($($keyspace,)? key.bytes(), space.bytes(value))
            }
            Write::Delete(_, key) => $target.delete($($keyspace,)? key.bytes()),
            Write::DeleteRange(_, span) => $target.delete_range($($keyspace,)? span.bounds()),
        }
    };
}
pub(super) use make;

impl Trial {
    /// A write that is made now.
    pub(super) fn timed(&mut self, write: Write) -> Timed {
        let now = self.clock.now();
        if let Write::PutWithTtl(.., millis) = write {
            self.clock.note_expiry(now + Duration::from_millis(millis));
        }
        (write, now)
    }

    pub(super) fn write(&mut self, session: &mut Session, write: Write) -> Result<()> {
        let keyspace = self.keyspace(session, write.space())?;
        self.follow_removals(session)?;
        let writes = [self.timed(write)];
        let outcome = make!(write, keyspace);
        self.conclude(session, &writes, outcome, self.setup.durability)
    }

    pub(super) fn batch(
        &mut self,
        session: &mut Session,
        writes: &[Write],
        durability: Durability,
    ) -> Result<()> {
        let mut batch = session.db.batch();
        for &write in writes {
            make!(write, batch, &self.keyspace(session, write.space())?);
        }
        self.follow_removals(session)?;
        let writes: Vec<_> = writes.iter().map(|&write| self.timed(write)).collect();
        self.conclude(session, &writes, batch.commit_with(durability), durability)
    }

    pub(super) fn compare_and_swap(
        &mut self,
        session: &mut Session,
        space: Space,
        key: Key,
        is_expected: bool,
        new: Option<Value>,
    ) -> Result<()> {
        let (keyspace, now) = (self.keyspace(session, space)?, self.simulation.now());
        self.follow_removals(session)?;
        let row = self.state().rows(space).get(&key.bytes(), now);
        if space == Space::Filtered && row.is_some_and(|row| row.awaits_filter()) {
            // A compaction inside the call could change it, so either answer would be right.
            return Ok(());
        }
        let present = row.map(|row| &row.value[..]);
        let expected = if is_expected { present } else { present.xor(Some(b"")) };
        let bytes = new.map(|value| space.bytes(value));
        let outcome = (keyspace.compare_and_swap(key.bytes(), expected, bytes.as_deref()))
            .map(|has_swapped| assert_eq!(has_swapped, is_expected));
        let write = new.map_or(Write::Delete(space, key), |value| Write::Put(space, key, value));
        let writes = is_expected.then_some((write, now));
        self.conclude(session, writes.as_slice(), outcome, self.setup.durability)
    }

    pub(super) fn stage_load(
        &mut self,
        session: &mut Session,
        only: Option<Space>,
        rows: &[(Space, Key, Value, Option<u64>)],
    ) -> Result<()> {
        let (mut rows, mut writes, now) = (rows.to_vec(), Vec::new(), self.simulation.now());
        let mut loader = match only {
            Some(space) => {
                let sorted = BTreeMap::from_iter(rows.iter().map(|&row| (row.1.bytes(), row)));
                rows = sorted.into_values().collect();
                Loader::Sorted(self.keyspace(session, space)?.ingest()?.into())
            }
            None => Loader::Bulk(session.db.bulk_load()?.into()),
        };
        for (space, key, value, ttl_millis) in rows {
            let space = only.unwrap_or(space);
            let (keyspace, bytes) = (&self.keyspace(session, space)?, space.bytes(value));
            match (&mut loader, ttl_millis.map(|millis| now + Duration::from_millis(millis))) {
                (Loader::Sorted(load), None) => load.put(key.bytes(), bytes),
                (Loader::Sorted(load), Some(time)) => load.put_until(key.bytes(), bytes, time),
                (Loader::Bulk(load), None) => load.put(keyspace, key.bytes(), bytes),
                (Loader::Bulk(load), Some(time)) => {
                    load.put_until(keyspace, key.bytes(), bytes, time)
                }
            }?;
            let with_ttl = |millis| Write::PutWithTtl(space, key, value, millis);
            writes.push(self.timed(ttl_millis.map_or(Write::Put(space, key, value), with_ttl)));
        }
        session.load = Some(Load { loader, writes });
        Ok(())
    }

    pub(super) fn commit_load(&mut self, session: &mut Session) -> Result<()> {
        let Some(Load { loader, writes }) = session.load.take() else { return Ok(()) };
        let outcome = match loader {
            Loader::Sorted(load) => load.commit(),
            Loader::Bulk(load) => load.commit(),
        };
        self.record_writes(session, &writes, outcome, Durability::PowerLoss)?;
        for watch in session.watchers.values_mut() {
            let changes: Vec<_> = std::iter::from_fn(|| watch.next()).collect();
            assert!(changes.iter().all(|change| *change == Change::Ingest), "{changes:?}");
            let is_due = writes.iter().any(|&(write, _)| watch.covers(write));
            assert!(!is_due || !changes.is_empty(), "a watcher did not hear of a load");
        }
        Ok(())
    }

    pub(super) fn watch(
        &mut self,
        session: &mut Session,
        slot: Slot,
        space: Space,
        key: Key,
        len: usize,
    ) -> Result<()> {
        let span = Span::Prefix(key, len);
        let watcher = self.keyspace(session, space)?.watch(span.prefix().unwrap())?;
        session.watchers.insert(slot, Watch { watcher, space, keys: span.interval() });
        Ok(())
    }

    /// Records logged `writes`, and checks that each watcher heard of exactly its own.
    pub(super) fn conclude(
        &mut self,
        session: &mut Session,
        writes: &[Timed],
        outcome: Result<()>,
        durability: Durability,
    ) -> Result<()> {
        let (before, now) = (self.state().clone(), self.simulation.now());
        self.record_writes(session, writes, outcome, durability)?;
        for watch in session.watchers.values_mut() {
            let mut state = before.clone();
            for &(write, made_at) in writes {
                state.apply(write, made_at, now);
                if watch.covers(write) {
                    let change = watch.next().expect("a watcher hears of each change");
                    assert!(reports(&change, write, &state), "{change:?} for {write:?}");
                }
            }
            assert_eq!(watch.next(), None);
        }
        Ok(())
    }

    fn record_writes(
        &mut self,
        session: &mut Session,
        writes: &[Timed],
        outcome: Result<()>,
        durability: Durability,
    ) -> Result<()> {
        if !has_effect(writes) {
            return outcome;
        }
        let next = after(self.state(), writes, self.simulation.now());
        self.record(next, outcome, durability == Durability::PowerLoss)?;
        session.written.extend(writes.iter().map(|&(write, _)| (write.space(), keys_of(write))));
        Ok(())
    }
}

impl Session {
    /// Lets go of all that would fail now that `space` is dropped.
    pub(super) fn forget_writers_of(&mut self, space: Space) {
        self.transactions.retain(|_, open| !open.keyspaces.contains_key(&space));
        self.load = None;
        for (_, mut watch) in self.watchers.extract_if(.., |_, watch| watch.space == space) {
            assert_eq!(watch.watcher.next(), None);
        }
    }
}

impl Watch {
    fn next(&mut self) -> Option<Change> {
        self.watcher.next_timeout(Duration::ZERO)
    }

    fn covers(&self, write: Write) -> bool {
        write.space() == self.space && keys_of(write).overlaps(&self.keys)
    }
}

/// Whether `change` reports `write`, which led to `state`.
fn reports(change: &Change, write: Write, state: &State) -> bool {
    let keys = keys_of(write);
    match (change, write) {
        (Change::Merge { key, operand }, Write::Merge(space, _, value)) => {
            key[..] == keys.start && operand[..] == space.bytes(value)
        }
        (Change::Put { key, value, expires_at }, _) if key[..] == keys.start => {
            let row = state.rows(write.space()).get(key, DAWN);
            row.is_some_and(|row| row.value[..] == value[..] && row.expires_at == *expires_at)
        }
        (Change::Delete { key }, Write::Delete(..)) => key[..] == keys.start,
        (Change::DeleteRange { start, end }, Write::DeleteRange(..)) => {
            start[..] == keys.start && end.as_deref() == keys.end.as_deref()
        }
        _ => false,
    }
}

pub fn after(state: &State, writes: &[Timed], now: SystemTime) -> State {
    let mut state = state.clone();
    writes.iter().for_each(|&(write, made_at)| state.apply(write, made_at, now));
    state
}

pub fn has_effect(writes: &[Timed]) -> bool {
    writes.iter().any(|&(write, _)| !keys_of(write).is_empty())
}

fn keys_of(write: Write) -> Interval {
    match write {
        Write::Put(_, key, _)
        | Write::PutWithTtl(_, key, ..)
        | Write::Merge(_, key, _)
        | Write::Delete(_, key) => Interval::only(key),
        Write::DeleteRange(_, span) => span.interval(),
    }
}
