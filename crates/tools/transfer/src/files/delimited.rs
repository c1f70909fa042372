//! Rows of CSV and TSV.
//!
//! The `csv` crate never fails on quotes: one that is left open swallows the rest of the file into a field. So the
//! raw bytes of each row are kept beside the parser, to check its quotes, bound its size and count its lines.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, ensure};
use csv::{ByteRecord, Reader};

use crate::files::charset::Charset;
use crate::files::formula;
use crate::files::layout::{Layout, parser};
use crate::files::row::{BadRow, ByteStream, Field, ROW_BYTES, Row, Rows, excerpt, find};

pub(super) struct Delimited {
    reader: Reader<Tee<ByteStream>>,
    charset: Charset,
    layout: Layout,
    /// The line that the parser has reached.
    line: u64,
    record: ByteRecord,
    header: Vec<Column>,
    /// Whether the header has spaces around its names. Those around values then mean nothing either.
    padded: bool,
    /// Whether unskew wrote the file, and put apostrophes before formulas.
    escaped: bool,
}

struct Column {
    name: String,
    /// A column without a name is called by its number, and counts only where it holds something.
    unnamed: bool,
}

impl Delimited {
    /// `bytes` begin where the layout says that the table does.
    pub fn new(bytes: ByteStream, charset: Charset, layout: Layout, wanted: &[&str]) -> Result<Self> {
        let tee = Tee { bytes, held: Vec::new(), taken: 0 };
        let mut rows = Self {
            reader: parser(layout.delimiter, layout.quoting).buffer_capacity(64 << 10).from_reader(tee),
            charset,
            layout,
            line: layout.line,
            record: ByteRecord::new(),
            header: Vec::new(),
            padded: false,
            escaped: false,
        };
        if let Some(width) = layout.headless_width {
            rows.header.extend((1..=width).map(|number| Column { name: number.to_string(), unnamed: false }));
            rows.check_header(wanted).map_err(|bad| anyhow!(bad.at(layout.line)))?;
            return Ok(rows);
        }
        let line = rows.advance()?.context("it is empty; a header must name the columns")?;
        rows.take_header().map_err(|bad| anyhow!(bad.at(line)))?;
        let advice = "if it has no header, pass --no-header and number the columns from 1";
        rows.check_header(wanted).map_err(|bad| anyhow!("{}; {advice}", bad.at(line)))?;
        Ok(rows)
    }

    fn take_header(&mut self) -> Result<(), BadRow> {
        let mut seen = HashSet::new();
        self.escaped = self.record.iter().any(formula::is_marker);
        for (number, written) in (1_usize..).zip(&self.record) {
            let written =
                self.charset.decode(written).map_err(|problem| BadRow::in_column(number, problem))?;
            let is_marker = formula::is_marker(written.as_bytes());
            let name = written.trim();
            // In a file of unskew's, other names may have spaces of their own.
            self.padded |= !name.is_empty() && name != written && is_marker == self.escaped;
            let name = if self.escaped { formula::unescape(name.into()) } else { name.into() };
            let unnamed = name.is_empty() || is_marker;
            let name = if unnamed { format!("column {number}") } else { name.into_owned() };
            if !seen.insert(name.clone()) {
                return Err(BadRow::new(format_args!("two columns are named {}", excerpt(&name))));
            }
            self.header.push(Column { name, unnamed });
        }
        Ok(())
    }

    fn check_header(&self, wanted: &[&str]) -> Result<(), BadRow> {
        let names = self.header.iter().map(|column| column.name.as_str());
        wanted.iter().try_for_each(|name| find(name, names.clone()).map(drop))
    }

    /// Parses the next record that holds anything, and returns its line.
    fn advance(&mut self) -> Result<Option<u64>> {
        loop {
            let before = self.reader.position().byte();
            let found = self
                .reader
                .read_byte_record(&mut self.record)
                .with_context(|| format!("line {}", self.line))?;
            if !found {
                return Ok(None);
            }
            let length = usize::try_from(self.reader.position().byte() - before)?;
            let raw = self.reader.get_mut().consume(length);
            let (gap, raw) = raw.split_at(raw.iter().take_while(|byte| b"\r\n".contains(byte)).count());
            let line = self.line + occurrences(gap, self.layout.line_end) as u64;
            self.line = line + occurrences(raw, self.layout.line_end) as u64;
            if self.layout.quoting {
                check_quotes(raw, &self.record, line)?;
            }
            if !self.record.as_slice().trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }

    fn check_width(&self) -> Result<(), BadRow> {
        let found = self.record.len();
        let expected = self.header.len();
        if found > expected {
            let model = if self.layout.headless_width.is_some() { "first row" } else { "header" };
            let problem = format_args!("the row has {found} fields, and the {model} {expected}");
            return Err(BadRow::in_column(expected + 1, problem));
        }
        match self.header[found..].iter().find(|column| !column.unnamed) {
            Some(missing) => Err(BadRow::in_column(
                &missing.name,
                format_args!("the row ends after {found} of {expected} fields"),
            )),
            None => Ok(()),
        }
    }

    fn fields(&self) -> Result<Vec<Field<'_>>, BadRow> {
        self.check_width()?;
        let mut fields: Vec<Field> = Vec::with_capacity(self.record.len());
        for (Column { name, unnamed }, value) in self.header.iter().zip(&self.record) {
            let value = self.value(value).map_err(|problem| BadRow::in_column(name, problem))?;
            if !(*unnamed && value.is_empty()) {
                fields.push((name.into(), value));
            }
        }
        let is_name = |(name, value): &Field| name == value.trim_start_matches('\u{feff}');
        if self.layout.headless_width.is_none() && fields.iter().all(is_name) {
            return Err(BadRow::in_column(1, "the row repeats the header"));
        }
        Ok(fields)
    }

    fn value<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        let mut value = self.charset.decode(bytes)?;
        if self.padded && value.trim().len() < value.len() {
            value = value.trim().to_owned().into();
        }
        if self.layout.crlf && value.contains('\r') {
            value = value.replace("\r\n", "\n").into();
        }
        Ok(if self.escaped { formula::unescape(value) } else { value })
    }
}

impl Rows for Delimited {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        Ok(self.advance()?.map(|line| Row { line, fields: self.fields() }))
    }
}

fn occurrences(bytes: &[u8], wanted: u8) -> usize {
    bytes.iter().filter(|byte| **byte == wanted).count()
}

/// A field that begins with a quote must end with one, and double those inside it.
fn check_quotes(mut raw: &[u8], record: &ByteRecord, line: u64) -> Result<()> {
    for (column, field) in (1_usize..).zip(record) {
        let mut length = field.len();
        if raw.starts_with(b"\"") {
            length += occurrences(field, b'"') + 2;
            ensure!(
                raw.get(length - 1) == Some(&b'"'),
                "line {line}, column {column}: the field begins with a quote that does not close at its end; \
                 if quotes are ordinary characters in this file, pass --no-quoting"
            );
        }
        raw = raw.get(length + 1..).unwrap_or_default();
    }
    Ok(())
}

/// Keeps the bytes that pass through it until they are consumed.
struct Tee<R> {
    bytes: R,
    held: Vec<u8>,
    taken: usize,
}

impl<R> Tee<R> {
    fn consume(&mut self, length: usize) -> &[u8] {
        self.taken += length;
        &self.held[self.taken - length..self.taken]
    }
}

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.held.drain(..std::mem::take(&mut self.taken));
        if self.held.len() > ROW_BYTES {
            return Err(io::Error::other(format!(
                "the row is past the limit of {ROW_BYTES} bytes; is a quote left open?"
            )));
        }
        let length = self.bytes.read(buffer)?;
        self.held.extend(&buffer[..length]);
        Ok(length)
    }
}
