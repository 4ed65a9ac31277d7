//! The integers and byte strings that every format is built from.

use crate::Malformed;

/// Every stored count, size and file number is below this, so many can be added without overflow.
pub const COUNT_LIMIT: u64 = 1 << 56;

const CUT_SHORT: Malformed = Malformed("a field runs past the end of its record");

/// Appends `value` as an unsigned LEB128 integer.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// How many bytes [`put_varint`] appends for `value`.
#[inline]
pub(crate) fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Writes what [`put_varint`] would append at the start of `out`, and returns its length.
#[inline]
pub(crate) fn write_varint(out: &mut [u8], value: u64) -> usize {
    let last = varint_len(value) - 1;
    for (index, byte) in out[..last].iter_mut().enumerate() {
        *byte = (value >> (7 * index)) as u8 | 0x80;
    }
    out[last] = (value >> (7 * last)) as u8;
    last + 1
}

/// Appends `bytes` after their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends the number of `items`, and then each of them through `put`.
pub fn put_list<I: ExactSizeIterator>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<IntoIter = I>,
    mut put: impl FnMut(&mut Vec<u8>, I::Item),
) {
    let items = items.into_iter();
    put_varint(out, items.len() as u64);
    items.for_each(|item| put(out, item));
}

/// Appends an optional item, as a list of none or one.
pub fn put_option<T>(out: &mut Vec<u8>, item: Option<T>, put: impl FnMut(&mut Vec<u8>, T)) {
    put_list(out, item, put);
}

/// Takes fields from the front of a slice. Every length is checked before it is used.
#[derive(Clone, Copy, Debug)]
pub struct Parser<'a>(pub &'a [u8]);

impl<'a> Parser<'a> {
    /// Takes `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(CUT_SHORT)
    }

    /// Takes `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    /// Takes one byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    /// Takes what [`put_varint`] wrote.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let (value, rest) = match *self.0 {
            [byte @ ..0x80, ref rest @ ..] => (byte.into(), rest),
            _ => long_varint(self.0)?,
        };
        self.0 = rest;
        Ok(value)
    }

    /// Takes a varint that must fit in `T`.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        T::try_from(self.varint()?).map_err(|_| Malformed("an integer is out of range"))
    }

    /// Takes a varint that is below [`COUNT_LIMIT`].
    #[inline(always)]
    pub fn count(&mut self) -> Result<u64, Malformed> {
        Some(self.varint()?)
            .filter(|count| *count < COUNT_LIMIT)
            .ok_or(Malformed("a count is out of range"))
    }

    /// Takes what [`put_bytes`] wrote.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.number()?;
        self.take(len)
    }

    /// Takes UTF-8 text that [`put_bytes`] wrote.
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed("a name is not UTF-8"))
    }

    /// Takes what [`put_list`] wrote. `item` must take at least one byte.
    pub fn list<T, C: FromIterator<T>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<C, Malformed> {
        (0..self.varint()?).map(|_| item(self)).collect()
    }

    /// Takes what [`put_option`] wrote.
    pub fn option<T>(
        &mut self,
        item: impl FnOnce(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Malformed> {
        match self.byte()? {
            0 => Ok(None),
            1 => item(self).map(Some),
            _ => Err(Malformed("an optional field has a bad marker")),
        }
    }

    /// Checks that nothing is left.
    pub fn finish(self) -> Result<(), Malformed> {
        match self.0 {
            [] => Ok(()),
            _ => Err(Malformed("a record has bytes left over")),
        }
    }
}

fn long_varint(bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Ok((value, &bytes[index + 1..]));
        }
    }
    Err(Malformed("an integer is too long or cut short"))
}
