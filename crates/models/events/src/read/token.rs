//! Page tokens. A token is a logical position, so it works on any node, and before and after a split.
//!
//! Version 1, in URL-safe base64: the byte 1; the query's fingerprint, the position's time and a number, of eight
//! bytes each; the position's id; four bytes of checksum.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::{Buf, BufMut};
use unskew_base::{Error, Result};
use unskew_store::Position;
use xxhash_rust::xxh3::xxh3_64;

const VERSION: u8 = 1;
const MAX_CHARACTERS: usize = 2_048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    /// The bound that the pages so far have reached.
    pub position: Position,
    /// For a read, what is left of its limit.
    pub number: u64,
}

/// Stands for a query. Its bytes are spelt out here, so that every build on every machine agrees on it.
#[derive(Default)]
pub(crate) struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn text(mut self, text: impl AsRef<[u8]>) -> Self {
        self.0.put_u64(text.as_ref().len() as u64);
        self.0.put_slice(text.as_ref());
        self
    }

    pub fn number(self, number: i64) -> Self {
        self.text(number.to_be_bytes())
    }

    pub fn finish(self) -> u64 {
        xxh3_64(&self.0)
    }
}

impl Token {
    pub fn encode(&self, fingerprint: u64) -> String {
        let mut bytes = vec![VERSION];
        bytes.put_u64(fingerprint);
        bytes.put_i64(self.position.time);
        bytes.put_u64(self.number);
        bytes.put_slice(&self.position.id);
        bytes.put_u32(xxh3_64(&bytes) as u32);
        URL_SAFE_NO_PAD.encode(bytes)
    }

    /// `None` for the empty token, which asks for the first page.
    pub fn parse(text: &str, fingerprint: u64) -> Result<Option<Self>> {
        if text.is_empty() {
            return Ok(None);
        }
        let bytes = Some(text)
            .filter(|text| text.len() <= MAX_CHARACTERS)
            .and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
        match bytes.as_deref().and_then(Self::decode) {
            Some((of, token)) if of == fingerprint => Ok(Some(token)),
            Some(_) => Err(Error::invalid(
                "pageToken",
                "belongs to another query; send it with the request that it came from",
            )),
            None => Err(malformed()),
        }
    }

    fn decode(bytes: &[u8]) -> Option<(u64, Self)> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let mut rest = body
            .strip_prefix(&[VERSION])
            .filter(|_| u32::from_be_bytes(*checksum) == xxh3_64(body) as u32)?;
        let fingerprint = rest.try_get_u64().ok()?;
        let time = rest.try_get_i64().ok()?;
        let number = rest.try_get_u64().ok()?;
        Some((fingerprint, Self { position: Position::new(time, rest.to_vec()), number }))
    }
}

pub(crate) fn malformed() -> Error {
    Error::invalid("pageToken", "is not a token that this version of unskew gave out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_returns_only_to_its_own_query_and_only_whole() {
        let token = Token { position: Position::new(-5, "a\0"), number: 7 };
        let text = token.encode(1);
        assert_eq!(Token::parse(&text, 1), Ok(Some(token)));
        assert!(Token::parse(&text, 2).unwrap_err().message.contains("another query"));
        for length in 1..text.len() {
            assert_eq!(Token::parse(&text[..length], 1), Err(malformed()));
        }
    }
}
