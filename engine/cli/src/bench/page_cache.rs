//! Making reads go to the disk, and seeing that they did. Only Linux allows either.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// Drops the files in `dir` from the page cache, but for pages that some process has mapped.
#[cfg(target_os = "linux")]
pub fn evict(dir: &Path) -> Result<()> {
    use rustix::fs::{Advice, fadvise};

    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_file() {
            fs::File::open(&path)
                .and_then(|file| Ok(fadvise(file, 0, None, Advice::DontNeed)?))
                .with_context(|| format!("cannot drop {path:?} from the page cache"))?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn evict(_: &Path) -> Result<()> {
    anyhow::bail!("only Linux can drop files from the page cache")
}

/// The bytes that this process has had fetched from storage.
pub fn bytes_read() -> Result<u64> {
    let counters = fs::read_to_string("/proc/self/io").unwrap_or_default();
    let bytes = counters.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse().ok());
    bytes.context("--cold needs Linux, with its /proc/self/io")
}
