//! Numbers and words in requests, as strictly as Redis reads them.

use crate::failure::{NOT_INTEGER, Result};

/// Only the shortest way to write a number counts: no `+`, no `-0` and no leading zero.
pub fn parse_integer(bytes: &[u8]) -> Option<i64> {
    match bytes {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(bytes).ok()?.parse().ok(),
        _ => None,
    }
}

pub fn integer(bytes: &[u8]) -> Result<i64> {
    parse_integer(bytes).ok_or(NOT_INTEGER)
}

pub fn natural(bytes: &[u8]) -> Option<u64> {
    parse_integer(bytes)?.try_into().ok()
}

pub fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}
