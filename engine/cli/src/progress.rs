//! Long jobs: a bar on the terminal, and a clean stop at Ctrl-C.

use std::borrow::Cow;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns the first Ctrl-C into an error from [`check_interrupt`], so that the job can clean up.
/// A second one ends the process at once.
pub fn catch_interrupts() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, INTERRUPTED.clone())?;
        flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

#[inline]
pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Relaxed), "interrupted");
    Ok(())
}

/// Shown on standard error until it is dropped, if that is a terminal.
pub struct Progress {
    bar: ProgressBar,
    done: u64,
}

impl Progress {
    /// A bar that is full at `total`, or a spinner if that is unknown.
    pub fn new(job: impl Into<Cow<'static, str>>, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} [{bar:30}] {percent}% {elapsed}",
            None => "{msg} {spinner} {elapsed}",
        };
        let style = ProgressStyle::with_template(template).expect("both templates are valid");
        let bar = ProgressBar::new(total.unwrap_or(0)).with_style(style.progress_chars("=> "));
        let bar = bar.with_message(job).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { bar, done: 0 }
    }

    /// Counts the bytes that are read through the result.
    pub fn of_reading<R: Read>(&self, reader: R) -> impl Read + use<R> {
        self.bar.wrap_read(reader)
    }

    /// For a job that does its own counting.
    pub fn set(&self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
    }

    /// Counts one row as done.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.done += 1;
        if self.done.is_multiple_of(1024) {
            self.bar.set_position(self.done);
        }
        check_interrupt()
    }
}

/// Shows a spinner for as long as `work` takes.
pub fn during<T>(job: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = Progress::new(job, None);
    work()
}
