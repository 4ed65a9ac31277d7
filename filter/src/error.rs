/// Why a filter could not be made, added to or loaded.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is not a number, or is outside what this kind of filter supports.
    #[error("{name} is {value}, but must be {expected}")]
    OutOfRange {
        /// The setting.
        name: &'static str,
        /// What was asked for.
        value: f64,
        /// What would have been accepted.
        expected: &'static str,
    },
    /// The filter would pass [`MAX_BYTES`](crate::sizing::MAX_BYTES), or the allocator refused it.
    #[error("a filter of {bytes} bytes is too large to allocate")]
    TooLarge {
        /// The size that was needed.
        bytes: u64,
    },
    /// There is no room for the key. The filter is unchanged, and still holds every earlier key.
    #[error("the filter has no room for this key")]
    Full,
    /// The bytes are intact, but hold another kind of filter than the one that was asked to load.
    #[error("the bytes hold a {found}, not a {expected}")]
    WrongKind {
        /// The kind that was asked to load.
        expected: &'static str,
        /// The kind that was saved.
        found: &'static str,
    },
    /// The bytes are intact, but in a format version that this release does not read.
    #[error("the saved filter has format version {0}, which this release cannot read")]
    UnsupportedVersion(u8),
    /// The bytes are damaged, cut short, or not a saved filter.
    #[error("the saved filter is damaged: {0}")]
    Corrupt(&'static str),
}

/// Refuses a setting unless it is `valid`.
pub(crate) fn check_range(
    valid: bool,
    name: &'static str,
    value: f64,
    expected: &'static str,
) -> Result<(), Error> {
    valid.then_some(()).ok_or(Error::OutOfRange { name, value, expected })
}

/// Refuses saved bytes unless they are `valid`.
pub(crate) fn check_saved(valid: bool, problem: &'static str) -> Result<(), Error> {
    valid.then_some(()).ok_or(Error::Corrupt(problem))
}
