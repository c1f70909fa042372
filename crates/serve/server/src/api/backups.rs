//! The `Backups` service.

use std::sync::Arc;

use futures::future::try_join_all;
use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::Key;
use unskew_cluster::Member;
use unskew_proto::v1;
use unskew_store::{Partition, Position};

use super::changeable;
use crate::call::Caller;
use crate::methods::Handlers;
use crate::node::LocalNode;

const PROGRESS_BYTES: usize = 256 << 10;
const LOCATION_BYTES: usize = 4 << 10;

/// In a register at `("restores", 0, 0)` / `(0, namespace)`.
#[derive(Clone, PartialEq, Message)]
struct StoredProgress {
    #[prost(message, required, tag = "1")]
    progress: v1::RestoreProgress,
}

impl Record for StoredProgress {
    const NAME: &'static str = "progress of a restore";
}

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary_with_caller("Backups/Flush", node, flush);
    handlers.unary("Backups/Announce", node, announce);
    handlers.unary("Backups/GetProgress", node, get_progress);
    handlers.unary("Backups/SetProgress", node, set_progress);
}

async fn flush(node: Arc<LocalNode>, caller: Caller, request: v1::FlushRequest) -> Result<v1::FlushResponse> {
    node.events.await_queued(changeable(&request.namespace)?).await?;
    let view = node.cluster.view();
    let others = view.members.iter().filter(|member| !member.is_self && !caller.is_forwarded);
    try_join_all(Vec::from_iter(others.map(|member| flush_on(&node, member, &request)))).await?;
    Ok(v1::FlushResponse { reads_are_local: !node.backend.store.sees_every_change() })
}

async fn flush_on(node: &LocalNode, member: &Member, request: &v1::FlushRequest) -> Result<()> {
    let call = node.peers.ask::<v1::FlushResponse>(&member.address, "/unskew.v1.Backups/Flush", request);
    let cause = tokio::select! {
        outcome = call => match outcome {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(status)) if status.code() == tonic::Code::Unimplemented => "it is of an earlier release".into(),
            Ok(Err(status)) => status.message().to_owned(),
            Err(failure) => failure.cause,
        },
        () = node.cluster.wait_for(|view| view.member(&member.address).is_none()) => return Ok(()),
    };
    let problem = format!(
        "the node {} may hold queued writes, and was asked in vain to store them: {cause}",
        member.address
    );
    Err(Error::new(ErrorKind::Unavailable, problem))
}

/// The audit log has its line by now, as for any call that it takes note of.
async fn announce(_: Arc<LocalNode>, request: v1::AnnounceRequest) -> Result<v1::AnnounceResponse> {
    changeable(&request.namespace)?;
    Error::at_most("location", request.location.len(), LOCATION_BYTES, "bytes")?;
    Ok(v1::AnnounceResponse {})
}

fn progress_key(namespace: &str) -> Result<Key> {
    let position = Position::new(0, changeable(namespace)?.to_owned());
    Ok(Key { partition: Partition::new("restores", 0, 0), position })
}

async fn get_progress(node: Arc<LocalNode>, request: v1::GetProgressRequest) -> Result<v1::RestoreProgress> {
    let key = progress_key(&request.namespace)?;
    node.backend.registers.settle(&key).await.map_err(Error::not_applied)?;
    Ok(node.backend.registers.get::<StoredProgress>(&key).await?.unwrap_or_default().progress)
}

async fn set_progress(node: Arc<LocalNode>, request: v1::SetProgressRequest) -> Result<v1::RestoreProgress> {
    Error::at_most("progress", request.encoded_len(), PROGRESS_BYTES, "bytes")?;
    let key = progress_key(&request.namespace)?;
    let new = request.progress.map(|progress| StoredProgress { progress });
    let replace = |stored: &mut Option<StoredProgress>| {
        stored.clone_from(&new);
        Ok(())
    };
    node.backend.registers.update(&key, replace).await?;
    Ok(new.unwrap_or_default().progress)
}
