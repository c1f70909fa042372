//! Where the table begins in a delimited file, and what separates its fields.
//!
//! The user has named some columns, so there is no need to guess: the header is the first line that has them all,
//! under any usual delimiter, and what lies above it is a title, unless it has the shape of rows. A file with no
//! header has only the shape of its first rows to go by, and is refused if two delimiters fit.

use anyhow::{Result, bail, ensure};

use crate::files::delimited::records::quotes;
use crate::files::delimited::split::{Quotes, Record, Syntax};
use crate::files::options::{Format, Options};
use crate::files::row::{Notes, find};
use crate::files::window::Window;

/// How far down a header is looked for.
const TITLE_LINES: usize = 100;
const SAMPLE_ROWS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The offset at which the table begins.
    pub start: usize,
    pub delimiter: u8,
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
    quotes: Quotes,
    has_header: bool,
}

impl Layout {
    /// `None` if the window holds no row.
    pub fn find(
        window: &Window,
        format: Format,
        options: &Options,
        wanted: &[&str],
        notes: &Notes,
    ) -> Result<Option<Self>> {
        let search = Search::new(window, format, options);
        let is_number = |name: &&str| name.bytes().all(|byte| byte.is_ascii_digit());
        ensure!(
            options.no_header || options.skip_lines.is_some() || !wanted.iter().all(is_number),
            "the columns are given as numbers; pass --no-header, or --skip-lines 0 if the header calls them so"
        );
        let is_placed = options.skip_lines.is_some();
        let found = match options.no_header {
            true => search.first_row(is_placed, wanted)?,
            false => search.header(is_placed, wanted),
        };
        let Some((line, delimiter)) = found else { return Ok(None) };
        let width = search.widths(line, delimiter).next().unwrap_or(0);
        let above: Vec<_> =
            search.lines.iter().copied().take_while(|above| above.number < line.number).collect();
        if let Some(row) = search.row_among(&above, delimiter, width) {
            bail!(
                "line {}: this may be a row, but the table seems to begin on line {}; pass --skip-lines {} to \
                 leave out the lines above that, or --skip-lines {} to begin here",
                row.number,
                line.number,
                line.number - 1,
                row.number - 1
            );
        }
        if !above.is_empty() {
            notes(format!("the table begins on line {}; the lines above it are not imported", line.number));
        }
        let start = window.rest().len() - line.onward.len();
        Ok(Some(Self { start, delimiter, headless_width: options.no_header.then_some(width) }))
    }
}

/// Whether a line names all these columns.
pub fn has_header(window: &Window, format: Format, options: &Options, wanted: &[&str]) -> bool {
    let search = Search::new(window, format, options);
    let found = search.header(false, wanted).filter(|_| !options.no_header);
    found.is_some_and(|(line, delimiter)| has_all(&search.names(line, delimiter), wanted))
}

fn has_all(names: &[String], wanted: &[&str]) -> bool {
    wanted.iter().all(|name| find(name, names.iter().map(String::as_str)).is_ok())
}

impl<'a> Search<'a> {
    fn new(window: &'a Window, format: Format, options: &Options) -> Self {
        let is_blank = |line: &Line| line.text.iter().all(|byte| b",;| \t\r\n\"".contains(byte));
        let mut lines: Vec<_> = lines(window).filter(|line| !is_blank(line)).take(TITLE_LINES).collect();
        let declared = lines.first().and_then(|line| declared_delimiter(line.text));
        lines.drain(..usize::from(declared.is_some()));
        let usual = if format == Format::Tsv { b"\t,;|" } else { b",;\t|" };
        let delimiters = options.delimiter.or(declared).map_or(usual.to_vec(), |only| vec![only]);
        Self { lines, delimiters, quotes: quotes(options), has_header: !options.no_header }
    }

    /// A line above the table that fills most of its columns, or that begins a table of another width. A comment counts
    /// only where there is no header, and not in a file of spaces or tabs, whose comments often name the columns.
    fn row_among(&self, above: &[Line<'a>], delimiter: u8, width: usize) -> Option<Line<'a>> {
        let is_exempt =
            |line: &Line| is_comment(line.text) && (self.has_header || delimiter.is_ascii_whitespace());
        let shape = |line: &Line<'a>| {
            let record = self.first_record(*line, delimiter);
            (*line, record.cells.len(), record.filled())
        };
        let shapes: Vec<_> = above.iter().filter(|line| !is_exempt(line)).map(shape).collect();
        let fits = shapes.iter().find(|(_, cells, filled)| *cells == width && *filled > (width / 2).max(1));
        let begins_table = shapes.array_windows().find(|[a, b]| a.1 == b.1 && a.2.min(b.2) > 2);
        fits.or(begins_table.map(|[first, _]| first)).map(|shape| shape.0)
    }

    /// Where no line has the columns, the widest stands in, so that the message can list what there is.
    fn header(&self, is_placed: bool, wanted: &[&str]) -> Option<(Line<'a>, u8)> {
        let mut widest: Option<(usize, Line, u8)> = None;
        for line in self.lines.iter().take(if is_placed { 1 } else { TITLE_LINES }) {
            for delimiter in &self.delimiters {
                let names = self.names(*line, *delimiter);
                if has_all(&names, wanted) {
                    return Some((*line, *delimiter));
                }
                let width = names.iter().filter(|name| !name.is_empty()).count();
                // Only a title of one cell gives way to a later line.
                if widest.is_none_or(|(most, at, _)| width > most && (most <= 1 || at.number == line.number))
                {
                    widest = Some((width, *line, *delimiter));
                }
            }
        }
        widest.map(|(_, line, delimiter)| (line, delimiter))
    }

    fn names(&self, line: Line<'a>, delimiter: u8) -> Vec<String> {
        let record = self.first_record(line, delimiter);
        record.texts().map(|(name, _)| String::from_utf8_lossy(name).trim().into()).collect()
    }

    fn first_row(&self, is_placed: bool, wanted: &[&str]) -> Result<Option<(Line<'a>, u8)>> {
        let Some(&line) = self.lines.iter().find(|line| is_placed || !is_comment(line.text)) else {
            ensure!(self.lines.is_empty(), "its first lines are all comments; pass --skip-lines");
            return Ok(None);
        };
        let least = wanted.iter().filter_map(|name| name.parse().ok()).max().unwrap_or(2_usize).max(2);
        let wide = |delimiter: &u8| self.widths(line, *delimiter).next() >= Some(least);
        let even =
            |delimiter: &&u8| self.widths(line, **delimiter).min() == self.widths(line, **delimiter).max();
        let fitting: Vec<_> = self.delimiters.iter().copied().filter(wide).collect();
        match (&fitting[..], &fitting.iter().filter(even).collect::<Vec<_>>()[..]) {
            (&[only], _) | (_, &[&only]) => Ok(Some((line, only))),
            ([], _) if self.delimiters.len() > 1 && wide(&b' ') && even(&&b' ') => Ok(Some((line, b' '))),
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

    /// A line whose quotes are at fault is split without regard to them. The reader reports it, if it is in the table.
    fn first_record(&self, line: Line<'a>, delimiter: u8) -> Record<'a> {
        let syntax = Syntax::new(delimiter, self.quotes);
        let first = |syntax: Syntax| syntax.records(line.onward, true).next();
        first(syntax).or_else(|| first(Syntax { quotes: Quotes::None, ..syntax })).unwrap_or_default()
    }

    fn widths(&self, from: Line<'a>, delimiter: u8) -> impl Iterator<Item = usize> + use<'a> {
        let syntax = Syntax::new(delimiter, self.quotes);
        let later = syntax.records(from.onward, true).skip(1).filter(|record| record.filled() > 0);
        let records = [self.first_record(from, delimiter)].into_iter().chain(later);
        records.take(SAMPLE_ROWS).map(|record| record.cells.len())
    }
}

fn lines(window: &Window) -> impl Iterator<Item = Line<'_>> {
    let mut rest = window.rest();
    (window.line()..).zip(rest.split_inclusive(|byte| *byte == window.line_end())).map(
        move |(number, text)| {
            let onward = rest;
            rest = &rest[text.len()..];
            Line { number, text, onward }
        },
    )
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
