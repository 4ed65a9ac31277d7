//! Keys whose bytes sort as their values do. No key's bytes are a prefix of another's, so a tuple is
//! just its fields, one after another.

use storekey::{BorrowReader, DecodeError, EncodeError, Writer};

type Out<'a> = Writer<&'a mut Vec<u8>>;

/// A type that keys can have: an integer of a fixed size, `bool`, `String`, `Vec<u8>`, `[u8; N]`, or
/// a tuple of two to four of these.
pub trait Key: AsKey<Self> + Decode {}

/// What can stand for a key of type `K`: the key, a reference to it, `&str` for a `String`, `&[u8]`
/// for a `Vec<u8>`, or a tuple of such fields.
pub trait AsKey<K>: Encode {}

/// The leading fields of the tuple `K`, such as `("ada",)` for `(String, u64)`.
pub trait Leading<K>: Encode {}

/// It is not exported, so no other crate can add to the stored format.
pub trait Encode {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError>;
}

/// As [`Encode`], it is not exported.
pub trait Decode: Sized {
    fn decode(input: &mut BorrowReader<'_>) -> Result<Self, DecodeError>;
}

pub(super) fn encode(key: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    key.encode(&mut Writer::new(&mut bytes)).expect("a vector takes every write");
    bytes
}

pub(super) fn decode<K: Key>(bytes: &[u8]) -> Result<K, DecodeError> {
    let mut input = BorrowReader::new(bytes);
    let key = K::decode(&mut input)?;
    if input.is_empty() { Ok(key) } else { Err(DecodeError::BytesRemaining) }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        T::encode(self, out)
    }
}

impl<K, T: AsKey<K> + ?Sized> AsKey<K> for &T {}

macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl Key for $scalar {}
        impl AsKey<$scalar> for $scalar {}

        impl Encode for $scalar {
            fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
                <Self as storekey::Encode>::encode(self, out)
            }
        }

        impl Decode for $scalar {
            fn decode(input: &mut BorrowReader<'_>) -> Result<Self, DecodeError> {
                <Self as storekey::BorrowDecode>::borrow_decode(input)
            }
        }
    )*};
}

scalars!(bool, u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, String);

impl AsKey<String> for str {}

impl Encode for str {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        out.write_slice(self.as_bytes())
    }
}

impl Key for Vec<u8> {}
impl AsKey<Vec<u8>> for Vec<u8> {}
impl AsKey<Vec<u8>> for [u8] {}

impl Encode for [u8] {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        out.write_slice(self)
    }
}

impl Encode for Vec<u8> {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        out.write_slice(self)
    }
}

impl Decode for Vec<u8> {
    fn decode(input: &mut BorrowReader<'_>) -> Result<Self, DecodeError> {
        input.read_vec()
    }
}

impl<const N: usize> Key for [u8; N] {}
impl<const N: usize> AsKey<[u8; N]> for [u8; N] {}

impl<const N: usize> Encode for [u8; N] {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        self.iter().try_for_each(|&byte| out.write_u8(byte))
    }
}

impl<const N: usize> Decode for [u8; N] {
    fn decode(input: &mut BorrowReader<'_>) -> Result<Self, DecodeError> {
        input.read_array()
    }
}

/// Each field is given as its type in the key, the type that stands for that, and its index.
macro_rules! tuple {
    ($($field:ident $given:ident $index:tt),*) => {
        impl<$($field: Key),*> Key for ($($field,)*) {}
        impl<$($field, $given: AsKey<$field>),*> AsKey<($($field,)*)> for ($($given,)*) {}

        impl<$($given: Encode),*> Encode for ($($given,)*) {
            fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
                $(self.$index.encode(out)?;)*
                Ok(())
            }
        }

        impl<$($field: Decode),*> Decode for ($($field,)*) {
            fn decode(input: &mut BorrowReader<'_>) -> Result<Self, DecodeError> {
                Ok(($($field::decode(input)?,)*))
            }
        }
    };
}

tuple!(A X 0, B Y 1);
tuple!(A X 0, B Y 1, C Z 2);
tuple!(A X 0, B Y 1, C Z 2, D W 3);

impl<X: Encode> Encode for (X,) {
    fn encode(&self, out: &mut Out<'_>) -> Result<(), EncodeError> {
        self.0.encode(out)
    }
}

impl<A, B, X: AsKey<A>> Leading<(A, B)> for (X,) {}
impl<A, B, C, X: AsKey<A>> Leading<(A, B, C)> for (X,) {}
impl<A, B, C, X: AsKey<A>, Y: AsKey<B>> Leading<(A, B, C)> for (X, Y) {}
impl<A, B, C, D, X: AsKey<A>> Leading<(A, B, C, D)> for (X,) {}
impl<A, B, C, D, X: AsKey<A>, Y: AsKey<B>> Leading<(A, B, C, D)> for (X, Y) {}
impl<A, B, C, D, X: AsKey<A>, Y: AsKey<B>, Z: AsKey<C>> Leading<(A, B, C, D)> for (X, Y, Z) {}
