//! The records of a delimited file, one at a time, with their quotes and escapes undone.
//!
//! At a backslash the reader looks far ahead, so that a file whose escapes it would misread is refused before its
//! earlier rows are stored.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use crate::files::delimited::backslash::{self, Dialect, Evidence};
use crate::files::delimited::split::{Cell, OpenQuote, Quotes, Syntax, is_filled};
use crate::files::options::Escaping;
use crate::files::row::{ROW_BYTES, excerpt};
use crate::files::window::Window;
use crate::files::{Options, charset};

const LOOK_AHEAD_BYTES: usize = 2 * ROW_BYTES;
const DIALECTS: &str = "pass --escape cqlsh, dsbulk or single, for what wrote the file";

pub(super) struct Records {
    /// It begins with the current record.
    window: Window,
    delimiter: u8,
    quotes: Quotes,
    /// Whether the user has said how quotes are written.
    is_named: bool,
    dialect: Option<Dialect>,
    /// What the records so far show, while the dialect is not known.
    evidence: Evidence,
    /// `None` until the header is known.
    padding: Option<Padding>,
    /// As the first record shows.
    ends_at_cr: Option<bool>,
    cells: Vec<Cell>,
    length: usize,
    /// How much of the window is known to have no quote that is escaped with a backslash.
    checked: usize,
}

/// What spaces outside quotes mean.
pub(super) struct Padding {
    /// The columns in which they are not known to be text.
    pub columns: Vec<bool>,
    /// Whether they are known to be layout there.
    pub is_certain: bool,
}

impl Padding {
    pub fn uniform(width: usize, is_layout: bool) -> Self {
        Self { columns: vec![is_layout; width], is_certain: true }
    }
}

pub(super) fn quotes(options: &Options) -> Quotes {
    match options.escape {
        _ if options.no_quoting => Quotes::None,
        None | Some(Escaping::Doubled) => Quotes::Doubled,
        Some(_) => Quotes::Backslashed,
    }
}

impl Records {
    pub fn new(window: Window, delimiter: u8, options: &Options) -> Self {
        let dialect = options.escape.and_then(|escape| match escape {
            Escaping::Backslash | Escaping::Doubled => None,
            Escaping::Cqlsh => Some(Dialect::Twice),
            Escaping::Dsbulk => Some(Dialect::InQuotes),
            Escaping::Single => Some(Dialect::Once),
        });
        Self {
            window,
            delimiter,
            quotes: quotes(options),
            is_named: options.no_quoting || options.escape.is_some(),
            dialect,
            evidence: Evidence::default(),
            padding: None,
            ends_at_cr: None,
            cells: Vec::new(),
            length: 0,
            checked: 0,
        }
    }

    pub fn set_padding(&mut self, padding: Padding) {
        self.padding = Some(padding);
    }

    fn syntax(&self) -> Syntax<'_> {
        Syntax {
            delimiter: self.delimiter,
            quotes: self.quotes,
            padded: self.padding.as_ref().map(|padding| &padding.columns[..]),
            ends_at_cr: self.ends_at_cr.unwrap_or(true),
        }
    }

    fn record(&self) -> &[u8] {
        &self.window.rest()[..self.length]
    }

    /// Goes to the next record that holds anything, and returns its line.
    pub fn advance(&mut self) -> Result<Option<u64>> {
        loop {
            self.window.consume(self.length);
            self.checked = self.checked.saturating_sub(self.length);
            self.length = self.split()?;
            if self.length == 0 {
                return Ok(None);
            }
            if self.cells.iter().any(|cell| is_filled(self.window.rest(), cell)) {
                self.ends_at_cr = self.ends_at_cr.or(Some(self.record().ends_with(b"\r")));
                self.check_backslashes()?;
                self.check_line_breaks()?;
                return Ok(Some(self.window.line()));
            }
        }
    }

    fn split(&mut self) -> Result<usize> {
        let padded = self.padding.as_ref().map(|padding| &padding.columns[..]);
        let ends_at_cr = self.ends_at_cr.unwrap_or(true);
        let syntax = Syntax { delimiter: self.delimiter, quotes: self.quotes, padded, ends_at_cr };
        let fault = match self.window.parse(|bytes, is_last| syntax.split(bytes, is_last, &mut self.cells))? {
            Some(Ok(length)) => return Ok(length),
            Some(Err(OpenQuote(column))) => format!(
                "line {}, column {column}: the field begins with a quote that does not close at its end; {}",
                self.window.line(),
                match self.quotes {
                    Quotes::Backslashed => "if this file doubles its quotes, leave out --escape",
                    _ => "if quotes are ordinary characters in this file, pass --no-quoting",
                }
            ),
            None => format!("{}; is a quote left open?", self.window.too_long()),
        };
        if !self.is_named {
            self.refuse_escaped_quotes()?;
        }
        bail!(fault)
    }

    fn check_backslashes(&mut self) -> Result<()> {
        if !self.record().contains(&b'\\') {
            return Ok(());
        }
        if !self.is_named && self.checked < self.length {
            self.refuse_escaped_quotes()?;
        }
        if self.quotes != Quotes::Backslashed {
            return Ok(());
        }
        if self.dialect.is_none() {
            self.survey()?;
        }
        let Some(column) = self.unreadable() else { return Ok(()) };
        bail!(
            "line {}, column {}: the backslashes of {} are not escaped as expected; {DIALECTS}",
            self.window.line(),
            column + 1,
            excerpt(&String::from_utf8_lossy(self.written(column)))
        )
    }

    fn unreadable(&self) -> Option<usize> {
        (0..self.width())
            .find(|column| self.unescape(&String::from_utf8_lossy(self.written(*column)), *column).is_none())
    }

    /// Settles the dialect at the first record that depends on it.
    fn survey(&mut self) -> Result<()> {
        let is_needed = self.unreadable().is_some();
        if is_needed {
            self.window.look_ahead(LOOK_AHEAD_BYTES)?;
        }
        let mut evidence = std::mem::take(&mut self.evidence);
        let records = self.syntax().records(self.window.rest(), self.window.has_ended());
        records
            .take(if is_needed { usize::MAX } else { 1 })
            .for_each(|record| evidence.add(&record, self.delimiter));
        if is_needed {
            let line = self.window.line();
            let doubt =
                || format!("line {line}: the file does not show what its backslashes mean; {DIALECTS}");
            self.dialect = Some(evidence.dialect().with_context(doubt)?);
        }
        self.evidence = evidence;
        Ok(())
    }

    fn refuse_escaped_quotes(&mut self) -> Result<()> {
        self.window.look_ahead(LOOK_AHEAD_BYTES)?;
        match backslash::find_escaped_quote(self.syntax(), self.window.rest(), self.window.has_ended()) {
            Ok(offset) => bail!(
                "line {}: a quote is escaped with a backslash (\\\"), as cqlsh and DSBulk write; pass --escape \
                 backslash, or --escape doubled if the backslashes are text",
                self.window.line_at(offset)
            ),
            Err(checked) => self.checked = checked,
        }
        Ok(())
    }

    /// Many files of tabs have no quoting. There, two stray quotes would make one row of all the rows between them.
    fn check_line_breaks(&self) -> Result<()> {
        if self.is_named || self.delimiter != b'\t' {
            return Ok(());
        }
        let lines = self.record().split_inclusive(|byte| *byte == self.window.line_end());
        let mut widths = lines.map(|line| line.split(|byte| *byte == b'\t').count());
        if widths.clone().nth(1).is_some() && widths.all(|width| width == self.width()) {
            bail!(
                "line {}: quotes join this line to the next, and each could be a row; pass --no-quoting if they \
                 are rows, or --escape doubled if they are one",
                self.window.line()
            );
        }
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// A cell as it stands in the file, without its quotes.
    pub fn written(&self, column: usize) -> &[u8] {
        &self.window.rest()[self.cells[column].text.clone()]
    }

    /// Whether there is white space before a cell and after it, outside any quotes.
    pub fn spaces_around(&self, column: usize) -> [bool; 2] {
        let whole = String::from_utf8_lossy(&self.window.rest()[self.cells[column].whole.clone()]);
        [whole.starts_with(char::is_whitespace), whole.ends_with(char::is_whitespace)]
    }

    pub fn value(&self, column: usize) -> Result<Cow<'_, str>, String> {
        let written = charset::text(self.written(column))?;
        let padding = self.padding.as_ref().filter(|padding| padding.columns.get(column) == Some(&true));
        let text = match padding.filter(|_| !self.cells[column].is_quoted()) {
            Some(Padding { is_certain: false, .. }) if written.trim() != written => {
                return Err(format!(
                    "{} has spaces around it, as the column's name has; pass --spaces trim or keep",
                    excerpt(written)
                ));
            }
            Some(_) => written.trim(),
            None => written,
        };
        self.unescape(text, column).ok_or_else(|| "a backslash escapes nothing".into())
    }

    fn unescape<'a>(&self, text: &'a str, column: usize) -> Option<Cow<'a, str>> {
        let is_quoted = self.cells[column].is_quoted();
        match (self.quotes, self.dialect) {
            (Quotes::Doubled, _) if is_quoted && text.contains('"') => {
                Some(text.replace("\"\"", "\"").into())
            }
            (Quotes::Backslashed, Some(dialect)) if text.contains('\\') => dialect.unescape(text, is_quoted),
            (Quotes::Backslashed, None) if text.contains('\\') => {
                backslash::unescape_quotes(text).map(Cow::from)
            }
            _ => Some(text.into()),
        }
    }
}
