use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire, Ordering::Release};

use crate::sync::Mutex;
use arc_swap::{ArcSwap, Guard};
use seekless_sstable::Seq;
use smallvec::SmallVec;

use super::{KeyspaceId, Settings, Tree};
use crate::memtable::Buffer;
use crate::read::{Counters, Layers, SkippedRows};
use crate::{Error, Result};

/// Everything that a read of one keyspace needs.
pub(crate) struct View {
    /// Newest first.
    pub buffers: SmallVec<[Buffer; 2]>,
    pub tree: Arc<Tree>,
    pub settings: Arc<Settings>,
    /// How many flushes and compactions have changed the keyspace since it was opened.
    pub rewrites: u64,
    /// Why the keyspace can no longer be used, once it is dropped or the database is closed.
    gone: Option<Box<Error>>,
    superseded: AtomicBool,
}

impl View {
    pub fn new(settings: Arc<Settings>, tree: Arc<Tree>) -> Self {
        Self {
            buffers: SmallVec::new(),
            tree,
            settings,
            rewrites: 0,
            gone: None,
            superseded: AtomicBool::new(false),
        }
    }

    /// A view that holds nothing, and fails every read with `reason`.
    pub fn gone(&self, reason: Error) -> Self {
        let settings = Settings::new(self.settings.stored.clone());
        Self { gone: Some(Box::new(reason)), ..Self::new(Arc::new(settings), Arc::default()) }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.gone.as_deref().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    #[inline]
    pub fn layers(&self) -> Layers<'_> {
        let (buffers, runs) = (&self.buffers[..], &self.tree.runs[..]);
        Layers { buffers, runs }
    }

    /// The same view under a newer buffer, which replaces any from the same log.
    pub fn with_buffer(&self, buffer: Buffer) -> Self {
        let mut view = self.clone();
        view.buffers.retain(|older| older.log != buffer.log);
        view.buffers.insert(0, buffer);
        view
    }

    pub fn has_expiring(&self) -> bool {
        self.tree.has_expiring || self.buffers.iter().any(|buffer| buffer.memtable.has_expiring())
    }
}

impl Clone for View {
    fn clone(&self) -> Self {
        Self {
            buffers: self.buffers.clone(),
            rewrites: self.rewrites,
            gone: self.gone.clone(),
            ..Self::new(self.settings.clone(), self.tree.clone())
        }
    }
}

/// The part of a keyspace that all its handles share.
pub(crate) struct Space {
    pub id: KeyspaceId,
    pub name: String,
    view: ArcSwap<View>,
    /// Held while the view is replaced. Readers never take it.
    update_turn: Mutex<()>,
    gone: AtomicBool,
    pub counters: Counters,
    pub skipped_rows: Mutex<SkippedRows>,
}

impl Space {
    pub fn new(view: View) -> Arc<Self> {
        Arc::new(Self {
            id: view.settings.stored.id,
            name: view.settings.stored.name.clone(),
            view: ArcSwap::from_pointee(view),
            update_turn: Mutex::new(()),
            gone: AtomicBool::new(false),
            counters: Counters::default(),
            skipped_rows: Mutex::default(),
        })
    }

    #[inline]
    pub fn view(&self) -> Guard<Arc<View>> {
        self.view.load()
    }

    /// A view, and a sequence number that it is complete for.
    ///
    /// The view comes first, since a later one may have compacted away what an earlier number
    /// needs. If it was replaced before the number was read, it may lack writes, so both are
    /// taken again.
    #[inline]
    pub fn view_now(&self, visible_seq: &AtomicU64) -> (Guard<Arc<View>>, Seq) {
        loop {
            let view = self.view.load();
            let seq = visible_seq.load(Acquire);
            if !view.superseded.load(Acquire) {
                return (view, seq);
            }
            std::thread::yield_now();
        }
    }

    /// Makes [`view_now`](Self::view_now) wait for the next update, which must follow at once.
    pub fn withdraw_view(&self) {
        self.view.load().superseded.store(true, Release);
    }

    pub fn update(&self, change: impl FnOnce(&View) -> View) {
        let turn = self.update_turn.lock();
        let view = change(&self.view.load());
        self.gone.store(view.gone.is_some(), Release);
        let old = self.view.swap(Arc::new(view));
        old.superseded.store(true, Release);
        // The mark is set within the turn, so no later update can finish before it. The old view is
        // freed outside the turn, since it may hold the last reference to a memtable.
        drop(turn);
    }

    /// Fails if the keyspace was dropped. It is cheaper than checking the view.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.gone.load(Acquire) {
            true => self.view().check(),
            false => Ok(()),
        }
    }
}
