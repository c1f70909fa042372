//! The durable list of buckets that need a splitter's attention, one entry each.
//!
//! An entry holds wishes of the form "publish a generation newer than g". A wish is met by the state of the registry
//! alone, so making one twice, or late, never causes a second split. A worker removes an entry only if it is unchanged
//! since it found nothing left to do.

mod stored;
#[cfg(test)]
mod tests;

use prost::{Enumeration, Message};
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use unskew_base::Result;
use unskew_base::format::Record;
use unskew_catalog::Key;

pub(crate) use self::stored::{adopt_forever, carry_requests};
use crate::keys;
use crate::layout::{Bucket, BucketId};
use crate::node::Backend;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum Reason {
    Wide = 0,
    Tombstones = 1,
    Slow = 2,
    Changed = 3,
    Deletes = 4,
    Fault = 5,
    Operator = 6,
    Reported = 7,
}

impl Reason {
    pub fn text(self) -> &'static str {
        match self {
            Self::Wide => "reads found it wide",
            Self::Tombstones => "a read failed on deleted rows",
            Self::Slow => "reads were slow for what they returned",
            Self::Changed => "its live tail or its amended share grew",
            Self::Deletes => "deleted events must leave its copies",
            Self::Fault => "a copy was missing, damaged or out of date",
            Self::Reported => "a message reported it wide",
            Self::Operator => "an operator asked",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Want {
    /// From this time on, once the bucket's back-off is over.
    From(i64),
    /// At this time, whatever the back-off.
    By(i64),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Wish {
    #[prost(uint32, tag = "1")]
    pub newer_than: u32,
    #[prost(sint64, tag = "2")]
    pub at: i64,
    #[prost(bool, tag = "3")]
    pub urgent: bool,
    #[prost(enumeration = "Reason", tag = "4")]
    pub reason: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(int64, tag = "2")]
    pub namespace_id: i64,
    #[prost(string, tag = "3")]
    pub series: String,
    #[prost(sint64, tag = "4")]
    pub bucket_start: i64,
    #[prost(message, repeated, tag = "5")]
    pub wishes: Vec<Wish>,
    /// Raised to tell the workers that the bucket's register has changed. It starts at random, so that an entry is
    /// never taken for an earlier one of its bucket.
    #[prost(uint64, tag = "6")]
    pub nudges: u64,
}

impl Record for Request {
    const NAME: &'static str = "split request";
}

impl Request {
    fn new(bucket: &Bucket, nudges: u64) -> Self {
        let namespace = bucket.namespace.name.clone();
        let namespace_id = bucket.namespace.id;
        Self {
            namespace,
            namespace_id,
            series: bucket.series.to_string(),
            bucket_start: bucket.start,
            wishes: Vec::new(),
            nudges,
        }
    }

    pub fn key(&self) -> Key {
        keys::request(self.namespace_id, &self.series, self.bucket_start)
    }

    /// The wishes that generation `published` does not meet.
    pub fn unmet(&self, published: u32) -> impl Iterator<Item = &Wish> {
        self.wishes.iter().filter(move |wish| wish.newer_than >= published)
    }

    fn add(&mut self, new: Wish) {
        let alike = |old: &&mut Wish| {
            (old.newer_than, old.urgent, old.reason) == (new.newer_than, new.urgent, new.reason)
        };
        match self.wishes.iter_mut().find(alike) {
            Some(old) => old.at = old.at.min(new.at),
            None => self.wishes.push(new),
        }
    }
}

pub(crate) struct Queue {
    backend: Backend,
    /// The earliest purge that this process has asked for, by bucket and generation.
    purges: Cache<(BucketId, u32), i64>,
    pub(super) changed: Notify,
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

    /// The entries of one namespace, or of all.
    pub(super) async fn list(&self, namespace_id: Option<i64>) -> Result<Vec<Request>> {
        stored::list(&self.backend, namespace_id).await
    }

    pub(super) async fn keep_wishes(&self, request: &Request, keep: impl Fn(&Wish) -> bool) -> Result<()> {
        let prune = |held: &mut Option<Request>| held.iter_mut().for_each(|held| held.wishes.retain(&keep));
        stored::update(&self.backend, request, prune).await
    }

    pub(super) async fn remove_if_unchanged(&self, request: &Request) -> Result<()> {
        stored::update(&self.backend, request, |held| drop(held.take_if(|held| held == request))).await
    }
}
