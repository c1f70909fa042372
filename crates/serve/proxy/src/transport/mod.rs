//! Envelopes on a socket: headers, compression, and the checksummed segments of version 5.
//!
//! Memory is bounded in two ways. A connection may hold a few small buffers of its own. Whatever is larger than
//! [`SMALL`] is allocated only after a [`Budget`] that all connections share has room for it.

mod budget;
mod compression;
mod reader;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

pub use budget::Budget;
pub use compression::Compression;
pub use reader::{ReadError, Reader};
pub use writer::Writer;

use crate::wire::Version;

/// The size of a read buffer, and of the largest body that needs no reservation.
pub const SMALL: usize = 16 << 10;
/// An envelope's header.
pub const HEADER: usize = 9;
/// In a header's first byte.
pub const RESPONSE: u8 = 0x80;

/// How envelopes are packed. A connection begins with the default, and changes once `STARTUP` is accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Framing {
    pub segments: bool,
    pub compression: Option<Compression>,
}

impl Framing {
    pub fn new(version: Version, compression: Option<Compression>) -> Self {
        Self { segments: version == Version::V5, compression }
    }
}
