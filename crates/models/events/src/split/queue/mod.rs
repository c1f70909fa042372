//! The durable list of buckets that need a splitter's attention, one entry each.
//!
//! An entry holds triggers of the form "publish a generation newer than g". A trigger is met by the state of the
//! registry alone, so making one twice, or late, never causes a second split. A worker removes an entry only if it is
//! unchanged since it found nothing left to do.

mod request;
mod stored;
#[cfg(test)]
mod tests;

use quick_cache::sync::Cache;
use tokio::sync::Notify;
use unskew_base::Result;
use unskew_catalog::Backend;

use crate::layout::{Bucket, BucketId};

pub(crate) use self::request::{Due, Reason, SplitRequest, Trigger};
pub(crate) use self::stored::{copy_requests, migrate_forever};

pub(crate) struct Queue {
    backend: Backend,
    /// The earliest purge that this process has asked for, by bucket and generation.
    purges: Cache<(BucketId, u32), i64>,
    changed: Notify,
}

impl Queue {
    pub fn new(backend: Backend) -> Self {
        Self { backend, purges: Cache::new(8_192), changed: Notify::new() }
    }

    /// Asks for a generation of `bucket` newer than `newer_than`.
    pub async fn ask(&self, bucket: &Bucket, newer_than: u32, due: Due, reason: Reason) -> Result<()> {
        let (Due::From(at) | Due::By(at)) = due;
        let purge = (reason == Reason::Deletes).then(|| (bucket.id(), newer_than));
        if purge.as_ref().and_then(|purge| self.purges.get(purge)).is_some_and(|asked| asked <= at) {
            return Ok(());
        }
        let trigger = Trigger { newer_than, at, urgent: matches!(due, Due::By(_)), reason: reason.into() };
        self.upsert(bucket, |request| request.add(trigger)).await?;
        if let Some(purge) = purge {
            self.purges.insert(purge, at);
        }
        Ok(())
    }

    /// Has the workers look at the bucket's register again.
    pub async fn touch(&self, bucket: &Bucket) -> Result<()> {
        self.upsert(bucket, |request| request.touches += 1).await
    }

    async fn upsert(&self, bucket: &Bucket, change: impl Fn(&mut SplitRequest)) -> Result<()> {
        let new = SplitRequest::new(bucket, self.backend.env.random() >> 32);
        stored::update(&self.backend, &new, |request| change(request.get_or_insert_with(|| new.clone())))
            .await?;
        self.changed.notify_one();
        Ok(())
    }

    /// Ends once this process has changed an entry.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// The entries of one namespace, or of all.
    pub async fn list(&self, namespace_id: Option<i64>) -> Result<Vec<SplitRequest>> {
        stored::list(&self.backend, namespace_id).await
    }

    pub async fn retain_triggers(
        &self,
        request: &SplitRequest,
        keep: impl Fn(&Trigger) -> bool,
    ) -> Result<()> {
        let prune = |stored: &mut Option<SplitRequest>| {
            stored.iter_mut().for_each(|stored| stored.triggers.retain(&keep))
        };
        stored::update(&self.backend, request, prune).await
    }

    pub async fn remove_if_unchanged(&self, request: &SplitRequest) -> Result<()> {
        stored::update(&self.backend, request, |stored| drop(stored.take_if(|stored| stored == request)))
            .await
    }
}
