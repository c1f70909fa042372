//! Reading a record: from the cache where this node may keep it, and otherwise from the store, coalesced.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;
use unskew_base::gate::{Class, Work};
use unskew_base::{Error, ErrorKind, Instant, Result};
use unskew_cluster::{Key, SETTLING};

use crate::cache::{CacheEpoch, CachePolicy, FillReceiver};
use crate::service::RecordsNode;
use crate::{Namespace, Slot, stored};

/// The share of a TTL that jitter may take off, so that entries which were filled together expire apart.
const JITTER: f64 = 0.2;

/// Only reads of one level share a query.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Level {
    Plain,
    Serial,
}

impl RecordsNode {
    pub async fn read(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Result<Slot> {
        match self.cached(namespace, key) {
            Some(slot) => Ok(slot),
            // Boxed, so that a hit does not pay for the size of a miss's future.
            None => self.read_missing(namespace, key).await,
        }
    }

    fn read_missing<'a>(
        self: &'a Arc<Self>,
        namespace: &'a Arc<Namespace>,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Slot>> {
        Box::pin(async move {
            self.cache.misses.fetch_add(1, Ordering::Relaxed);
            match self.fill(namespace, key) {
                Some(answer) => awaited(answer).await,
                None => self.read_store(namespace, key).await,
            }
        })
    }

    pub fn cached(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Option<Slot> {
        let now = self.backend.env.instant();
        let hit = self.cache.get(key, self.epoch(namespace, now)?, now)?;
        self.cache.hits.fetch_add(1, Ordering::Relaxed);
        if hit.wants_refresh {
            self.fill(namespace, key);
        }
        Some(hit.slot)
    }

    /// Sees every write that was acknowledged before the call.
    pub async fn read_store(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Result<Slot> {
        let node = self.clone();
        let of = namespace.clone();
        let wanted = key.clone();
        let query = || async move { node.fetch(&of, &wanted).await };
        self.coalescer.read((namespace.revision, key.clone(), Level::Plain), query).await
    }

    /// As [`Self::read_store`], and it decides any write that the store has left undecided.
    pub async fn read_settled(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Result<Slot> {
        if self.backend.store.is_exclusive() && namespace.is_of_sets {
            return self.read(namespace, key).await;
        }
        if self.backend.store.is_exclusive() {
            return self.read_store(namespace, key).await;
        }
        let node = self.clone();
        let of = namespace.clone();
        let wanted = key.clone();
        let query = || async move { node.settle(&of, &wanted).await };
        self.coalescer.read((namespace.revision, key.clone(), Level::Serial), query).await
    }

    /// A read that completes a write must also do the writer's telling.
    async fn settle(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Result<Slot> {
        let before = self.fetch(namespace, key).await?;
        let after = self.fetch_settled(namespace, key).await?;
        if after.row != before.row {
            self.invalidate_everywhere(namespace, key, false).await.map_err(Error::not_applied)?;
        }
        Ok(after)
    }

    pub async fn fetch_settled(&self, namespace: &Namespace, key: &Key) -> Result<Slot> {
        self.fetch_at(namespace, key, Level::Serial).await
    }

    pub async fn fetch(&self, namespace: &Namespace, key: &Key) -> Result<Slot> {
        self.fetch_at(namespace, key, Level::Plain).await
    }

    async fn fetch_at(&self, namespace: &Namespace, key: &Key, level: Level) -> Result<Slot> {
        let slot = self.fetch_row(namespace, key, level).await?;
        match slot.intent() {
            None => Ok(slot),
            Some(_) => self.read_past_intent(namespace, key, slot, level).await,
        }
    }

    /// The register as it is, with any intent.
    pub async fn fetch_row(&self, namespace: &Namespace, key: &Key, level: Level) -> Result<Slot> {
        let store = &self.backend.store;
        let partition = stored::partition(key);
        let position = stored::position(key);
        Slot::of(match level {
            Level::Plain => store.get(&namespace.table, &partition, &position).await?,
            Level::Serial => store.settle(&namespace.table, &partition, &position).await?,
        })
    }

    /// Starts to fill the key's entry, or finds that under way. `None` where this node may not cache the key.
    pub fn fill(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) -> Option<FillReceiver> {
        let now = self.backend.env.instant();
        let policy = self.policy(namespace, key, now).filter(|_| !self.cache.is_bypassed(key))?;
        let (answer, duty) = self.cache.join(key, policy, now);
        if let Some((ticket, reply)) = duty {
            let node = self.clone();
            let namespace = namespace.clone();
            let work = self.work_to_fill(key);
            let fill = async move {
                let slot = node.fetch(&namespace, &ticket.key).await;
                node.cache.settle(ticket, slot.clone().ok());
                reply.send_replace(Some(slot));
            };
            self.tasks.spawn("cache fill", work.run(fill));
        }
        Some(answer)
    }

    /// A fill goes on when its caller has gone, and counts as that request meanwhile. Others wait for it, so it has no
    /// deadline. One that follows an invalidation is an ordinary read.
    fn work_to_fill(&self, key: &Key) -> Work {
        match Work::current().filter(|work| work.class() != Class::Reserved) {
            Some(work) => work.without_deadline(),
            None => self.work(Class::SmallRead, key),
        }
    }

    pub fn epoch(&self, namespace: &Namespace, now: Instant) -> Option<CacheEpoch> {
        Some(CacheEpoch { lease: self.cluster.lease_epoch(now)?, revision: namespace.revision })
    }

    /// How this node may cache the key, if at all.
    pub fn policy(&self, namespace: &Namespace, key: &Key, now: Instant) -> Option<CachePolicy> {
        let epoch = self.epoch(namespace, now)?;
        let owners = namespace.settings.owners;
        let is_alone = self.backend.store.is_exclusive();
        if namespace.is_of_sets {
            return is_alone.then_some(CachePolicy { epoch, ttl: i64::MAX, owners });
        }
        let is_allowed = is_alone || (!self.has_new_settings(namespace) && self.may_keep(key, owners));
        let ttl = (namespace.ttl(key) as f64 * (1.0 - JITTER * self.backend.env.fraction())) as i64;
        (is_allowed && ttl > 0).then_some(CachePolicy { epoch, ttl, owners })
    }

    /// Whether some node may still go by other settings. That counts from when this node first saw these.
    pub fn has_new_settings(&self, namespace: &Namespace) -> bool {
        if !namespace.settings.may_be_new(self.backend.env.now()) {
            return false;
        }
        let now = self.backend.env.instant();
        let Ok(seen) = self.first_seen.get_or_insert_with(&namespace.revision, || Ok::<_, Infallible>(now));
        now < seen + SETTLING
    }

    fn may_keep(&self, key: &Key, owners: u32) -> bool {
        let view = self.cluster.view();
        let route = key.route();
        let usual = owners as usize;
        view.holds(route, usual) && view.owns(route, view.owner_count(route, usual))
    }

    /// Keeps the cache in step with the members.
    pub async fn follow_members(self: Arc<Self>) {
        let mut changes = self.cluster.changes();
        let mut before = self.cluster.view();
        let mut last_lease_epoch = None;
        while changes.changed().await.is_ok() {
            let view = self.cluster.view();
            let lease_epoch = self.cluster.lease_epoch(self.backend.env.instant());
            if let Some(death) = view.death {
                self.cache.doubt(death);
            }
            if !self.backend.store.is_exclusive()
                && (view.takes_keys_from(&before) || lease_epoch != last_lease_epoch)
            {
                let node = self.clone();
                let is_own = move |node: &Self, key: &Key, policy: &CachePolicy| {
                    lease_epoch.is_some_and(|lease_epoch| policy.epoch.lease >= lease_epoch)
                        && node.may_keep(key, policy.owners)
                };
                self.backend
                    .env
                    .compute(move || node.cache.retain(|key, policy| is_own(&node, key, policy)))
                    .await;
            }
            before = view;
            last_lease_epoch = lease_epoch;
        }
    }
}

pub(crate) async fn awaited(mut answer: FillReceiver) -> Result<Slot> {
    let given = answer.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
    given.unwrap_or_else(|| Err(Error::new(ErrorKind::Unavailable, "the server is shutting down")))
}
