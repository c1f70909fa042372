//! Events as CSV: `series`, `time`, `id`, a column for each item key, and `payload` if any event has one.
//!
//! The last event may bring a new key, and the header comes first. So rows wait in a temporary file, with the items
//! in the order in which their keys were first seen, and are put in their final order at the end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use csv::{ReaderBuilder, Writer, WriterBuilder};
use unskew_client::Page;

use super::Printer;
use crate::output::escape;
use crate::times;

/// The first cells of a waiting row.
const FIXED: [&str; 4] = ["series", "time", "id", "payload"];
const PAYLOAD: usize = 3;
/// With the fixed columns, what a spreadsheet holds.
const KEYS: usize = 16_380;

pub struct Csv {
    series: String,
    to_terminal: bool,
    waiting: Writer<File>,
    /// Each item key's place in a waiting row.
    places: BTreeMap<String, usize>,
    has_payload: bool,
}

impl Csv {
    pub fn new(series: String, to_terminal: bool) -> Result<Self> {
        let file = tempfile::tempfile().context("cannot create a temporary file for the CSV rows")?;
        // Quotes keep the reader from taking the start of a series for a byte-order mark.
        let waiting =
            WriterBuilder::new().flexible(true).quote_style(csv::QuoteStyle::Always).from_writer(file);
        Ok(Self { series, to_terminal, waiting, places: BTreeMap::new(), has_payload: false })
    }

    fn place_of(places: &mut BTreeMap<String, usize>, key: &str) -> Result<usize> {
        if let Some(place) = places.get(key) {
            return Ok(*place);
        }
        ensure!(
            places.len() < KEYS,
            "the events have more than {KEYS} item keys, too many columns; use --format jsonl"
        );
        let place = FIXED.len() + places.len();
        places.insert(key.to_owned(), place);
        Ok(place)
    }

    /// Each column's name, and its place in a waiting row.
    fn columns(&self) -> Vec<(String, usize)> {
        let fixed = |place: usize| (FIXED[place].to_owned(), place);
        let items = self.places.iter().map(|(key, place)| {
            let clashes = key.is_empty() || FIXED.contains(&key.as_str()) || key.starts_with("items.");
            (if clashes { format!("items.{key}") } else { key.clone() }, *place)
        });
        (0..PAYLOAD).map(fixed).chain(items).chain(self.has_payload.then(|| fixed(PAYLOAD))).collect()
    }
}

impl Printer for Csv {
    fn page(&mut self, page: &Page, _out: &mut impl Write) -> Result<()> {
        let mut events = page.events();
        while let Some(event) = events.next()? {
            let (time, payload) = (times::format(event.time()), BASE64_STANDARD.encode(event.payload()));
            self.has_payload |= !payload.is_empty();
            let mut row = vec![self.series.as_str(), &time, event.id(), &payload];
            for (key, value) in event.items() {
                let place = Self::place_of(&mut self.places, key)?;
                row.resize(row.len().max(place + 1), "");
                row[place] = value;
            }
            self.waiting.write_record(row).context("cannot write to a temporary file")?;
        }
        Ok(())
    }

    fn finish(self, out: &mut impl Write) -> Result<()> {
        let (columns, to_terminal) = (self.columns(), self.to_terminal);
        let mut file = self.waiting.into_inner().context("cannot write to a temporary file")?;
        file.rewind()?;
        let mut out = Writer::from_writer(out);
        write_row(&mut out, columns.iter().map(|column| column.0.as_str()), to_terminal)?;
        for row in ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file).into_records() {
            let row = row?;
            write_row(&mut out, columns.iter().map(|column| row.get(column.1).unwrap_or("")), to_terminal)?;
        }
        Ok(out.flush()?)
    }
}

fn write_row<'a>(
    out: &mut Writer<impl Write>,
    cells: impl Iterator<Item = &'a str>,
    to_terminal: bool,
) -> io::Result<()> {
    let shown = |cell: &'a str| if to_terminal { escape(cell) } else { cell.into() };
    let cells = cells.map(|cell| inert(shown(cell)).into_owned());
    out.write_record(cells).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. A signed number is not one.
fn inert(cell: Cow<'_, str>) -> Cow<'_, str> {
    let formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if formula && !cell.parse::<f64>().is_ok_and(f64::is_finite) { format!("'{cell}").into() } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay() {
        for cell in ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-inf"] {
            assert_eq!(inert(cell.into()), format!("'{cell}"));
        }
        for cell in ["-1.5", "+3", "-1e5", "a=b", ""] {
            assert_eq!(inert(cell.into()), cell);
        }
    }
}
