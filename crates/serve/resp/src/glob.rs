//! Redis's patterns, over bytes: `*`, `?`, `[a-c]`, `[^a]` and `\`.
//!
//! A mismatch goes back only to the latest star, so the work is at most the product of the two lengths.

use unskew_base::Error;

use crate::failure::Result;
use crate::limits::PATTERN_BYTES;

#[derive(Clone, Copy)]
pub struct Pattern<'a>(&'a [u8]);

impl<'a> Pattern<'a> {
    pub const ALL: Self = Self(b"*");

    pub fn new(pattern: &'a [u8]) -> Result<Self> {
        Error::at_most("pattern", pattern.len(), PATTERN_BYTES, "bytes")?;
        Ok(Self(pattern))
    }

    pub fn matches(self, mut text: &[u8]) -> bool {
        let mut pattern = self.0;
        let mut retry = None;
        // As in Redis, `**` does not match the empty string, though `*` does.
        if text.is_empty() {
            return matches!(pattern, [] | [b'*']);
        }
        while let [byte, later @ ..] = text {
            match pattern {
                [b'*'] => return true,
                [b'*', rest @ ..] => (pattern, retry) = (rest, Some((pattern, later))),
                _ => match step(pattern, *byte).map(|rest| (rest, later)).or_else(|| retry.take()) {
                    Some(next) => (pattern, text) = next,
                    None => return false,
                },
            }
        }
        pattern.iter().all(|byte| *byte == b'*')
    }
}

/// The rest of the pattern, if its first element matches the byte.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', rest @ ..] => class(rest, byte, false),
        [b'[', rest @ ..] => class(rest, byte, true),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
    }
}

fn class(mut pattern: &[u8], byte: u8, wanted: bool) -> Option<&[u8]> {
    let mut found = false;
    loop {
        let (from, to, rest) = match pattern {
            [b']', rest @ ..] | rest @ [] => return (found == wanted).then_some(rest),
            [b'\\', only, rest @ ..] => (only, only, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [only, rest @ ..] => (only, only, rest),
        };
        found |= (*from..=*to).contains(&byte);
        pattern = rest;
    }
}
