//! Strict JSON Lines, as in an export.

use std::borrow::Cow;

use anyhow::Result;
use serde::Deserialize;

use crate::files::charset;
use crate::files::json::object;
use crate::files::row::BadRow;
use crate::files::window::Window;

pub(in crate::files) struct JsonLines(pub Window);

impl JsonLines {
    /// The next line that is not empty, and its number.
    pub fn next_line(&mut self) -> Result<Option<(u64, Result<&str, BadRow>)>> {
        loop {
            let line = self.0.line();
            let length = self.0.line_length()?;
            if length == 0 {
                return Ok(None);
            }
            if !self.0.rest()[..length].trim_ascii().is_empty() {
                let text = charset::text(self.0.consume(length).trim_ascii_end()).map_err(BadRow::new);
                return Ok(Some((line, text.map(|text| text.trim_start_matches('\u{feff}')))));
            }
            self.0.consume(length);
        }
    }
}

/// A line as one value of a known type.
pub(in crate::files) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, BadRow> {
    serde_json::from_str(text).map_err(|error| placed(&error))
}

/// The keys of a line, without those that are null.
pub(in crate::files) fn keys(text: &str) -> Result<Vec<Cow<'_, str>>, BadRow> {
    let members = object::members(object::split(text).map_err(|error| placed(&error))?)?;
    Ok(members.into_iter().filter(|member| member.1 != "null").map(|member| member.0).collect())
}

fn placed(error: &serde_json::Error) -> BadRow {
    BadRow::in_column(error.column().max(1), cause(error))
}

/// The error without its place, which counts from the start of the row.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0);
    cause[..cause.floor_char_boundary(120)].to_owned()
}
