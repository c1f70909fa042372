//! `unskew import`: loads a file of any size in bounded memory.
//!
//! A thread reads rows (`delimited` or `json_lines`), turns each into an event (`event`) and gathers the events into
//! chunks (`chunk`). The chunks cross a short channel to `upload`, which keeps a few in flight.
//!
//! An event's identity comes from the file alone, so an import that failed half-way is repaired by running it again.

mod chunk;
mod delimited;
mod event;
mod json_lines;
mod source;
mod upload;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use indicatif::HumanCount;
use tokio::sync::mpsc;
use unskew_client::WriteOptions;

use self::chunk::{Chunker, Tally};
use self::event::Columns;
use self::source::{Format, Input};
use self::upload::Uploader;
use crate::remote::Remote;
use crate::units::count;
use crate::{output, times};

#[derive(clap::Args)]
pub struct Args {
    /// The file, in UTF-8, or - for standard input
    file: PathBuf,
    /// The namespace to write to. It is created, with the default settings, if it does not exist
    #[arg(long, short)]
    namespace: String,
    #[command(flatten)]
    columns: Columns,
    /// The file's format [default: by its extension]
    #[arg(long)]
    format: Option<Format>,
    /// Take double quotes in CSV or TSV as ordinary characters
    #[arg(long)]
    no_quoting: bool,
    /// Report each row that cannot be read, and go on
    #[arg(long)]
    skip_bad_rows: bool,
    /// Lose to every ordinary write and delete, to copy history in beside live traffic. Cassandra forgets a delete
    /// after gc_grace_seconds (10 days by default), so an event deleted before that can come back
    #[arg(long)]
    backfill: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn run(args: Args) -> Result<()> {
    let began = Instant::now();
    let name = args.file.display().to_string();
    let input = Input::open(&args.file, args.format).context(name.clone())?;
    let bar = input.bar.clone();
    let rows = input.rows(&args.columns, !args.no_quoting).context(name.clone())?;
    let client = args.remote.connect().await?;
    if args.backfill {
        output::note(
            "note: Cassandra forgets deletes after gc_grace_seconds, so a backfill can bring back events deleted before that",
        );
    }

    let (sender, chunks) = mpsc::channel(1);
    let chunker = Chunker::new(args.columns, args.skip_bad_rows, bar.clone(), sender);
    // Not a task of the runtime, whose shutdown would wait for a read of standard input.
    let reader = std::thread::spawn(move || chunker.run(rows));
    let options = WriteOptions { queued: false, backfill: args.backfill };
    let mut uploader = Uploader::new(client, &args.namespace, options, bar.clone());
    let outcome = match uploader.run(chunks).await {
        Ok(()) => reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(name),
        Err(error) => Err(error),
    };
    bar.finish_and_clear();

    let tally = outcome.map_err(|error| match uploader.stored() {
        0 => error,
        stored => anyhow!(
            "{} ({} stored so far; importing again is safe)",
            output::describe(&error),
            count(stored, "row")
        ),
    })?;
    uploader.ensure_namespace().await?;
    summarize(&args.namespace, &tally, uploader.stored(), began.elapsed())
}

fn summarize(namespace: &str, tally: &Tally, stored: u64, took: Duration) -> Result<()> {
    let (rows, seconds) = (count(stored, "row"), took.as_secs_f64());
    let rate = HumanCount((stored as f64 / seconds) as u64);
    output::say(format_args!("Imported {rows} into {namespace} in {seconds:.1} s ({rate} a second)."))?;
    if let Some((oldest, newest)) = tally.times {
        output::say(format_args!(
            "Their times run from {} to {}.",
            times::format(oldest),
            times::format(newest)
        ))?;
    }
    if tally.skipped > 0 {
        output::say(format_args!("Skipped {}.", count(tally.skipped, "bad row")))?;
    }
    Ok(())
}
