//! The durable list of buckets that need a splitter's attention, one entry each.
//!
//! An entry holds wishes of the form "publish a generation newer than g". A wish is met by the state of the registry
//! alone, so making one twice, or late, never causes a second split. A worker removes an entry only if it is unchanged
//! since it found nothing left to do.

mod request;
mod stored;
#[cfg(test)]
mod tests;

use quick_cache::sync::Cache;
use tokio::sync::Notify;
use unskew_base::Result;
use unskew_catalog::Backend;

use crate::layout::{Bucket, BucketId};

pub(crate) use self::request::{Reason, Request, Want, Wish};
pub(crate) use self::stored::{adopt_forever, carry_requests};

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
    pub async fn ask(&self, bucket: &Bucket, newer_than: u32, want: Want, reason: Reason) -> Result<()> {
        let (Want::From(at) | Want::By(at)) = want;
        let purge = (reason == Reason::Deletes).then(|| (bucket.id(), newer_than));
        if purge.as_ref().and_then(|purge| self.purges.get(purge)).is_some_and(|asked| asked <= at) {
            return Ok(());
        }
        let wish = Wish { newer_than, at, urgent: matches!(want, Want::By(_)), reason: reason.into() };
        self.upsert(bucket, |request| request.add(wish)).await?;
        if let Some(purge) = purge {
            self.purges.insert(purge, at);
        }
        Ok(())
    }

    /// Has the workers look at the bucket's register again.
    pub async fn nudge(&self, bucket: &Bucket) -> Result<()> {
        self.upsert(bucket, |request| request.nudges += 1).await
    }

    async fn upsert(&self, bucket: &Bucket, change: impl Fn(&mut Request)) -> Result<()> {
        let new = Request::new(bucket, self.backend.env.random() >> 32);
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
    pub async fn list(&self, namespace_id: Option<i64>) -> Result<Vec<Request>> {
        stored::list(&self.backend, namespace_id).await
    }

    pub async fn keep_wishes(&self, request: &Request, keep: impl Fn(&Wish) -> bool) -> Result<()> {
        let prune = |held: &mut Option<Request>| held.iter_mut().for_each(|held| held.wishes.retain(&keep));
        stored::update(&self.backend, request, prune).await
    }

    pub async fn remove_if_unchanged(&self, request: &Request) -> Result<()> {
        stored::update(&self.backend, request, |held| drop(held.take_if(|held| held == request))).await
    }
}
