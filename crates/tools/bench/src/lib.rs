//! Benchmarks of unskew against direct use of its stores.
//!
//! - `scenarios` has one file for each scenario, which loads data, times both sides and reports.
//! - `testbed` gives a scenario a folder and a keyspace of its own, and `server` a child `unskew serve`.
//! - `target` is what gets timed: a namespace through the Rust client, or a direct client. `redis` is the
//!   baseline of sets.
//! - `stragglers` and `distance` stand between clients and Cassandra. `files` measures and evicts what is on disk.
//! - `data` makes seeded events, and knows what any read of them must return.
//! - `timing` alternates the sides, and `arrivals` starts requests on a schedule.
//! - `hogs` has callers that take all they can, which the binary's tests use too. `grpc` is their cheap client.
//! - `report` prints the measures, and `plot` draws them.

mod arrivals;
mod data;
mod distance;
mod files;
mod grpc;
pub mod hogs;
mod plot;
mod redis;
mod report;
mod scenarios;
mod server;
mod stragglers;
mod target;
mod testbed;
mod timing;

use std::io::{Write, stdin, stdout};

use anyhow::{Context, Result, anyhow};
use futures::future::LocalBoxFuture;
use unskew_base::StopSignals;
use unskew_store::Location;

use crate::report::Report;
use crate::scenarios::Scenario;
use crate::testbed::Testbed;

/// Measures unskew against a direct client of the same store.
#[derive(Debug, Default, clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    disable_help_subcommand = true
)]
pub struct Args {
    #[command(subcommand)]
    presentation: Option<Presentation>,
    /// What to measure
    #[arg(required = true)]
    scenario: Option<Scenario>,
    /// A folder, or cql://HOST:PORT/KEYSPACE. The data goes in a new folder inside it, or in a new keyspace named
    /// after it, and is removed afterwards [default: a temporary folder]
    #[arg(long)]
    store: Option<Location>,
    /// Print a line of JSON for each measure
    #[arg(long)]
    json: bool,
    /// The share of the full data and running time to use, from 0.001 to 1. Small runs only show that it all works
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// A shell command to run between loading and timed reads, such as "nodetool flush"
    #[arg(long, value_name = "CMD")]
    flush_command: Option<String>,
    /// Brokers through which `cache` also measures invalidations, in a build with --features kafka
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
    /// The requests a second that `soak` starts
    #[arg(long, value_name = "REQUESTS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    rate: u32,
}

#[derive(Clone, Copy, Debug, clap::Subcommand)]
enum Presentation {
    /// Read the lines of --json from standard input, and print a chart of the main ratios as SVG
    Plot,
    /// Read the lines of --json from standard input, and print them as a Markdown table
    Table,
}

impl Presentation {
    fn print(self) -> Result<()> {
        let lines = report::read_lines(stdin().lock())?;
        let text = match self {
            Self::Plot => plot::svg(&lines)?,
            Self::Table => report::markdown(&lines),
        };
        Ok(stdout().write_all(text.as_bytes())?)
    }
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.001..=1.0).contains(scale)).ok_or("expected a number from 0.001 to 1")
}

/// Runs the scenarios, and removes their data and servers however they end.
pub fn run(args: Args) -> LocalBoxFuture<'static, Result<()>> {
    Box::pin(run_scenarios(args))
}

async fn run_scenarios(args: Args) -> Result<()> {
    if let Some(presentation) = args.presentation {
        return presentation.print();
    }
    // A signal that comes during set-up or removal waits until that is done.
    let chosen = args.scenario.context("name a scenario")?;
    let mut stop = StopSignals::listen()?;
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures say little. Build with --release to measure.");
    }
    Report::print_heading(args.json)?;
    for scenario in chosen.each() {
        let report = Report::new(scenario.name(), args.json);
        if chosen == Scenario::All && scenario.needs_cql() && !matches!(args.store, Some(Location::Cql(_))) {
            report.progress("left out, since it needs --store cql://...");
            continue;
        }
        let testbed = Testbed::choose(&args).await?;
        let outcome = async {
            testbed.create().await?;
            tokio::select! {
                biased;
                () = stop.next() => Err(anyhow!("interrupted")),
                outcome = scenario.run(&testbed, &report) => outcome.map_err(|error| testbed.explain(error)),
            }
        };
        let outcome = outcome.await.with_context(|| format!("{} did not finish", scenario.name()));
        match (outcome, testbed.remove().await) {
            (Err(error), Err(left_behind)) => return Err(anyhow!("{error:#}; and {left_behind:#}")),
            (outcome, removal) => outcome.and(removal)?,
        }
    }
    Ok(())
}
