use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

const INLINE_BYTES: usize = 23;

/// An owned byte string that derefs to `[u8]`. Up to 23 bytes need no allocation.
pub struct Bytes(Storage);

/// The length stands apart from the vector's own, so that a reused buffer is not cleared again.
enum Storage {
    Inline(u8, [u8; INLINE_BYTES]),
    Heap(usize, Vec<u8>),
}

impl Bytes {
    /// Replaces the contents, and keeps the allocation where it is large enough.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            Storage::Heap(len, buffer) if bytes.len() <= buffer.len() => {
                *len = bytes.len();
                buffer[..bytes.len()].copy_from_slice(bytes);
            }
            Storage::Inline(len, buffer) if bytes.len() <= INLINE_BYTES => {
                *len = bytes.len() as u8;
                buffer[..bytes.len()].copy_from_slice(bytes);
            }
            _ => *self = bytes.to_vec().into(),
        }
    }

    /// Sets the length, for the caller to write every byte. The slice has `slack` bytes more.
    #[inline]
    pub(crate) fn overwrite(&mut self, new_len: usize, slack: usize) -> &mut [u8] {
        let room = new_len + slack;
        if !matches!(&self.0, Storage::Heap(_, buffer) if buffer.len() >= room) {
            // `vec![0; room]` would call `calloc`, which is slower for small sizes.
            let mut buffer = Vec::with_capacity(room);
            buffer.resize(std::hint::black_box(room), 0);
            *self = buffer.into();
        }
        match &mut self.0 {
            Storage::Heap(len, buffer) => {
                *len = new_len;
                &mut buffer[..room]
            }
            Storage::Inline(..) => &mut [],
        }
    }

    /// Converts to a vector, without copying a string that is on the heap.
    pub fn into_vec(self) -> Vec<u8> {
        match self.0 {
            Storage::Inline(..) => self.to_vec(),
            Storage::Heap(len, mut buffer) => {
                buffer.truncate(len);
                buffer
            }
        }
    }
}

impl Default for Bytes {
    #[inline]
    fn default() -> Self {
        Self(Storage::Inline(0, [0; INLINE_BYTES]))
    }
}

impl PartialEq for Bytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for Bytes {}

impl Ord for Bytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        crate::key::compare(self, other)
    }
}

impl PartialOrd for Bytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Clone for Bytes {
    #[inline]
    fn clone(&self) -> Self {
        match self.0 {
            Storage::Inline(len, buffer) => Self(Storage::Inline(len, buffer)),
            Storage::Heap(..) => self[..].into(),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(len, buffer) => &buffer[..usize::from(*len)],
            Storage::Heap(len, buffer) => &buffer[..*len],
        }
    }
}

impl AsRef<[u8]> for Bytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for Bytes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl From<&[u8]> for Bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut owned = Self::default();
        owned.assign(bytes);
        owned
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<Vec<u8>> for Bytes {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Heap(bytes.len(), bytes))
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        bytes.into_vec()
    }
}

macro_rules! compare_with {
    ($([$($generics:tt)*] $other:ty),*) => {$(
        impl<$($generics)*> PartialEq<$other> for Bytes {
            fn eq(&self, other: &$other) -> bool {
                self[..] == *AsRef::<[u8]>::as_ref(other)
            }
        }
    )*};
}

compare_with!(
    [] [u8], [] &[u8], [] Vec<u8>, [] str, [] &str,
    [const N: usize] [u8; N], [const N: usize] &[u8; N]
);

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}
