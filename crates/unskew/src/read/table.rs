//! Events for a person to read, one a line. Columns are as wide as the pages so far need.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;
use unskew_client::Page;

use super::Printer;
use crate::output::{self, escape, pad};
use crate::times;
use crate::units::count;

/// One long id should not push every other line's items off the screen.
const WIDEST: usize = 40;

#[derive(Default)]
pub struct Table {
    /// Of the time and the id, once the header is printed.
    widths: Option<[usize; 2]>,
}

impl Printer for Table {
    fn page(&mut self, page: &Page, out: &mut impl Write) -> Result<()> {
        let mut rows = Vec::with_capacity(page.len() + 1);
        let mut events = page.events();
        while let Some(event) = events.next()? {
            let mut items: Vec<_> =
                event.items().map(|(key, value)| format!("{}={}", quote(key), quote(value))).collect();
            if !event.payload().is_empty() {
                items.push(format!("(payload of {})", count(event.payload().len() as u64, "byte")));
            }
            rows.push([times::format(event.time()), escape(event.id()).into_owned(), items.join(" ")]);
        }
        if rows.is_empty() {
            return Ok(());
        }
        if self.widths.is_none() {
            rows.insert(0, ["TIME", "ID", "ITEMS"].map(Into::into));
        }
        let widths = self.widths.get_or_insert_default();
        for (at, width) in widths.iter_mut().enumerate() {
            *width = rows.iter().map(|row| row[at].width().min(WIDEST)).fold(*width, usize::max);
        }
        for [time, id, items] in rows {
            writeln!(out, "{}", [pad(&time, widths[0]), pad(&id, widths[1]), items].join("  ").trim_end())?;
        }
        Ok(())
    }

    fn finish(self, _out: &mut impl Write) -> Result<()> {
        if self.widths.is_none() {
            output::note("No events.");
        }
        Ok(())
    }
}

/// Quotes what would otherwise blur where an item ends.
fn quote(text: &str) -> Cow<'_, str> {
    if text.is_empty() || text.contains([' ', '=', '"', '\\']) {
        return format!("\"{}\"", escape(&text.replace('\\', "\\\\").replace('"', "\\\""))).into();
    }
    escape(text)
}
