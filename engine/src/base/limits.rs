use crate::{Error, Result};

/// The longest key: 65,535 bytes.
pub const MAX_KEY_BYTES: usize = seekless_sstable::key::MAX_KEY_BYTES;

/// The longest value or merge operand: 1 GiB.
pub const MAX_VALUE_BYTES: usize = 1 << 30;

/// The largest batch or transaction, counting a few bytes for each write: 2 GiB.
pub const MAX_BATCH_BYTES: usize = 2 << 30;

/// The longest name of a keyspace or a merge operator: 255 bytes.
pub const MAX_NAME_BYTES: usize = 255;

#[inline]
pub(crate) fn check_size(what: &'static str, bytes: usize, limit_bytes: usize) -> Result<()> {
    if bytes <= limit_bytes {
        return Ok(());
    }
    Err(Error::TooLarge { what, bytes, limit_bytes })
}

#[inline]
pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    check_size("key", key.len(), MAX_KEY_BYTES)
}

#[inline]
pub(crate) fn check_row(key: &[u8], value: &[u8]) -> Result<()> {
    check_key(key)?;
    check_size("value", value.len(), MAX_VALUE_BYTES)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid("a name cannot be empty"));
    }
    check_size("name", name.len(), MAX_NAME_BYTES)
}
