//! `--dry-run`: the first entries that an import would store, as the lines of an export.

use std::io::{self, IsTerminal};

use anyhow::Result;
use unskew_transfer::files::export::{self, ExportEntry};

use crate::output;
use crate::units::count;

/// How many entries are shown.
pub const ENTRIES: usize = 10;

#[derive(Default)]
pub struct Preview {
    shown: usize,
}

impl Preview {
    pub fn is_full(&self) -> bool {
        self.shown == ENTRIES
    }

    /// Prints the entry, unless enough have been.
    pub fn show(&mut self, entry: &ExportEntry<'_>) -> Result<()> {
        if self.is_full() {
            return Ok(());
        }
        self.shown += 1;
        let mut line = Vec::new();
        export::write_line(&mut line, entry)?;
        let line = str::from_utf8(&line)?.trim_end();
        output::say(if io::stdout().is_terminal() { output::escape(line) } else { line.into() })
    }

    pub fn finish(&self) {
        let shown = count(self.shown as u64, "line");
        output::note(format_args!("Dry run: nothing was stored. Shown: the first {shown} of the data."));
    }
}
