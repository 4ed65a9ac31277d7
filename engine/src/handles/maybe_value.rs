use crate::Bytes;

/// A value, or the lack of one, for [`compare_exchange`](crate::Keyspace::compare_exchange).
///
/// It is a string, an array or a vector of bytes, a reference to anything that a `put` takes, what a
/// `get` returned, or `None`.
pub trait MaybeValue {
    /// The value, or `None` for an absent key.
    fn as_value(&self) -> Option<&[u8]>;
}

// With only one kind of `Option`, a bare `None` needs no type annotation.
impl MaybeValue for Option<Bytes> {
    fn as_value(&self) -> Option<&[u8]> {
        self.as_deref()
    }
}

impl<T: AsRef<[u8]> + ?Sized> MaybeValue for &T {
    fn as_value(&self) -> Option<&[u8]> {
        Some(T::as_ref(self))
    }
}

impl<const N: usize> MaybeValue for [u8; N] {
    fn as_value(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl MaybeValue for Vec<u8> {
    fn as_value(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl MaybeValue for String {
    fn as_value(&self) -> Option<&[u8]> {
        Some(self.as_bytes())
    }
}

impl MaybeValue for Bytes {
    fn as_value(&self) -> Option<&[u8]> {
        Some(self)
    }
}
