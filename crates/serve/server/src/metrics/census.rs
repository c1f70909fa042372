//! The figures of the whole cluster, which have to be read from the store: splits, and the backlog of fan-out.
//!
//! A census is taken only when somebody scrapes, and takes a twentieth of the time at most, however many splits there
//! are. A scrape does not wait long for it, so the other metrics still come when the store is down.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use unskew_base::{Env, ErrorKind, Instant, Result};
use unskew_events::SplitState;

use crate::node::LocalNode;

const FRESH: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(1);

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

#[derive(Default)]
pub(super) struct Census {
    wanted: Notify,
    /// When the next is due, and the outcome of the last.
    last: watch::Sender<(Option<Instant>, Option<Totals>)>,
}

impl Census {
    /// `None` where the store did not answer.
    pub async fn totals(&self, env: &Env) -> Option<Totals> {
        let mut last = self.last.subscribe();
        if last.borrow().0.is_none_or(|due| due <= env.instant()) {
            self.wanted.notify_one();
            let _ = tokio::time::timeout(PATIENCE, last.changed()).await;
        }
        self.last.borrow().1
    }
}

pub(crate) async fn take_on_demand(node: Arc<LocalNode>) {
    let census = &node.metrics.census;
    let env = &node.backend.env;
    loop {
        census.wanted.notified().await;
        let began = env.instant();
        if census.last.borrow().0.is_some_and(|due| began < due) {
            continue;
        }
        let totals =
            take(&node).await.inspect_err(|error| tracing::debug!(%error, "no census for the metrics")).ok();
        let pause = if totals.is_some() { FRESH.max((env.instant() - began) * 20) } else { FRESH };
        census.last.send_replace((Some(env.instant() + pause), totals));
    }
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
