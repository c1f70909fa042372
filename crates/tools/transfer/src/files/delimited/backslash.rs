//! Backslash escapes, which Cassandra's tools write in three ways that contradict each other.
//!
//! | text | cqlsh on Python 3.10 or later | cqlsh before that | DSBulk |
//! |---|---|---|---|
//! | `a "b"` | `a \"b\"` | `a \"b\"` | `"a \"b\""` |
//! | `C:\tmp` | `C:\\\\tmp` | `"C:\\tmp"` | `C:\tmp` |
//! | `a,\b` | `"a,\\\\b"` | `"a,\\b"` | `"a,\\b"` |
//! | a line break | `\\n` | `"\n"` | itself, in quotes |
//! | the end of a row | CRLF | CRLF | LF |
//!
//! cqlsh escapes text as it does for the screen, and Python's `csv` module has since 3.10 escaped the result again.
//! One field does not show which way it was written, so [`Evidence`] is gathered from many.

use std::borrow::Cow;

use crate::files::delimited::split::{Quotes, Record, Syntax};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Twice,
    Once,
    InQuotes,
}

const DIALECTS: [Dialect; 3] = [Dialect::Twice, Dialect::Once, Dialect::InQuotes];

impl Dialect {
    /// `None` if the field cannot have been written this way.
    pub fn unescape(self, field: &str, is_quoted: bool) -> Option<Cow<'_, str>> {
        match self {
            Self::InQuotes if !is_quoted => (!field.contains('"')).then_some(field.into()),
            _ if !field.contains('\\') => Some(field.into()),
            Self::InQuotes => unescape(field, false).map(Cow::from),
            Self::Once => unescape(field, is_quoted).map(Cow::from),
            Self::Twice => unescape(&unescape(field, false)?, true).map(Cow::from),
        }
    }
}

/// The text of a field that is the same in every dialect that can have written it.
pub(super) fn unescape_quotes(field: &str) -> Option<String> {
    Some(field.replace("\\\"", "\"")).filter(|text| !text.contains('\\'))
}

fn unescape(mut field: &str, has_controls: bool) -> Option<String> {
    let mut text = String::with_capacity(field.len());
    while let Some((before, escape)) = field.split_once('\\') {
        let (character, length) = match escape.as_bytes() {
            [byte @ (b'\\' | b'"'), ..] => (*byte, 1),
            _ if !has_controls => return None,
            [b'n', ..] => (b'\n', 1),
            [b'r', ..] => (b'\r', 1),
            [b't', ..] => (b'\t', 1),
            [b'x', ..] => (control(escape.get(1..3)?)?, 3),
            _ => return None,
        };
        text.push_str(before);
        text.push(character.into());
        field = &escape[length..];
    }
    Some(text + field)
}

/// One of the characters that cqlsh writes as `\xa0`.
fn control(hex: &str) -> Option<u8> {
    u8::from_str_radix(hex, 16).ok().filter(|code| matches!(code, 0..=0x1f | 0x7f..=0xa0))
}

/// What the fields of a file show.
#[derive(Default)]
pub(super) struct Evidence {
    /// The dialects that some field rules out.
    excluded: Vec<Dialect>,
    /// Whether a field has a doubled backslash, and whether an unquoted one has. Paths do not count.
    has_backslash: bool,
    has_unquoted_backslash: bool,
    /// `C:\\tmp` speaks for one layer of escapes, where two would give `C:`, a tab and `mp`.
    has_path: bool,
    has_crlf: bool,
}

impl Evidence {
    pub fn add(&mut self, record: &Record<'_>, delimiter: u8) {
        self.has_crlf |= record.bytes.ends_with(b"\r\n");
        for (field, is_quoted) in record.texts() {
            self.add_field(&String::from_utf8_lossy(field), is_quoted, delimiter);
        }
    }

    fn add_field(&mut self, field: &str, is_quoted: bool, delimiter: u8) {
        if is_quoted && (!field.as_bytes().contains(&delimiter) || field.contains(['\r', '\n'])) {
            self.exclude(Dialect::Twice);
        }
        for dialect in DIALECTS {
            if dialect.unescape(field, is_quoted).is_none() {
                self.exclude(dialect);
            }
        }
        if matches!(field.as_bytes(), [b'C'..=b'H', b':', b'\\', b'\\', next, ..] if *next != b'\\') {
            self.has_path = true;
        } else if field.contains("\\\\") {
            self.has_backslash = true;
            self.has_unquoted_backslash |= !is_quoted;
        }
    }

    /// The last dialect stays, so that the field that it cannot read is reported with its line.
    fn exclude(&mut self, dialect: Dialect) {
        if self.fits(dialect) && self.excluded.len() + 1 < DIALECTS.len() {
            self.excluded.push(dialect);
        }
    }

    fn fits(&self, dialect: Dialect) -> bool {
        !self.excluded.contains(&dialect)
    }

    /// `None` if two dialects fit and give different text. cqlsh ends its rows with CRLF, and DSBulk as the system does.
    pub fn dialect(&self) -> Option<Dialect> {
        let [twice, once, in_quotes] = DIALECTS.map(|dialect| self.fits(dialect));
        let twice = twice && (self.has_backslash || !once && !in_quotes);
        match (twice, once, in_quotes) {
            (true, ..) if self.has_crlf => Some(Dialect::Twice),
            (true, false, false) => Some(Dialect::Twice),
            (true, _, false) => None,
            (false, false, _) => Some(Dialect::InQuotes),
            (_, _, true) if self.has_unquoted_backslash && !self.has_crlf => None,
            (_, _, true) if !self.has_path && !self.has_crlf => Some(Dialect::InQuotes),
            _ => Some(Dialect::Once),
        }
    }
}

/// Looks through `bytes` for a `\"` that standard CSV cannot have produced. Gives the offset of its record, or else how
/// many bytes are free of any.
pub(super) fn find_escaped_quote(syntax: Syntax<'_>, bytes: &[u8], is_last: bool) -> Result<usize, usize> {
    let mut cells = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let Some(standard) = syntax.split(&bytes[at..], is_last, &mut cells) else { break };
        let length = standard.ok();
        let seen = length.map_or(&bytes[at..], |length| &bytes[at..at + length]);
        if has_escaped_quote(seen) && needs_escapes(syntax, &bytes[at..], is_last) {
            return Ok(at);
        }
        let Some(length) = length else { break };
        at += length;
    }
    Err(at)
}

fn has_escaped_quote(bytes: &[u8]) -> bool {
    bytes.array_windows().any(|pair| pair == b"\\\"")
}

/// Whether the first record is well formed with backslash escapes, and not by RFC 4180.
fn needs_escapes(standard: Syntax<'_>, bytes: &[u8], is_last: bool) -> bool {
    let escaping = Syntax { quotes: Quotes::Backslashed, ..standard };
    let Some(record) = escaping.records(bytes, is_last).next() else { return false };
    let has_bare_quote =
        |field: &[u8]| field.array_windows().any(|[before, byte]| *byte == b'"' && *before != b'\\');
    if !has_escaped_quote(record.bytes) || record.texts().any(|(field, _)| has_bare_quote(field)) {
        return false;
    }
    let is_strict =
        |record: &Record| record.texts().all(|(field, is_quoted)| is_quoted || !field.contains(&b'"'));
    let mut strict = standard.records(bytes, is_last).take_while(is_strict);
    let mut length = 0;
    !strict.any(|next| {
        length += next.bytes.len();
        length >= record.bytes.len()
    })
}
