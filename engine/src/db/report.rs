//! Passing the statistics and the health to the `metrics` crate. `docs/operating.md` lists the names.

use std::collections::BTreeMap;

use metrics::{Label, counter, gauge};

use super::{Engine, Health, health, stats};
use crate::Latency;

/// What each counter was last given, by its name and labels. A recorder is told only of the rise, so
/// that its count goes on after a reopening.
pub(super) type Reported = BTreeMap<(String, Vec<Label>), u64>;

pub(crate) fn report_metrics(engine: &Engine, database: &str) {
    if engine.store.status.is_inherited() {
        return;
    }
    let database = Label::new("database", database.to_owned());
    let mut reporter = Reporter { database, reported: &mut engine.reported.lock() };
    reporter.health(&health(engine));
    // A closed database has no figures, and zeros would look like lost data.
    if engine.store.status.check_open().is_err() {
        return;
    }
    let stats = stats(engine);
    let counters = [
        ("seekless_lookups_total", stats.lookups),
        ("seekless_seeks_total", stats.seeks),
        ("seekless_seeks_avoided_total", stats.seeks_avoided),
        ("seekless_false_positives_total", stats.false_positives),
        ("seekless_row_cache_hits_total", stats.row_cache_hits),
        ("seekless_writes_total", stats.writes),
        ("seekless_commits_total", stats.commits),
        ("seekless_conflicts_total", stats.conflicts),
        ("seekless_flushes_total", stats.flushes),
        ("seekless_compactions_total", stats.compactions),
        ("seekless_logged_bytes_total", stats.logged_bytes),
        ("seekless_ingested_bytes_total", stats.ingested_bytes),
        ("seekless_flushed_bytes_total", stats.flushed_bytes),
        ("seekless_compacted_bytes_total", stats.compacted_bytes),
        ("seekless_slowdown_microseconds_total", stats.slowdown_time.as_micros() as u64),
    ];
    for (name, count) in counters {
        reporter.count(name.into(), reporter.labels(), count);
    }
    let runs = stats.keyspaces.iter().map(|keyspace| keyspace.runs.len()).max().unwrap_or(0);
    let gauges = [
        ("seekless_position", stats.position),
        ("seekless_oldest_feed_position", stats.oldest_feed_position),
        ("seekless_disk_bytes", stats.disk_bytes),
        ("seekless_log_bytes", stats.log_bytes),
        ("seekless_retained_log_bytes", stats.retained_log_bytes),
        ("seekless_compaction_debt_bytes", stats.compaction_debt_bytes),
        ("seekless_memtable_bytes", stats.memtable_bytes),
        ("seekless_row_cache_bytes", stats.row_cache_bytes),
        ("seekless_memory_bytes", stats.memory_bytes()),
        ("seekless_filter_bytes", stats.filter_bytes),
        ("seekless_index_bytes", stats.index_bytes),
        ("seekless_tables", stats.tables),
        ("seekless_most_runs", runs as u64),
        ("seekless_snapshots", stats.snapshots),
    ];
    let free_bytes =
        engine.store.folder.free_bytes().map(|bytes| ("seekless_disk_free_bytes", bytes));
    for (name, amount) in gauges.into_iter().chain(free_bytes) {
        gauge!(name, reporter.labels()).set(amount as f64);
    }
    let age = stats.oldest_snapshot_age.unwrap_or_default();
    gauge!("seekless_oldest_snapshot_age_seconds", reporter.labels()).set(age);
    reporter.latency("sync", &stats.sync_latency);
    reporter.latency("stall", &stats.stall_latency);
}

struct Reporter<'a> {
    database: Label,
    reported: &'a mut Reported,
}

impl Reporter<'_> {
    fn labels(&self) -> Vec<Label> {
        vec![self.database.clone()]
    }

    fn labels_with(&self, key: &'static str, value: impl ToString) -> Vec<Label> {
        vec![self.database.clone(), Label::new(key, value.to_string())]
    }

    fn health(&self, health: &Health) {
        let states = [
            ("healthy", matches!(health, Health::Healthy)),
            ("read_only", matches!(health, Health::ReadOnly)),
            ("slowed", matches!(health, Health::Slowed(_))),
            ("waiting_for_disk_space", matches!(health, Health::WaitingForDiskSpace { .. })),
            ("stopped", matches!(health, Health::Stopped { .. })),
        ];
        for (state, is_current) in states {
            gauge!("seekless_health", self.labels_with("state", state)).set(u8::from(is_current));
        }
    }

    fn count(&mut self, name: String, labels: Vec<Label>, total: u64) {
        let reported = self.reported.entry((name.clone(), labels.clone())).or_default();
        counter!(name, labels).increment(total.saturating_sub(*reported));
        *reported = total.max(*reported);
    }

    /// The crate's histograms take single samples, so the buckets go out as counters.
    fn latency(&mut self, what: &str, latency: &Latency) {
        self.count(format!("seekless_{what}s_total"), self.labels(), latency.count);
        let micros = latency.total.as_micros() as u64;
        self.count(format!("seekless_{what}_microseconds_total"), self.labels(), micros);
        let buckets =
            latency.buckets().map(|(bound, count)| (bound.as_secs_f64().to_string(), count));
        for (seconds, count) in buckets.chain([("+Inf".into(), latency.count)]) {
            let labels = self.labels_with("le", seconds);
            self.count(format!("seekless_{what}s_within_seconds_total"), labels, count);
        }
    }
}
