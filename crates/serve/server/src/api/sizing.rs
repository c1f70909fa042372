//! The `Sizing` service.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Error, Result};
use unskew_events::plan::{Figure, Plan, Workload};
use unskew_events::{Decision, Histogram, SizingReport, SliceSizing};
use unskew_proto::v1;

use super::convert::{duration, micros, optional_time, timestamp};
use super::event_settings::patch;
use crate::call::Caller;
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Sizing/Plan", node, plan_on_node);
    handlers.unary("Sizing/Get", node, get);
    handlers.unary("Sizing/Sample", node, sample);
    handlers.unary_with_caller("Sizing/Usage", node, usage);
}

async fn plan_on_node(node: Arc<LocalNode>, request: v1::PlanRequest) -> Result<v1::PlanResponse> {
    let v1::PlanRequest { workload: figures, events, seed } = request;
    let figures = workload(figures.unwrap_or_default())?;
    let settings = patch(events.unwrap_or_default())?;
    node.events.plan(figures, settings, seed).await.map(plan_message)
}

async fn get(node: Arc<LocalNode>, request: v1::GetSizingRequest) -> Result<v1::SizingReport> {
    let v1::GetSizingRequest { namespace, before, limit } = request;
    node.events.sizing(&namespace, optional_time("before", before)?, limit as usize).await.map(report_message)
}

async fn sample(node: Arc<LocalNode>, request: v1::SampleRequest) -> Result<v1::SizingReport> {
    let v1::SampleRequest { namespace, time } = request;
    node.events.sample(&namespace, optional_time("time", time)?).await.map(report_message)
}

async fn usage(node: Arc<LocalNode>, caller: Caller, _: v1::UsageRequest) -> Result<v1::UsageReport> {
    const PATIENCE: Duration = Duration::from_secs(10);
    Ok(node.usage.get(&node.backend.env, Duration::ZERO, PATIENCE).await?.shown_to(&caller))
}

/// What `Sizing/Plan` answers, with no server.
pub fn plan(request: v1::PlanRequest) -> Result<v1::PlanResponse> {
    let figures = workload(request.workload.unwrap_or_default())?;
    unskew_events::plan(figures, &patch(request.events.unwrap_or_default())?, request.seed).map(plan_message)
}

pub(super) fn workload(given: v1::Workload) -> Result<Workload> {
    let required = |field, given| figure(field, given)?.ok_or_else(|| missing(field));
    Ok(Workload {
        series: required("series", given.series)?,
        events_per_day: required("eventsPerDay", given.events_per_day)?,
        event_bytes: required("eventBytes", given.event_bytes)?,
        skew: figure("skew", given.skew)?,
        read_window_seconds: seconds("readWindow", given.read_window)?,
        retention_seconds: seconds("retention", given.retention)?,
        reads_per_second: figure("readsPerSecond", given.reads_per_second)?,
        writes_per_second: figure("writesPerSecond", given.writes_per_second)?,
    })
}

fn missing(field: &str) -> Error {
    Error::invalid(format_args!("workload.{field}"), "is missing")
}

fn figure(field: &str, given: Option<v1::Figure>) -> Result<Option<Figure>> {
    let Some(v1::Figure { low, likely, high }) = given else { return Ok(None) };
    let likely = likely.ok_or_else(|| missing(&format!("{field}.likely")))?;
    Ok(Some(Figure { low: low.unwrap_or(likely), likely, high: high.unwrap_or(likely) }))
}

fn seconds(field: &str, given: Option<v1::DurationFigure>) -> Result<Option<Figure>> {
    let Some(v1::DurationFigure { low, likely, high }) = given else { return Ok(None) };
    let path = format!("workload.{field}");
    let [low, likely, high] =
        [low, likely, high].map(|one| micros(&path, one).map(|one| Some(one? as f64 / 1e6)));
    figure(field, Some(v1::Figure { low: low?, likely: likely?, high: high? }))
}

fn plan_message(Plan { layout, regret, outlook, assumptions }: Plan) -> v1::PlanResponse {
    let figure = |Figure { low, likely, high }| {
        Some(v1::Figure { low: Some(low), likely: Some(likely), high: Some(high) })
    };
    v1::PlanResponse {
        slice: duration(layout.slice),
        bucket: duration(layout.bucket),
        lanes: layout.lanes,
        regret: Some(regret),
        p50_bytes: figure(outlook.p50_bytes),
        p90_bytes: figure(outlook.p90_bytes),
        p99_bytes: figure(outlook.p99_bytes),
        max_bytes: figure(outlook.max_bytes),
        oversize_chance: Some(outlook.oversize_chance),
        queries_per_read: figure(outlook.queries_per_read),
        split_share: figure(outlook.split_share),
        disk_bytes: figure(outlook.disk_bytes),
        nodes: figure(outlook.nodes),
        assumptions,
    }
}

fn report_message(report: SizingReport) -> v1::SizingReport {
    let slice = |slice: SliceSizing| v1::SliceSizing {
        start: timestamp(slice.start),
        end: timestamp(slice.end),
        bucket: duration(slice.grid.bucket),
        lanes: slice.grid.lanes,
        histogram: slice.histogram.map(histogram_message),
    };
    v1::SizingReport {
        slices: report.slices.into_iter().map(slice).collect(),
        decisions: report.decisions.into_iter().map(decision_message).collect(),
    }
}

fn histogram_message(histogram: Histogram) -> v1::PartitionHistogram {
    let widest = histogram.widest.into_iter().map(|wide| v1::WideSeries {
        series: wide.series,
        bucket_start: timestamp(wide.bucket_start),
        bytes: wide.measured_bytes.unwrap_or(wide.bytes),
        forecast_bytes: wide
            .measured_bytes
            .map_or(histogram.extrapolated, |measured| measured != wide.bytes)
            .then_some(wide.bytes),
        estimated: wide.estimated || wide.measured_bytes.is_none() && histogram.extrapolated,
    });
    v1::PartitionHistogram {
        p50_bytes: histogram.p50_bytes,
        p90_bytes: histogram.p90_bytes,
        p99_bytes: histogram.p99_bytes,
        max_bytes: histogram.max_bytes,
        widest: widest.collect(),
        sampled_series: histogram.sampled_series,
        sampled_partitions: histogram.sampled_partitions,
        estimated_partitions: histogram.estimated_partitions,
        extrapolated: histogram.extrapolated,
        sample_time: timestamp(histogram.sample_time),
    }
}

fn decision_message(decision: Decision) -> v1::TunerDecision {
    v1::TunerDecision {
        time: timestamp(decision.time),
        slice_start: timestamp(decision.slice_start),
        previous_bucket: duration(decision.before.bucket),
        previous_lanes: decision.before.lanes,
        p99_bytes: decision.p99_bytes,
        target_partition_bytes: decision.target_bytes,
        outliers: decision.outliers,
        bucket: duration(decision.after.bucket),
        lanes: decision.after.lanes,
        expected_p99_bytes: decision.expected_p99_bytes,
        applied: decision.applied,
    }
}
