//! The suites. Each file lists its metrics, then measures them.

mod absent;
mod api;
mod beyond_memory;
mod core;
mod features;
mod hot_set;
mod large_values;
mod many;
mod production;
mod record;
mod rocksdb_api;
mod soak;
mod storage;
mod sustained;
mod wide;
mod ycsb;

pub use beyond_memory::rows_beyond_memory;
#[cfg(feature = "references")]
pub use core::read_as_reference;

use crate::engines::Engine;
use crate::metric::Metric;
use crate::run::Run;
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// Gets, puts, scans, durable writes, cold reads, space and memory
    Core,
    /// Absent keys, beside RocksDB with Ribbon filters and seekless with only Bloom filters
    Absent,
    /// YCSB workloads A to F
    Ycsb,
    /// Models of three services: a social graph, a cache and a blockchain's state
    Production,
    /// Range deletes, multi_get, expiry, merges, transactions and compaction filters
    Features,
    /// Compression, large values and bulk loads
    Storage,
    /// Other ways to read and write, odd shapes of data, opening and recovery
    Wide,
    /// Gets from a database 1.15 times the size of memory, beside stock RocksDB
    BeyondMemory,
    /// Skewed gets from a database much larger than memory, which it limits by holding the rest
    HotSet,
    /// Writes that never pause: their speed, disk space and lateness, and reads beside them
    Sustained,
    /// Transactions under contention, drains inside one, and each everyday method at two sizes
    Api,
    /// seekless alone, with many databases, keyspaces, tables, threads and watchers
    Many,
    /// seekless alone: incremental backups, what retention costs, and the speed of the feed
    Record,
    /// seekless alone: puts, gets and scans through the rocksdb crate's API, beside its own
    RocksdbApi,
    /// seekless alone, under a paced mix of work for --minutes: disk, memory and latency over time
    Soak,
}

impl Suite {
    pub fn metrics(self, has_records: bool) -> Vec<Metric> {
        match self {
            Self::Core => core::metrics(),
            Self::Absent => absent::metrics(),
            Self::Ycsb => ycsb::metrics(),
            Self::Production => production::metrics(),
            Self::Features => features::metrics(),
            Self::Storage => storage::metrics(has_records),
            Self::Wide => wide::metrics(),
            Self::BeyondMemory => beyond_memory::metrics(),
            Self::HotSet => hot_set::metrics(),
            Self::Sustained => sustained::metrics(),
            Self::Api => api::metrics(),
            Self::Many => many::metrics(),
            Self::Record => record::metrics(),
            Self::RocksdbApi => rocksdb_api::metrics(),
            Self::Soak => soak::metrics(),
        }
    }

    pub fn run<E: Engine>(self, run: &Run) -> Result<()> {
        match self {
            Self::Core => core::run::<E>(run),
            Self::Absent => absent::run::<E>(run),
            Self::Ycsb => ycsb::run::<E>(run),
            Self::Production => production::run::<E>(run),
            Self::Features => features::run::<E>(run),
            Self::Storage => storage::run::<E>(run),
            Self::Wide => wide::run::<E>(run),
            Self::BeyondMemory => beyond_memory::run::<E>(run),
            Self::HotSet => hot_set::run::<E>(run),
            Self::Sustained => sustained::run::<E>(run),
            Self::Api => api::run(run),
            Self::Many => many::run(run),
            Self::Record => record::run(run),
            Self::RocksdbApi => rocksdb_api::run(run),
            Self::Soak => soak::run(run),
        }
    }
}
