//! `unskew plan`: a layout for a workload. It needs no server.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use unskew_client::time::duration;
use unskew_client::v1::{self, DurationFigure, Figure, PlanResponse};

use crate::times::format_span;
use crate::units::{parse_duration, parse_size};
use crate::workload::{self, Workload};
use crate::{json, output};

#[derive(clap::Args)]
pub struct Args {
    /// One seed gives one plan
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the plan as the JSON API does
    #[arg(long)]
    json: bool,
    /// Keep this slice, and plan the rest
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    slice: Option<Duration>,
    /// Keep this bucket, and plan the rest
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    bucket: Option<Duration>,
    /// Keep this many lanes, and plan the rest
    #[arg(long, value_name = "COUNT")]
    lanes: Option<u32>,
    /// The largest size that a partition should have [default: 10MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    target_partition_bytes: Option<u64>,
    #[command(flatten)]
    workload: Workload,
    /// The same as --expected-retention
    #[arg(long, value_name = "FIGURE", value_parser = workload::durations, conflicts_with = "expected_retention")]
    retention: Option<DurationFigure>,
}

pub fn run(args: Args) -> Result<()> {
    let workload = args.workload.load()?;
    let workload =
        workload.context("give --series, --events-per-day and --event-bytes, or --workload FILE")?;
    let settled = v1::EventsSettings {
        slice: args.slice.map(duration),
        bucket: args.bucket.map(duration),
        lanes: args.lanes,
        target_partition_bytes: args.target_partition_bytes,
        ..Default::default()
    };
    let workload = Some(v1::Workload { retention: args.retention.or(workload.retention), ..workload });
    let plan = unskew_server::plan(v1::PlanRequest { workload, events: Some(settled), seed: args.seed })?;
    if args.json { json::print("PlanResponse", &plan) } else { show(&plan) }
}

fn show(plan: &PlanResponse) -> Result<()> {
    let slice = format_span(plan.slice);
    let bucket = format_span(plan.bucket);
    let lanes = plan.lanes;
    output::say(format_args!("--slice {slice} --bucket {bucket} --lanes {lanes}\n"))?;
    let bytes = |bytes: f64| HumanBytes(bytes as u64).to_string();
    let row = |name: &str, figure: Option<Figure>, show: &dyn Fn(f64) -> String| {
        let figure = figure.unwrap_or_default();
        [name.to_owned(), show(figure.low()), show(figure.likely()), show(figure.high())]
    };
    output::table([
        ["", "LOW", "LIKELY", "HIGH"].map(String::from),
        row("p50 partition", plan.p50_bytes, &bytes),
        row("p90 partition", plan.p90_bytes, &bytes),
        row("p99 partition", plan.p99_bytes, &bytes),
        row("widest partition", plan.max_bytes, &bytes),
        row("queries per read", plan.queries_per_read, &|queries| format!("{queries:.1}")),
        row("series that need a split", plan.split_share, &|share| format!("{:.3}%", share * 100.0)),
        row("disk", plan.disk_bytes, &bytes),
        row("database nodes", plan.nodes, &|nodes| format!("{nodes:.0}")),
    ])?;
    let oversize = plan.oversize_chance() * 100.0;
    let regret = plan.regret() * 100.0;
    output::say(format_args!(
        "\nEight in ten simulated workloads lie from low to high. In {oversize:.0}% the p99 partition is over the target.\n\
         The regret is {regret:.0}%: that much dearer than the best layout for each of them.\n\nAssumptions:"
    ))?;
    plan.assumptions.iter().try_for_each(|assumption| output::say(format_args!("- {assumption}")))
}
