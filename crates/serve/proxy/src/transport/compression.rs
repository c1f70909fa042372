//! The compression of one envelope's body, in version 4.

use crate::wire::{Cursor, Malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Lz4,
    Snappy,
}

impl Compression {
    /// So many bytes at the start of a body are enough for [`Self::declared_length`].
    pub const PREFIX: usize = 5;

    pub fn named(name: &str) -> Option<Self> {
        [("lz4", Self::Lz4), ("snappy", Self::Snappy)]
            .into_iter()
            .find_map(|(known, compression)| name.eq_ignore_ascii_case(known).then_some(compression))
    }

    /// What a body claims to hold. Check it before [`Self::decompress`], which allocates that much.
    pub fn declared_length(self, body: &[u8]) -> Result<usize, Malformed> {
        match self {
            Self::Lz4 => Ok(Cursor(body).int()? as u32 as usize),
            Self::Snappy => snap::raw::decompress_len(body).map_err(|_| Malformed),
        }
    }

    pub fn decompress(self, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        match self {
            Self::Lz4 => decompress_block(body.get(4..).ok_or(Malformed)?, self.declared_length(body)?),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(body).map_err(|_| Malformed),
        }
    }

    /// `None` if that saves nothing.
    pub fn compress(self, body: &[u8]) -> Option<Vec<u8>> {
        let compressed = match self {
            Self::Lz4 => {
                let mut compressed = lz4_flex::block::compress_prepend_size(body);
                // The protocol's length is big-endian.
                compressed[..4].reverse();
                compressed
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(body).ok()?,
        };
        (compressed.len() < body.len()).then_some(compressed)
    }
}

pub fn decompress_block(block: &[u8], length: usize) -> Result<Vec<u8>, Malformed> {
    if length == 0 {
        return Ok(Vec::new());
    }
    lz4_flex::block::decompress(block, length).ok().filter(|bytes| bytes.len() == length).ok_or(Malformed)
}
