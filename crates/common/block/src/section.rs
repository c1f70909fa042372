//! Sections, the separately compressed parts of a block, and the directory that lists them.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, CParameter, DCtx};

use crate::MAX_RAW_BYTES;
use crate::error::{Result, at_most, require};
use crate::wire::{Reader, put_size, utf8};

/// Lengths, gaps and codes add at most 5 bytes to an item, and most keys have a byte or more.
const MAX_INFLATED_BYTES: usize = 6 * MAX_RAW_BYTES;

thread_local! {
    // Setting up a context costs more than using it on a small section.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// How hard to compress a block. Readers need not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a block that is kept and read many times.
    Store,
    /// For a block that is sent once.
    Wire,
}

impl Effort {
    /// The zstd level for a section of `len` bytes, if it is worth compressing.
    fn level(self, len: usize) -> Option<i32> {
        match self {
            Effort::Store => (len >= 32).then_some(3),
            Effort::Wire => (len >= 4096).then_some(-1),
        }
    }
}

/// What a section is mostly made of.
#[derive(Clone, Copy)]
pub(crate) enum SectionContent {
    Text,
    /// Codes and short values. A short match saves nothing among them, and each costs the reader time.
    Codes,
}

/// Appends a section's two sizes and its stored bytes.
pub(crate) fn put_section(
    directory: &mut Vec<u8>,
    body: &mut Vec<u8>,
    raw: &[u8],
    content: SectionContent,
    effort: Effort,
) {
    let packed = effort.level(raw.len()).and_then(|level| compress(raw, content, level));
    let stored = packed.as_deref().unwrap_or(raw);
    put_size(directory, raw.len());
    put_size(directory, stored.len());
    body.extend_from_slice(stored);
}

/// `None` if the bytes do not shrink.
fn compress(raw: &[u8], content: SectionContent, level: i32) -> Option<Vec<u8>> {
    let mut packed = Vec::with_capacity(zstd::zstd_safe::compress_bound(raw.len()));
    let shortest_match = match content {
        SectionContent::Text => 0, // The level's own.
        SectionContent::Codes => 7,
    };
    let len = COMPRESSOR.with_borrow_mut(|context| {
        context.set_parameter(CParameter::CompressionLevel(level))?;
        context.set_parameter(CParameter::MinMatch(shortest_match))?;
        context.compress2(&mut packed, raw)
    });
    (len.ok()? < raw.len()).then_some(packed)
}

#[derive(Clone, Copy)]
pub(crate) struct Section<'a> {
    stored: &'a [u8],
    raw_len: usize,
}

impl<'a> Section<'a> {
    pub fn raw_len(self) -> usize {
        self.raw_len
    }

    pub fn inflate(self) -> Result<Cow<'a, [u8]>> {
        if self.stored.len() == self.raw_len {
            return Ok(Cow::Borrowed(self.stored));
        }
        let mut raw = Vec::with_capacity(self.raw_len);
        let len = DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut raw, self.stored));
        require(len == Ok(self.raw_len), "a section does not inflate to its stated size")?;
        Ok(Cow::Owned(raw))
    }
}

/// The directory's entry for one item key.
pub(crate) struct Column<'a> {
    pub key: &'a str,
    /// How many events have the key.
    pub present: usize,
    /// How many values the section spells out.
    pub values: usize,
    pub section: Section<'a>,
}

/// Where a block's sections are. Every size in it has been checked against the limits.
pub(crate) struct Directory<'a> {
    pub times: Section<'a>,
    pub ids: Section<'a>,
    pub payloads: Section<'a>,
    pub columns: Vec<Column<'a>>,
}

impl<'a> Directory<'a> {
    /// Reads what lies between the header and the checksum, keeping the columns that are `wanted`.
    pub fn read(contents: &'a [u8], events: usize, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut body = Reader(contents);
        let len = body.size()?;
        let mut walk = Walk { entries: Reader(body.take(len)?), body, inflated: 0, key_bytes: 0 };
        let times = walk.section()?;
        let ids = walk.section()?;
        let payloads = walk.section()?;
        let mut columns = Vec::new();
        let mut previous = None;
        while !walk.entries.0.is_empty() {
            let column = walk.column(events)?;
            require(previous.replace(column.key) < Some(column.key), "item keys are out of order")?;
            if wanted(column.key) {
                columns.push(column);
            }
        }
        walk.body.finish()?;
        Ok(Directory { times, ids, payloads, columns })
    }
}

/// Steps through the directory and the sections together, adding up what decoding will allocate.
struct Walk<'a> {
    entries: Reader<'a>,
    body: Reader<'a>,
    inflated: usize,
    key_bytes: usize,
}

impl<'a> Walk<'a> {
    fn section(&mut self) -> Result<Section<'a>> {
        let raw_len = self.entries.size()?;
        let stored_len = self.entries.size()?;
        require(stored_len <= raw_len, "a section is stored larger than it is")?;
        self.inflated += raw_len;
        at_most(self.inflated, MAX_INFLATED_BYTES, "inflated bytes")?;
        Ok(Section { stored: self.body.take(stored_len)?, raw_len })
    }

    fn column(&mut self, events: usize) -> Result<Column<'a>> {
        let len = self.entries.size()?;
        let key = utf8(self.entries.take(len)?)?;
        let present = self.entries.size()?;
        let values = self.entries.size()?;
        require(1 <= values && values <= present && present <= events, "a column's counts are impossible")?;
        self.key_bytes = self.key_bytes.saturating_add(len.saturating_mul(present));
        at_most(self.key_bytes, MAX_RAW_BYTES, "raw bytes")?;
        Ok(Column { key, present, values, section: self.section()? })
    }
}
