//! `unskew verify`: compares every split of a namespace with its rows, and tells the outcome by its status.

use std::process::ExitCode;

use anyhow::Result;
use unskew_client::Client;
use unskew_client::v1::split_fault::Kind;
use unskew_client::v1::{SplitFault, VerifyProgress, VerifyRequest};

use crate::remote::{Remote, answer};
use crate::units::count;
use crate::{output, times};

const FAULTS_REMAIN: u8 = 1;
pub const NOT_VERIFIED: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
#[group(id = "verified")]
pub struct Scope {
    namespace: String,
    /// Send reads of each faulty range to the rows, and have its bucket packed again
    #[arg(long)]
    repair: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    check(&args.remote.connect().await?, args.scope).await
}

pub async fn check(client: &Client, Scope { namespace, repair }: Scope) -> Result<ExitCode> {
    let mut updates = answer(client.splits().verify(VerifyRequest { namespace, repair }).await)?;
    let bar = output::progress_bar(Some(0), "{wide_bar} {human_pos}/{human_len} ranges  {eta} left")?;
    let mut totals = VerifyProgress::default();
    let mut faults = 0;
    let mut repaired = 0;
    let mut sealed = 0;
    while let Some(update) = updates.message().await.map_err(unskew_client::Error::from)? {
        bar.set_length(update.total_ranges);
        bar.set_position(update.checked_ranges);
        for fault in &update.faults {
            faults += 1;
            repaired += u64::from(fault.repaired);
            sealed += u64::from(fault.sealed);
            bar.suspend(|| output::say(describe(fault)))?;
        }
        totals = update;
    }
    bar.finish_and_clear();
    output::say(summary(&totals, faults, repaired, sealed))?;
    Ok(if repaired < faults { FAULTS_REMAIN.into() } else { ExitCode::SUCCESS })
}

fn describe(fault: &SplitFault) -> String {
    let problem = match fault.kind() {
        Kind::Missing => "the copy is missing",
        Kind::Damaged => "the copy is damaged",
        Kind::Different => "the copy differs from the rows",
        Kind::Unspecified => "the copy is faulty",
    };
    let start = times::format_field(fault.start);
    let end = times::format_field(fault.end);
    let repaired = match fault {
        SplitFault { sealed: true, .. } => ", and is sealed",
        SplitFault { repaired: true, .. } => " (repaired)",
        _ => "",
    };
    format!("{}, {start} to {end}: {problem}{repaired}", output::escape(&fault.series))
}

fn summary(totals: &VerifyProgress, faults: u64, repaired: u64, sealed: u64) -> String {
    let ranges = count(totals.checked_ranges, "range");
    let splits = count(totals.splits.into(), "split");
    let amended = match totals.amended_ranges {
        0 => String::new(),
        amended => format!(" ({amended} already read from the rows)"),
    };
    let outcome = match (faults, repaired) {
        (0, _) => "no faults".into(),
        _ if sealed > 0 => format!(
            "{}, {repaired} repaired; the events of {} are lost, unless a backup has them",
            count(faults, "fault"),
            count(sealed, "sealed range")
        ),
        (_, 0) => format!("{}; --repair sends reads of them to the rows", count(faults, "fault")),
        _ => format!("{}, {repaired} repaired", count(faults, "fault")),
    };
    format!("Checked {ranges} of {splits}{amended}: {outcome}.")
}
