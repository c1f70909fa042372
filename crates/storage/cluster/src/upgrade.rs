//! Moving the store to the version that this node knows, once every member knows it.
//!
//! The move cannot be undone, and an older node that is silent may only be restarting, or be slower than this one to
//! find the database again. So this node must have been watching, and have seen none, for a while.

use std::sync::Arc;
use std::time::Duration;

use unskew_catalog::KNOWN_STORE_VERSION;

use crate::Cluster;
use crate::heartbeat::INTERVAL;

pub(crate) const QUIET: Duration = Duration::from_secs(30);
/// Between two looks at a store that can only move past this node. The catalogue refuses it before that.
const SELDOM: Duration = Duration::from_secs(10);

pub(crate) async fn follow_forever(cluster: Arc<Cluster>) {
    let backend = &cluster.backend;
    let env = &cluster.backend.env;
    let mut doubted = env.instant();
    let mut was_well = true;
    loop {
        let is_behind = backend.store_version() < KNOWN_STORE_VERSION;
        if !is_behind && backend.store.is_exclusive() {
            return;
        }
        env.sleep(if is_behind { INTERVAL } else { SELDOM }).await;
        let now = env.instant();
        let watching_since = cluster.leased_since().filter(|_| !cluster.view().has_older_process);
        doubted = doubted.max(watching_since.unwrap_or(now));
        let outcome = if is_behind && now >= doubted + QUIET {
            backend.move_store_on().await
        } else {
            cluster.reserved().run(backend.follow_store_version()).await
        };
        if let (Err(error), true) = (&outcome, was_well) {
            tracing::warn!(%error, "could not follow the store's version");
        }
        was_well = outcome.is_ok();
    }
}
