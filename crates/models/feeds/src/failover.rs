//! The rounds of a node: it renews its journals' leases, and adopts the jobs of journals that have none.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use unskew_base::gate::Class;
use unskew_base::{Env, Result};
use unskew_cluster::Cluster;

use crate::jobs::{Journal, LEASE};
use crate::registry::Registry;

const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// A renewal that hangs must leave time for others before the lease ends.
const RENEW_TIMEOUT: Duration = Duration::from_secs(4);
const ADOPT_INTERVAL: Duration = Duration::from_secs(2);

fn held_journals(registry: &Registry) -> Vec<Arc<Journal>> {
    registry.open_feeds().iter().filter_map(|feed| feed.jobs().held_journal()).collect()
}

pub(crate) async fn renew_forever(registry: Arc<Registry>, env: Env) {
    loop {
        env.sleep(RENEW_INTERVAL).await;
        let renew = |journal: Arc<Journal>| async move {
            if let Ok(Err(error)) = tokio::time::timeout(RENEW_TIMEOUT, journal.renew()).await {
                tracing::debug!(%error, "could not renew the lease on a feed's jobs");
            }
        };
        join_all(held_journals(&registry).into_iter().map(renew)).await;
    }
}

pub(crate) async fn release_journals(registry: &Registry) {
    // With the store down, the leases lapse by themselves.
    let release = |journal: Arc<Journal>| async move { tokio::time::timeout(LEASE, journal.release()).await };
    join_all(held_journals(registry).into_iter().map(release)).await;
}

pub(crate) async fn adopt_forever(registry: Arc<Registry>, cluster: Arc<Cluster>, env: Env) {
    loop {
        let known: Vec<_> = registry.open_feeds().iter().map(|feed| feed.namespace.id).collect();
        if let Ok(namespaces) = registry.namespaces().list().await {
            let gone = known.into_iter().filter(|id| namespaces.iter().all(|live| live.id != *id));
            gone.for_each(|id| registry.close(id));
            for namespace in namespaces {
                if let Err(error) = adopt(&registry, &cluster, &namespace.name).await {
                    tracing::debug!(namespace = namespace.name, %error, "could not look for orphaned jobs");
                }
            }
        }
        env.sleep(ADOPT_INTERVAL).await;
    }
}

async fn adopt(registry: &Registry, cluster: &Cluster, name: &str) -> Result<()> {
    let feed = registry.feed(name).await?;
    let is_first_in_line =
        |journal: i64| cluster.view().owners(journal as u64, 1).iter().all(|owner| owner.is_self);
    let adoption = feed.jobs().adopt_orphans(is_first_in_line, feed.clone());
    registry.backend().work(Class::Background, name).run(adoption).await
}
