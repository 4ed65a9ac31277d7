//! Freezing full memtables for the flush, and slowing writers when background work lags.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::sync::MutexGuard;
use seekless_sstable::Seq;
use seekless_wal::Ticket;

use super::{Memtables, Writer};
use crate::Result;
use crate::background::Board;
use crate::compaction::{SLOW_RUNS, STOP_RUNS};
use crate::engine::Engine;
use crate::memtable::Buffer;
use crate::version::KeyspaceId;

/// Writers are paced once for this many bytes, so most writes take no further lock.
const PACE_BYTES: usize = 64 << 10;
/// The pause for each byte written under full pressure: about 16 MB a second.
const FULL_PAUSE_NANOS_PER_BYTE: f64 = 60.0;
const MIN_PAUSE: Duration = Duration::from_micros(50);

/// The frozen writes of one log, on their way to tables.
pub(crate) struct Generation {
    pub log: u64,
    pub buffers: Vec<(KeyspaceId, Buffer)>,
    pub size_bytes: usize,
    pub last_seq: Seq,
    pub last_ticket: Ticket,
    /// A sync that some of these writes wait for. They may not reach a table before it.
    pub awaited_sync: Option<Ticket>,
}

impl Engine {
    #[inline]
    pub(super) fn make_room(&self, writer: &mut Writer) -> Result<()> {
        let size_bytes = writer.memtables.size_bytes;
        if size_bytes >= self.options.generation_bytes() {
            self.rotate(writer)
        } else if self.flush_wanted.load(Relaxed) {
            self.rotate_if_free(writer)
        } else {
            if size_bytes - writer.paced_at_bytes >= PACE_BYTES {
                self.pace(writer);
            }
            Ok(())
        }
    }

    /// Freezes the memtables, once the flush before is done and compaction has kept up.
    pub fn rotate(&self, writer: &mut Writer) -> Result<()> {
        if writer.memtables.size_bytes == 0 {
            return Ok(());
        }
        let mut board = self.board.lock();
        if !self.may_rotate(&board) {
            let started = Instant::now();
            self.wait_until(&mut board, |board| self.may_rotate(board))?;
            self.totals.note_stall(started.elapsed());
        }
        self.freeze(writer, board)
    }

    /// Freezes the memtables if that takes no waiting.
    pub fn rotate_if_free(&self, writer: &mut Writer) -> Result<()> {
        self.flush_wanted.store(false, Relaxed);
        let board = self.board.lock();
        match writer.memtables.size_bytes > 0 && self.may_rotate(&board) {
            true => self.freeze(writer, board),
            false => Ok(()),
        }
    }

    fn may_rotate(&self, board: &Board) -> bool {
        board.spare_log.is_some() && (self.is_closing() || self.most_runs() < STOP_RUNS)
    }

    fn freeze(&self, writer: &mut Writer, mut board: MutexGuard<'_, Board>) -> Result<()> {
        self.check_not_stopped()?;
        let Some(spare) = board.spare_log.take() else {
            return Ok(());
        };
        let next = writer.memtables.successor(spare.id.number);
        let rotated = MutexGuard::unlocked(&mut board, || {
            self.log()?.rotate(spare).map_err(|error| self.log_failed(error))
        });
        let last_ticket = rotated?;
        let frozen: Memtables = std::mem::replace(&mut writer.memtables, next);
        writer.paced_at_bytes = 0;
        board.frozen = Some(Arc::new(Generation {
            log: frozen.log,
            buffers: frozen.buffers().map(|(id, buffer)| (id, buffer.clone())).collect(),
            size_bytes: frozen.size_bytes,
            last_seq: frozen.last_seq,
            last_ticket,
            awaited_sync: writer.awaited_sync(self),
        }));
        board.ticks_since_rotation = 0;
        self.totals.note_write(0, 0);
        self.board_changed.notify_all();
        Ok(())
    }

    /// Pauses a little if a full stop is coming, so that it is short or never comes.
    #[cold]
    fn pace(&self, writer: &mut Writer) {
        let size_bytes = writer.memtables.size_bytes;
        let written_bytes = size_bytes - std::mem::replace(&mut writer.paced_at_bytes, size_bytes);
        let fill = size_bytes as f64 / self.options.generation_bytes() as f64;
        let excess_runs = self.most_runs().saturating_sub(SLOW_RUNS);
        let run_pressure = excess_runs as f64 / (STOP_RUNS - SLOW_RUNS) as f64;

        let mut board = self.board.lock();
        let flush_pressure = if board.frozen.is_some() { (fill - 0.7) / 0.3 } else { 0.0 };
        let pressure = flush_pressure.max(run_pressure).clamp(0.0, 1.0);
        let nanos = pressure.powi(3) * written_bytes as f64 * FULL_PAUSE_NANOS_PER_BYTE;
        let pause = Duration::from_nanos(nanos as u64);
        if pause >= MIN_PAUSE && self.options.environment.threads {
            let started = Instant::now();
            self.board_changed.wait_for(&mut board, pause);
            self.totals.note_slowdown(started.elapsed());
        }
    }

    /// Waits until compaction has brought every keyspace under `limit`.
    pub fn wait_for_fewer_runs_than(&self, limit: usize) -> Result<()> {
        self.wait_until(&mut self.board.lock(), |_| {
            self.options.read_only || self.most_runs() < limit
        })
    }

    pub fn most_runs(&self) -> usize {
        let catalog = self.catalog.load();
        catalog.keyspaces.values().map(|entry| entry.tree.runs.len()).max().unwrap_or(0)
    }
}
