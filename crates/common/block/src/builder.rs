//! Turns events into columns, and columns into a block.
//!
//! Events of one series tend to have the same keys, so the builder remembers which column each
//! item position went to last time, and looks a key up only when that guess is wrong.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::section::{SectionContent, put_section};
use crate::wire::{put_size, put_varint};
use crate::{Block, Effort, MAX_EVENTS, TARGET_RAW_BYTES};

/// Collects events into one [`Block`].
#[derive(Default)]
pub struct BlockBuilder {
    len: usize,
    raw_bytes: usize,
    last_time: i64,
    times: Vec<u8>,
    ids: ByteStrings,
    payloads: ByteStrings,
    columns: Vec<Column>,
    column_by_key: HashMap<Box<str>, usize>,
    column_by_position: Vec<usize>,
}

impl BlockBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event. Events must ascend by `(time, id)`, and an event's items by key.
    ///
    /// The caller keeps to that order, to [`MAX_EVENTS`] and to [`crate::MAX_RAW_BYTES`]:
    /// readers refuse a block that does not.
    pub fn push<'a>(
        &mut self,
        time: i64,
        id: &str,
        items: impl IntoIterator<Item = (&'a str, &'a str)>,
        payload: &[u8],
    ) {
        for (position, (key, value)) in items.into_iter().enumerate() {
            let column = match self.column_by_position.get(position) {
                Some(&guess) if *self.columns[guess].key == *key => guess,
                _ => self.look_up(position, key),
            };
            self.columns[column].push(self.len, value.as_bytes());
            self.raw_bytes += key.len() + value.len();
        }
        self.push_bare(time, id.as_bytes(), payload);
    }

    /// Adds an event whose items come by [`Self::add_column`].
    pub(crate) fn push_bare(&mut self, time: i64, id: &[u8], payload: &[u8]) {
        let step = if self.len == 0 { (time << 1) ^ (time >> 63) } else { time.wrapping_sub(self.last_time) };
        put_varint(&mut self.times, step.cast_unsigned());
        self.last_time = time;
        self.ids.push(id);
        self.payloads.push(payload);
        self.raw_bytes += id.len() + payload.len();
        self.len += 1;
    }

    pub(crate) fn add_column(&mut self, column: Column) {
        self.columns.extend((!column.cells.is_empty()).then_some(column));
    }

    fn look_up(&mut self, position: usize, key: &str) -> usize {
        let column = self.column_by_key.get(key).copied().unwrap_or_else(|| {
            self.column_by_key.insert(key.into(), self.columns.len());
            self.columns.push(Column::with_capacity(key, 0));
            self.columns.len() - 1
        });
        match self.column_by_position.get_mut(position) {
            Some(guess) => *guess = column,
            None => self.column_by_position.push(column),
        }
        column
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes of every id, payload, item key and item value so far.
    pub fn raw_bytes(&self) -> usize {
        self.raw_bytes
    }

    /// Whether the block has reached [`MAX_EVENTS`] or [`TARGET_RAW_BYTES`].
    pub fn is_full(&self) -> bool {
        self.len >= MAX_EVENTS || self.raw_bytes >= TARGET_RAW_BYTES
    }

    pub fn finish(mut self, effort: Effort) -> Block {
        let mut directory = Vec::new();
        let mut body = Vec::new();
        let payloads = if self.payloads.bytes.is_empty() { Vec::new() } else { self.payloads.join() };
        for raw in [self.times, self.ids.join(), payloads] {
            put_section(&mut directory, &mut body, &raw, SectionContent::Text, effort);
        }
        self.columns.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let mut raw = Vec::new();
        for column in &self.columns {
            column.describe(&mut directory);
            raw.clear();
            column.write(self.len, &mut raw);
            put_section(&mut directory, &mut body, &raw, column.content(), effort);
        }
        Block::seal(self.len, &directory, &body)
    }
}

/// Byte strings, written as all their lengths and then all their bytes.
#[derive(Default)]
struct ByteStrings {
    lengths: Vec<u8>,
    bytes: Vec<u8>,
}

impl ByteStrings {
    #[inline]
    fn push(&mut self, piece: &[u8]) {
        put_size(&mut self.lengths, piece.len());
        self.bytes.extend_from_slice(piece);
    }

    fn join(&self) -> Vec<u8> {
        [&self.lengths[..], &self.bytes].concat()
    }
}

/// The values of one item key.
#[derive(Default)]
pub(crate) struct Column {
    key: Box<str>,
    cells: Vec<Cell>,
    values: ByteStrings,
    value_count: usize,
    /// Keyed by hash, so that a value is not allocated twice. A collision spells a value out again.
    known: HashMap<u64, DictionaryEntry>,
}

struct Cell {
    event: u16,
    code: u16,
}

struct DictionaryEntry {
    start: u32,
    end: u32,
    code: u16,
}

impl Column {
    pub fn with_capacity(key: &str, cells: usize) -> Self {
        let values = ByteStrings { lengths: Vec::with_capacity(cells), bytes: Vec::with_capacity(4 * cells) };
        Self { key: key.into(), cells: Vec::with_capacity(cells), values, ..Self::default() }
    }

    fn push(&mut self, event: usize, value: &[u8]) {
        let hash = xxh3_64(value);
        match self.known.get(&hash) {
            Some(known) if self.has_value(known, value) => self.push_known(event, known.code),
            _ => {
                let start = self.values.bytes.len() as u32;
                let code = self.push_new(event, value);
                self.known.insert(hash, DictionaryEntry { start, end: self.values.bytes.len() as u32, code });
            }
        }
    }

    /// Returns the code by which the value can be repeated.
    pub fn push_new(&mut self, event: usize, value: &[u8]) -> u16 {
        self.values.push(value);
        self.value_count += 1;
        self.push_known(event, 0);
        self.value_count as u16
    }

    pub fn push_known(&mut self, event: usize, code: u16) {
        self.cells.push(Cell { event: event as u16, code });
    }

    fn content(&self) -> SectionContent {
        if self.values.bytes.len() <= 8 * self.cells.len() {
            SectionContent::Codes
        } else {
            SectionContent::Text
        }
    }

    fn has_value(&self, known: &DictionaryEntry, value: &[u8]) -> bool {
        self.values.bytes.get(known.start as usize..known.end as usize) == Some(value)
    }

    fn describe(&self, directory: &mut Vec<u8>) {
        put_size(directory, self.key.len());
        directory.extend_from_slice(self.key.as_bytes());
        put_size(directory, self.cells.len());
        put_size(directory, self.value_count);
    }

    fn write(&self, events: usize, out: &mut Vec<u8>) {
        if self.cells.len() != events {
            let mut next = 0;
            for cell in &self.cells {
                put_size(out, cell.event.wrapping_sub(next).into());
                next = cell.event.wrapping_add(1);
            }
        }
        out.extend(self.cells.iter().map(|cell| cell.code as u8));
        if self.value_count > usize::from(u8::MAX) {
            out.extend(self.cells.iter().map(|cell| (cell.code >> 8) as u8));
        }
        out.extend_from_slice(&self.values.lengths);
        out.extend_from_slice(&self.values.bytes);
    }
}
