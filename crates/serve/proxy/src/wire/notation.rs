//! The protocol's basic types, under the names that its specification gives them.

use bytes::BufMut;

/// A body that ends too soon, or holds what it may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message is malformed")]
pub struct Malformed;

/// A bound value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Set(&'a [u8]),
    Null,
    Unset,
}

impl<'a> Value<'a> {
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Set(bytes) => Some(bytes),
            Self::Null | Self::Unset => None,
        }
    }
}

/// Reads from the front of the bytes that are left.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn short(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    /// An `[int]` that may not be negative.
    pub fn count(&mut self) -> Result<usize, Malformed> {
        self.int()?.try_into().map_err(|_| Malformed)
    }

    pub fn short_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.short()?;
        self.take(length.into())
    }

    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.short_bytes()?).map_err(|_| Malformed)
    }

    pub fn long_string(&mut self) -> Result<&'a str, Malformed> {
        let length = self.count()?;
        str::from_utf8(self.take(length)?).map_err(|_| Malformed)
    }

    pub fn string_list(&mut self) -> Result<Vec<&'a str>, Malformed> {
        (0..self.short()?).map(|_| self.string()).collect()
    }

    /// `None` is null.
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        usize::try_from(self.int()?).ok().map(|length| self.take(length)).transpose()
    }

    pub fn value(&mut self) -> Result<Value<'a>, Malformed> {
        match self.int()? {
            -1 => Ok(Value::Null),
            -2 => Ok(Value::Unset),
            length => self.take(length.try_into().map_err(|_| Malformed)?).map(Value::Set),
        }
    }

    pub fn skip_bytes_map(&mut self) -> Result<(), Malformed> {
        (0..self.short()?).try_for_each(|_| self.short_bytes().and_then(|_| self.bytes()).map(drop))
    }

    /// The bytes that `read` steps over.
    pub fn span(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Malformed>,
    ) -> Result<&'a [u8], Malformed> {
        let start = self.0;
        read(self)?;
        Ok(&start[..start.len() - self.0.len()])
    }

    /// Reads a field that is there only if a flag says so.
    pub fn when<T>(
        &mut self,
        present: bool,
        read: impl FnOnce(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Malformed> {
        present.then(|| read(self)).transpose()
    }
}

/// Writes what [`Cursor`] reads. Numbers are written with [`BufMut`].
pub trait Put: BufMut {
    /// Cuts off what is beyond 65,535 bytes.
    fn put_short_bytes(&mut self, bytes: &[u8]) {
        let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
        self.put_u16(length);
        self.put_slice(&bytes[..length.into()]);
    }

    fn put_string(&mut self, text: &str) {
        self.put_short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())]);
    }

    fn put_long_string(&mut self, text: &str) {
        self.put_value(Value::Set(text.as_bytes()));
    }

    fn put_string_list(&mut self, texts: &[&str]) {
        self.put_u16(texts.len() as u16);
        texts.iter().for_each(|text| self.put_string(text));
    }

    /// A `[bytes]`, such as a cell of a row.
    fn put_cell(&mut self, bytes: Option<&[u8]>) {
        self.put_value(bytes.map_or(Value::Null, Value::Set));
    }

    fn put_value(&mut self, value: Value) {
        match value {
            Value::Null => self.put_i32(-1),
            Value::Unset => self.put_i32(-2),
            Value::Set(bytes) => {
                self.put_i32(bytes.len() as i32);
                self.put_slice(bytes);
            }
        }
    }
}

impl<T: BufMut> Put for T {}
