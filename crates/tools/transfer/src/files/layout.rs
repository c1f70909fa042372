//! Where the table begins in a delimited file, and what separates its fields.
//!
//! The user has named some columns, so there is no need to guess: the header is the first line that has them all,
//! under any usual delimiter, and what lies above it is a title. A file with no header has only the shape of its first
//! rows to go by, and is refused if two delimiters fit.

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};

use crate::files::charset::decode_lossy;
use crate::files::options::{Format, Options};
use crate::files::row::{Notes, find};

/// How far down a header is looked for.
const TITLE_LINES: usize = 100;
const SAMPLE_ROWS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The offset and the line at which the table begins.
    pub start: usize,
    pub line: u64,
    pub delimiter: u8,
    pub quoting: bool,
    /// `\n`, or `\r` in a file that has no other line end.
    pub line_end: u8,
    pub crlf: bool,
    /// The number of columns, where there is no header.
    pub headless_width: Option<usize>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    number: u64,
    text: &'a [u8],
    /// The head from this line on.
    onward: &'a [u8],
}

struct Search<'a> {
    /// The lines at which the table may begin. None is empty.
    lines: Vec<Line<'a>>,
    delimiters: Vec<u8>,
    quoting: bool,
}

impl Layout {
    pub fn find(
        head: &[u8],
        format: Format,
        options: &Options,
        wanted: &[&str],
        notes: &Notes,
    ) -> Result<Self> {
        let search = Search::new(head, format, options)?;
        let is_number = |name: &&str| name.bytes().all(|byte| byte.is_ascii_digit());
        ensure!(
            options.no_header || options.skip_lines.is_some() || !wanted.iter().all(is_number),
            "the columns are given as numbers; pass --no-header, or --skip-lines 0 if the header calls them so"
        );
        let is_placed = options.skip_lines.is_some();
        let (line, delimiter) = match options.no_header {
            true => search.first_row(is_placed, wanted)?,
            false => search.header(is_placed, wanted)?,
        };
        if search.lines.first().is_some_and(|first| first.number < line.number) {
            notes(format!("the table begins on line {}; the lines above it are not imported", line.number));
        }
        Ok(Self {
            start: head.len() - line.onward.len(),
            line: line.number,
            delimiter,
            quoting: search.quoting,
            line_end: line_end(head),
            crlf: line.text.ends_with(b"\r\n"),
            headless_width: options.no_header.then(|| search.widths(line, delimiter).next().unwrap_or(0)),
        })
    }
}

impl<'a> Search<'a> {
    fn new(head: &'a [u8], format: Format, options: &Options) -> Result<Self> {
        let skipped = options.skip_lines.unwrap_or(0);
        start_after(head, skipped)?;
        let is_blank = |line: &Line| line.text.iter().all(|byte| b",;| \t\r\n\"".contains(byte));
        let mut lines: Vec<_> =
            lines(head).skip(skipped).filter(|line| !is_blank(line)).take(TITLE_LINES).collect();
        let declared = lines.first().and_then(|line| declared_delimiter(line.text));
        lines.drain(..usize::from(declared.is_some()));
        let usual = if format == Format::Tsv { b"\t,;|" } else { b",;\t|" };
        let delimiters = options.delimiter.or(declared).map_or(usual.to_vec(), |only| vec![only]);
        Ok(Self { lines, delimiters, quoting: !options.no_quoting })
    }

    /// Where no line has the columns, the widest stands in, so that the message can list what there is.
    fn header(&self, is_placed: bool, wanted: &[&str]) -> Result<(Line<'a>, u8)> {
        let mut widest: Option<(usize, Line, u8)> = None;
        for line in self.lines.iter().take(if is_placed { 1 } else { TITLE_LINES }) {
            for delimiter in &self.delimiters {
                let record = self.records(*line, *delimiter).next().unwrap_or_default();
                let names: Vec<_> = record.iter().map(decode_lossy).collect();
                let names = names.iter().map(|name| name.trim());
                if wanted.iter().all(|name| find(name, names.clone()).is_ok()) {
                    return Ok((*line, *delimiter));
                }
                let width = names.filter(|name| !name.is_empty()).count();
                // Only a title of one cell gives way to a later line.
                if widest.is_none_or(|(most, at, _)| width > most && (most <= 1 || at.number == line.number))
                {
                    widest = Some((width, *line, *delimiter));
                }
            }
        }
        widest
            .map(|(_, line, delimiter)| (line, delimiter))
            .context("it is empty; a header must name the columns")
    }

    fn first_row(&self, is_placed: bool, wanted: &[&str]) -> Result<(Line<'a>, u8)> {
        let line =
            *self.lines.iter().find(|line| is_placed || !is_comment(line.text)).context("it is empty")?;
        let least = wanted.iter().filter_map(|name| name.parse().ok()).max().unwrap_or(2_usize).max(2);
        let wide = |delimiter: &u8| self.widths(line, *delimiter).next() >= Some(least);
        let even =
            |delimiter: &&u8| self.widths(line, **delimiter).min() == self.widths(line, **delimiter).max();
        let fitting: Vec<_> = self.delimiters.iter().copied().filter(wide).collect();
        match (&fitting[..], &fitting.iter().filter(even).collect::<Vec<_>>()[..]) {
            (&[only], _) | (_, &[&only]) => Ok((line, only)),
            ([], _) if self.delimiters.len() > 1 && wide(&b' ') && even(&&b' ') => Ok((line, b' ')),
            ([], _) => bail!(
                "line {}: the row does not have {least} fields; pass --delimiter, or --skip-lines if it is a title",
                line.number
            ),
            ([one, other, ..], _) => bail!(
                "line {}: either {:?} or {:?} may separate the fields; pass --delimiter",
                line.number,
                char::from(*one),
                char::from(*other)
            ),
        }
    }

    fn records(&self, from: Line<'a>, delimiter: u8) -> impl Iterator<Item = ByteRecord> + use<'a> {
        parser(delimiter, self.quoting).from_reader(from.onward).into_byte_records().flatten()
    }

    fn widths(&self, from: Line<'a>, delimiter: u8) -> impl Iterator<Item = usize> + use<'a> {
        let filled =
            self.records(from, delimiter).filter(|record| !record.as_slice().trim_ascii().is_empty());
        filled.take(SAMPLE_ROWS).map(|record| record.len())
    }
}

pub(super) fn parser(delimiter: u8, quoting: bool) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true);
    builder
}

pub(super) fn line_end(head: &[u8]) -> u8 {
    if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' }
}

fn lines(head: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let end = line_end(head);
    let mut rest = head;
    (1..).zip(head.split_inclusive(move |byte| *byte == end)).map(move |(number, text)| {
        let onward = rest;
        rest = &rest[text.len()..];
        Line { number, text, onward }
    })
}

/// The offset of what follows the first `count` lines.
pub(super) fn start_after(head: &[u8], count: usize) -> Result<usize> {
    let start = lines(head).nth(count).map(|line| head.len() - line.onward.len());
    start.or((count == 0).then_some(0)).context("--skip-lines reaches past its end, or past its first 64 KiB")
}

/// Excel's `sep=;`.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    match line.strip_prefix(b"\"").unwrap_or(line) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ (b'\t' | b' '..=b'~'), rest @ ..] => {
            rest.iter().all(|byte| b"\"\r\n".contains(byte) || byte == delimiter).then_some(*delimiter)
        }
        _ => None,
    }
}

/// As published edge lists begin. `#rust,ada` is no comment.
fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#' | b'%', b' ' | b'\r' | b'\n', ..])
}
