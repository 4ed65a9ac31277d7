//! Rows that a scan has decoded ahead of its caller.
//!
//! Nearly every row is *plain*: its newest version is a small put that never expires, and so is its
//! value whatever lies under it. Decoding a stretch of those in one loop takes half the time that
//! stepping to each does.

use crate::compression::{Compressed, SLACK_BYTES, copy};
use crate::{Form, Kind, Version};

const MAX_VALUE_BYTES: usize = 4 << 10;
/// What is decoded ahead should still be in the processor's first cache when it is read.
const FULL_BYTES: usize = 8 << 10;

/// Keys and their values, side by side in one buffer that is used again and again.
#[derive(Debug, Default)]
pub struct PlainRows {
    /// Longer than the rows, so that a short copy can run past its end.
    bytes: Vec<u8>,
    /// Where each row starts, where its key ends, and where its value ends.
    edges: Vec<[u32; 3]>,
    used_bytes: usize,
    max_rows: usize,
}

impl PlainRows {
    /// Empties it, to take up to `max_rows` rows.
    #[inline]
    pub fn reset(&mut self, max_rows: usize) {
        self.edges.clear();
        self.edges.reserve(max_rows);
        (self.used_bytes, self.max_rows) = (0, max_rows);
    }

    /// How many rows it holds.
    #[inline]
    pub fn count(&self) -> usize {
        self.edges.len()
    }

    /// Whether it should take no more.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.edges.len() >= self.max_rows || self.used_bytes >= FULL_BYTES
    }

    /// The key and value of row `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        let [start, key_end, end] = self.edges.get(index)?.map(|edge| edge as usize);
        self.bytes.get(start..end)?.split_at_checked(key_end - start)
    }

    /// Adds the row whose newest version is `newest`. Returns `None` if it is not plain.
    #[inline]
    pub fn push(&mut self, key: &[u8], newest: &Version<'_>) -> Option<()> {
        self.push_parts([(key, key.len()), (&[], 0)], newest)
    }

    /// The key is the first so many bytes of each of two slices. Longer slices copy faster.
    #[inline(always)]
    pub(crate) fn push_parts(
        &mut self,
        [(prefix, prefix_len), (suffix, suffix_len)]: [(&[u8], usize); 2],
        newest: &Version<'_>,
    ) -> Option<()> {
        let compressed = match (newest.kind, newest.expires_at, newest.form) {
            (Kind::Put, None, Form::Plain) => None,
            (Kind::Put, None, Form::Compressed(dictionary)) => {
                Some(Compressed::new(newest.bytes, dictionary).ok()?)
            }
            _ => return None,
        };
        let value_len = compressed.map_or(newest.bytes.len(), |value| value.plain_len);
        if value_len > MAX_VALUE_BYTES {
            return None;
        }
        let (start, key_end) = (self.used_bytes, self.used_bytes + prefix_len + suffix_len);
        let end = key_end + value_len;
        if self.bytes.len() < end + SLACK_BYTES {
            self.grow(end + SLACK_BYTES);
        }
        let (out, value_start) = (&mut self.bytes[start..], key_end - start);
        copy::<16>(prefix, out, prefix_len)?;
        copy::<16>(suffix, &mut out[prefix_len..], suffix_len)?;
        match compressed {
            Some(value) => value.decode(&mut out[value_start..]).ok()?,
            None => copy::<16>(newest.bytes, &mut out[value_start..], value_len)?,
        }
        self.edges.push([start, key_end, end].map(|edge| edge as u32));
        self.used_bytes = end;
        Some(())
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.bytes.resize((len * 2).max(FULL_BYTES / 4), 0);
    }
}
