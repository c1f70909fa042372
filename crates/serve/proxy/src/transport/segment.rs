//! The outer frames of version 5. A self-contained segment holds whole envelopes, and any other a part of one.
//!
//! A header is a little-endian number of 3 bytes, or of 5 on a connection with compression, and then its CRC-24. The
//! payload ends with its CRC-32.

pub const LARGEST_PAYLOAD: usize = (1 << LENGTH_BITS) - 1;
pub const TRAILER: usize = 4;
const LENGTH_BITS: usize = 17;
const HEADER_CHECKSUM: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentHeader {
    pub length: usize,
    /// 0 if the payload is not compressed.
    pub uncompressed_length: usize,
    pub self_contained: bool,
}

impl SegmentHeader {
    pub fn size(compression: bool) -> usize {
        HEADER_CHECKSUM + if compression { 5 } else { 3 }
    }

    /// `bytes` has a [`Self::size`]. `None` if the checksum is wrong.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.split_last_chunk::<HEADER_CHECKSUM>()?;
        let bits = fields.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let field = |number: usize| (bits >> (number * LENGTH_BITS)) as usize & LARGEST_PAYLOAD;
        let compression = bytes.len() == Self::size(true);
        (crc24(fields) == *checksum).then(|| Self {
            length: field(0),
            uncompressed_length: if compression { field(1) } else { 0 },
            self_contained: field(1 + usize::from(compression)) & 1 == 1,
        })
    }

    pub fn encode(self, compression: bool) -> Vec<u8> {
        let flag = u64::from(self.self_contained) << (LENGTH_BITS * (1 + usize::from(compression)));
        let bits = self.length as u64 | (self.uncompressed_length as u64) << LENGTH_BITS | flag;
        let fields = &bits.to_le_bytes()[..Self::size(compression) - HEADER_CHECKSUM];
        [fields, &crc24(fields)].concat()
    }
}

fn crc24(bytes: &[u8]) -> [u8; HEADER_CHECKSUM] {
    let shift = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { crc << 1 ^ 0x197_4F0B };
    let crc = bytes.iter().fold(0x87_5060, |crc, byte| (0..8).fold(crc ^ u32::from(*byte) << 16, shift));
    let [low, middle, high, _] = crc.to_le_bytes();
    [low, middle, high]
}

/// The checksum of a payload that lies in several parts.
pub fn trailer(parts: &[&[u8]]) -> [u8; TRAILER] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&[0xFA, 0x2D, 0x55, 0xCA]);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}
