//! Restores what `unskew export` wrote, into a namespace of the same kind.
//!
//! `settings` makes the namespace. A thread gathers the entries into batches, and `batch` writes each. No two entries
//! of an export are the same thing, so their order matters only in that ids come first, and follows before posts.

mod batch;
mod settings;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::mpsc::{self, Receiver, Sender};
use unskew_base::Env;
use unskew_transfer::files::export::{ExportEntry, Header, Kind, Reader, Record};

use self::batch::{RestoreBatch, RestoreOptions};
use self::settings::Prepared;
pub use self::settings::{Settings, find_namespace};
use super::target::{Target, Written};
use super::{Outcome, Tally, source};
use crate::units::count;

/// Of events. Other batches go one at a time, since they would contend for the same sets.
const IN_FLIGHT: usize = 4;
/// An event this close to its end could expire on its way, and have its whole batch refused.
const ABOUT_TO_EXPIRE: Duration = Duration::from_secs(60);

pub struct Restore {
    pub name: String,
    pub skip_bad_rows: bool,
    pub backfill: bool,
    /// Whether to leave out the ids of strings and the versions of records.
    pub renumber: bool,
    pub target: Target,
}

struct Batcher {
    skip_bad_rows: bool,
    renumber: bool,
    retention: Option<Duration>,
    bar: ProgressBar,
    batches: Sender<RestoreBatch>,
    batch: RestoreBatch,
    tally: Tally,
}

impl Restore {
    pub(super) async fn run(self, header: Header, reader: Reader) -> Outcome {
        let mut written = Written::default();
        let tally = async {
            let settings = Settings::of(&header).context(self.name.clone())?;
            let prepared = self.prepare(&settings).await?;
            let tally = self.load(&settings, &prepared, reader, &mut written).await;
            let tally = self.target.upload_sorted(&mut written, tally.is_ok()).await.and(tally)?;
            settings.finish(&self.target, &prepared).await.map(|()| tally)
        };
        let tally = tally.await;
        self.target.bar.finish_and_clear();
        Outcome { written, tally }
    }

    pub async fn prepare(&self, settings: &Settings) -> Result<Prepared> {
        ensure!(!self.backfill || settings.data_kind == Kind::Events, "--backfill is for events");
        let prepared = settings.prepare(&self.target).await?;
        if settings.data_kind == Kind::Events {
            self.target.sort_if_sealing(self.backfill).await?;
        }
        Ok(prepared)
    }

    /// Takes the entries of one file.
    pub async fn load(
        &self,
        settings: &Settings,
        prepared: &Prepared,
        reader: Reader,
        written: &mut Written,
    ) -> Result<Tally> {
        let (sender, batches) = mpsc::channel(1);
        let batcher = Batcher {
            skip_bad_rows: self.skip_bad_rows,
            renumber: self.renumber,
            retention: prepared.retention,
            bar: self.target.bar.clone(),
            batches: sender,
            batch: RestoreBatch::default(),
            tally: Tally::default(),
        };
        let reader = std::thread::spawn(move || batcher.run(reader));
        let options =
            RestoreOptions { kind: settings.data_kind, backfill: self.backfill, origin: settings.origin() };
        self.upload(batches, &options, written).await?;
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(self.name.clone())
    }

    async fn upload(
        &self,
        mut batches: Receiver<RestoreBatch>,
        options: &RestoreOptions,
        written: &mut Written,
    ) -> Result<()> {
        let mut writes = stream::poll_fn(|context| batches.poll_recv(context))
            .map(|batch| batch.write(&self.target, options))
            .buffered(if options.kind == Kind::Events { IN_FLIGHT } else { 1 });
        while let Some(more) = writes.try_next().await? {
            *written += more;
            self.target.bar.set_message(count(written.rows, "row"));
        }
        Ok(())
    }
}

/// What is stored of an entry.
pub fn restored(entry: ExportEntry<'_>, renumber: bool) -> Option<ExportEntry<'_>> {
    match entry {
        ExportEntry::Interned(_) if renumber => None,
        ExportEntry::Record(record) if renumber => {
            Some(ExportEntry::Record(Record { version: None, ..record }))
        }
        ExportEntry::Key(mut key) if renumber => {
            key.version = None;
            Some(ExportEntry::Key(key))
        }
        entry => Some(entry),
    }
}

impl Batcher {
    /// Reads to the end, or to the first fault. The rows before a fault are still sent.
    fn run(mut self, reader: Reader) -> Result<Tally> {
        let read = self.read(reader);
        self.send().and(read).map(|()| self.tally)
    }

    fn read(&mut self, mut reader: Reader) -> Result<()> {
        let env = Env::system();
        while let Some((line, entry)) = reader.read()? {
            match entry {
                Ok(ExportEntry::Event(event)) if self.has_expired(event.time.0, &env) => {
                    self.tally.expired += 1
                }
                Ok(entry) => {
                    if let Some(entry) = restored(entry, self.renumber) {
                        self.batch.add(line, entry);
                    }
                }
                Err(bad) => {
                    source::skip(&bad, line, self.skip_bad_rows, &self.bar)?;
                    self.tally.skipped += 1;
                }
            }
            if self.batch.is_full() {
                self.send()?;
            }
        }
        Ok(())
    }

    fn has_expired(&self, time: i64, env: &Env) -> bool {
        let margin = |kept: Duration| ABOUT_TO_EXPIRE.min(kept / 10);
        self.retention.is_some_and(|kept| env.now() - time > unskew_base::micros(kept - margin(kept)))
    }

    fn send(&mut self) -> Result<()> {
        self.batches
            .blocking_send(std::mem::take(&mut self.batch))
            .map_err(|_| anyhow!("the upload has ended"))
    }
}
