//! Writes an event from borrowed parts.

use super::{ID, ITEM, ITEM_KEY, ITEM_VALUE, NANOS, PAYLOAD, SECONDS, SERIES, TIME};
use crate::time::timestamp;

/// Appends one encoded `Event`, with no tag or length before it.
pub fn encode<'a>(
    out: &mut Vec<u8>,
    series: &str,
    time_micros: i64,
    id: &str,
    items: impl Iterator<Item = (&'a str, &'a str)>,
    payload: &[u8],
) {
    put_identity(out, series, time_micros, id);
    items.for_each(|(key, value)| put_item(out, key.as_bytes(), value.as_bytes()));
    put_unless_empty(out, PAYLOAD, payload);
}

/// Items that are encoded once, for events that share them.
#[derive(Default)]
pub struct SharedItems {
    /// It ends with `STRIDE` bytes of padding.
    encoded: Vec<u8>,
    places: Vec<(u32, u32)>,
}

impl SharedItems {
    /// A short item is copied with whatever follows it, since a copy of a fixed length takes no call and no guess.
    const STRIDE: usize = 32;

    pub fn set<'a>(&mut self, items: impl Iterator<Item = (&'a str, &'a str)>) {
        self.encoded.clear();
        self.places.clear();
        self.places.extend(items.map(|(key, value)| {
            let start = self.encoded.len();
            put_item(&mut self.encoded, key.as_bytes(), value.as_bytes());
            (start as u32, (self.encoded.len() - start) as u32)
        }));
        self.encoded.extend([0; Self::STRIDE]);
    }

    /// As [`encode`], with the items given by their places in the list that was last set.
    pub fn encode(
        &self,
        out: &mut Vec<u8>,
        series: &str,
        time_micros: i64,
        id: &str,
        items: &[u32],
        payload: &[u8],
    ) {
        put_identity(out, series, time_micros, id);
        for &item in items {
            let (start, len) = self.places[item as usize];
            let rest = &self.encoded[start as usize..];
            let len = len as usize;
            let end = out.len() + len;
            match rest.first_chunk::<{ Self::STRIDE }>() {
                Some(stride) if len <= Self::STRIDE => out.extend_from_slice(stride),
                _ => out.extend_from_slice(&rest[..len]),
            }
            out.truncate(end);
        }
        put_unless_empty(out, PAYLOAD, payload);
    }
}

fn put_identity(out: &mut Vec<u8>, series: &str, time_micros: i64, id: &str) {
    put_unless_empty(out, SERIES, series.as_bytes());
    put_time(out, time_micros);
    put_unless_empty(out, ID, id.as_bytes());
}

fn put_time(out: &mut Vec<u8>, micros: i64) {
    let time = timestamp(micros);
    out.extend_from_slice(&[TIME, 0]);
    let start = out.len();
    for (tag, number) in [(SECONDS, time.seconds), (NANOS, time.nanos.into())] {
        if number != 0 {
            out.push(tag);
            put_varint(out, number.cast_unsigned());
        }
    }
    out[start - 1] = (out.len() - start) as u8;
}

#[inline(always)]
fn put_item(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    let short_len = key.len() + value.len() + 4;
    if short_len < 0x80 {
        out.extend_from_slice(&[ITEM, short_len as u8, ITEM_KEY, key.len() as u8]);
        out.extend_from_slice(key);
        out.extend_from_slice(&[ITEM_VALUE, value.len() as u8]);
        out.extend_from_slice(value);
    } else {
        let field_len = |bytes: &[u8]| 1 + prost::length_delimiter_len(bytes.len()) + bytes.len();
        out.push(ITEM);
        put_varint(out, (field_len(key) + field_len(value)) as u64);
        put_field(out, ITEM_KEY, key);
        put_field(out, ITEM_VALUE, value);
    }
}

#[inline]
fn put_unless_empty(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    if !bytes.is_empty() {
        put_field(out, tag, bytes);
    }
}

fn put_field(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    out.push(tag);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
