//! Reads an event into borrowed parts.
//!
//! The general path takes one field at a time and accepts all valid protobuf. Checking each short
//! key and value for UTF-8 would be most of its time. But the tags and lengths of short items are
//! ASCII, so a run of them is itself valid text, and is checked in one pass.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_types::Timestamp;

use super::{ITEM, ITEM_KEY, ITEM_VALUE};

/// All of an event but its items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventFields<'a> {
    pub series: &'a str,
    pub time: Option<Timestamp>,
    pub id: &'a str,
    pub payload: &'a [u8],
}

/// Why bytes are not an encoded event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("{0} is not UTF-8")]
    NotText(&'static str),
    #[error("{0} has the wrong protobuf wire type")]
    WireType(&'static str),
    #[error("{0} is longer than the message that holds it")]
    Truncated(&'static str),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
}

type Result<T> = std::result::Result<T, ParseError>;

/// Reads one encoded `Event`, and appends its items to `items` in the order they were sent.
///
/// A key may come more than once, and protobuf's rule is that the last counts. After an error,
/// `items` may have grown.
pub fn parse<'a>(mut bytes: &'a [u8], items: &mut Vec<(&'a str, &'a str)>) -> Result<EventFields<'a>> {
    let mut event = EventFields::default();
    // Once only: each try may look at all the remaining bytes.
    let mut tried_run = false;
    while let Some(&first) = bytes.first() {
        if first == ITEM && !tried_run {
            tried_run = true;
            bytes = &bytes[short_items(bytes, items)..];
            continue;
        }
        let rest = &mut bytes;
        match decode_key(rest)? {
            (1, wire) => event.series = text(rest, wire, "series")?,
            (2, wire) => event.time.get_or_insert_default().merge(delimited(rest, wire, "time")?)?,
            (3, wire) => event.id = text(rest, wire, "id")?,
            (4, wire) => items.push(item(delimited(rest, wire, "items")?)?),
            (5, wire) => event.payload = delimited(rest, wire, "payload")?,
            (number, wire) => skip_field(wire, number, rest, DecodeContext::default())?,
        }
    }
    Ok(event)
}

/// Takes the leading items that are a key and then a value, under 128 bytes in all. Returns their size.
fn short_items<'a>(bytes: &'a [u8], items: &mut Vec<(&'a str, &'a str)>) -> usize {
    let valid = str::from_utf8(bytes).or_else(|error| str::from_utf8(&bytes[..error.valid_up_to()]));
    let run = valid.unwrap_or_default();
    let mut at = 0;
    while let Some((item, end)) = short_item(run, at) {
        items.push(item);
        at = end;
    }
    at
}

#[inline]
fn short_item(run: &str, at: usize) -> Option<((&str, &str), usize)> {
    let &[ITEM, len @ ..0x80, ITEM_KEY, key_len, ..] = run.as_bytes().get(at..)? else { return None };
    let key_end = at + 4 + usize::from(key_len);
    let end = at + 2 + usize::from(len);
    let &[ITEM_VALUE, value_len, ..] = run.as_bytes().get(key_end..)? else { return None };
    if key_end + 2 + usize::from(value_len) != end {
        return None;
    }
    Some(((run.get(at + 4..key_end)?, run.get(key_end + 2..end)?), end))
}

fn item(mut bytes: &[u8]) -> Result<(&str, &str)> {
    let mut key = "";
    let mut value = "";
    while !bytes.is_empty() {
        match decode_key(&mut bytes)? {
            (1, wire) => key = text(&mut bytes, wire, "an item's key")?,
            (2, wire) => value = text(&mut bytes, wire, "an item's value")?,
            (number, wire) => skip_field(wire, number, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok((key, value))
}

#[inline]
fn delimited<'a>(bytes: &mut &'a [u8], wire: WireType, field: &'static str) -> Result<&'a [u8]> {
    if wire != WireType::LengthDelimited {
        return Err(ParseError::WireType(field));
    }
    let len = usize::try_from(decode_varint(bytes)?).unwrap_or(usize::MAX);
    bytes.split_off(..len).ok_or(ParseError::Truncated(field))
}

#[inline]
fn text<'a>(bytes: &mut &'a [u8], wire: WireType, field: &'static str) -> Result<&'a str> {
    str::from_utf8(delimited(bytes, wire, field)?).map_err(|_| ParseError::NotText(field))
}
