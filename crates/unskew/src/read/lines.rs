//! Events as JSON Lines or CSV, in the forms that an export has.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use unskew_client::Page;
use unskew_transfer::files::export::{self, Binary, Event, ExportEntry, Time};
use unskew_transfer::files::{Escape, Sheet};

use super::Printer;
use crate::output;

pub struct JsonLines {
    pub series: String,
}

pub struct Csv {
    pub series: String,
    pub sheet: Sheet,
}

impl Printer for JsonLines {
    fn page(&mut self, page: &Page, out: &mut impl Write) -> Result<()> {
        each_event(&self.series, page, |event| Ok(export::write_line(out, &event)?))
    }
}

impl Printer for Csv {
    fn page(&mut self, page: &Page, _out: &mut impl Write) -> Result<()> {
        each_event(&self.series, page, |event| self.sheet.push(&ExportEntry::Event(event)))
    }

    fn finish(self, out: &mut impl Write) -> Result<()> {
        self.sheet.finish(out, io::stdout().is_terminal().then_some(output::escape as Escape))
    }
}

pub fn each_event(series: &str, page: &Page, mut take: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
    let mut events = page.events();
    while let Some(event) = events.next()? {
        take(Event {
            series: series.into(),
            time: Time(event.time()),
            id: event.id().into(),
            items: event.items().map(|(key, value)| (key.into(), value.into())).collect(),
            payload: Binary(event.payload().into()),
        })?;
    }
    Ok(())
}
