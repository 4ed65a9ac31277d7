use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use smallvec::SmallVec;

/// An owned byte string that derefs to `[u8]`. Up to 24 bytes need no allocation.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(SmallVec<[u8; 24]>);

impl Bytes {
    /// Replaces the contents, and keeps the allocation where it is large enough.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        if bytes.len() == self.len() {
            self.0.copy_from_slice(bytes);
        } else if bytes.len() <= self.0.capacity() {
            self.0.clear();
            self.0.extend_from_slice(bytes);
        } else {
            *self = bytes.into();
        }
    }

    /// Sets the length, for the caller to write every byte.
    #[inline]
    pub(crate) fn overwrite(&mut self, len: usize) -> &mut [u8] {
        if len <= self.len() {
            self.0.truncate(len);
        } else {
            let mut grown = std::mem::take(&mut self.0).into_vec();
            grown.resize(len, 0);
            self.0 = SmallVec::from_vec(grown);
        }
        &mut self.0
    }

    /// Converts to a vector, without copying a string that is on the heap.
    pub fn into_vec(self) -> Vec<u8> {
        self.0.into_vec()
    }
}

impl Clone for Bytes {
    #[inline]
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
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
        Self(SmallVec::from_slice(bytes))
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(SmallVec::from_vec(bytes))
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
