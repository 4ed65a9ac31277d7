//! Threads run transactions of every mode, and a replay in the order of their commits must give
//! each the rows that it saw.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use seekless::{Bounds, Change, Db, Durability, Error, Result, Transaction};
use seekless_tests::{Outcome, Scratch, quick_or_long, small_buffer, without_hanging};

const THREADS: u64 = 6;
const KEYS: u8 = 24;

type Rows = Vec<(u8, u64)>;

/// What transaction `id` does. It takes a few rows from one end of a range, deletes the first of
/// them, and puts a key that depends on them all.
#[derive(Clone, Copy)]
struct Plan {
    id: u64,
    start: u8,
    end: u8,
    count: usize,
    forward: bool,
    uses_cursor: bool,
}

impl Plan {
    fn new(id: u64) -> Self {
        let mut rng = Rng::with_seed(id);
        let start = rng.u8(..KEYS);
        let end = rng.u8(start..=KEYS);
        Self {
            id,
            start,
            end,
            count: rng.usize(1..4),
            forward: rng.bool(),
            uses_cursor: rng.bool(),
        }
    }

    fn target(self, seen: &Rows) -> u8 {
        (seen.iter().fold(self.id, |sum, (_, id)| sum + id) % u64::from(KEYS)) as u8
    }

    fn run(self, db: &Db, tx: &mut Transaction) -> Result<Rows> {
        let decode = |key: &[u8], id: &[u8]| (key[0], u64::from_le_bytes(id.try_into().unwrap()));
        let bounds = Bounds::between([self.start], [self.end]);
        let mut iter = tx.scan(db, bounds.clone());
        let mut cursor = tx.cursor_in(db, bounds);
        let mut seen = Rows::new();
        for _ in 0..self.count {
            seen.extend(if self.uses_cursor {
                let row = if self.forward { cursor.next()? } else { cursor.prev()? };
                row.map(|(key, id)| decode(key, id))
            } else {
                let row = if self.forward { iter.next() } else { iter.next_back() };
                row.transpose()?.map(|(key, id)| decode(&key, &id))
            });
        }
        thread::yield_now();
        if let Some(&(key, _)) = seen.first() {
            tx.delete(db, [key]);
        }
        tx.put(db, [self.target(&seen)], self.id.to_le_bytes());
        let savepoint = tx.savepoint();
        tx.delete_range(db, Bounds::all());
        tx.rollback_to(&savepoint)?;
        tx.put(db, "order", self.id.to_le_bytes());
        Ok(seen)
    }

    fn replay(self, model: &mut BTreeMap<u8, u64>) -> Rows {
        let mut seen = Rows::from_iter(model.range(self.start..self.end).map(|(k, v)| (*k, *v)));
        if !self.forward {
            seen.reverse();
        }
        seen.truncate(self.count);
        if let Some((key, _)) = seen.first() {
            model.remove(key);
        }
        model.insert(self.target(&seen), self.id);
        seen
    }

    fn commit(self, db: &Db) -> Result<Rows> {
        match self.id % 5 {
            0 => db.transact_exclusively(Duration::MAX, |tx| self.run(db, tx)),
            1 => loop {
                let mut tx = db.transaction();
                let seen = self.run(db, &mut tx)?;
                match tx.commit() {
                    Err(Error::Conflict) => {}
                    outcome => break outcome.map(|()| seen),
                }
            },
            _ => db.transact(|tx| self.run(db, tx)),
        }
    }
}

#[test]
fn partial_scans_in_every_mode_fit_one_serial_order() -> Outcome {
    for durability in [Durability::PowerLoss, Durability::ProcessCrash] {
        without_hanging(move || -> Outcome {
            let options = small_buffer().write_buffer_bytes(32 << 10).durability(durability);
            let (_scratch, db) = Scratch::with_db(options)?;
            let mut order = db.watch("order")?;
            let each = quick_or_long(150, 4000);
            let seen: BTreeMap<u64, Rows> = thread::scope(|scope| {
                let commit = |id| (id, Plan::new(id).commit(&db).unwrap());
                let run =
                    move |thread| Vec::from_iter((thread * each..(thread + 1) * each).map(commit));
                let threads = Vec::from_iter((0..THREADS).map(|it| scope.spawn(move || run(it))));
                threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
            });

            let mut model = BTreeMap::new();
            for _ in 0..seen.len() {
                let Some(Change::Put { value, .. }) = order.next_timeout(Duration::ZERO) else {
                    panic!("a commit is missing");
                };
                let id = u64::from_le_bytes(value[..].try_into()?);
                assert_eq!(seen[&id], Plan::new(id).replay(&mut model), "transaction {id}");
            }
            assert_eq!(order.next_timeout(Duration::ZERO), None);
            assert_eq!(db.scan(..[KEYS]).try_count()?, model.len());
            Ok(())
        })?;
    }
    Ok(())
}
