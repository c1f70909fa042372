//! Rows of CSV and TSV.
//!
//! The `csv` crate never fails on quotes: one that is left open swallows the rest of the file into a field. So the
//! raw bytes of each row are kept beside the parser, to check its quotes, bound its size and count its lines.

use std::collections::HashSet;
use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::source::{BadRow, Field, ROW_BYTES, Row, Rows, excerpt, find};

pub struct Delimited<R> {
    reader: Reader<Tap<R>>,
    quoting: bool,
    /// `\n`, or `\r` in a file that has no other line end.
    line_end: u8,
    /// The line that the parser has reached.
    line: u64,
    record: ByteRecord,
    header: Vec<Column>,
    /// Whether the header has spaces around its names. Those around values then mean nothing either.
    padded: bool,
}

struct Column {
    name: String,
    /// A column without a name is called by its number, and counts only where it holds something.
    unnamed: bool,
}

impl<R: Read> Delimited<R> {
    /// Reads the header. Of `delimiters`, it takes the first under which `head` names the wanted columns.
    pub fn new(bytes: R, head: &[u8], delimiters: &[u8; 4], quoting: bool, wanted: &[&str]) -> Result<Self> {
        let fit = |delimiter: &u8| {
            let records = dialect(*delimiter, quoting).from_reader(head).into_records();
            let blank = |record: &csv::StringRecord| {
                record.as_slice().bytes().all(|b| b == b' ' || delimiters.contains(&b))
            };
            let names = records.flatten().find(|record| !blank(record)).unwrap_or_default();
            let found = wanted.iter().all(|name| find(name, names.iter().map(str::trim)).is_ok());
            if found { usize::MAX } else { names.len() }
        };
        let delimiter = delimiters.iter().copied().rev().max_by_key(fit).unwrap_or(delimiters[0]);
        let mut rows = Self {
            reader: dialect(delimiter, quoting).from_reader(Tap { bytes, held: Vec::new(), taken: 0 }),
            quoting,
            line_end: if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' },
            line: 1,
            record: ByteRecord::new(),
            header: Vec::new(),
            padded: false,
        };
        let line = rows.advance()?.context("it is empty; a header must name the columns")?;
        rows.take_header(wanted).map_err(|bad| anyhow!(bad.at(line)))?;
        Ok(rows)
    }

    fn take_header(&mut self, wanted: &[&str]) -> Result<(), BadRow> {
        let mut seen = HashSet::new();
        for (number, written) in (1_usize..).zip(&self.record) {
            let written = text(written).map_err(|problem| BadRow::in_column(number, problem))?;
            let unnamed = written.trim().is_empty();
            let name = if unnamed { format!("column {number}") } else { written.trim().to_owned() };
            if !seen.insert(name.clone()) {
                return Err(BadRow::new(format_args!("two columns are named {}", excerpt(&name))));
            }
            self.padded |= !unnamed && name != written;
            self.header.push(Column { name, unnamed });
        }
        wanted
            .iter()
            .try_for_each(|name| find(name, self.header.iter().map(|column| column.name.as_str())).map(drop))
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
            let line = self.line + occurrences(gap, self.line_end) as u64;
            self.line = line + occurrences(raw, self.line_end) as u64;
            if self.quoting {
                check_quotes(raw, &self.record, line)?;
            }
            if !self.record.as_slice().trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }

    fn fields(&self) -> Result<Vec<Field<'_>>, BadRow> {
        let (found, expected) = (self.record.len(), self.header.len());
        if found > expected {
            return Err(BadRow::in_column(
                expected + 1,
                format_args!("the row has {found} fields, and the header {expected}"),
            ));
        }
        if let Some(missing) = self.header[found..].iter().find(|column| !column.unnamed) {
            return Err(BadRow::in_column(
                &missing.name,
                format_args!("the row ends after {found} of {expected} fields"),
            ));
        }
        let mut fields = Vec::with_capacity(found);
        for (Column { name, unnamed }, value) in self.header.iter().zip(&self.record) {
            let value = text(value).map_err(|problem| BadRow::in_column(name, problem))?;
            let value = if self.padded { value.trim() } else { value };
            if !(*unnamed && value.is_empty()) {
                fields.push((name.into(), value.into()));
            }
        }
        Ok(fields)
    }
}

impl<R: Read + Send> Rows for Delimited<R> {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        Ok(self.advance()?.map(|line| Row { line, fields: self.fields() }))
    }
}

fn dialect(delimiter: u8, quoting: bool) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true).buffer_capacity(64 << 10);
    builder
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    let problem =
        |_| format!("{} is not UTF-8; save the file as UTF-8", excerpt(&String::from_utf8_lossy(bytes)));
    str::from_utf8(bytes).map_err(problem)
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
struct Tap<R> {
    bytes: R,
    held: Vec<u8>,
    taken: usize,
}

impl<R> Tap<R> {
    fn consume(&mut self, length: usize) -> &[u8] {
        self.taken += length;
        &self.held[self.taken - length..self.taken]
    }
}

impl<R: Read> Read for Tap<R> {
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

#[cfg(test)]
mod tests {
    use super::super::source::listed;
    use super::*;

    fn read(file: &[u8]) -> Result<Vec<String>, String> {
        let rows = Delimited::new(file, file, b",;\t|", true, &["s", "t"]);
        rows.and_then(listed).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn delimiters_padding_and_quotes_do_not_change_a_row() {
        for file in [
            "s,t\na,1",
            "s;t\r\na;1\r\n",
            "s\tt\ra\t1\r",
            "\"s\",\"t\"\n\"a\",\"1\"\n",
            "s, t\na , 1",
            "s,t,\na,1,",
        ] {
            assert_eq!(read(file.as_bytes()).unwrap(), ["line 2: s=a|t=1"], "{file:?}");
        }
        assert_eq!(read(b"s;t;a,b,c,d\na;1;2,5").unwrap(), ["line 2: s=a|t=1|a,b,c,d=2,5"]);
    }

    #[test]
    fn lines_are_counted_across_empty_rows_and_quoted_line_ends() {
        let rows = read(b"\r\n,\r\ns,t\r\n\r\n,\r\n\"a\"\"\r\nb\",1\r\nc\r\nd,2,3\r\n\xe9,4\r\n").unwrap();
        assert_eq!(rows[0], "line 6: s=a\"\r\nb|t=1");
        assert_eq!(rows[1], "line 8, column \"t\": the row ends after 1 of 2 fields");
        assert_eq!(rows[2], "line 9, column 3: the row has 3 fields, and the header 2");
        assert!(rows[3].starts_with("line 10, column \"s\"") && rows[3].contains("UTF-8"), "{}", rows[3]);
    }

    #[test]
    fn a_stray_quote_swallows_no_row() {
        for file in ["t,s\n1,\"a\n2,b\n", "t,s\n1,\"a\n2,\"b\"\n", "t,s\n1,\"so\" she said\n"] {
            assert!(read(file.as_bytes()).unwrap_err().starts_with("line 2, column 2: "), "{file:?}");
        }
        let endless = b"s,t\n\"".chain(io::repeat(b'x'));
        let rows = Delimited::new(endless, b"s,t\n", b",;\t|", true, &["s", "t"]).unwrap();
        assert!(format!("{:#}", listed(rows).unwrap_err()).contains("past the limit"));
    }

    #[test]
    fn a_bad_header_is_explained() {
        assert_eq!(
            read(b"s;when\n").unwrap_err(),
            "line 1: there is no column \"t\"; the columns are \"s\", \"when\""
        );
        assert_eq!(read(b"s,t,s\n").unwrap_err(), "line 1: two columns are named \"s\"");
        assert!(read(b"\n").unwrap_err().contains("empty"));
    }
}
