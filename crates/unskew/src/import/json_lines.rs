//! Rows of JSON Lines. A string gives its text, `null` gives no field, and any other value stays as it is spelt.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::source::{BadRow, Field, ROW_BYTES, Row, Rows};

pub struct JsonLines<R> {
    bytes: BufReader<R>,
    text: Vec<u8>,
    line: u64,
}

impl<R: Read> JsonLines<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes: BufReader::with_capacity(64 << 10, bytes), text: Vec::new(), line: 0 }
    }
}

impl<R: Read + Send> Rows for JsonLines<R> {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            self.text.clear();
            self.line += 1;
            let length = (&mut self.bytes).take(ROW_BYTES as u64 + 1).read_until(b'\n', &mut self.text)?;
            ensure!(
                length <= ROW_BYTES,
                "line {}: the row is past the limit of {ROW_BYTES} bytes",
                self.line
            );
            if length == 0 {
                return Ok(None);
            }
            if !self.text.trim_ascii().is_empty() {
                return Ok(Some(Row { line: self.line, fields: fields(self.text.trim_ascii_end()) }));
            }
        }
    }
}

fn fields(line: &[u8]) -> Result<Vec<Field<'_>>, BadRow> {
    let mut json = serde_json::Deserializer::from_slice(line);
    let members = json.deserialize_map(Members).and_then(|members| json.end().map(|()| members));
    let members = members.map_err(|error| {
        BadRow::in_column(
            error.column().max(1),
            format_args!("{}; each line must be one JSON object, in UTF-8", cause(&error)),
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

#[cfg(test)]
mod tests {
    use super::super::source::listed;
    use super::*;

    #[test]
    fn values_keep_their_spelling() {
        let file = r#"{"a\u00e9": "x\ty", "n": 1.50, "big": 12345678901234567890123, "no": null, "in": {"k": [true]}}"#;
        assert_eq!(
            listed(JsonLines::new(file.as_bytes())).unwrap(),
            ["line 1: aé=x\ty|n=1.50|big=12345678901234567890123|in={\"k\": [true]}"]
        );
    }

    #[test]
    fn a_bad_line_is_placed_and_the_next_is_read() {
        let rows = listed(JsonLines::new(&b"\r\n{\"a\":}\r\n[1]\n{} {}\n{\"a\":\"\\ud800\"}\n{\"a\":1}"[..]))
            .unwrap();
        let starts = [
            "line 2, column 6: ",
            "line 3, column 1: ",
            "line 4, column 4: ",
            "line 5, column \"a\": ",
            "line 6: a=1",
        ];
        assert_eq!(rows.len(), starts.len());
        for (row, start) in rows.iter().zip(starts) {
            assert!(row.starts_with(start), "{row}");
        }
    }
}
