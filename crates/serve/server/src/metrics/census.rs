//! The figures of the whole cluster, which have to be read from the store: splits, and the backlog of fan-out.
//!
//! A census is taken only when somebody scrapes, and takes a twentieth of the time at most, however many splits there
//! are. A scrape does not wait long for it, so the other metrics still come when the store is down.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use unskew_base::{ErrorKind, Result};
use unskew_events::SplitState;

use crate::node::LocalNode;

pub(super) const STATES: [(SplitState, &str); 13] = [
    (SplitState::Detected, "detected"),
    (SplitState::Queued, "queued"),
    (SplitState::Waiting, "waiting"),
    (SplitState::Splitting, "splitting"),
    (SplitState::Validating, "validating"),
    (SplitState::Published, "published"),
    (SplitState::Failed, "failed"),
    (SplitState::Paused, "paused"),
    (SplitState::Dropped, "dropped"),
    (SplitState::Sealing, "sealing"),
    (SplitState::Sealed, "sealed"),
    (SplitState::Unsealing, "unsealing"),
    (SplitState::Importing, "importing"),
];

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    /// By [`SplitState`].
    pub splits: [u64; STATES.len()],
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub bytes_freed: u64,
    pub backlog: u64,
    pub lag: Duration,
}

pub(crate) async fn take_on_demand(node: Arc<LocalNode>) {
    let census = || take(&node).inspect_err(|error| tracing::debug!(%error, "no census for the metrics"));
    node.metrics.census.find_forever(&node.backend.env, 20, census).await;
}

async fn take(node: &LocalNode) -> Result<Totals> {
    let mut totals = Totals::default();
    let mut token = String::new();
    loop {
        let page = node.events.stored_splits(&token).await?;
        for split in &page.splits {
            totals.splits[split.state as usize] += 1;
            totals.bytes_freed += split.freed_bytes;
            totals.bytes_before += split.published.as_ref().map_or(0, |manifest| manifest.bytes_before());
            totals.bytes_after += split.published.as_ref().map_or(0, |manifest| manifest.bytes_after());
        }
        token = page.next_page_token;
        if token.is_empty() {
            break;
        }
    }
    for feed in node.feeds.namespaces().list().await? {
        match node.feeds.status(&feed.name).await {
            Ok(status) => {
                totals.backlog += status.backlog;
                totals.lag = totals.lag.max(status.backlog_age);
            }
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(totals)
}
