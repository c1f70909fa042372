//! Rows of CSV and TSV.
//!
//! `layout` finds where the table begins and what separates its fields. `records` reads on from there, with `split` to
//! find the cells and `backslash` for the escapes of Cassandra's tools. This file pairs each record with the `header`.

mod backslash;
mod header;
mod layout;
mod records;
mod split;

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail, ensure};

use self::header::{Column, Header};
use self::layout::Layout;
pub(super) use self::layout::has_header;
use self::records::{Padding, Records};
use crate::files::row::{BadRow, Field, Notes, Role, Row, Rows, Wanted, find};
use crate::files::window::Window;
use crate::files::{Format, Options, Spaces, formula};

struct Delimited {
    records: Records,
    header: Header,
    has_header: bool,
    /// The columns that the flags name, and that every row needs.
    required: Vec<usize>,
    /// The columns that begin with a digit in the first row.
    numeric: Option<Vec<usize>>,
    line: u64,
}

/// A file with nothing in it.
struct Empty;

impl Rows for Empty {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        Ok(None)
    }
}

pub(super) fn open(
    mut window: Window,
    format: Format,
    options: &Options,
    wanted: &[Wanted],
    notes: &Notes,
) -> Result<Box<dyn Rows>> {
    ensure!(options.rows.is_none(), "--rows is for JSON");
    let names: Vec<_> = wanted.iter().map(|column| column.name.as_str()).collect();
    let Some(layout) = Layout::find(&window, format, options, &names, notes)? else {
        ensure!(window.has_ended(), "its first 64 KiB hold no row; pass --skip-lines");
        return Ok(Box::new(Empty));
    };
    window.consume(layout.start);
    let line = window.line();
    let placed = |bad: BadRow| anyhow!(bad.at(line));
    let mut records = Records::new(window, layout.delimiter, options);
    let header = match layout.headless_width {
        Some(width) => Header::numbered(width),
        None => {
            records.advance()?;
            Header::read(&records).map_err(placed)?
        }
    };
    records.set_padding(match options.spaces {
        None if !options.no_header => header.padding(&records),
        spaces => Padding::uniform(header.columns.len(), spaces == Some(Spaces::Trim)),
    });
    let has_header = !options.no_header;
    let advice =
        if has_header { "; if it has no header, pass --no-header and number the columns from 1" } else { "" };
    let mut required = Vec::new();
    for column in wanted {
        let place = find(&column.name, header.names()).map_err(|bad| anyhow!("{}{advice}", bad.at(line)))?;
        required.extend((column.is_required() || column.role == Role::Key).then_some(place));
    }
    Ok(Box::new(Delimited { records, header, has_header, required, numeric: None, line }))
}

impl Delimited {
    fn check_width(&self) -> Result<(), BadRow> {
        let found = self.records.width();
        let expected = self.header.columns.len();
        if found > expected {
            let model = if self.has_header { "header" } else { "first row" };
            let problem = format_args!("the row has {found} fields, and the {model} {expected}");
            return Err(BadRow::in_column(expected + 1, problem));
        }
        match self.header.columns[found..].iter().find(|column| !column.unnamed) {
            Some(missing) => Err(BadRow::in_column(
                &missing.name,
                format_args!("the row ends after {found} of {expected} fields"),
            )),
            None => Ok(()),
        }
    }

    fn fields(&self) -> Result<Vec<Field<'_>>, BadRow> {
        self.check_width()?;
        let mut fields: Vec<Field> = Vec::with_capacity(self.records.width());
        for (column, Column { name, unnamed }) in (0..self.records.width()).zip(&self.header.columns) {
            let value = self.records.value(column).map_err(|problem| BadRow::in_column(name, problem))?;
            let value = if self.header.has_apostrophes { formula::unescape(value) } else { value };
            if !(*unnamed && value.is_empty()) {
                fields.push((name.into(), value));
            }
        }
        Ok(fields)
    }

    /// A cell as a header would have it. Files that were joined end to end have a byte-order mark at each seam.
    fn as_name(&self, column: usize) -> &[u8] {
        let written = self.records.written(column);
        written.strip_prefix("\u{feff}".as_bytes()).unwrap_or(written).trim_ascii()
    }

    fn holds_name(&self, name: &str) -> bool {
        (0..self.records.width()).any(|column| self.as_name(column).eq_ignore_ascii_case(name.as_bytes()))
    }

    fn begins_with_digit(&self, column: usize) -> bool {
        column < self.records.width() && self.as_name(column).first().is_some_and(u8::is_ascii_digit)
    }

    /// A row of data may hold the names of columns, but has a number in one of those that the flags name.
    fn may_be_header(&self) -> bool {
        self.has_header && !self.required.iter().any(|column| self.begins_with_digit(*column))
    }

    /// Whether all cells are different words, in a table with several columns of numbers or of another width.
    fn has_only_words(&self) -> bool {
        let mut seen = HashSet::new();
        let is_new_word =
            |name| seen.insert(name) && <[u8]>::first(name).is_some_and(u8::is_ascii_alphabetic);
        let width = self.records.width();
        let numbers = self.numeric.iter().flatten().filter(|column| **column < width).count();
        let has_other_width = width > 2 && width != self.header.columns.len();
        (numbers > 1 || has_other_width) && (0..width).map(|column| self.as_name(column)).all(is_new_word)
    }

    fn repeats_header(&self) -> bool {
        let is_same = |(at, column): (usize, &Column)| match self.as_name(at) {
            name if column.unnamed => name.is_empty() || formula::is_marker(name),
            name => name == column.name.as_bytes(),
        };
        self.records.width() == self.header.columns.len()
            && self.header.columns.iter().enumerate().all(is_same)
    }

    fn refuse_header(&self) -> Result<()> {
        bail!(
            "line {}: a second header begins here, with other columns; import each table by itself",
            self.line
        )
    }
}

impl Rows for Delimited {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        let Some(line) = self.records.advance()? else { return Ok(None) };
        self.line = line;
        if self.numeric.is_none() {
            self.numeric =
                Some((0..self.records.width()).filter(|column| self.begins_with_digit(*column)).collect());
        }
        if self.may_be_header()
            && self.required.iter().all(|at| self.holds_name(&self.header.columns[*at].name))
        {
            if !self.repeats_header() {
                self.refuse_header()?;
            }
            return Ok(Some(Row { line, fields: Err(BadRow::in_column(1, "the row repeats the header")) }));
        }
        Ok(Some(Row { line, fields: self.fields() }))
    }

    /// A bad row that has even one of the header's names, or only words, is taken for another header.
    fn check_skip(&self) -> Result<()> {
        let shares_a_name = self.records.width() > 1 && self.header.names().any(|name| self.holds_name(name));
        if self.may_be_header() && (shares_a_name || self.has_only_words()) && !self.repeats_header() {
            self.refuse_header()?;
        }
        Ok(())
    }
}
