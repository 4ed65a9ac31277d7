//! What Linux knows of this process and its files.

use anyhow::{Context, Result, ensure};
use memmap2::MmapMut;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

/// The bytes that this process has had fetched from a device.
pub fn bytes_read() -> Result<f64> {
    counter("/proc/self/io", "read_bytes:")
}

/// The bytes that this process has dirtied in the page cache, by calls or through mappings.
pub fn bytes_written() -> Result<f64> {
    counter("/proc/self/io", "write_bytes:")
}

pub fn anonymous_memory_bytes() -> Result<f64> {
    Ok(counter("/proc/self/status", "RssAnon:")? * 1024.0)
}

pub fn physical_memory_bytes() -> Result<f64> {
    Ok(counter("/proc/meminfo", "MemTotal:")? * 1024.0)
}

/// Takes all available memory but `left_bytes`, until the result is dropped. If memory runs out
/// meanwhile, the system ends this process rather than another.
pub fn hold_memory_but(left_bytes: f64) -> Result<Vec<MmapMut>> {
    const PIECE_BYTES: usize = 32 << 20;
    fs::write("/proc/self/oom_score_adj", "1000").context("raising oom_score_adj")?;
    let mut ballast = Vec::new();
    while counter("/proc/meminfo", "MemAvailable:")? * 1024.0 > left_bytes {
        ensure!(counter("/proc/self/status", "VmSwap:")? == 0.0, "turn swap off for this suite");
        let mut piece = MmapMut::map_anon(PIECE_BYTES)?;
        // Huge pages only make this quicker.
        #[cfg(target_os = "linux")]
        let _ = piece.advise(memmap2::Advice::HugePage);
        piece.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
        ballast.push(piece);
    }
    Ok(ballast)
}

pub fn threads() -> Result<f64> {
    counter("/proc/self/status", "Threads:")
}

/// Runs `work`, and also returns the percentage of one core that the process used meanwhile.
pub fn with_core_percent<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let before = used()?;
    let start = Instant::now();
    let result = work()?;
    Ok((result, 100.0 * (used()? - before).div_duration_f64(start.elapsed())))
}

/// Raises the limit on open files as far as is allowed.
pub fn allow_many_open_files() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

fn counter(path: &str, name: &str) -> Result<f64> {
    let text = fs::read_to_string(path).with_context(|| format!("reading {path}"))?;
    let rest = text.lines().find_map(|line| line.strip_prefix(name));
    let number = rest.and_then(|rest| rest.split_whitespace().next());
    Ok(number.with_context(|| format!("{path} has no {name}"))?.parse()?)
}

/// The space that the files under `folder` take, whatever their lengths say.
pub fn disk_bytes(folder: &Path) -> Result<f64> {
    let mut blocks = 0;
    for entry in walkdir::WalkDir::new(folder) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) => blocks += metadata.blocks(),
            Err(error) if was_deleted(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(blocks as f64 * 512.0)
}

/// An open database may delete a file between its listing and the look at it.
fn was_deleted(error: &walkdir::Error) -> bool {
    error.depth() > 0
        && error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The space left on the disk that holds `folder`.
pub fn free_disk_bytes(folder: &Path) -> Result<f64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail as f64 * disk.f_frsize as f64)
}

/// Reads the files under `folder` into the page cache.
pub fn cache(folder: &Path) -> Result<()> {
    // An engine may delete a file meanwhile.
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        if let Ok(file) = File::open(entry.path()) {
            io::copy(&mut BufReader::with_capacity(2 << 20, file), &mut io::sink())?;
        }
    }
    Ok(())
}

/// Drops the files under `folder` from the page cache. Pages that are still mapped would stay.
pub fn evict(folder: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let file = File::open(entry?.path())?;
        file.sync_all()?;
        drop_pages(&file)?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn drop_pages(file: &File) -> Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn drop_pages(_file: &File) -> Result<()> {
    anyhow::bail!("cold reads are measured only on Linux")
}
