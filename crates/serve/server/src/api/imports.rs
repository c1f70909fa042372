//! The `Imports` service.

use std::sync::Arc;

use unskew_base::{Error, Result};
use unskew_events::{ImportContent, ImportPart, ImportTarget, ImportWay};
use unskew_proto::time::Timestamp;
use unskew_proto::v1;
use unskew_proto::v1::begin_import_response::Way;

use super::events::batch;
use super::{changeable, convert};
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Imports/Plan", node, plan);
    handlers.unary("Imports/Begin", node, begin);
    handlers.unary("Imports/Add", node, add);
    handlers.unary("Imports/Finish", node, finish);
}

async fn plan(node: Arc<LocalNode>, request: v1::PlanImportRequest) -> Result<v1::ImportPlan> {
    let v1::PlanImportRequest { namespace, series, time } = &request;
    let importer = node.events.importer();
    let mut plan = v1::ImportPlan {
        wide_bytes: importer.wide_bytes(changeable(namespace)?).await?,
        ..Default::default()
    };
    match series.is_empty() && time.is_none() {
        true => plan.now = convert::timestamp(importer.now().await?),
        false => {
            plan.bucket_end =
                convert::timestamp(importer.bucket_end(target(namespace, series, *time)?).await?)
        }
    }
    Ok(plan)
}

async fn begin(node: Arc<LocalNode>, request: v1::BeginImportRequest) -> Result<v1::BeginImportResponse> {
    let v1::BeginImportRequest { namespace, series, time, bytes, checksum, as_of } = request;
    let content = ImportContent { bytes, checksum, as_of: convert::optional_time("asOf", as_of)? };
    let way = node.events.importer().begin(target(&namespace, &series, time)?, content).await;
    let only = |way: Way| v1::BeginImportResponse { way: way.into(), ..Default::default() };
    // No event is stored before the end.
    Ok(match way.map_err(Error::not_applied)? {
        ImportWay::Rows => only(Way::Rows),
        ImportWay::Stored => only(Way::Stored),
        ImportWay::Blocks { upload, next_part, reached } => {
            let id = String::from_utf8_lossy(&reached.id).into();
            let start = (next_part > 0).then(|| v1::EventKey { time: convert::timestamp(reached.time), id });
            v1::BeginImportResponse { upload, next_part, start, ..only(Way::Blocks) }
        }
    })
}

async fn add(node: Arc<LocalNode>, request: v1::AddImportRequest) -> Result<v1::AddImportResponse> {
    let v1::AddImportRequest { namespace, series, time, upload, part, start, end, events } = request;
    let part = ImportPart {
        number: part,
        start: start.map(|key| convert::key("start", key)).transpose()?,
        end: end.map(|key| convert::key("end", key)).transpose()?,
        events: batch(events)?,
    };
    let open = node.events.importer().add(target(&namespace, &series, time)?, upload, part).await;
    Ok(v1::AddImportResponse { open: open.map_err(Error::not_applied)? })
}

async fn finish(node: Arc<LocalNode>, request: v1::FinishImportRequest) -> Result<v1::FinishImportResponse> {
    let v1::FinishImportRequest { namespace, series, time, upload } = request;
    let importer = node.events.importer();
    let target = target(&namespace, &series, time)?;
    let stored = match upload {
        0 => importer.report_rows(target).await.map(|()| false),
        _ => importer.finish(target, upload).await,
    };
    Ok(v1::FinishImportResponse { stored: stored? })
}

fn target<'a>(namespace: &'a str, series: &'a str, time: Option<Timestamp>) -> Result<ImportTarget<'a>> {
    Ok(ImportTarget { namespace: changeable(namespace)?, series, time: convert::time("time", time)? })
}
