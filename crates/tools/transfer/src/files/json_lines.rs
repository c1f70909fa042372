//! Rows of JSON Lines. A string gives its text, `null` gives no field, and any other value stays as it is spelt.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::files::charset::Charset;
use crate::files::row::{BadRow, ByteStream, Field, ROW_BYTES, Row, Rows};

pub(super) struct JsonLines {
    bytes: BufReader<ByteStream>,
    charset: Charset,
    raw: Vec<u8>,
    text: String,
    line: u64,
    line_end: u8,
}

impl JsonLines {
    /// `line` is that of the first byte.
    pub fn new(bytes: ByteStream, charset: Charset, line: u64, line_end: u8) -> Self {
        let bytes = BufReader::with_capacity(64 << 10, bytes);
        Self { bytes, charset, raw: Vec::new(), text: String::new(), line: line - 1, line_end }
    }

    /// The next line that is not empty, and its number.
    pub fn next_line(&mut self) -> Result<Option<(u64, Result<&str, BadRow>)>> {
        loop {
            self.raw.clear();
            self.line += 1;
            let line = self.line;
            let read = (&mut self.bytes).take(ROW_BYTES as u64 + 1).read_until(self.line_end, &mut self.raw);
            let length = read.with_context(|| format!("line {line}"))?;
            ensure!(length <= ROW_BYTES, "line {line}: the row is past the limit of {ROW_BYTES} bytes");
            if length == 0 {
                return Ok(None);
            }
            if !self.raw.trim_ascii().is_empty() {
                return Ok(Some((line, self.decode())));
            }
        }
    }

    fn decode(&mut self) -> Result<&str, BadRow> {
        let raw = self.raw.trim_ascii_end();
        let column = || str::from_utf8(raw).map_or_else(|error| error.valid_up_to(), |_| 0) + 1;
        let text = self.charset.decode(raw).map_err(|problem| BadRow::in_column(column(), problem))?;
        // Files that were joined end to end have a byte-order mark at each seam.
        text.trim_start_matches('\u{feff}').clone_into(&mut self.text);
        Ok(&self.text)
    }
}

impl Rows for JsonLines {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        Ok(self.next_line()?.map(|(line, text)| Row { line, fields: text.and_then(fields) }))
    }
}

pub(super) fn fields(line: &str) -> Result<Vec<Field<'_>>, BadRow> {
    let mut json = serde_json::Deserializer::from_str(line);
    let members = json.deserialize_map(Members).and_then(|members| json.end().map(|()| members));
    let members = members.map_err(|error| {
        BadRow::in_column(
            error.column().max(1),
            format_args!("{}; each line must be one JSON object", cause(&error)),
        )
    })?;
    let mut fields = Vec::with_capacity(members.len());
    for (Text(name), value) in members {
        let value = match value.get() {
            "null" => continue,
            string if string.starts_with('"') => {
                serde_json::from_str::<Text>(string)
                    .map_err(|error| BadRow::in_column(&name, cause(&error)))?
                    .0
            }
            other => other.into(),
        };
        fields.push((name, value));
    }
    Ok(fields)
}

/// A line as one value of a known type.
pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, BadRow> {
    serde_json::from_str(text).map_err(|error| BadRow::in_column(error.column().max(1), cause(&error)))
}

/// The error without its place, which counts from the start of the row.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0);
    cause[..cause.floor_char_boundary(120)].to_owned()
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Lists an object's members, repeated ones included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(Text<'de>, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
