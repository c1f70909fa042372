//! The part of a stream that a parser can see, and the line at which it begins.

use std::io::Read;

use anyhow::{Context, Result, ensure};

use crate::files::row::{ByteStream, ROW_BYTES};

/// The least that is read at once, and how much of a file is searched for its header.
const HEAD_BYTES: usize = 64 << 10;

pub(super) struct Window {
    bytes: ByteStream,
    held: Vec<u8>,
    consumed: usize,
    has_ended: bool,
    line: u64,
    /// `\n`, or `\r` in a file that has no other line end.
    line_end: u8,
}

impl Window {
    pub fn new(bytes: ByteStream) -> Result<Self> {
        let mut window =
            Self { bytes, held: Vec::new(), consumed: 0, has_ended: false, line: 1, line_end: b'\n' };
        window.look_ahead(HEAD_BYTES)?;
        if window.held.contains(&b'\r') && !window.held.contains(&b'\n') {
            window.line_end = b'\r';
        }
        Ok(window)
    }

    pub fn rest(&self) -> &[u8] {
        &self.held[self.consumed..]
    }

    /// Whether nothing follows [`Self::rest`].
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn line_end(&self) -> u8 {
        self.line_end
    }

    /// The line of a byte of [`Self::rest`].
    pub fn line_at(&self, offset: usize) -> u64 {
        self.line + self.rest()[..offset].iter().filter(|byte| **byte == self.line_end).count() as u64
    }

    /// Returns the bytes that it has passed.
    pub fn consume(&mut self, length: usize) -> &[u8] {
        self.line = self.line_at(length);
        self.consumed += length;
        &self.held[self.consumed - length..self.consumed]
    }

    /// Makes at least `length` bytes visible, or all that are left.
    pub fn look_ahead(&mut self, length: usize) -> Result<()> {
        if !self.has_ended && self.rest().len() < length {
            self.held.drain(..std::mem::take(&mut self.consumed));
            let missing = (length - self.held.len()).max(HEAD_BYTES);
            self.has_ended = self.bytes.by_ref().take(missing as u64).read_to_end(&mut self.held)? < missing;
        }
        Ok(())
    }

    /// Reads on until `parse` has seen enough. It is told whether the bytes are the last, and must then answer.
    /// `None` means that a row of the largest size was not enough.
    pub fn parse<T>(&mut self, mut parse: impl FnMut(&[u8], bool) -> Option<T>) -> Result<Option<T>> {
        loop {
            let seen = self.rest().len().min(ROW_BYTES + 1);
            let parsed = parse(&self.rest()[..seen], self.has_ended && seen == self.rest().len());
            if parsed.is_some() || seen > ROW_BYTES {
                return Ok(parsed);
            }
            self.look_ahead((seen * 2 + 1).min(ROW_BYTES + 1))?;
        }
    }

    /// The length of the next line, with its end.
    pub fn line_length(&mut self) -> Result<usize> {
        let end = self.line_end;
        let length = self.parse(|bytes, is_last| {
            bytes.iter().position(|byte| *byte == end).map(|at| at + 1).or(is_last.then_some(bytes.len()))
        })?;
        length.with_context(|| self.too_long())
    }

    pub fn skip_lines(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let length = self.line_length()?;
            ensure!(length > 0, "--skip-lines reaches past its end");
            self.consume(length);
        }
        self.look_ahead(HEAD_BYTES)
    }

    pub fn too_long(&self) -> String {
        format!("line {}: the row is past the limit of {ROW_BYTES} bytes", self.line)
    }
}
