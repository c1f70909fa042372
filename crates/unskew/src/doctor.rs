//! `unskew doctor`: prints what `unskew_doctor` finds.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;
use unskew_base::Env;
use unskew_doctor::{Finding, Status, inspect};
use unskew_store::Location;

use crate::output;
use crate::units::count;

const JSON_VERSION: u32 = 1;
const POINTER: &str =
    "The doctor reads no rows. To find wide and tombstone-heavy partitions in your own tables, run:";

#[derive(clap::Args)]
pub struct Args {
    /// The store to check, as cql://HOST:PORT/KEYSPACE. The keyspace need not exist
    #[arg(long, env = "UNSKEW_STORE", hide_env_values = true)]
    store: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Location::Cql(location) = args.store.parse()? else {
        bail!("the doctor checks a Cassandra, not a folder; pass --store cql://HOST:PORT/KEYSPACE");
    };
    let findings = unskew_doctor::examine(&location, &Env::system()).await;
    let worst = findings.iter().map(|finding| finding.status).max().unwrap_or(Status::Ok);
    if args.json {
        output::say(json!({"version": JSON_VERSION, "status": worst, "findings": findings}))?;
    } else {
        print(&findings)?;
        output::say(format_args!("{POINTER}\n  {}", inspect::command(&location)))?;
    }
    Ok(if worst == Status::Fault { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub fn word(status: Status) -> &'static str {
    match status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Fault => "fault",
    }
}

fn print(findings: &[Finding]) -> Result<()> {
    output::table(findings.iter().flat_map(|Finding { check, status, message, advice }| {
        let advice = advice.clone().map(|advice| [String::new(), String::new(), advice]);
        [[word(*status).into(), check.to_string(), message.clone()]].into_iter().chain(advice)
    }))?;
    let number = |status| findings.iter().filter(|finding| finding.status == status).count() as u64;
    output::say(format_args!(
        "\n{}, {}.",
        count(number(Status::Fault), "fault"),
        count(number(Status::Warning), "warning")
    ))
}
