//! One register per wide bucket: its generations, its published manifest, and the work under way.
//!
//! Every change is a compare-and-set, so nothing rests on the clocks in it. They only say when to act.

use prost::{Enumeration, Message};
use unskew_base::Result;
use unskew_base::format::Record;
use unskew_catalog::{Backend, Key};

use super::manifest::Manifest;
use super::queue::Reason;
use crate::keys;
use crate::layout::Bucket;
use crate::namespace::retention_changed;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Split {
    #[prost(sint64, tag = "1")]
    pub bucket_end: i64,
    /// The newest generation ever registered, or 0. Writers amend under it for as long as the bucket exists.
    #[prost(uint32, tag = "2")]
    pub generation: u32,
    /// That generation's `upto`. It never decreases.
    #[prost(sint64, tag = "3")]
    pub upto: i64,
    /// The bucket is known to be in the log.
    #[prost(bool, tag = "4")]
    pub logged: bool,
    #[prost(message, optional, tag = "5")]
    pub published: Option<Manifest>,
    #[prost(message, optional, tag = "6")]
    pub run: Option<Run>,
    #[prost(message, optional, tag = "7")]
    pub lease: Option<SplitLease>,
    /// Every attempt that may have something stored.
    #[prost(message, repeated, tag = "8")]
    pub attempts: Vec<Attempt>,
    /// From when to remove what no manifest names.
    #[prost(sint64, optional, tag = "9")]
    pub cleanup_after: Option<i64>,
    #[prost(enumeration = "Reason", tag = "10")]
    pub reason: i32,
    #[prost(bool, tag = "11")]
    pub paused: bool,
    #[prost(bool, tag = "12")]
    pub dropped: bool,
    #[prost(message, optional, tag = "13")]
    pub failure: Option<Failure>,
    /// The back-off: no further generation before this time, unless an operator or a delete calls for it.
    #[prost(sint64, tag = "14")]
    pub backoff_until: i64,
    #[prost(int64, tag = "15")]
    pub backoff: i64,
    /// When the newest generation entered each phase.
    #[prost(sint64, repeated, tag = "16")]
    pub phase_times: Vec<i64>,
    /// The id of the bucket's tables.
    #[prost(int64, tag = "17")]
    pub group: i64,
    #[prost(sint64, tag = "18")]
    pub epoch: i64,
}

impl Record for Split {
    const NAME: &'static str = "split";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub(crate) enum Phase {
    Waiting = 0,
    Scanning = 1,
    /// Only a node of store version 1 enters it, to make its copies.
    Rescanning = 2,
    Validating = 3,
}

/// The newest generation while it is unpublished, as of its last checkpoint.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Run {
    #[prost(enumeration = "Phase", tag = "1")]
    pub phase: i32,
    #[prost(message, required, tag = "2")]
    pub draft: Manifest,
    /// The sections that have been validated.
    #[prost(uint32, tag = "3")]
    pub done: u32,
    #[prost(double, tag = "4")]
    pub progress: f64,
    /// Whether the sections were copied as they were scanned. If a node of store version 1 began them, they are made anew.
    #[prost(bool, tag = "5")]
    pub has_copies: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct SplitLease {
    /// The id of the attempt that holds it.
    #[prost(int64, tag = "1")]
    pub holder: i64,
    #[prost(int64, tag = "2")]
    pub process: i64,
    #[prost(sint64, tag = "3")]
    pub expires: i64,
}

/// One lease holder's work on a generation. It writes under keys of its own, so one that has lost its lease harms
/// nobody.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Attempt {
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// It writes pieces to the lanes below this number.
    #[prost(uint32, tag = "2")]
    pub lanes: u32,
    /// How many of its pieces and sections were left by the last cleanup.
    #[prost(uint64, optional, tag = "3")]
    pub kept: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Failure {
    #[prost(string, tag = "1")]
    pub error: String,
    #[prost(uint32, tag = "2")]
    pub count: u32,
    #[prost(sint64, tag = "3")]
    pub retry_at: i64,
}

impl Split {
    pub fn new(bucket: &Bucket, reason: Reason) -> Self {
        Self {
            bucket_end: bucket.end,
            group: bucket.group,
            epoch: bucket.epoch(),
            upto: bucket.start,
            reason: reason.into(),
            ..Self::default()
        }
    }

    /// A bucket that retention has dropped may be written again, and is then another.
    pub fn is_of(&self, bucket: &Bucket) -> bool {
        self.epoch == bucket.epoch()
    }

    pub fn published_generation(&self) -> u32 {
        self.published.as_ref().map_or(0, |manifest| manifest.generation)
    }

    pub fn failures(&self) -> u32 {
        self.failure.as_ref().map_or(0, |failure| failure.count)
    }

    /// Gives up the published generation and the one under way, and has their copies removed.
    pub fn withdraw(&mut self, now: i64) {
        self.published = None;
        self.run = None;
        self.lease = None;
        self.cleanup_after = Some(now);
    }
}

pub(crate) fn key(bucket: &Bucket) -> Key {
    keys::split(bucket.namespace.id, &bucket.series, bucket.start)
}

pub(crate) async fn get(backend: &Backend, bucket: &Bucket) -> Result<Option<Split>> {
    Ok(backend.registers.get::<Split>(&key(bucket)).await?.filter(|split| split.is_of(bucket)))
}

/// Changes the bucket's register atomically, creating it for `reason` if it is absent.
pub(crate) async fn update<T>(
    backend: &Backend,
    bucket: &Bucket,
    reason: Reason,
    mut change: impl FnMut(&mut Split) -> Result<T>,
) -> Result<(Split, T)> {
    let change = |split: &mut Option<Split>| {
        if split.take_if(|split| !split.is_of(bucket)).is_some_and(|other| other.epoch > bucket.epoch()) {
            return Err(retention_changed());
        }
        change(split.get_or_insert_with(|| Split::new(bucket, reason)))
    };
    let (split, output) = backend.registers.update(&key(bucket), change).await?;
    Ok((split.unwrap_or_default(), output))
}
