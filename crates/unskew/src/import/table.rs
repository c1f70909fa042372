//! `unskew import cql://HOST/KEYSPACE/TABLE`: the flags, the progress and the summary of `unskew_transfer::migrate`.

use std::cell::Cell;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{HumanCount, HumanDuration};
use unskew_transfer::files::times::Reading;
use unskew_transfer::migrate::{
    Columns, Comparison, Migration, Numbers, Observer, Progress, Schema, Settings, TableLocation, Tally,
};

use crate::output::ProgressLine;
use crate::remote::Remote;
use crate::units::count;
use crate::{output, times};

const DEFAULT_RATE: u32 = 20_000;
const DEFAULT_PARALLEL: NonZeroU8 = NonZeroU8::new(8).unwrap();

/// Equal to its default when none of the flags is given.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Cassandra tables")]
#[group(id = "table")]
pub struct Options {
    /// The most rows a second to read, or 0 for no limit [default: 20000]
    #[arg(long, value_name = "ROWS")]
    rate: Option<u32>,
    /// How many token ranges are read at once: 1 to 255 [default: 8]
    #[arg(long, value_name = "COUNT")]
    parallel: Option<NonZeroU8>,
    /// Where the import keeps its place [default: unskew-import-KEYSPACE-TABLE-NAMESPACE.json]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Write nothing, and report the events that are missing, different or extra. Status 1 if there are any
    #[arg(long, conflicts_with = "checkpoint")]
    compare: bool,
}

/// The flags that files and tables share.
pub struct Common<'a> {
    pub url: &'a str,
    pub namespace: &'a str,
    pub series: &'a str,
    pub time: &'a str,
    pub id: Option<&'a str>,
    pub payload: Option<&'a str>,
    pub omit: Option<&'a str>,
    pub snowflake_epoch: Option<i64>,
    /// Of `--time-unit`.
    pub nanos_per_unit: Option<i64>,
    pub skip_bad_rows: bool,
    pub remote: &'a Remote,
}

/// The rest of a problem is advice, which may name flags that only files take.
fn parse_time(text: &str) -> Result<i64, &'static str> {
    Reading::default().parse(text).map_err(|problem| problem.split(';').next().unwrap_or(problem))
}

impl<'a> Common<'a> {
    fn columns(&self) -> Columns<'a> {
        let snowflake = self.snowflake_epoch.map(|epoch_micros| Numbers::Snowflake { epoch_micros });
        let numbers =
            snowflake.or(self.nanos_per_unit.map(|nanos_per_unit| Numbers::Unix { nanos_per_unit }));
        let Self { series, time, id, payload, omit, .. } = *self;
        Columns { series, time, id, payload, omit, numbers, parse_time }
    }
}

impl Options {
    fn checkpoint(&self, Schema { keyspace, table, .. }: &Schema, namespace: &str) -> PathBuf {
        let name = format!("unskew-import-{keyspace}-{table}-{namespace}.json");
        self.checkpoint.clone().unwrap_or_else(|| name.replace(['/', '\\'], "_").into())
    }
}

pub async fn run(common: Common<'_>, options: &Options) -> Result<()> {
    let table = common.url.parse::<TableLocation>()?;
    let columns = common.columns();
    let settings = Settings {
        parallel: options.parallel.unwrap_or(DEFAULT_PARALLEL).into(),
        rate: options.rate.unwrap_or(DEFAULT_RATE),
        skip_bad_rows: common.skip_bad_rows,
    };
    let target = (common.remote.connect().await?, common.namespace);
    let meter = ProgressMeter::new()?;
    let migration = Migration::open(&table, &columns, target, settings, &meter).await?;
    if options.compare {
        let comparison = Box::pin(migration.compare()).await?;
        meter.line.bar.finish_and_clear();
        return report(&comparison);
    }
    advise(&migration, settings, &meter);
    let began = Instant::now();
    let tally = Box::pin(migration.copy(&options.checkpoint(migration.schema(), common.namespace))).await?;
    meter.line.bar.finish_and_clear();
    let earlier = meter.start.get().map_or(0, |start| start.rows);
    let seconds = began.elapsed().as_secs_f64();
    let rate = HumanCount(((tally.rows - earlier) as f64 / seconds) as u64);
    let resumed =
        if earlier > 0 { format!(", after {} in earlier runs", HumanCount(earlier)) } else { String::new() };
    let rows = count(tally.rows - earlier, "row");
    let namespace = common.namespace;
    output::say(format_args!(
        "Imported {rows} into {namespace} in {seconds:.1} s ({rate} a second){resumed}."
    ))?;
    left_out(tally)
}

fn advise(migration: &Migration, settings: Settings, meter: &ProgressMeter) {
    let ttl = match migration.schema().default_ttl_seconds {
        0 => String::new(),
        seconds => format!(", and the table's default is {seconds} s"),
    };
    meter.note(&format!("note: TTLs are not copied{ttl}. Events last as long as the namespace's retention"));
    if let unused @ [_, ..] = &migration.unused_key_columns()[..] {
        let unused = unused.join(" or ");
        meter.note(&format!(
            "note: rows that differ only in {unused} would become one event. The import watches for them, \
             past 900,000 rows by sampling; --compare finds the rest unless you --omit the column"
        ));
    }
    if settings.rate > 0 {
        meter.note(&format!(
            "note: reading at most {} a second; --rate changes that",
            count(settings.rate.into(), "row")
        ));
    }
}

fn left_out(tally: Tally) -> Result<()> {
    let kinds = [
        (tally.bad, "bad row", ""),
        (tally.expired, "row", " older than the namespace's retention"),
        (tally.static_only, "partition", " with static columns and no row"),
    ];
    let mut present = kinds.into_iter().filter(|kind| kind.0 > 0);
    present.try_for_each(|(number, noun, why)| {
        output::say(format_args!("Skipped {}{why}.", count(number, noun)))
    })
}

fn report(Comparison { tally, events, missing, different, extra }: &Comparison) -> Result<()> {
    output::say(format_args!("Compared {} with {}.", count(tally.rows, "row"), count(*events, "event")))?;
    left_out(*tally)?;
    let kinds = [("missing", missing), ("different", different), ("extra", extra)];
    for (kind, example) in
        kinds.iter().flat_map(|(kind, found)| found.examples.iter().map(move |one| (kind, one)))
    {
        let event =
            format!("series {}, time {}, id {}", example.series, times::format(example.time), example.id);
        let separator = if example.detail.is_empty() { "" } else { ": " };
        output::say(output::escape(&format!("{kind}: {event}{separator}{}", example.detail)))?;
    }
    if kinds.iter().any(|(_, found)| found.count > 0) {
        let counts = kinds.map(|(kind, found)| format!("{} {kind}", HumanCount(found.count))).join(", ");
        output::say(format_args!("{counts}."))?;
        bail!("the namespace differs from the table");
    }
    output::say("No differences.")
}

/// Shows how far the import is, and how long the rest should take.
struct ProgressMeter {
    line: ProgressLine,
    start: Cell<Option<Start>>,
    /// The last share of the ring that was reported, and since when.
    last_share: Cell<(f64, Instant)>,
}

/// Where this run took up the table.
#[derive(Clone, Copy)]
struct Start {
    at: Instant,
    rows: u64,
    share: f64,
}

impl ProgressMeter {
    fn new() -> Result<Self> {
        Ok(Self {
            line: ProgressLine::new("{wide_msg}", Duration::ZERO)?,
            start: Cell::new(None),
            last_share: Cell::new((0.0, Instant::now())),
        })
    }

    /// The share stands still inside a partition, whose size nobody knows. An estimate below this is worthless.
    fn stalled_for(&self, share: f64) -> Duration {
        if self.last_share.get().0 != share {
            self.last_share.set((share, Instant::now()));
        }
        self.last_share.get().1.elapsed() + Duration::from_millis(100)
    }

    /// Tokens are hashes, so the rest of the ring should take as long for its size as this run's part did.
    fn of_table(&self, rows: u64, share: f64) -> Option<String> {
        let Some(start) = self.start.get() else {
            self.start.set(Some(Start { at: Instant::now(), rows, share }));
            return None;
        };
        let seconds = start.at.elapsed().as_secs_f64();
        let left = Duration::try_from_secs_f64(seconds * (1.0 - share) / (share - start.share)).ok();
        let left = match left.filter(|left| *left > self.stalled_for(share)) {
            Some(left) => format!("about {} left", HumanDuration(left)),
            None => "no estimate while in large partitions".into(),
        };
        let rate = HumanCount(((rows - start.rows) as f64 / seconds) as u64);
        Some(format!(
            "{}% of the token ring, {}, {rate} a second, {left}",
            (share * 100.0) as u8,
            count(rows, "row")
        ))
    }
}

impl Observer for ProgressMeter {
    fn note(&self, line: &str) {
        self.line.bar.suspend(|| output::note(output::escape(line)));
    }

    fn progress(&self, progress: Progress) {
        let line = match progress {
            Progress::Table { rows, share } => self.of_table(rows, share),
            Progress::Namespace { events } => {
                Some(format!("listed {} of the namespace", count(events, "event")))
            }
        };
        if let Some(line) = line {
            self.line.show(line);
        }
    }
}
