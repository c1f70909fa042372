//! Writes and reads one encoded `unskew.v1.Event` without allocating.

mod encode;
mod parse;
#[cfg(test)]
mod tests;

pub use encode::{SharedItems, encode};
pub use parse::{EventFields, ParseError, parse};

// Each field's number and wire type, as the one byte that starts it.
const SERIES: u8 = 0x0a;
const TIME: u8 = 0x12;
const ID: u8 = 0x1a;
const ITEM: u8 = 0x22;
const PAYLOAD: u8 = 0x2a;
const ITEM_KEY: u8 = 0x0a;
const ITEM_VALUE: u8 = 0x12;
const SECONDS: u8 = 0x08;
const NANOS: u8 = 0x10;
