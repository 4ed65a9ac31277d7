//! seekless beside RocksDB, fjall and LMDB. `benches/compare --help` builds it and explains it.

fn main() -> anyhow::Result<()> {
    seekless_benches::compare()
}
