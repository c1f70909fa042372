//! Gathers a file's events into chunks, each of which is one write.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use tokio::sync::mpsc::Sender;
use unskew_client::Batch;

use super::event::{Columns, Event};
use super::source::{Row, Rows};
use crate::output;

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

#[derive(Default)]
pub struct Tally {
    pub skipped: u64,
    /// The oldest and the newest.
    pub times: Option<(i64, i64)>,
}

pub struct Chunker {
    columns: Columns,
    skip_bad_rows: bool,
    bar: ProgressBar,
    chunks: Sender<Chunk>,
    hasher: RandomState,
    chunk: Chunk,
    tally: Tally,
}

impl Chunker {
    pub fn new(columns: Columns, skip_bad_rows: bool, bar: ProgressBar, chunks: Sender<Chunk>) -> Self {
        let (hasher, chunk, tally) = Default::default();
        Self { columns, skip_bad_rows, bar, chunks, hasher, chunk, tally }
    }

    /// Reads to the end, or to the first fault. The rows before a fault are still sent.
    pub fn run(mut self, mut rows: Box<dyn Rows>) -> Result<Tally> {
        let outcome = self.read(&mut *rows);
        self.send()?;
        outcome?;
        if self.tally.skipped > 0 && self.tally.times.is_none() {
            bail!("no row could be read");
        }
        Ok(self.tally)
    }

    fn read(&mut self, rows: &mut dyn Rows) -> Result<()> {
        // Bad rows are numbered too, so that correcting one leaves the ids of the others as they were.
        for number in 1.. {
            let Some(Row { line, fields }) = rows.next()? else { break };
            match fields
                .and_then(|fields| self.columns.event(&fields, number).map(|event| self.add(event, line)))
            {
                Ok(()) if self.chunk.batch.len() >= EVENTS || self.chunk.batch.bytes() >= BYTES => {
                    self.send()?
                }
                Ok(()) => {}
                Err(bad) if self.skip_bad_rows => {
                    self.tally.skipped += 1;
                    self.bar
                        .suspend(|| output::note(format_args!("skipped {}", output::escape(&bad.at(line)))));
                }
                Err(bad) => bail!(bad.at(line)),
            }
        }
        Ok(())
    }

    fn add(&mut self, Event { series, time, id, items }: Event, line: u64) {
        self.chunk.batch.push(series, time, &id, items, &[]);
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
