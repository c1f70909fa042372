//! `unskew inspect`: prints what `unskew_doctor::inspect` finds.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;
use unskew_base::Env;
use unskew_doctor::Status;
use unskew_doctor::inspect::{Inspector, PartitionReport, Settings, Source, TableReport};

use crate::output::{self, escape};
use crate::units::{self, count};

const JSON_VERSION: u32 = 1;
const MAX_TIME: Duration = Duration::from_secs(7 * 86_400);
const MIN_DUTY: f64 = 0.01;

#[derive(clap::Args)]
pub struct Args {
    /// The tables to inspect, as cql://HOST[:PORT][/KEYSPACE[/TABLE]]
    url: String,
    /// How long to sample each table. 0 shows only what the database has recorded
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = units::parse_duration)]
    time: Duration,
    /// The share of that time in which one read is in flight: 0.01 to 1
    #[arg(long, value_name = "SHARE", default_value = "0.5", value_parser = units::parse_share)]
    duty: f64,
    /// How many of each table's partitions to list by rows, by size and by tombstones: 1 to 100
    #[arg(long, value_name = "COUNT", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=100))]
    top: u8,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.time <= MAX_TIME, "--time must be at most {}", units::exact_duration(MAX_TIME));
    ensure!(args.duty >= MIN_DUTY, "--duty must be at least {MIN_DUTY}");
    let settings = Settings { time: args.time, duty: args.duty, top: args.top.into() };
    let mut inspector = Inspector::open(&args.url.parse()?, settings, &Env::system()).await?;
    let mut tables = Vec::new();
    while let Some(report) = next_report(&mut inspector).await? {
        if !args.json {
            lines(&report).iter().try_for_each(|line| output::say(escape(line)))?;
        }
        tables.push(report);
    }
    let statuses = || tables.iter().flat_map(TableReport::statuses);
    let worst = statuses().max().unwrap_or(Status::Ok);
    if args.json {
        output::say(json!({"version": JSON_VERSION, "status": worst, "tables": tables}))?;
    } else {
        let number = |wanted| statuses().filter(|status| *status == wanted).count() as u64;
        let faults = count(number(Status::Fault), "fault");
        let warnings = count(number(Status::Warning), "warning");
        output::say(format_args!("{}: {faults}, {warnings}.", count(tables.len() as u64, "table")))?;
        unseen(&tables).into_iter().try_for_each(output::say)?;
    }
    Ok(if worst == Status::Fault { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// So that "0 faults" is not taken for a clean bill.
fn unseen(tables: &[TableReport]) -> Option<String> {
    let partial = tables.iter().filter(|table| table.sampled_share < 1.0).count() as u64;
    (partial > 0).then(|| {
        format!(
            "The sample did not cover all of {}, so there may be more. Unless a warning says why, give a longer --time.",
            count(partial, "table")
        )
    })
}

async fn next_report(inspector: &mut Inspector) -> Result<Option<TableReport>> {
    let Some(table) = inspector.next_table() else { return Ok(None) };
    let bar =
        output::progress_bar(None, "Sampling {msg}, {elapsed}")?.with_message(escape(&table).into_owned());
    bar.enable_steady_tick(Duration::from_secs(1));
    Ok(inspector.next_report().await)
}

fn lines(report: &TableReport) -> Vec<String> {
    let mut lines = vec![format!(
        "{}.{}: sampled {}, with {} and {}",
        report.keyspace,
        report.table,
        share(report.sampled_share),
        count(report.sampled_partitions, "partition"),
        count(report.sampled_rows, "row")
    )];
    lines.extend(statistics(report));
    lines.extend(report.problems.iter().map(|problem| format!("  warning  {problem}")));
    let mut given = Vec::new();
    for partition in &report.partitions {
        let status = crate::doctor::word(partition.status);
        lines.push(format!("  {status:7}  {}: {}", partition.condition, figures(partition)));
        for advice in &partition.advice {
            if !given.contains(&advice) {
                lines.push(format!("           {}", advice.text));
                lines.extend(advice.commands.iter().map(|command| format!("             {command}")));
                given.push(advice);
            }
        }
    }
    lines.push(String::new());
    lines
}

fn share(share: f64) -> String {
    if share >= 1.0 { "all of it".into() } else { format!("{:.2}% of it", (share * 1e4).floor() / 100.0) }
}

fn statistics(report: &TableReport) -> Option<String> {
    let parts = [
        report.estimated_partitions.map(|number| format!("about {}", count(number, "partition"))),
        report
            .largest_partition_bytes
            .map(|bytes| format!("partitions of up to {} on disk", HumanBytes(bytes))),
        report
            .most_tombstones_in_a_read
            .map(|most| format!("up to {} in a recent read", count(most, "tombstone"))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("  The database reports {}.", parts.join(", ")))
}

fn figures(partition: &PartitionReport) -> String {
    let bound = if partition.all_rows_counted { "" } else { "at least " };
    let tombstones = Some(partition.tombstones).filter(|tombstones| *tombstones > 0);
    let parts = [
        partition.reads_fail.then(|| "reads fail on tombstones".into()),
        partition.rows.map(|rows| format!("{bound}{}", count(rows, "row"))),
        partition.bytes.map(|bytes| format!("about {}", HumanBytes(bytes))),
        tombstones.map(|tombstones| format!("at least {} tombstones", HumanCount(tombstones))),
        (partition.source == Source::Database).then(|| "as the database last recorded it".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
