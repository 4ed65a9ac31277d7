//! Draining queues of flushed rows: read the first row, range-delete two, and repeat. The work is
//! counted in operations on a simulated disk, where each block that a scan visits is one read.

use std::ops::Bound::{self, Excluded, Included};

use seekless::sim::Simulation;
use seekless::{Db, Durability, Iter, Options};
use seekless_tests::{Outcome, noise, quick_or_long};

use crate::queue_key;

#[derive(Clone, Copy, Debug)]
struct Queues {
    count: u64,
    forward: bool,
    /// Whether each delete starts where the last one ended, rather than at the first row it hits.
    deletes_touch: bool,
}

impl Queues {
    const ONE: Self = Self { count: 1, forward: true, deletes_touch: true };

    fn all_kinds() -> [Self; 4] {
        let backward = Self { forward: false, ..Self::ONE };
        [Self::ONE, backward, Self { count: 3, ..Self::ONE }, Self { count: 3, ..backward }]
    }

    /// The queue and the number of each first row, in the order that they are read.
    fn heads(self, rows: u64) -> impl Iterator<Item = (u64, u64)> {
        (0..rows).step_by(2).flat_map(move |head| (0..self.count).map(move |queue| (queue, head)))
    }

    fn check_head(self, mut scan: Iter, queue: u64, head: u64) -> Outcome {
        let row = if self.forward { scan.next() } else { scan.next_back() };
        assert_eq!(row.ok_or("the queue is empty")??.0, queue_key(queue, head, self.forward));
        Ok(())
    }

    fn two_rows(self, queue: u64, head: u64) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let key = |number| queue_key(queue, number, self.forward);
        let near = Included(key(head));
        let far =
            if self.deletes_touch { Excluded(key(head + 2)) } else { Included(key(head + 1)) };
        if self.forward { (near, far) } else { (far, near) }
    }

    /// Asserts that `drain` works no more than twice as hard for each row with ten times the rows.
    fn assert_linear(self, rows: u64, drain: impl Fn(&Db, u64) -> Outcome) -> Outcome {
        let work = |rows: u64| -> Outcome<u64> {
            let simulation = Simulation::new(1);
            let options = Options::default().durability(Durability::ProcessCrash);
            let db = simulation.open("/db", options.max_mapped_files(0))?;
            for queue in 0..self.count {
                for number in 0..rows {
                    db.put(queue_key(queue, number, self.forward), noise(number, 200))?;
                }
            }
            db.compact()?;
            let before = simulation.operations();
            drain(&db, rows)?;
            Ok(simulation.operations() - before)
        };
        let small = work(rows)?;
        let large = work(rows * 10)?;
        println!("{self:?}: {small} operations, and {large} for ten times the rows");
        assert!(small >= rows / 2, "reads are not counted");
        assert!(large < small * 20);
        Ok(())
    }
}

fn prefix(queue: u64) -> String {
    format!("{queue}/")
}

#[test]
fn a_drain_is_linear() -> Outcome {
    for queues in Queues::all_kinds() {
        queues.assert_linear(400, |db, rows| {
            for (queue, head) in queues.heads(rows) {
                queues.check_head(db.prefix(prefix(queue)), queue, head)?;
                db.delete_range(queues.two_rows(queue, head))?;
            }
            assert_eq!(db.iter().try_count()?, 0);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_drain_inside_a_transaction_is_linear() -> Outcome {
    for queues in Queues::all_kinds() {
        queues.assert_linear(400, |db, rows| {
            let mut transaction = db.transaction();
            for (queue, head) in queues.heads(rows) {
                queues.check_head(transaction.prefix(db, prefix(queue)), queue, head)?;
                transaction.delete_range(db, queues.two_rows(queue, head));
            }
            transaction.commit()?;
            assert_eq!(db.iter().try_count()?, 0);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn each_snapshot_of_a_drain_finds_its_head_at_once() -> Outcome {
    for queues in Queues::all_kinds() {
        queues.assert_linear(400, |db, rows| {
            let mut snapshots = Vec::new();
            for (queue, head) in queues.heads(rows) {
                snapshots.push((db.snapshot(), queue, head));
                db.delete_range(queues.two_rows(queue, head))?;
            }
            for _ in ["in the memtable", "in a table"] {
                for (snapshot, queue, head) in &snapshots {
                    queues.check_head(snapshot.prefix(db, prefix(*queue)), *queue, *head)?;
                }
                db.flush()?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Rows could lie in the gaps, so a scan has to look into each until a compaction removes them.
#[test]
fn a_drain_whose_deletes_leave_gaps_is_linear() -> Outcome {
    for forward in quick_or_long(vec![true], vec![true, false]) {
        let queues = Queues { forward, deletes_touch: false, ..Queues::ONE };
        // Even the smaller drain goes through several rounds of flush and compaction.
        queues.assert_linear(4500, |db, rows| {
            for (queue, head) in queues.heads(rows) {
                queues.check_head(db.iter(), queue, head)?;
                db.delete_range(queues.two_rows(queue, head))?;
                while db.run_background_job() {}
            }
            Ok(())
        })?;
    }
    Ok(())
}
