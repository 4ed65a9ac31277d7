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
        let flusher = Flusher {
            folder: &self.folder,
            options: &self.options,
            catalog: &catalog,
            horizon: self.horizon(),
        };
        for (id, buffer) in &generation.buffers {
            if let Some(entry) = catalog.keyspaces.get(id) {
                let run = flusher.write(entry, buffer)?;
                self.totals.note_flush(run.size_bytes());
                runs.push((id, run));
            }
        }
        drop(catalog);
        let (spare_file, spare) = self.folder.create_log()?;
        self.commit(|catalog| {
            for (id, run) in runs {
                if let Some(entry) = catalog.keyspaces.get_mut(id) {
                    run.add_to(entry, &self.folder);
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
                let run = Flusher::without_readers(folder, options, self).write(&entry, buffer)?;
                run.add_to(&mut entry, folder);
                self.keyspaces.insert(id, entry);
            }
        }
        Ok(())
    }
}

/// Writes buffers into `folder`, as runs for the keyspaces of `catalog`.
pub(crate) struct Flusher<'a> {
    folder: &'a Arc<Folder>,
    options: &'a Options,
    catalog: &'a Catalog,
    horizon: Horizon,
}

impl<'a> Flusher<'a> {
    /// For buffers that no reader depends on.
    pub fn without_readers(
        folder: &'a Arc<Folder>,
        options: &'a Options,
        catalog: &'a Catalog,
    ) -> Self {
        Self { folder, options, catalog, horizon: Horizon::no_readers() }
    }

    /// A run to go straight on top of `entry`'s.
    fn write(&self, entry: &KeyspaceEntry, buffer: &Buffer) -> Result<NewRun> {
        self.write_run(entry, buffer, entry.tree.runs.is_empty())
    }

    /// A run to go on top of whatever the keyspace has by then.
    pub fn write_for_later(&self, entry: &KeyspaceEntry, buffer: &Buffer) -> Result<NewRun> {
        self.write_run(entry, buffer, false)
    }

    fn write_run(&self, entry: &KeyspaceEntry, buffer: &Buffer, is_bottom: bool) -> Result<NewRun> {
        let older_keys = entry.tree.runs.iter().map(|run| run.keys);
        let run_keys: Vec<u64> = [buffer.memtable.keys()].into_iter().chain(older_keys).collect();
        let target = Target {
            filter_bits: filter_bits(self.options, self.catalog, run_keys[0], &run_keys)[0],
            ..Target::new(self.folder, self.options, entry)
        };
        let rewrite = Rewrite {
            layers: Layers { buffers: std::slice::from_ref(buffer), runs: &[] },
            retention: Retention {
                horizon: self.horizon.clone(),
                now: self.catalog.trusted_now(&*self.options.environment.clock),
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
}
