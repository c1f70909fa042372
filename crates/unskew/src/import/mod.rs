//! `unskew import`: loads a file of any size in bounded memory.
//!
//! A thread reads rows (`source`), turns each into an event (`event`) and gathers the events into
//! chunks (`chunk`). The chunks cross a short channel to `upload`, which keeps a few in flight. A file of sets or
//! follows goes to `pairs` instead, an export to `restore`, and a Cassandra table to `table`.
//!
//! An event's identity comes from the file alone, so an import that failed half-way is repaired by running it again.

mod chunk;
mod event;
mod pairs;
mod preview;
mod restore;
mod source;
mod table;
mod target;
mod upload;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::HumanCount;
use tokio::sync::mpsc;
use unskew_client::WriteOptions;
use unskew_transfer::files::Rows;

use self::chunk::Chunker;
use self::event::Columns;
use self::pairs::{FollowColumns, Pairs, SetColumns};
use self::restore::Restore;
use self::target::Target;
use self::upload::Uploader;
use crate::remote::Remote;
use crate::units::count;
use crate::{output, times};

#[derive(clap::Args)]
pub struct Args {
    /// A CSV, TSV or JSON Lines file, an export, - for standard input, or cql://HOST/KEYSPACE/TABLE
    file: PathBuf,
    /// The namespace to write to. It is created, with the default settings, if it does not exist
    #[arg(long, short)]
    namespace: String,
    /// Report each row that cannot be read, and go on
    #[arg(long)]
    skip_bad_rows: bool,
    /// Print the first 10 events, members or follows as they would be stored, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Lose to every ordinary write and delete, to copy history in beside live traffic
    #[arg(long, conflicts_with_all = ["sets", "follows"])]
    backfill: bool,
    /// Give an export's strings new ids, and its records new versions, so that it can go into a namespace in use
    #[arg(long)]
    renumber: bool,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    options: unskew_transfer::files::Options,
    #[command(flatten)]
    events: Option<Columns>,
    #[command(flatten)]
    sets: Option<SetColumns>,
    #[command(flatten)]
    follows: Option<FollowColumns>,
    #[command(flatten)]
    table: table::Options,
}

/// A file that is open, and where it goes.
struct Import {
    name: String,
    rows: Box<dyn Rows>,
    skip_bad_rows: bool,
    target: Target,
}

/// What an import came to. `stored` counts the rows from the top of the file that are known to be stored.
struct Outcome {
    stored: u64,
    tally: Result<Tally>,
}

/// What an import has seen besides the rows that it stored.
#[derive(Default)]
pub struct Tally {
    pub skipped: u64,
    /// Events of an export that are past the namespace's retention.
    pub expired: u64,
    /// The oldest and the newest.
    pub times: Option<(i64, i64)>,
}

impl Args {
    fn for_table<'a>(&'a self, url: &'a str) -> Result<table::Common<'a>> {
        let columns = self.events.as_ref().context("a table needs --series and --time")?;
        ensure!(!self.renumber, "--renumber is for an export, not for a table");
        ensure!(
            self.options == Default::default() && !columns.has_calendar_flags(),
            "--format, --encoding, --delimiter, --no-quoting, --no-header, --skip-lines, --time-zone and --date-order \
             are for files, not for tables"
        );
        Ok(table::Common {
            url,
            namespace: &self.namespace,
            series: &columns.series,
            time: &columns.time,
            id: columns.id.as_deref(),
            nanos_per_unit: columns.time_unit.map(|unit| unit.nanoseconds()),
            skip_bad_rows: self.skip_bad_rows,
            remote: &self.remote,
        })
    }

    async fn import_file(&self) -> Result<Outcome> {
        let name = self.file.display().to_string();
        let skip_bad_rows = self.skip_bad_rows;
        let backfill = self.backfill;
        let (input, bar) = source::open(&self.file, &self.options).context(name.clone())?;
        let target =
            async || anyhow::Ok(Target::new(self.remote.connect().await?, &self.namespace, bar.clone()));
        let pairs = self.sets.clone().map(Pairs::Sets).or(self.follows.clone().map(Pairs::Follows));
        if input.is_export() {
            ensure!(
                self.events.iter().all(Columns::match_an_export) && pairs.iter().all(Pairs::match_an_export),
                "{name}: it is an export, which is restored as it is; leave out the flags that name columns"
            );
            let (header, reader) = input.export().context(name.clone())?;
            let restore =
                Restore { name, skip_bad_rows, backfill, renumber: self.renumber, target: target().await? };
            return Ok(restore.run(header, reader).await);
        }
        ensure!(!self.renumber, "{name}: --renumber is for an export, and this is none");
        let open = async |columns: &[&str]| {
            let rows = input.rows(columns).context(name.clone())?;
            anyhow::Ok(Import { name, rows, skip_bad_rows, target: target().await? })
        };
        match (&self.events, pairs) {
            (Some(columns), _) => {
                Ok(import_events(open(&columns.names()).await?, columns.clone(), backfill).await)
            }
            (None, Some(pairs)) => Ok(pairs::import(open(&pairs.columns()).await?, pairs).await),
            (None, None) => {
                bail!(
                    "name the columns: --series and --time, --key and --member, or --follower and --followee"
                )
            }
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    if let Some(url) = args.file.to_str().filter(|file| file.starts_with("cql://")) {
        return table::run(args.for_table(url)?, &args.table).await;
    }
    ensure!(
        args.table == Default::default(),
        "--snowflake-epoch, --payload, --omit, --rate, --parallel, --checkpoint and --compare are for tables, not \
         for files"
    );
    let began = Instant::now();
    let Outcome { stored, tally } = args.import_file().await?;
    let tally = tally.map_err(|error| match stored {
        0 => error,
        _ => anyhow!(
            "{} ({} stored so far; importing again is safe)",
            output::describe(&error),
            count(stored, "row")
        ),
    })?;
    summarize(&args.namespace, &tally, stored, began.elapsed())
}

async fn import_events(
    Import { name, rows, skip_bad_rows, target }: Import,
    columns: Columns,
    backfill: bool,
) -> Outcome {
    let (sender, chunks) = mpsc::channel(1);
    let bar = target.bar.clone();
    let chunker = Chunker::new(columns, skip_bad_rows, bar.clone(), sender);
    // Not a task of the runtime, whose shutdown would wait for a read of standard input.
    let reader = std::thread::spawn(move || chunker.run(rows));
    let mut uploader = Uploader::new(target, WriteOptions { queued: false, backfill });
    let tally = async {
        uploader.run(chunks).await?;
        let tally = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(name)?;
        uploader.ensure_namespace().await.map(|()| tally)
    };
    let tally = tally.await;
    bar.finish_and_clear();
    Outcome { stored: uploader.stored(), tally }
}

fn summarize(namespace: &str, tally: &Tally, stored: u64, took: Duration) -> Result<()> {
    let rows = count(stored, "row");
    let seconds = took.as_secs_f64();
    let rate = HumanCount((stored as f64 / seconds) as u64);
    output::say(format_args!("Imported {rows} into {namespace} in {seconds:.1} s ({rate} a second)."))?;
    if let Some((oldest, newest)) = tally.times {
        output::say(format_args!(
            "Their times run from {} to {}.",
            times::format(oldest),
            times::format(newest)
        ))?;
    }
    if tally.expired > 0 {
        output::say(format_args!(
            "Left out {} past the namespace's retention.",
            count(tally.expired, "event")
        ))?;
    }
    if tally.skipped > 0 {
        output::say(format_args!("Skipped {}.", count(tally.skipped, "bad row")))?;
    }
    Ok(())
}
