//! The rounds of a node: it renews its journals' leases, and adopts the jobs of journals that have none.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use unskew_base::{Result, micros};

use crate::jobs::journal::{self, CLOCK_MARGIN, Journal, LEASE};
use crate::feed::{Feed, Node};
use crate::stored::Beat;

const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// A beat that hangs must leave time for others before the lease ends.
const RENEW_PATIENCE: Duration = Duration::from_secs(4);
const ADOPT_INTERVAL: Duration = Duration::from_secs(2);
/// For the node that is first in line, which may be the very one that has gone.
const HEAD_START: Duration = Duration::from_secs(3);
const JOBS_IN_A_WRITE: usize = 128;

impl Node {
    fn held_journals(&self) -> Vec<Arc<Journal>> {
        let states = self.states.lock();
        states.values().filter_map(|state| state.journal.lock().clone()).filter(|j| j.is_held()).collect()
    }

    pub async fn renew_forever(self: Arc<Self>) {
        loop {
            self.backend.env.sleep(RENEW_INTERVAL).await;
            let renew = |journal: Arc<Journal>| async move {
                if let Ok(Err(error)) = tokio::time::timeout(RENEW_PATIENCE, journal.renew()).await {
                    tracing::debug!(%error, "could not renew the lease on a feed's jobs");
                }
            };
            join_all(self.held_journals().into_iter().map(renew)).await;
        }
    }

    pub async fn release_journals(&self) {
        // With the store down, the leases lapse by themselves.
        let release =
            |journal: Arc<Journal>| async move { tokio::time::timeout(LEASE, journal.release()).await };
        join_all(self.held_journals().into_iter().map(release)).await;
    }

    pub async fn adopt_forever(self: Arc<Self>) {
        loop {
            let known: Vec<_> = self.states.lock().keys().copied().collect();
            if let Ok(namespaces) = self.namespaces.list().await {
                let gone = known.into_iter().filter(|id| namespaces.iter().all(|live| live.id != *id));
                gone.for_each(|id| self.close(id));
                for namespace in namespaces {
                    let adopted = async { self.feed(&namespace.name).await?.adopt_orphans().await };
                    if let Err(error) = adopted.await {
                        tracing::debug!(namespace = namespace.name, %error, "could not look for orphaned jobs");
                    }
                }
            }
            self.backend.env.sleep(ADOPT_INTERVAL).await;
        }
    }
}

impl Feed {
    async fn adopt_orphans(&self) -> Result<()> {
        // The time is taken before the read, so a lease that is renewed in time is seen as renewed.
        let now = self.stamp()?.0;
        let journals = self.journals().await?;
        // A journal of this node's that was just being opened is known by the end of this wait.
        drop(self.state.opening.lock().await);
        let own = self.held_journal().map(|journal| journal.id);
        for (id, beat) in journals {
            if Some(id) != own && self.should_adopt(id, &beat, now) {
                self.adopt(id, &beat).await?;
            }
        }
        Ok(())
    }

    /// An orphan is first left to one node, so that its jobs mostly run once.
    fn should_adopt(&self, id: i64, beat: &Beat, now: i64) -> bool {
        let lapsed_for = now - beat.until - micros(CLOCK_MARGIN);
        let view = self.node.cluster.view();
        let is_first_in_line = view.owners(id as u64, 1).iter().all(|owner| owner.is_self);
        let is_overdue = lapsed_for > micros(HEAD_START);
        self.node.backend.store.is_exclusive() || is_overdue || (lapsed_for > 0 && is_first_in_line)
    }

    async fn adopt(&self, id: i64, beat: &Beat) -> Result<()> {
        if self.held_journal().is_some_and(|own| own.bytes() > self.node.config.backlog_bytes / 2) {
            return Ok(());
        }
        for jobs in self.unfinished_in(id, beat).await?.chunks(JOBS_IN_A_WRITE) {
            self.resume(jobs).await?;
        }
        journal::discard(&self.node.backend, &self.namespace.jobs, id).await
    }
}
