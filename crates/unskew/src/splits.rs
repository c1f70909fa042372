//! `unskew splits`: lists splits, and starts, retries, pauses, resumes, unseals and drops them.

use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::{HumanBytes, HumanCount};
use unskew_client::Client;
use unskew_client::time::Timestamp;
use unskew_client::v1::{
    ListSplitsRequest, ListSplitsResponse, PublishedSplit, Split, SplitState, SplitsRequest,
};

use crate::output::{self, word};
use crate::remote::{Remote, answer};
use crate::units::count;
use crate::{json, times, verify};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    scope: Scope,
    /// Print the answer as the JSON API does
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List splits, which is also what happens without a command
    List(Scope),
    /// Split a series' buckets now, whatever their size, or pack what has changed in them
    #[command(mut_arg("series", |series| series.required(true)))]
    Start(Target),
    /// Run failed splits now, without waiting for their back-off
    Retry(Target),
    /// Stop work at the last checkpoint. What is published stays in use
    Pause(Target),
    /// Go on with paused splits
    Resume(Target),
    /// Send reads back to the rows and remove the copies. The bucket is left alone until `start`
    Drop(Target),
    /// Write the rows of sealed buckets again. They are not sealed again until `start`
    Unseal(Target),
    /// Compare every copy with its rows, and sealed blocks with their checksums
    Verify(verify::Scope),
}

#[derive(clap::Args)]
struct Scope {
    /// List only this namespace
    namespace: Option<String>,
    /// List only this series
    #[arg(long, requires = "namespace", allow_negative_numbers = true)]
    series: Option<String>,
}

#[derive(clap::Args)]
struct Target {
    namespace: String,
    /// Only this series
    #[arg(allow_negative_numbers = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    series: Option<String>,
    /// Only the bucket that holds this time
    #[arg(long, allow_negative_numbers = true, value_parser = times::parse_argument)]
    time: Option<Timestamp>,
}

impl From<Target> for SplitsRequest {
    fn from(Target { namespace, series, time }: Target) -> Self {
        Self { namespace, series: series.unwrap_or_default(), time }
    }
}

impl Args {
    pub fn verifies(&self) -> bool {
        matches!(self.action, Some(Action::Verify(_)))
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = args.remote.connect().await?;
    let mut service = client.splits();
    let reached = answer(match args.action.unwrap_or(Action::List(args.scope)) {
        Action::List(Scope { namespace, series }) => {
            let all = list(&client, &namespace.unwrap_or_default(), &series.unwrap_or_default()).await?;
            let shown = if args.json { json::print("ListSplitsResponse", &all) } else { show_list(&all) };
            return shown.map(|()| ExitCode::SUCCESS);
        }
        Action::Start(target) => service.start(SplitsRequest::from(target)).await,
        Action::Retry(target) => service.retry(SplitsRequest::from(target)).await,
        Action::Pause(target) => service.pause(SplitsRequest::from(target)).await,
        Action::Resume(target) => service.resume(SplitsRequest::from(target)).await,
        Action::Drop(target) => service.drop(SplitsRequest::from(target)).await,
        Action::Unseal(target) => service.unseal(SplitsRequest::from(target)).await,
        Action::Verify(_) if args.json => bail!("verify has no --json"),
        Action::Verify(scope) => return verify::check(&client, scope).await,
    })?;
    let shown = if args.json { json::print("SplitsResponse", &reached) } else { show(&reached.splits) };
    shown.map(|()| ExitCode::SUCCESS)
}

/// Every page of the list, as one.
pub async fn list(client: &Client, namespace: &str, series: &str) -> Result<ListSplitsResponse> {
    let mut request =
        ListSplitsRequest { namespace: namespace.into(), series: series.into(), ..Default::default() };
    let mut splits = Vec::new();
    loop {
        let mut page = answer(client.splits().list(request.clone()).await)?;
        splits.append(&mut page.splits);
        if page.next_page_token.is_empty() {
            return Ok(ListSplitsResponse { splits, ..page });
        }
        request.page_token = page.next_page_token;
    }
}

fn show_list(all: &ListSplitsResponse) -> Result<()> {
    show(&all.splits)?;
    let Some(shadow) = all.shadow.filter(|shadow| shadow.compared > 0) else { return Ok(()) };
    let compared = count(shadow.compared, "range");
    let differences = count(shadow.differences, "difference");
    output::say(format_args!("\nShadow mode on this server has compared {compared} and found {differences}."))
}

fn show(splits: &[Split]) -> Result<()> {
    if splits.is_empty() {
        return output::say("No splits.");
    }
    let header =
        ["NAMESPACE", "SERIES", "BUCKET", "STATE", "GEN", "EVENTS", "BEFORE", "AFTER", "BLOCKS", "NOTE"];
    output::table([header.map(Into::into)].into_iter().chain(splits.iter().map(row)))
}

fn row(split: &Split) -> [String; 10] {
    let published = |cell: fn(&PublishedSplit) -> String| split.published.as_ref().map_or("-".into(), cell);
    [
        split.namespace.clone(),
        split.series.clone(),
        times::format_field(split.bucket_start),
        state(split),
        split.generation.to_string(),
        published(|copy| HumanCount(copy.events).to_string()),
        published(|copy| HumanBytes(copy.bytes_before).to_string()),
        published(|copy| HumanBytes(copy.bytes_after).to_string()),
        published(|copy| copy.blocks.to_string()),
        remark(split),
    ]
}

fn state(split: &Split) -> String {
    let name = word(split.state().as_str_name());
    match split.state() {
        SplitState::Planning
        | SplitState::Splitting
        | SplitState::Validating
        | SplitState::Sealing
        | SplitState::Unsealing => {
            format!("{name} {:.0}%", split.progress * 100.0)
        }
        _ => name,
    }
}

fn remark(split: &Split) -> String {
    if split.error.is_empty() {
        return match split.freed_bytes {
            0 => split.reason.clone(),
            freed => format!("{} of rows given back", HumanBytes(freed)),
        };
    }
    let retry = split.retry_time.map(|time| format!(", retry at {}", times::format_field(Some(time))));
    format!("{}{}: {}", count(split.failures.into(), "failure"), retry.unwrap_or_default(), split.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_progress_and_why_a_split_failed() {
        let working = Split { state: SplitState::Splitting.into(), progress: 0.4, ..Default::default() };
        assert_eq!(state(&working), "splitting 40%");
        let retry_time = Some(Timestamp { seconds: 60, nanos: 0 });
        let failed = Split { error: "no quorum".into(), failures: 2, retry_time, ..Default::default() };
        assert_eq!(remark(&failed), "2 failures, retry at 1970-01-01T00:01:00Z: no quorum");
    }
}
