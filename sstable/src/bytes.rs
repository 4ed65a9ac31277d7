use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::string::FromUtf8Error;

use bytes::BytesMut;

const INLINE_BYTES: usize = 31;

/// An owned byte string that derefs to `[u8]`.
///
/// Up to 31 bytes need no allocation. Clones of a longer string share its memory, and so do
/// conversions to and from [`bytes::Bytes`]. Those to and from `Vec<u8>` and `String` hand the
/// memory over, unless a clone still uses it.
#[derive(Clone)]
pub struct Bytes(Storage);

/// The length stands apart from the buffer's own, so that a buffer can serve for a shorter string.
/// A buffer that was never cloned has no reference count, and so costs what a vector does.
#[derive(Clone)]
enum Storage {
    Inline(u8, [u8; INLINE_BYTES]),
    Heap(usize, bytes::Bytes),
}

impl Bytes {
    /// Replaces the contents. It keeps the allocation if that is large enough and no clone uses it.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            Storage::Inline(len, buffer) if bytes.len() <= INLINE_BYTES => {
                *len = bytes.len() as u8;
                buffer[..bytes.len()].copy_from_slice(bytes);
            }
            Storage::Inline(..) => *self = Box::<[u8]>::from(bytes).into(),
            Storage::Heap(..) => self.assign_on_heap(bytes),
        }
    }

    fn assign_on_heap(&mut self, bytes: &[u8]) {
        *self = match self.take_buffer(bytes.len()) {
            Some(mut buffer) => {
                buffer[..bytes.len()].copy_from_slice(bytes);
                Self(Storage::Heap(bytes.len(), buffer.freeze()))
            }
            None => bytes.into(),
        };
    }

    /// Replaces the contents with `len` bytes, all of which `fill` must write. Its slice has `slack`
    /// bytes more.
    #[inline]
    pub(crate) fn overwrite<T>(
        &mut self,
        len: usize,
        slack: usize,
        fill: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        let room = len + slack;
        let mut reused = self.take_buffer(room);
        let mut fresh = Vec::new();
        let outcome = fill(match &mut reused {
            Some(buffer) => &mut buffer[..room],
            None => {
                // `vec![0; room]` would call `calloc`, which is slower for small sizes.
                fresh = Vec::with_capacity(room);
                fresh.resize(std::hint::black_box(room), 0);
                &mut fresh
            }
        });
        let buffer = reused.map_or_else(|| fresh.into_boxed_slice().into(), BytesMut::freeze);
        self.0 = Storage::Heap(len, buffer);
        outcome
    }

    /// Takes the buffer, if it has `room` bytes and no other user. The contents are lost either way.
    #[inline]
    fn take_buffer(&mut self, room: usize) -> Option<BytesMut> {
        let Storage::Heap(len, buffer) = &mut self.0 else {
            return None;
        };
        *len = 0;
        let buffer = std::mem::take(buffer);
        if buffer.len() < room { None } else { buffer.try_into_mut().ok() }
    }

    /// Converts to a vector. A string on the heap is copied only if a clone still uses it.
    pub fn into_vec(self) -> Vec<u8> {
        match self.0 {
            Storage::Inline(..) => self.to_vec(),
            Storage::Heap(len, buffer) => {
                let mut buffer = Vec::from(buffer);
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

impl From<bytes::Bytes> for Bytes {
    #[inline]
    fn from(bytes: bytes::Bytes) -> Self {
        Self(Storage::Heap(bytes.len(), bytes))
    }
}

impl From<Box<[u8]>> for Bytes {
    #[inline]
    fn from(bytes: Box<[u8]>) -> Self {
        bytes::Bytes::from(bytes).into()
    }
}

impl From<Vec<u8>> for Bytes {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        bytes::Bytes::from(bytes).into()
    }
}

impl From<String> for Bytes {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<Bytes> for bytes::Bytes {
    fn from(bytes: Bytes) -> Self {
        match bytes.0 {
            Storage::Inline(..) => Self::copy_from_slice(&bytes),
            Storage::Heap(len, mut buffer) => {
                buffer.truncate(len);
                buffer
            }
        }
    }
}

impl TryFrom<Bytes> for String {
    type Error = FromUtf8Error;

    fn try_from(bytes: Bytes) -> Result<Self, FromUtf8Error> {
        Self::from_utf8(bytes.into_vec())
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
