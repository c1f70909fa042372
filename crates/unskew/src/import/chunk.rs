//! Gathers a file's events into chunks, each of which is one write.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use tokio::sync::mpsc::Sender;
use unskew_client::Batch;
use unskew_transfer::files::Rows;

use super::Tally;
use super::event::{Columns, Event};
use super::source::{each_row, note};

const EVENTS: usize = 2_000;
const BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Chunk {
    pub batch: Batch,
    /// The line of each event.
    pub lines: Vec<u64>,
    /// A hash of each event's series, time and id.
    pub identities: HashSet<u64>,
}

pub struct Chunker {
    columns: Columns,
    skip_bad_rows: bool,
    bar: ProgressBar,
    chunks: Sender<Chunk>,
    hasher: RandomState,
    chunk: Chunk,
    tally: Tally,
    has_noted_case: bool,
}

impl Chunker {
    pub fn new(columns: Columns, skip_bad_rows: bool, bar: ProgressBar, chunks: Sender<Chunk>) -> Self {
        let (hasher, chunk, tally) = Default::default();
        Self { columns, skip_bad_rows, bar, chunks, hasher, chunk, tally, has_noted_case: false }
    }

    /// Reads to the end, or to the first fault. The rows before a fault are still sent.
    pub fn run(mut self, mut rows: Box<dyn Rows>) -> Result<Tally> {
        let columns = self.columns.clone();
        let bar = self.bar.clone();
        let skipped = each_row(&mut *rows, self.skip_bad_rows, &bar, |fields, line, number| {
            let added = columns.event(fields, number).map(|event| self.add(event, line));
            if self.chunk.batch.len() >= EVENTS || self.chunk.batch.bytes() >= BYTES {
                self.send()?;
            }
            Ok(added)
        });
        self.send()?;
        Ok(Tally { skipped: skipped?, ..self.tally })
    }

    fn add(&mut self, Event { series, time, id, items, is_lowered }: Event, line: u64) {
        if is_lowered && !std::mem::replace(&mut self.has_noted_case, true) {
            let text = "item keys are put in lower case, like the flags; to keep them, spell the flags' columns as the file does";
            note(&self.bar, text);
        }
        self.chunk.batch.push(series, time, &id, items.iter().map(|(key, value)| (&**key, *value)), &[]);
        self.chunk.lines.push(line);
        self.chunk.identities.insert(self.hasher.hash_one((series, time, &id)));
        let (oldest, newest) = self.tally.times.unwrap_or((time, time));
        self.tally.times = Some((oldest.min(time), newest.max(time)));
    }

    fn send(&mut self) -> Result<()> {
        if !self.chunk.lines.is_empty() && self.chunks.blocking_send(std::mem::take(&mut self.chunk)).is_err()
        {
            bail!("the upload has ended");
        }
        Ok(())
    }
}
