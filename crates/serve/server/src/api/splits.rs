//! The `Splits` service.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Status};
use unskew_events::{
    Action, CopyPlace, Fault, FaultKind, Manifest, ShadowCounts, SplitState, SplitStatus, Verification,
};
use unskew_proto::v1::{self, split_fault};

use super::convert::{optional_time, timestamp};
use super::event_settings::{STRATEGIES, to_wire};
use super::{Answer, Handler, answer, status};

#[tonic::async_trait]
impl v1::splits_server::Splits for Handler {
    async fn list(&self, request: Request<v1::ListSplitsRequest>) -> Answer<v1::ListSplitsResponse> {
        let v1::ListSplitsRequest { namespace, series, page_size, page_token } = request.get_ref();
        answer(async {
            let page = self.0.events.list_splits(namespace, series, *page_size as usize, page_token).await?;
            let ShadowCounts { compared, differences } = self.0.events.shadow_counts();
            Ok(v1::ListSplitsResponse {
                splits: page.splits.into_iter().map(split).collect(),
                next_page_token: page.next_page_token,
                shadow: Some(v1::ShadowCounts { compared, differences }),
            })
        })
        .await
    }

    async fn start(&self, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        self.steer(Action::Start, request).await
    }

    async fn retry(&self, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        self.steer(Action::Retry, request).await
    }

    async fn pause(&self, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        self.steer(Action::Pause, request).await
    }

    async fn resume(&self, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        self.steer(Action::Resume, request).await
    }

    async fn drop(&self, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        self.steer(Action::Drop, request).await
    }

    type VerifyStream = BoxStream<'static, Result<v1::VerifyProgress, Status>>;

    async fn verify(&self, request: Request<v1::VerifyRequest>) -> Answer<Self::VerifyStream> {
        let v1::VerifyRequest { namespace, repair } = request.get_ref();
        answer(async {
            Ok(self.0.events.verify(namespace, *repair).await?.map_ok(progress).map_err(status).boxed())
        })
        .await
    }
}

impl Handler {
    async fn steer(&self, action: Action, request: Request<v1::SplitsRequest>) -> Answer<v1::SplitsResponse> {
        let v1::SplitsRequest { namespace, series, time } = request.get_ref();
        answer(async {
            let reached =
                self.0.events.steer(action, namespace, series, optional_time("time", *time)?).await?;
            Ok(v1::SplitsResponse { splits: reached.into_iter().map(split).collect() })
        })
        .await
    }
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
        SplitState::Planning => v1::SplitState::Planning,
        SplitState::Splitting => v1::SplitState::Splitting,
        SplitState::Validating => v1::SplitState::Validating,
        SplitState::Published => v1::SplitState::Published,
        SplitState::Failed => v1::SplitState::Failed,
        SplitState::Paused => v1::SplitState::Paused,
        SplitState::Dropped => v1::SplitState::Dropped,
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

fn fault(Fault { series, start, end, kind, repaired }: Fault) -> v1::SplitFault {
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
    }
}
