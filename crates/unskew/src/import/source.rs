//! Opening the file, and what every format yields: rows of named text fields.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;

use super::delimited::Delimited;
use super::json_lines::JsonLines;
use crate::output;

/// Far more than the largest event takes in any format. It bounds memory when a row never ends.
pub const ROW_BYTES: usize = 8 << 20;
const LISTED_COLUMNS: usize = 50;
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// With a header. Commas, semicolons, tabs or bars separate the fields
    Csv,
    Tsv,
    /// One JSON object a line
    #[value(alias = "ndjson")]
    Jsonl,
}

/// A column's name, and its value in one row.
pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

pub struct Row<'a> {
    /// Where the row begins, from 1.
    pub line: u64,
    pub fields: Result<Vec<Field<'a>>, BadRow>,
}

pub trait Rows: Send {
    /// The next row that is not empty. After an error no later row can be trusted.
    fn next(&mut self) -> Result<Option<Row<'_>>>;
}

/// What is wrong with one row. It reads on from `line 7`.
#[derive(Debug, PartialEq)]
pub struct BadRow(String);

impl BadRow {
    pub fn new(problem: impl Display) -> Self {
        Self(format!(": {problem}"))
    }

    pub fn in_column(column: impl fmt::Debug, problem: impl Display) -> Self {
        Self(format!(", column {column:?}: {problem}"))
    }

    pub fn at(&self, line: u64) -> String {
        format!("line {line}{}", self.0)
    }
}

/// Hands each row to `take`, with its line and its number from 1, and returns how many bad rows were skipped.
/// Bad rows are numbered too, so that correcting one leaves the numbers of the others as they were.
pub fn each_row(
    rows: &mut dyn Rows,
    skip_bad_rows: bool,
    bar: &ProgressBar,
    mut take: impl FnMut(&[Field<'_>], u64, u64) -> Result<Result<(), BadRow>>,
) -> Result<u64> {
    let (mut number, mut skipped) = (0, 0);
    while let Some(Row { line, fields }) = rows.next()? {
        number += 1;
        match fields.map_or_else(|bad| Ok(Err(bad)), |fields| take(&fields, line, number))? {
            Ok(()) => {}
            Err(bad) if skip_bad_rows => {
                skipped += 1;
                bar.suspend(|| output::note(format_args!("skipped {}", output::escape(&bad.at(line)))));
            }
            Err(bad) => bail!(bad.at(line)),
        }
    }
    ensure!(skipped == 0 || skipped < number, "no row could be read");
    Ok(skipped)
}

/// The start of a user's text, quoted, for a message.
pub fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// The column of exactly this name, or else the only one that differs from it in case alone.
pub fn find<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize, BadRow> {
    if let Some(place) = names.clone().position(|name| name == wanted) {
        return Ok(place);
    }
    let folded = wanted.trim().to_lowercase();
    let mut alike = names.clone().enumerate().filter(|(_, name)| name.to_lowercase() == folded);
    if let (Some((place, _)), None) = (alike.next(), alike.next()) {
        return Ok(place);
    }
    let listed: Vec<_> = names.clone().take(LISTED_COLUMNS).map(excerpt).collect();
    let more = if names.count() > listed.len() { ", ..." } else { "" };
    let listed = if listed.is_empty() { "none".into() } else { listed.join(", ") };
    Err(BadRow::new(format_args!("there is no column {wanted:?}; the columns are {listed}{more}")))
}

/// A name, such as a series or an id. An empty id is refused too: rows that lack one would replace each other.
pub fn key_part<'a>((column, value): &'a Field<'_>, limit: usize) -> Result<&'a str, BadRow> {
    match value.len() {
        0 => Err(BadRow::in_column(column, "is empty")),
        bytes if bytes > limit => {
            Err(BadRow::in_column(column, format_args!("{bytes} bytes is past the limit of {limit}")))
        }
        _ => Ok(value),
    }
}

pub struct Input {
    format: Format,
    /// The first bytes, without a byte-order mark.
    head: Vec<u8>,
    rest: Box<dyn Read + Send>,
    /// Follows the bytes that are read.
    pub bar: ProgressBar,
}

impl Input {
    pub fn open(path: &Path, format: Option<Format>) -> Result<Self> {
        let (file, length): (Box<dyn Read + Send>, _) = if path == "-" {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let length = Some(file.metadata()?).filter(|about| about.is_file()).map(|about| about.len());
            (Box::new(file), length)
        };
        let template =
            if length.is_some() { "{wide_bar} {percent}%  {msg}  {eta} left" } else { "{bytes}  {msg}" };
        let bar = output::progress_bar(length, template)?;
        let mut rest = Box::new(bar.wrap_read(file));
        let head = read_head(&mut rest)?;
        let format = format
            .or_else(|| format_of(path))
            .context("its name gives no format; pass --format csv, tsv or jsonl")?;
        Ok(Self { format, head, rest, bar })
    }

    pub fn rows(self, columns: &[&str], quoting: bool) -> Result<Box<dyn Rows>> {
        let bytes = Cursor::new(self.head.clone()).chain(self.rest);
        Ok(match self.format {
            Format::Jsonl => Box::new(JsonLines::new(bytes)),
            Format::Csv => Box::new(Delimited::new(bytes, &self.head, b",;\t|", quoting, columns)?),
            Format::Tsv => Box::new(Delimited::new(bytes, &self.head, b"\t,;|", quoting, columns)?),
        })
    }
}

fn read_head(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    match head[..] {
        [0xef, 0xbb, 0xbf, ..] => Ok(head.split_off(3)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] => {
            bail!("it is UTF-16 or binary; save it as UTF-8")
        }
        [0x1f, 0x8b, ..] => bail!("it is compressed; pipe it through zcat, and import - with --format"),
        [b'P', b'K', 3, 4, ..] => bail!("it is a zip archive or a workbook; save it as CSV"),
        _ => Ok(head),
    }
}

fn format_of(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()?.to_lowercase().as_str() {
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        _ => None,
    }
}

/// Every row as `line N: name=value|...`, or as its fault.
#[cfg(test)]
pub fn listed(mut rows: impl Rows) -> Result<Vec<String>> {
    let mut all = Vec::new();
    while let Some(Row { line, fields }) = rows.next()? {
        let pairs = |fields: Vec<Field>| {
            fields.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>()
        };
        all.push(
            fields.map_or_else(
                |bad| bad.at(line),
                |fields| format!("line {line}: {}", pairs(fields).join("|")),
            ),
        );
    }
    Ok(all)
}
