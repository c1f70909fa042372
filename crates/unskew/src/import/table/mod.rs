//! `unskew import cql://HOST/KEYSPACE/TABLE`: the flags, the progress and the summary of `unskew_transfer::migrate`.

mod dump;
mod meter;
mod report;

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use unskew_transfer::files::times::Reading;
use unskew_transfer::migrate::{
    self, Columns, Migration, Numbers, Observer, Schema, Settings, TableLocation,
};

pub use self::dump::DumpOptions;
use self::meter::ProgressMeter;
use super::preview;
use crate::remote::Remote;
use crate::units::count;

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
    #[arg(long, conflicts_with_all = ["checkpoint", "dry_run"])]
    compare: bool,
    /// Import rows that have a TTL into a namespace that has no retention, and so keep them for ever
    #[arg(long)]
    ignore_ttl: bool,
}

/// The flags that files and tables share.
pub struct Common<'a> {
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
    pub dry_run: bool,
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
    fn settings(&self, common: &Common<'_>) -> Settings {
        Settings {
            parallel: self.parallel.unwrap_or(DEFAULT_PARALLEL).into(),
            rate: self.rate.unwrap_or(DEFAULT_RATE),
            skip_bad_rows: common.skip_bad_rows,
            ignore_ttl: self.ignore_ttl || self.compare,
        }
    }

    fn checkpoint(&self, Schema { keyspace, table, .. }: &Schema, namespace: &str) -> PathBuf {
        let name = format!("unskew-import-{keyspace}-{table}-{namespace}.json");
        self.checkpoint.clone().unwrap_or_else(|| name.replace(['/', '\\'], "_").into())
    }
}

pub async fn run(url: &str, common: Common<'_>, options: &Options) -> Result<()> {
    let table = url.parse::<TableLocation>()?;
    let columns = common.columns();
    let settings = options.settings(&common);
    let meter = ProgressMeter::new()?;
    if common.dry_run {
        let events = Box::pin(migrate::preview(&table, &columns, preview::ENTRIES, settings, &meter)).await?;
        meter.finish();
        return report::preview(&events);
    }
    let target = (common.remote.connect().await?, common.namespace);
    let migration = Box::pin(Migration::open(&table, &columns, target, settings, &meter)).await?;
    if options.compare {
        let comparison = Box::pin(migration.compare()).await?;
        meter.finish();
        return report::compared(&comparison);
    }
    advise(&migration, settings, &meter);
    let began = Instant::now();
    let outcome = Box::pin(migration.copy(&options.checkpoint(migration.schema(), common.namespace))).await?;
    meter.finish();
    report::imported(&outcome, common.namespace, began.elapsed())
}

fn advise(migration: &Migration, settings: Settings, meter: &ProgressMeter) {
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
