//! A generated event, and the one-cell form in which the direct clients store it.

use std::fmt::{Display, Write};

use anyhow::{Context, Result};
use fastrand::Rng;

use super::Tally;

const MOST_ITEMS: usize = 18;

pub struct Event {
    pub time: i64,
    keys: &'static [&'static str],
    /// The id, then the values.
    text: String,
    ends: [u16; 1 + MOST_ITEMS],
}

/// The chance of one event.
pub(super) fn rng(seed: u64, number: usize) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(number as u64).u64(..))
}

impl Event {
    /// The fields are the id, and then a value of under 256 bytes for each key.
    pub(super) fn new(time: i64, keys: &'static [&'static str], fields: &[&dyn Display]) -> Self {
        let mut text = String::with_capacity(80);
        let mut ends = [0; 1 + MOST_ITEMS];
        for (field, end) in fields.iter().zip(&mut ends) {
            // Writing to a string cannot fail.
            let _ = write!(text, "{field}");
            *end = text.len() as u16;
        }
        Self { time, keys, text, ends }
    }

    pub fn id(&self) -> &str {
        &self.text[..self.ends[0].into()]
    }

    /// Sorted by key.
    pub fn items(&self) -> impl Iterator<Item = (&str, &str)> {
        self.keys
            .iter()
            .copied()
            .zip(self.ends.windows(2).map(|ends| &self.text[ends[0].into()..ends[1].into()]))
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        tally.visit(self.time, self.id(), self.items());
        tally
    }

    /// Appends the items as one cell: their number, each key's and value's length, then all their text.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.keys.len() as u8);
        self.items().for_each(|(key, value)| out.extend([key.len() as u8, value.len() as u8]));
        for (key, value) in self.items() {
            out.extend_from_slice(key.as_bytes());
            out.extend_from_slice(value.as_bytes());
        }
    }

    /// Borrows the items of a cell. Its text is checked for UTF-8 in one pass.
    #[inline]
    pub fn decode(cell: &[u8]) -> Result<impl Iterator<Item = (&str, &str)>> {
        let parts =
            cell.split_first().and_then(|(&count, rest)| rest.split_at_checked(2 * usize::from(count)));
        let (lengths, text) = parts.context("a row is cut short")?;
        let mut text = str::from_utf8(text)?;
        Ok(lengths.chunks_exact(2).map_while(move |lengths| {
            let (key, rest) = text.split_at_checked(lengths[0].into())?;
            let (value, rest) = rest.split_at_checked(lengths[1].into())?;
            text = rest;
            Some((key, value))
        }))
    }
}
