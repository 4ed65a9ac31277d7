//! Turning frozen buffers into a new run on top of each keyspace.

use std::collections::BTreeSet;
use std::sync::Arc;

use seekless_sstable::KeyRange;
use seekless_wal::Segment;

use super::retain::Retention;
use super::rewrite::Rewrite;
use super::{NewRun, Target, filter_bits};
use crate::engine::Engine;
use crate::fs::Folder;
use crate::memtable::Buffer;
use crate::read::Layers;
use crate::version::{Catalog, Horizon, KeyspaceEntry, KeyspaceId};
use crate::write::Generation;
use crate::{Options, Result};

impl Engine {
    /// Writes `generation` to tables and drops its log. Returns the next spare log.
    pub fn flush_generation(&self, generation: &Generation) -> Result<Segment> {
        if let Some(ticket) = generation.awaited_sync {
            self.publish_after_sync(ticket, generation.last_seq)?;
        }
        let (catalog, mut runs) = (self.catalog.load_full(), Vec::new());
        for (id, buffer) in &generation.buffers {
            if let Some(entry) = catalog.keyspaces.get(id) {
                let run = write_buffer(
                    &self.folder,
                    &self.options,
                    &catalog,
                    entry,
                    buffer,
                    self.horizon(),
                    entry.tree.runs.is_empty(),
                )?;
                self.totals.note_flush(run.size_bytes());
                runs.push((id, run));
            }
        }
        drop(catalog);
        let (spare_file, spare) = self.folder.create_log(self.clock().salt())?;
        self.commit(|catalog| {
            for (id, run) in runs {
                if let Some(entry) = catalog.keyspaces.get_mut(id) {
                    run.add_to(entry, &self.folder, 0);
                }
            }
            catalog.logs.retain(|log| log.name.number != generation.log);
            catalog.logs.push(spare_file);
            catalog.last_seq = catalog.last_seq.max(generation.last_seq);
            Ok(())
        })?;
        self.log()?.release(generation.log, generation.last_ticket);
        tracing::debug!(folder = ?self.folder.path, bytes = generation.size_bytes, "flushed");
        Ok(spare)
    }
}

impl Catalog {
    /// Writes `buffers` that no reader depends on into `folder`, as new runs.
    pub fn add_buffers<'a>(
        &mut self,
        buffers: impl Iterator<Item = (KeyspaceId, &'a Buffer)>,
        folder: &Arc<Folder>,
        options: &Options,
    ) -> Result<()> {
        for (id, buffer) in buffers {
            if let Some(mut entry) = self.keyspaces.get(&id).cloned() {
                let run = write_buffer(
                    folder,
                    options,
                    self,
                    &entry,
                    buffer,
                    Horizon::no_readers(),
                    entry.tree.runs.is_empty(),
                )?;
                run.add_to(&mut entry, folder, 0);
                self.keyspaces.insert(id, entry);
            }
        }
        Ok(())
    }
}

/// Writes `buffer` into `folder`, as a run to go on top of `entry`'s. If it `is_bottom`, nothing
/// will lie under it.
pub(crate) fn write_buffer(
    folder: &Arc<Folder>,
    options: &Options,
    catalog: &Catalog,
    entry: &KeyspaceEntry,
    buffer: &Buffer,
    horizon: Horizon,
    is_bottom: bool,
) -> Result<NewRun> {
    let older_keys = entry.tree.runs.iter().map(|run| run.keys);
    let run_keys: Vec<u64> = [buffer.memtable.keys()].into_iter().chain(older_keys).collect();
    let target = Target {
        filter_bits: filter_bits(options, catalog, run_keys[0], &run_keys)[0],
        ..Target::new(folder, options, entry)
    };
    let rewrite = Rewrite {
        layers: Layers { buffers: std::slice::from_ref(buffer), runs: &[] },
        retention: Retention {
            horizon,
            now: options.environment.clock.now(),
            is_bottom,
            tree: &entry.tree,
            operator: entry.settings.operator.as_ref(),
            filter: None,
        },
        relocated: &BTreeSet::new(),
        abandon: None,
    };
    rewrite.run(target, &KeyRange::all())
}
