//! The `Splits` service.

use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use unskew_base::Result;
use unskew_events::{
    Action, CopyPlace, Fault, FaultKind, Manifest, ShadowCounts, SplitState, SplitStatus, Verification,
};
use unskew_proto::v1::{self, split_fault};

use super::convert::{optional_time, timestamp};
use super::event_settings::{STRATEGIES, to_wire};
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Splits/List", node, list);
    handlers.unary("Splits/Start", node, start);
    handlers.unary("Splits/Retry", node, retry);
    handlers.unary("Splits/Pause", node, pause);
    handlers.unary("Splits/Resume", node, resume);
    handlers.unary("Splits/Drop", node, drop_splits);
    handlers.unary("Splits/Unseal", node, unseal);
    handlers.stream("Splits/Verify", node, verify);
}

async fn list(node: Arc<LocalNode>, request: v1::ListSplitsRequest) -> Result<v1::ListSplitsResponse> {
    let v1::ListSplitsRequest { namespace, series, page_size, page_token } = &request;
    let page = node.events.list_splits(namespace, series, *page_size as usize, page_token).await?;
    let ShadowCounts { compared, differences } = node.events.shadow_counts();
    Ok(v1::ListSplitsResponse {
        splits: page.splits.into_iter().map(split).collect(),
        next_page_token: page.next_page_token,
        shadow: Some(v1::ShadowCounts { compared, differences }),
    })
}

async fn start(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Start, request).await
}

async fn retry(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Retry, request).await
}

async fn pause(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Pause, request).await
}

async fn resume(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Resume, request).await
}

async fn drop_splits(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Drop, request).await
}

async fn unseal(node: Arc<LocalNode>, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    steer(&node, Action::Unseal, request).await
}

async fn verify(
    node: Arc<LocalNode>,
    request: v1::VerifyRequest,
) -> Result<impl Stream<Item = Result<v1::VerifyProgress>>> {
    let v1::VerifyRequest { namespace, repair } = &request;
    Ok(node.events.verify(namespace, *repair).await?.map_ok(progress))
}

async fn steer(node: &LocalNode, action: Action, request: v1::SplitsRequest) -> Result<v1::SplitsResponse> {
    let v1::SplitsRequest { namespace, series, time } = &request;
    let reached =
        node.events.control_splits(action, namespace, series, optional_time("time", *time)?).await?;
    Ok(v1::SplitsResponse { splits: reached.into_iter().map(split).collect() })
}

fn split(split: SplitStatus) -> v1::Split {
    let step = |(entered, time)| v1::SplitStep { state: state(entered), time: timestamp(time) };
    let place =
        |CopyPlace { table, bucket, lanes }| v1::CopyPlace { table: table.to_string(), bucket, lanes };
    v1::Split {
        namespace: split.namespace,
        series: split.series.to_string(),
        bucket_start: timestamp(split.bucket_start),
        bucket_end: timestamp(split.bucket_end),
        state: state(split.state),
        reason: split.reason.into(),
        generation: split.generation,
        progress: split.progress,
        published: split.published.as_ref().map(published),
        error: split.error,
        failures: split.failures,
        retry_time: split.retry_at.and_then(timestamp),
        steps: split.steps.into_iter().map(step).collect(),
        places: split.places.into_iter().map(place).collect(),
        freed_bytes: split.freed_bytes,
    }
}

fn published(manifest: &Manifest) -> v1::PublishedSplit {
    v1::PublishedSplit {
        generation: manifest.generation,
        strategy: to_wire(&STRATEGIES, manifest.strategy()),
        upto: timestamp(manifest.upto),
        events: manifest.events(),
        bytes_before: manifest.bytes_before(),
        bytes_after: manifest.bytes_after(),
        blocks: manifest.pieces(),
        reused_blocks: manifest.reused_pieces(),
    }
}

fn state(state: SplitState) -> i32 {
    i32::from(match state {
        SplitState::Detected => v1::SplitState::Detected,
        SplitState::Queued => v1::SplitState::Queued,
        SplitState::Waiting => v1::SplitState::Waiting,
        SplitState::Splitting => v1::SplitState::Splitting,
        SplitState::Validating => v1::SplitState::Validating,
        SplitState::Published => v1::SplitState::Published,
        SplitState::Failed => v1::SplitState::Failed,
        SplitState::Paused => v1::SplitState::Paused,
        SplitState::Dropped => v1::SplitState::Dropped,
        SplitState::Sealing => v1::SplitState::Sealing,
        SplitState::Sealed => v1::SplitState::Sealed,
        SplitState::Unsealing => v1::SplitState::Unsealing,
        SplitState::Importing => v1::SplitState::Importing,
    })
}

fn progress(
    Verification { splits, total_ranges, checked_ranges, amended_ranges, faults }: Verification,
) -> v1::VerifyProgress {
    v1::VerifyProgress {
        splits,
        total_ranges,
        checked_ranges,
        amended_ranges,
        faults: faults.into_iter().map(fault).collect(),
    }
}

fn fault(Fault { series, start, end, kind, repaired, sealed }: Fault) -> v1::SplitFault {
    let kind = match kind {
        FaultKind::Missing => split_fault::Kind::Missing,
        FaultKind::Damaged => split_fault::Kind::Damaged,
        FaultKind::Different => split_fault::Kind::Different,
    };
    v1::SplitFault {
        series: series.to_string(),
        start: timestamp(start),
        end: timestamp(end),
        kind: kind.into(),
        repaired,
        sealed,
    }
}
