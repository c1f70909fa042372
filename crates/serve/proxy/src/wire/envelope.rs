//! One message and its header.

use std::fmt;

use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Version {
    V4 = 4,
    V5 = 5,
}

/// The kind of a message. Unknown kinds are the database's to refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(pub u8);

impl Opcode {
    pub const ERROR: Self = Self(0x00);
    pub const STARTUP: Self = Self(0x01);
    pub const READY: Self = Self(0x02);
    pub const AUTHENTICATE: Self = Self(0x03);
    pub const OPTIONS: Self = Self(0x05);
    pub const SUPPORTED: Self = Self(0x06);
    pub const QUERY: Self = Self(0x07);
    pub const RESULT: Self = Self(0x08);
    pub const PREPARE: Self = Self(0x09);
    pub const EXECUTE: Self = Self(0x0A);
    pub const REGISTER: Self = Self(0x0B);
    pub const EVENT: Self = Self(0x0C);
    pub const BATCH: Self = Self(0x0D);
    pub const AUTH_CHALLENGE: Self = Self(0x0E);
    pub const AUTH_RESPONSE: Self = Self(0x0F);
    pub const AUTH_SUCCESS: Self = Self(0x10);

    /// Whether a client may send it.
    pub fn is_request(self) -> bool {
        self.is_statement()
            || matches!(self, Self::STARTUP | Self::OPTIONS | Self::REGISTER | Self::AUTH_RESPONSE)
    }

    pub fn is_statement(self) -> bool {
        matches!(self, Self::QUERY | Self::PREPARE | Self::EXECUTE | Self::BATCH)
    }
}

/// The bits of [`Envelope::flags`].
pub mod flags {
    /// Only on the wire. An [`Envelope`](super::Envelope) never has it.
    pub const COMPRESSED: u8 = 0x01;
    pub const TRACING: u8 = 0x02;
    pub const CUSTOM_PAYLOAD: u8 = 0x04;
    pub const WARNING: u8 = 0x08;
}

/// A clone shares the body. The body may be a slice of a connection's buffer, so copy what you keep for long.
#[derive(Clone, PartialEq, Eq)]
pub struct Envelope {
    pub version: Version,
    pub flags: u8,
    /// The relay sets it when it sends the envelope.
    pub stream: i16,
    pub opcode: Opcode,
    pub body: Bytes,
}

impl Envelope {
    pub fn new(version: Version, opcode: Opcode, body: impl Into<Bytes>) -> Self {
        Self { version, flags: 0, stream: 0, opcode, body: body.into() }
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// Leaves out the body, which may hold a password or a user's values.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, flags, stream, opcode, body } = self;
        write!(f, "{version:?} {opcode:?} on stream {stream}, flags {flags:#x}, {} bytes", body.len())
    }
}
