//! `unskew sizing`: the partition sizes of each slice, and what the tuner did about them.

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use unskew_client::time::Timestamp;
use unskew_client::v1::{GetSizingRequest, SampleRequest, SizingReport, SliceSizing, TunerDecision};
use unskew_client::{Client, Error};

use crate::remote::{Remote, answer};
use crate::times::{self, format_field, format_span};
use crate::{json, output};

/// How long the table waits for the slices that have no sample.
const SAMPLING: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    namespace: String,
    /// Sample the four newest slices now, and let the tuner act on them
    #[arg(long)]
    sample: bool,
    /// Sample only the slice that holds this time
    #[arg(long, requires = "sample", allow_negative_numbers = true, value_parser = times::parse_argument)]
    time: Option<Timestamp>,
    /// Show only slices that start before this time
    #[arg(long, conflicts_with = "sample", allow_negative_numbers = true, value_parser = times::parse_argument)]
    before: Option<Timestamp>,
    /// Show this many of the newest slices
    #[arg(long, conflicts_with = "sample", value_name = "COUNT", default_value_t = 20)]
    limit: u32,
    /// Print the answer as the JSON API does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn run(Args { namespace, sample, time, before, limit, json, remote }: Args) -> Result<()> {
    let client = remote.connect().await?;
    let mut service = client.sizing();
    let mut report = answer(match sample {
        true => service.sample(SampleRequest { namespace: namespace.clone(), time }).await,
        false => service.get(GetSizingRequest { namespace: namespace.clone(), before, limit }).await,
    })?;
    if json {
        return json::print("SizingReport", &report);
    }
    let sampled = tokio::time::timeout(SAMPLING, sample_missing(&client, &namespace, &mut report)).await;
    show(&report)?;
    match sampled {
        Ok(Ok(())) => {}
        Ok(Err(error)) => output::note(output::escape(&format!("Some slices are not sampled yet: {error}"))),
        Err(_) => output::note("Some slices are not sampled yet; run this again for more."),
    }
    Ok(())
}

/// After an import the server takes minutes to come to every slice. Like the server, this begins with the newest.
async fn sample_missing(client: &Client, namespace: &str, report: &mut SizingReport) -> Result<(), Error> {
    for slice in report.slices.iter_mut().filter(|slice| slice.histogram.is_none()) {
        let request = SampleRequest { namespace: namespace.into(), time: slice.start };
        let mut sampled = answer(client.sizing().sample(request).await)?;
        slice.histogram = sampled.slices.pop().and_then(|slice| slice.histogram);
        report.decisions = sampled.decisions;
    }
    Ok(())
}

fn show(SizingReport { slices, decisions }: &SizingReport) -> Result<()> {
    let heading = ["SLICE", "BUCKET", "LANES", "P50", "P90", "P99", "MAX", "PARTITIONS", "SAMPLED", "WIDEST"];
    output::table([heading.map(String::from)].into_iter().chain(slices.iter().map(slice_row)))?;
    if slices.iter().flat_map(|slice| &slice.histogram).any(|histogram| histogram.extrapolated) {
        output::say("~ Extrapolated: unfinished buckets count with the size that they are heading for.")?;
    }
    if decisions.is_empty() {
        return Ok(());
    }
    output::say("")?;
    let heading = ["TUNER", "TIME", "EVIDENCE", "FROM", "P99", "TARGET", "OUTLIERS", "TO", "EXPECTED P99"];
    output::table([heading.map(String::from)].into_iter().chain(decisions.iter().map(decision_row)))
}

fn slice_row(slice: &SliceSizing) -> [String; 10] {
    let mut row = std::array::from_fn(|_| "-".to_owned());
    row[..3].clone_from_slice(&[
        format_field(slice.start),
        format_span(slice.bucket),
        slice.lanes.to_string(),
    ]);
    if let Some(histogram) = &slice.histogram {
        let size = |bytes| format!("{}{}", if histogram.extrapolated { "~" } else { "" }, HumanBytes(bytes));
        let widest = histogram.widest.iter().take(3).map(|wide| {
            let forecast = wide.forecast_bytes.map(|bytes| format!(", heading for {}", HumanBytes(bytes)));
            let about = if wide.estimated { "about " } else { "" };
            format!("{} ({about}{}{})", wide.series, HumanBytes(wide.bytes), forecast.unwrap_or_default())
        });
        row[3..].clone_from_slice(&[
            size(histogram.p50_bytes),
            size(histogram.p90_bytes),
            size(histogram.p99_bytes),
            size(histogram.max_bytes),
            histogram.sampled_partitions.to_string(),
            to_the_second(histogram.sample_time),
            widest.collect::<Vec<_>>().join(", "),
        ]);
    }
    row
}

fn decision_row(decision: &TunerDecision) -> [String; 9] {
    let grid = |bucket, lanes| {
        if lanes == 1 { format_span(bucket) } else { format!("{}, {lanes} lanes", format_span(bucket)) }
    };
    [
        if decision.applied { "applied" } else { "proposed" }.to_owned(),
        to_the_second(decision.time),
        format_field(decision.slice_start),
        grid(decision.previous_bucket, decision.previous_lanes),
        HumanBytes(decision.p99_bytes).to_string(),
        HumanBytes(decision.target_partition_bytes).to_string(),
        decision.outliers.to_string(),
        grid(decision.bucket, decision.lanes),
        HumanBytes(decision.expected_p99_bytes).to_string(),
    ]
}

fn to_the_second(time: Option<Timestamp>) -> String {
    format_field(time.map(|time| Timestamp { nanos: 0, ..time }))
}
