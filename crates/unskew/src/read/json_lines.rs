//! Events in the API's JSON form, written straight from the page.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use unskew_client::Page;

use super::Printer;
use crate::times;

pub struct JsonLines {
    pub series: String,
}

/// As in all protobuf JSON, an empty field is left out.
#[derive(Serialize)]
struct Line<'a> {
    series: &'a str,
    time: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    id: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    items: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    payload: String,
}

impl Printer for JsonLines {
    fn page(&mut self, page: &Page, out: &mut impl Write) -> Result<()> {
        let mut events = page.events();
        while let Some(event) = events.next()? {
            let line = Line {
                series: &self.series,
                time: times::format(event.time()),
                id: event.id(),
                items: event.items().collect(),
                payload: BASE64_STANDARD.encode(event.payload()),
            };
            serde_json::to_writer(&mut *out, &line).map_err(io::Error::from)?;
            out.write_all(b"\n")?;
        }
        Ok(())
    }
}
