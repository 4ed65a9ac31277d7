//! The instants that readers have asked to keep.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

use crate::sync::Mutex;
use seekless_sstable::{Seq, Seqs};
use smallvec::SmallVec;

/// How many snapshots are open at each sequence number.
///
/// The visible number is read under the lock, so a snapshot is either in a [`Horizon`] or no older
/// than it.
#[derive(Default)]
pub(crate) struct Snapshots(Mutex<BTreeMap<Seq, usize>>);

impl Snapshots {
    pub fn open(&self, visible_seq: &AtomicU64) -> Seq {
        let mut open = self.0.lock();
        let seq = visible_seq.load(Acquire);
        *open.entry(seq).or_default() += 1;
        seq
    }

    pub fn close(&self, seq: Seq) {
        let mut open = self.0.lock();
        match open.get_mut(&seq) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(open.remove(&seq)),
        }
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().sum()
    }

    pub fn horizon(&self, visible_seq: &AtomicU64) -> Horizon {
        let open = self.0.lock();
        Horizon {
            snapshots: open.keys().copied().collect(),
            visible: visible_seq.load(Acquire),
            batch_start: Seq::MAX,
        }
    }
}

/// Every instant at which a reader may still look: the open snapshots, and all from now on.
#[derive(Clone, Debug)]
pub(crate) struct Horizon {
    /// Oldest first.
    snapshots: SmallVec<[Seq; 4]>,
    visible: Seq,
    /// The first number of the batch that is being applied. No reader stands inside a batch.
    batch_start: Seq,
}

impl Horizon {
    /// For writes that nobody can read yet, so that only their outcome matters.
    pub fn no_readers() -> Self {
        Self { snapshots: SmallVec::new(), visible: Seq::MAX, batch_start: Seq::MAX }
    }

    pub fn within_batch(self, batch_start: Seq) -> Self {
        Self { batch_start, ..self }
    }

    /// Every reader sees the writes through this number.
    #[inline]
    pub fn oldest(&self) -> Seq {
        self.snapshots.first().copied().unwrap_or(self.visible)
    }

    /// Whether every reader sees both writes or neither, so that the newer may replace the older.
    /// Writes that are not visible yet each stand alone, since a reader may come between any two.
    #[inline]
    pub fn same_stripe(&self, a: Seq, b: Seq) -> bool {
        let (older, newer) = (a.min(b), a.max(b));
        let first_to_see = self.snapshots.partition_point(|&snapshot| snapshot < older);
        a == b
            || older >= self.batch_start
            || newer <= self.snapshots.get(first_to_see).copied().unwrap_or(self.visible)
    }

    pub fn no_snapshot_sees(&self, seq: Seq) -> bool {
        self.snapshots.last().is_none_or(|&newest| newest < seq)
    }

    /// The number to store for a write: zero, which takes no space, once every reader sees it.
    /// [`oldest`](Self::oldest) never falls, so whatever lies under a zero would become zero too.
    #[inline]
    pub fn stored_seq(&self, seq: Seq) -> Seq {
        if seq <= self.oldest() { 0 } else { seq }
    }

    /// Of the range deletes over one fragment, keeps the newest of each stripe.
    #[inline]
    pub fn thin(&self, seqs: &mut Seqs) {
        seqs.dedup_by(|older, newer| self.same_stripe(*older, *newer));
    }
}
