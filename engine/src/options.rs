use seekless_filter::sizing;

use crate::environment::Environment;
use crate::{Error, Result};

const MIN_WRITE_BUFFER_BYTES: usize = 1 << 10;

/// What a write must survive before it returns and becomes visible.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// The write returns once it is synced to the disk. Concurrent writers share a sync.
    #[default]
    PowerLoss,
    /// The write returns once the operating system has it, and is synced within a second.
    ProcessCrash,
}

/// How to open a database. Nothing here is stored: each opening applies what it is given.
///
/// ```
/// use seekless::{Db, Durability, Options};
///
/// # let folder = tempfile::tempdir()?;
/// let options = Options::default()
///     .durability(Durability::ProcessCrash)
///     .filter_budget_bytes(64 << 20);
/// let db = Db::open_with(folder.path(), options)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) durability: Durability,
    pub(crate) write_buffer_bytes: usize,
    filter_size: FilterSize,
    pub(crate) filter_budget_bytes: Option<usize>,
    pub(crate) use_filters: bool,
    pub(crate) read_only: bool,
    pub(crate) max_mapped_files: usize,
    pub(crate) environment: Environment,
}

#[derive(Clone, Copy, Debug)]
enum FilterSize {
    BitsPerKey(f64),
    Rate(f64),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            write_buffer_bytes: 128 << 20,
            filter_size: FilterSize::BitsPerKey(10.0),
            filter_budget_bytes: None,
            use_filters: true,
            read_only: false,
            max_mapped_files: 16_384,
            environment: Environment::real(),
        }
    }
}

impl Options {
    /// What each write must survive. The default is [`Durability::PowerLoss`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The memory for all memtables of all keyspaces together: 128 MiB by default, and at least
    /// 1 KiB. Table sizes follow from it, so 64 KiB gives a test a deep tree.
    pub fn write_buffer_bytes(self, bytes: usize) -> Self {
        Self { write_buffer_bytes: bytes, ..self }
    }

    /// The average size of the table filters, from 0 (none) to 64. The default of 10 lets about
    /// 1% of absent keys through. Small runs get more than the average, and large ones less.
    pub fn filter_bits_per_key(self, bits: f64) -> Self {
        Self { filter_size: FilterSize::BitsPerKey(bits), ..self }
    }

    /// Sizes the filters by a target in place of bits: the share of absent keys that cost a seek
    /// in a compacted keyspace.
    pub fn filter_false_positive_rate(self, rate: f64) -> Self {
        Self { filter_size: FilterSize::Rate(rate), ..self }
    }

    /// A cap on the memory of all table filters. As the data grows, filters are rebuilt in the
    /// background with fewer bits per key. There is no cap by default.
    pub fn filter_budget_bytes(self, bytes: usize) -> Self {
        Self { filter_budget_bytes: Some(bytes), ..self }
    }

    /// With `false`, reads the same files without asking the filters: a benchmark's control.
    pub fn use_filters(self, use_filters: bool) -> Self {
        Self { use_filters, ..self }
    }

    /// With `true`, writes nothing and takes no lock, so it works on read-only media and beside a
    /// writer. It sees the database as of opening, or of the last [`refresh`](crate::Db::refresh).
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// How many files the process may have mapped before this database reads further ones with
    /// system calls. The default is 16,384.
    ///
    /// Zero maps nothing, the log included. That is slower, but a device error then comes back as
    /// [`Error::Io`], where under a mapping the system raises `SIGBUS`.
    ///
    /// Of the files that are not mapped, the process keeps a quarter of its descriptor limit open,
    /// and at most 4,096. If a writer deletes one of the others, a read-only handle's reads of it
    /// fail with [`Error::Io`] until it [refreshes](crate::Db::refresh).
    pub fn max_mapped_files(self, files: usize) -> Self {
        Self { max_mapped_files: files, ..self }
    }

    pub(crate) fn average_filter_bits(&self) -> f64 {
        match self.filter_size {
            FilterSize::BitsPerKey(bits) => bits,
            FilterSize::Rate(rate) => sizing::blocked_bits_for_rate(rate),
        }
    }

    /// One half of the write buffer fills while the other is flushed.
    pub(crate) fn generation_bytes(&self) -> usize {
        self.write_buffer_bytes / 2
    }

    pub(crate) fn check(&self) -> Result<()> {
        let reason = match self.filter_size {
            FilterSize::BitsPerKey(bits) if !(0.0..=sizing::MAX_BITS_PER_KEY).contains(&bits) => {
                format!("the filter bits per key must be from 0 to 64, not {bits}")
            }
            FilterSize::Rate(rate) if !(1e-6..1.0).contains(&rate) => {
                format!("the false-positive rate must be at least 0.000001 and below 1, not {rate}")
            }
            _ if self.write_buffer_bytes < MIN_WRITE_BUFFER_BYTES => {
                let bytes = self.write_buffer_bytes;
                format!("the write buffer must have at least 1024 bytes, not {bytes}")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(reason))
    }
}
