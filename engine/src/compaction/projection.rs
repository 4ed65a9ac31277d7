//! The real planner on a keyspace of up to a terabyte. No data is written: each key stands for
//! 4 MiB of rows, and each table claims the size that those would have.
//!
//! `SEEKLESS_LONG=1 cargo test -p seekless --lib projection -- --nocapture` prints the figures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use seekless_sstable::{KeyRange, RangeDeletes, Seq, Source, TableSettings, TableWriter, Version};

use super::sizes::table_bytes;
use super::step::Work;
use super::{Compaction, Effort, NewRun, Planner, SLOW_RUNS};
use crate::Options;
use crate::catalog::{
    DEFAULT_KEYSPACE, KeyspaceEntry, LiveTable, Settings, StoredSettings, TableFile, TableSlice,
};
use crate::fs::{FileKind, FileRef, Folder};

const BYTES_PER_KEY: u64 = 4 << 20;
const GIB: u64 = 1 << 30;

type Key = [u8; 8];

struct Inflated {
    bytes: Vec<u8>,
    size_bytes: AtomicU64,
}

impl Source for Inflated {
    fn size_bytes(&self) -> u64 {
        self.size_bytes.load(Relaxed)
    }

    fn mapped(&self) -> Option<&[u8]> {
        Some(&self.bytes)
    }
}

struct Projection {
    options: Options,
    folder: Arc<Folder>,
    entry: KeyspaceEntry,
    keys_by_table: BTreeMap<u64, Vec<Key>>,
    figures: Figures,
}

#[derive(Debug, Default)]
struct Figures {
    flushed_bytes: u64,
    compacted_bytes: u64,
    most_tables: usize,
    most_runs: usize,
    peak_bytes: u64,
    /// The most that a merge has had on disk beyond what the keyspace took before it.
    spare_bytes: u64,
}

impl Projection {
    fn flush(&mut self, keys: BTreeSet<Key>) {
        let run = self.write(keys);
        self.figures.flushed_bytes += run.size_bytes();
        run.add_to(&mut self.entry, &self.folder);
        self.figures.most_runs = self.figures.most_runs.max(self.entry.tree.runs.len());

        let before_bytes = self.disk_bytes();
        while let Some(step) = self.plan() {
            let written = self.write(self.keys_rewritten_by(&step));
            let disk_bytes = self.disk_bytes() + written.size_bytes();
            let figures = &mut self.figures;
            figures.compacted_bytes += written.size_bytes();
            figures.peak_bytes = figures.peak_bytes.max(disk_bytes);
            figures.spare_bytes = figures.spare_bytes.max(disk_bytes.saturating_sub(before_bytes));
            self.entry.tree = step.apply(&self.entry.tree, written).unwrap();
        }
        let numbers: BTreeSet<_> = self.entry.tree.tables().map(|table| table.number()).collect();
        self.keys_by_table.retain(|number, _| numbers.contains(number));
        self.figures.most_tables = self.figures.most_tables.max(numbers.len());
    }

    fn plan(&self) -> Option<Compaction> {
        let planner = Planner {
            options: &self.options,
            claimed: &BTreeSet::new(),
            effort: Effort::Busy,
            free_bytes: None,
            now: self.folder.environment.clock.now(),
            oldest_seq: Seq::MAX,
            durable_seq: Seq::MAX,
        };
        planner.plan(&self.entry)
    }

    fn disk_bytes(&self) -> u64 {
        self.entry.tree.tables().map(|table| table.size_bytes()).sum()
    }

    fn keys_rewritten_by(&self, step: &Compaction) -> BTreeSet<Key> {
        let Work::Rewrite { range, .. } = &step.work else {
            return BTreeSet::new();
        };
        let keys_of = |table: &TableSlice, range: &KeyRange| -> Vec<Key> {
            let keys = self.keys_by_table[&table.number()].iter().copied();
            keys.filter(|key| range.contains(key) && table.range().contains(key)).collect()
        };
        let tables =
            self.entry.tree.runs[step.runs.clone()].iter().flat_map(|run| run.tables_in(range));
        tables.flat_map(|table| keys_of(table, range)).collect()
    }

    fn write(&mut self, keys: BTreeSet<Key>) -> NewRun {
        let table_bytes = table_bytes(&self.options, &self.entry.tree, None);
        let mut run = NewRun::default();
        for keys in Vec::from_iter(keys).chunks(table_bytes.div_ceil(BYTES_PER_KEY) as usize) {
            run.tables.push(self.table_of(keys));
        }
        run
    }

    fn table_of(&mut self, keys: &[Key]) -> TableSlice {
        let settings = TableSettings { id: self.folder.new_table_id(), ..TableSettings::default() };
        let mut writer = TableWriter::new(Vec::new(), settings);
        // The planner measures parts of a table by its blocks, so there have to be some.
        keys.iter().for_each(|key| writer.add(key, &[Version::put(&[0; 500])]).unwrap());
        let (bytes, filters) = writer.finish(RangeDeletes::default(), 10.0).unwrap();
        let source = Arc::new(Inflated { size_bytes: AtomicU64::new(bytes.len() as u64), bytes });
        let number = self.folder.take_number();
        let stored = self.folder.existing(FileKind::Table, FileRef::any(number));
        let file = TableFile::with_source(source.clone(), stored).unwrap();
        source.size_bytes.store(keys.len() as u64 * BYTES_PER_KEY, Relaxed);
        self.keys_by_table.insert(number, keys.to_vec());
        LiveTable::new(Arc::new(file), filters, None).into()
    }
}

/// Loads `live_bytes` in the order of `key_of`, and then overwrites as much at random.
fn project(live_bytes: u64, key_of: fn(u64) -> u64) -> [Figures; 2] {
    let scratch = tempfile::tempdir().unwrap();
    let options = Options::default().write_buffer_bytes(GIB as usize);
    let flush_keys = options.flush_threshold_bytes() as u64 / BYTES_PER_KEY;
    let settings = Settings::new(StoredSettings::new(0, DEFAULT_KEYSPACE));
    let mut projection = Projection {
        folder: Folder::open(scratch.path(), &options.environment).unwrap(),
        options,
        entry: KeyspaceEntry::new(settings, Arc::default()),
        keys_by_table: BTreeMap::new(),
        figures: Figures::default(),
    };
    let keys = live_bytes / BYTES_PER_KEY;
    [|number| number, |number| scatter(scatter(number) >> 32) >> 32].map(|pick: fn(u64) -> u64| {
        for first in (0..keys).step_by(flush_keys as usize) {
            let numbers = (first..first + flush_keys).map(|number| pick(number) % keys);
            projection.flush(numbers.map(|number| key_of(number).to_be_bytes()).collect());
        }
        std::mem::take(&mut projection.figures)
    })
}

fn scatter(number: u64) -> u64 {
    let mixed = (number ^ number >> 15).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

#[test]
fn tables_runs_writes_and_spare_disk_stay_bounded() {
    let is_long = std::env::var("SEEKLESS_LONG").is_ok_and(|setting| setting == "1");
    let live_bytes = if is_long { 1024 * GIB } else { 64 * GIB };
    let orders = [("scattered", scatter as fn(u64) -> u64, 12.0), ("rising", |number| number, 1.1)];
    for (order, key_of, most_load_writes) in orders {
        let [load, overwrite] = project(live_bytes, key_of);
        for (phase, figures, most_writes) in
            [("load", load, most_load_writes), ("overwrite", overwrite, 12.0)]
        {
            let Figures { most_tables, most_runs, .. } = figures;
            let writes = 1.0 + figures.compacted_bytes as f64 / figures.flushed_bytes as f64;
            let peak = figures.peak_bytes as f64 / live_bytes as f64;
            let spare = figures.spare_bytes as f64 / live_bytes as f64;
            println!(
                "{order} {phase}: {most_tables} tables, {most_runs} runs, each byte written \
                 {writes:.1} times, peak disk {peak:.2} and spare disk {spare:.3} of the live data"
            );
            assert!(most_tables < 5000 && most_runs < SLOW_RUNS);
            assert!(writes < most_writes && peak < 2.0);
            assert!(figures.spare_bytes < figures.peak_bytes.max(live_bytes) / 10 + 2 * GIB);
        }
    }
}
