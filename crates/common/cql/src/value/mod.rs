//! Encoded values as text, and back.
//!
//! The database tells partitions apart by the bytes of their keys. So a value's text must give exactly those bytes back.
//! A value that has no such text, as a NaN with a payload or a number with leading zeros, is written as a blob: `0x00ff`.

mod literal;
mod native;
#[cfg(test)]
mod tests;

use crate::lexer::Lexer;
use crate::{Native, Type};

/// Gives a marker's value, from how many markers come before it in its term, and from its name.
pub type BoundValues<'a> = dyn Fn(usize, Option<&str>) -> Option<Vec<u8>> + 'a;

impl Type {
    /// For people: `lobby`, `7`, `2027-01-15T08:00:00.000Z`. What holds other values is written as its literal.
    pub fn text(&self, value: &[u8]) -> String {
        let text = match self {
            Self::Native(native) => native::text(*native, value),
            _ => literal::write(self, value),
        };
        text.filter(|text| self.from_text(text).is_some_and(|back| back == value))
            .unwrap_or_else(|| blob(value))
    }

    /// The inverse of [`Self::text`]. It also takes other usual spellings of numbers and times.
    pub fn from_text(&self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Native(Native::Text | Native::Ascii) => Some(text.into()),
            _ if let Some(bytes) = from_blob(text) => Some(bytes),
            Self::Native(native) => native::parse(*native, text),
            _ => self.from_literal(text),
        }
    }

    /// As it is written in a statement: `'lobby'`, `7`. `None` where no literal has exactly these bytes.
    pub fn literal(&self, value: &[u8]) -> Option<String> {
        literal::write(self, value).filter(|text| self.from_literal(text).is_some_and(|back| back == value))
    }

    /// The bytes that the database makes of a literal. A time with no zone is taken as UTC.
    pub fn from_literal(&self, text: &str) -> Option<Vec<u8>> {
        self.from_term(text, &|_, _| None)
    }

    /// Of a literal that may hold markers, as `(?, 'a')` or `(int) ?`.
    pub fn from_term(&self, text: &str, bound: &BoundValues) -> Option<Vec<u8>> {
        let mut tokens = Lexer::new(text);
        literal::read(self, &mut tokens, bound).filter(|_| tokens.is_at_end())
    }
}

/// The elements of an encoded list or set.
pub fn elements(value: &[u8]) -> Option<Vec<&[u8]>> {
    cells(value.get(4..)?)?.into_iter().collect()
}

/// Values that each follow their length. A negative length is null.
fn cells(mut bytes: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let mut cells = Vec::new();
    while !bytes.is_empty() {
        let length = i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?);
        cells.push(match usize::try_from(length) {
            Ok(length) => Some(bytes.split_off(..length)?),
            Err(_) => None,
        });
    }
    Some(cells)
}

fn blob(value: &[u8]) -> String {
    format!("0x{}", hex::encode(value))
}

fn from_blob(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?).ok()
}
