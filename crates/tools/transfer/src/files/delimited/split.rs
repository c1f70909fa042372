//! Finds the cells of one record.
//!
//! The `csv` crate cannot do it for us. It never fails on quotes, so one that is left open swallows rows, and it does
//! not tell which fields were quoted, on which both trimming and backslashes depend.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    /// They are ordinary characters.
    None,
    /// One inside a quoted field is doubled, as in RFC 4180.
    Doubled,
    /// One inside a quoted field has a backslash before it.
    Backslashed,
}

#[derive(Clone, Copy)]
pub(super) struct Syntax<'a> {
    pub delimiter: u8,
    pub quotes: Quotes,
    /// The columns in which spaces may stand around the quotes. `None` is all of them.
    pub padded: Option<&'a [bool]>,
    /// Whether a CR that no LF follows ends a record. Otherwise it is text.
    pub ends_at_cr: bool,
}

pub(super) struct Cell {
    /// Without its quotes.
    pub text: Range<usize>,
    /// With them, and with the spaces around them.
    pub whole: Range<usize>,
}

impl Cell {
    pub fn is_quoted(&self) -> bool {
        self.text != self.whole
    }
}

/// The field in this column, from 1, begins with a quote that does not close at its end.
pub(super) struct OpenQuote(pub usize);

impl Syntax<'_> {
    /// For the first records, before they have shown how the file pads its cells and ends its lines.
    pub fn new(delimiter: u8, quotes: Quotes) -> Self {
        Self { delimiter, quotes, padded: None, ends_at_cr: true }
    }

    /// The length of the first record with its line end, or `None` if that takes more bytes to tell.
    pub fn split(
        &self,
        bytes: &[u8],
        is_last: bool,
        cells: &mut Vec<Cell>,
    ) -> Option<Result<usize, OpenQuote>> {
        cells.clear();
        let mut start = 0;
        loop {
            let Some(cell) = self.cell(bytes, start, cells.len()) else {
                return is_last.then_some(Err(OpenQuote(cells.len() + 1)));
            };
            let end = cell.whole.end;
            cells.push(cell);
            let returns = leading_returns(&bytes[end..]);
            match bytes.get(end + returns) {
                None => return is_last.then_some(Ok(bytes.len())),
                Some(b'\n') => return Some(Ok(end + returns + 1)),
                Some(_) if returns > 0 && self.ends_at_cr => return Some(Ok(end + returns)),
                Some(_) if bytes[end] == self.delimiter => start = end + 1,
                Some(_) => return Some(Err(OpenQuote(cells.len()))),
            }
        }
    }

    fn cell(&self, bytes: &[u8], start: usize, column: usize) -> Option<Cell> {
        let is_padded =
            self.delimiter != b' ' && self.padded.is_none_or(|all| all.get(column) == Some(&true));
        let past_spaces =
            |from: usize| from + bytes[from..].iter().take_while(|byte| is_padded && **byte == b' ').count();
        let open = past_spaces(start);
        if self.quotes != Quotes::None && bytes.get(open) == Some(&b'"') {
            let close = self.closing_quote(bytes, open + 1)?;
            return Some(Cell { text: open + 1..close, whole: start..past_spaces(close + 1) });
        }
        let end = self.unquoted_end(bytes, start);
        Some(Cell { text: start..end, whole: start..end })
    }

    fn unquoted_end(&self, bytes: &[u8], mut at: usize) -> usize {
        loop {
            while at < bytes.len() && bytes[at] != self.delimiter && !matches!(bytes[at], b'\r' | b'\n') {
                at += 1;
            }
            let returns = leading_returns(&bytes[at..]);
            if returns == 0 || self.ends_at_cr || matches!(bytes.get(at + returns), None | Some(b'\n')) {
                return at;
            }
            at += returns;
        }
    }

    fn closing_quote(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += match (bytes.get(at)?, self.quotes) {
                (b'\\', Quotes::Backslashed) => 2,
                (b'"', Quotes::Doubled) if bytes.get(at + 1) == Some(&b'"') => 2,
                (b'"', _) => return Some(at),
                _ => 1,
            };
        }
    }

    /// The whole records at the start of `bytes`, up to the first fault.
    pub fn records(self, mut bytes: &[u8], is_last: bool) -> impl Iterator<Item = Record<'_>> {
        std::iter::from_fn(move || {
            let mut cells = Vec::new();
            let length = self.split(bytes, is_last, &mut cells)?.ok().filter(|length| *length > 0)?;
            let (record, rest) = bytes.split_at(length);
            bytes = rest;
            Some(Record { bytes: record, cells })
        })
    }
}

/// Python on Windows often ends a line with two CRs and an LF.
fn leading_returns(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| **byte == b'\r').count()
}

#[derive(Default)]
pub(super) struct Record<'a> {
    pub bytes: &'a [u8],
    pub cells: Vec<Cell>,
}

impl<'a> Record<'a> {
    /// Each cell's text as it is written, and whether it is quoted.
    pub fn texts(&self) -> impl Iterator<Item = (&'a [u8], bool)> {
        self.cells.iter().map(|cell| (&self.bytes[cell.text.clone()], cell.is_quoted()))
    }

    /// How many cells hold anything.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| is_filled(self.bytes, cell)).count()
    }
}

pub(super) fn is_filled(record: &[u8], cell: &Cell) -> bool {
    let text = &record[cell.text.clone()];
    !if cell.is_quoted() { text } else { text.trim_ascii() }.is_empty()
}
