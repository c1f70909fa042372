//! `unskew usage`: what the namespaces take on disk.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use unskew_client::v1::{NamespaceUsage, UsageRequest};

use crate::remote::{Remote, answer};
use crate::{json, output, times};

#[derive(clap::Args)]
pub struct Args {
    /// Show this one's tables, under the names that the database has for them
    namespace: Option<String>,
    /// Print the answer as the JSON API does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn run(args: Args) -> Result<()> {
    let mut report = answer(args.remote.connect().await?.sizing().usage(UsageRequest {}).await)?;
    if let Some(name) = &args.namespace {
        report.namespaces.retain(|usage| usage.name == *name);
        ensure!(
            !report.namespaces.is_empty(),
            "namespace {name:?} was not there at the last measurement, or the token may not read it"
        );
    }
    if args.json {
        return json::print("UsageReport", &report);
    }
    let heading = ["NAMESPACE", "ROWS", "BLOCKS", "FREED NEXT", "AFTER"].map(String::from);
    output::table([heading].into_iter().chain(report.namespaces.iter().map(row)))?;
    if args.namespace.is_some() {
        let tables = report.namespaces.iter().flat_map(|usage| &usage.tables);
        let rows = tables.map(|table| [table.name.clone(), about(table.bytes)]);
        output::say("")?;
        output::table([["TABLE", "SIZE"].map(String::from)].into_iter().chain(rows))?;
    } else if let Some(total) = report.total_bytes {
        output::say(format_args!("The whole store takes {}.", about(total)))?;
    }
    let measured = times::format_field(report.measure_time);
    output::note(output::escape(&format!("These are estimates, as of {measured}: {}.", report.method)));
    Ok(())
}

fn about(bytes: u64) -> String {
    format!("~{}", HumanBytes(bytes))
}

fn row(usage: &NamespaceUsage) -> [String; 5] {
    let freed = usage.next_free_time.map_or("-".into(), |_| about(usage.next_freed_bytes));
    let after = times::format_field(usage.next_free_time);
    [usage.name.clone(), about(usage.row_bytes), about(usage.block_bytes), freed, after]
}
