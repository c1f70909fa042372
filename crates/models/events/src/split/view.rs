//! What a node knows of the registry: a Bloom filter fed from the log, and a cache of the registers.
//!
//! Both are trusted for [`VALIDITY`] from when they were asked for, by the monotonic clock. A splitter that has
//! announced a generation and waited twice that long knows that every valid view shows it. The only process on an
//! embedded store updates its view in [`View::announce`], and need not wait.

use std::sync::Arc;

use parking_lot::RwLock;
use unskew_base::{Instant, Result, TtlCache};
use unskew_catalog::{Backend, VALIDITY};

use super::filter::SplitFilter;
use super::log::Log;
use super::registry::{self, Split};
use crate::config::{Safeguard, Safeguards};
use crate::layout::{Bucket, BucketId};

pub(crate) struct View {
    backend: Backend,
    filter: RwLock<Filter>,
    /// What it has passed is in the filter.
    log: Log,
    appending: tokio::sync::Mutex<()>,
    splits: TtlCache<BucketId, Option<Arc<Split>>>,
    safeguards: Safeguards,
}

struct Filter {
    buckets: SplitFilter,
    /// When the last complete refresh began.
    refreshed: Instant,
}

impl View {
    pub async fn open(backend: Backend, safeguards: Safeguards) -> Result<Self> {
        let view = Self {
            filter: RwLock::new(Filter { buckets: SplitFilter::default(), refreshed: backend.env.instant() }),
            log: Log::open(backend.clone()).await?,
            appending: tokio::sync::Mutex::new(()),
            splits: TtlCache::new(backend.env.clone(), 8_192, VALIDITY),
            backend,
            safeguards,
        };
        view.refresh().await?;
        Ok(view)
    }

    pub fn filter_is_valid(&self) -> bool {
        self.is_valid(&self.filter.read())
    }

    pub fn filter_bytes(&self) -> usize {
        self.filter.read().buckets.bytes()
    }

    fn is_valid(&self, filter: &Filter) -> bool {
        self.backend.store.is_exclusive() || self.backend.env.instant() < filter.refreshed + VALIDITY
    }

    /// False only if a valid filter rules the bucket out.
    pub fn may_have_generation(&self, bucket: &Bucket) -> bool {
        let filter = self.filter.read();
        !self.is_valid(&filter) || filter.buckets.contains(bucket.hash())
    }

    /// The bucket's register, as a valid view shows it. Its row epoch is the present one.
    pub async fn split(&self, bucket: &Bucket) -> Result<Option<Arc<Split>>> {
        let fetch = || async { Ok(registry::get(&self.backend, bucket).await?.map(Arc::new)) };
        match self.splits.get(&bucket.id(), fetch()).await? {
            Some(split) if split.is_closing() && self.safeguards.keeps(Safeguard::UncachedClosing) => {
                Box::pin(fetch()).await
            }
            split => Ok(split),
        }
    }

    /// Whether the published generation is another than in `split`, whose copies may then have been removed.
    pub async fn is_outdated(&self, bucket: &Bucket, split: &Split) -> Result<bool> {
        let present = registry::get(&self.backend, bucket).await?;
        self.forget(bucket);
        Ok(present.is_none_or(|present| present.published_generation() != split.published_generation()))
    }

    /// Spares this process the wait for a change of the bucket's register. A fetch in flight may still miss it.
    pub fn forget(&self, bucket: &Bucket) {
        self.splits.remove(&bucket.id());
    }

    /// For those who lose only speed if they miss a split: the register, if it has a published generation.
    pub async fn published(&self, bucket: &Bucket) -> Result<Option<Arc<Split>>> {
        if !self.filter.read().buckets.contains(bucket.hash()) {
            return Ok(None);
        }
        Ok(Box::pin(self.split(bucket)).await?.filter(|split| split.published.is_some()))
    }

    /// Makes this process see the registry's changes at once.
    pub fn invalidate(&self) {
        self.splits.invalidate();
    }

    /// Makes the bucket known: to this process at once, and through the log, unless it is there, to the others.
    pub async fn announce(&self, bucket: &Bucket, logged: bool) -> Result<()> {
        if !logged {
            let _guard = self.appending.lock().await;
            self.log.append(bucket, &mut |logged, _| self.learn(logged.hash)).await?;
        }
        self.learn(bucket.hash());
        self.invalidate();
        Ok(())
    }

    pub async fn bar_first_release(&self) -> Result<()> {
        let _guard = self.appending.lock().await;
        self.log.bar_first_release(&mut |logged, _| self.learn(logged.hash)).await
    }

    pub async fn refresh_forever(&self) {
        while !self.backend.store.is_exclusive() {
            self.backend.env.sleep(VALIDITY / 4).await;
            if let Err(error) = self.refresh().await {
                tracing::warn!(%error, "could not read the split log; writes ask the registry meanwhile");
            }
        }
    }

    async fn refresh(&self) -> Result<()> {
        let began = self.backend.env.instant();
        self.log.read(&mut |logged, _| self.learn(logged.hash)).await?;
        let mut filter = self.filter.write();
        filter.refreshed = filter.refreshed.max(began);
        Ok(())
    }

    fn learn(&self, bucket_hash: u64) {
        self.filter.write().buckets.insert(bucket_hash);
    }
}
