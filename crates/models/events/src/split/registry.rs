//! One register per wide bucket: its generations, its published manifest, and the work under way.
//!
//! Every change is a compare-and-set, so nothing rests on the clocks in it. They only say when to act.

use std::sync::Arc;

use prost::{Enumeration, Message};
use unskew_base::format::Record;
use unskew_base::{Error, Result};
use unskew_catalog::{Backend, Key};
use unskew_store::{Position, Span};

use super::manifest::Manifest;
use super::queue::Reason;
use super::sealing::{Purpose, Upload};
use crate::keys;
use crate::layout::Bucket;
use crate::namespace::{Namespace, retention_changed};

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
    /// This and the rest are for [sealing](super::sealing).
    #[prost(uint32, tag = "19")]
    pub row_epoch: u32,
    /// The partitions of earlier row epochs have been deleted.
    #[prost(uint32, tag = "20")]
    pub oldest_row_epoch: u32,
    /// About when its rest began.
    #[prost(sint64, optional, tag = "21")]
    pub changed_at: Option<i64>,
    /// The newest generation under which a change was noted.
    #[prost(uint32, tag = "22")]
    pub changed_under: u32,
    /// Sealed events have lost their stamps, which were all before this time.
    #[prost(sint64, tag = "23")]
    pub sealed_at: i64,
    /// An operator has asked for its rows.
    #[prost(bool, tag = "24")]
    pub keeps_rows: bool,
    /// The import that filled it, while repeating that would change nothing.
    #[prost(message, optional, tag = "25")]
    pub imported: Option<Upload>,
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
    #[prost(enumeration = "Purpose", tag = "6")]
    pub purpose: i32,
    /// Of an import, which takes no lease.
    #[prost(message, optional, tag = "7")]
    pub upload: Option<Upload>,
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

    /// Gives up the published generation and the one under way, and has their copies removed. Nothing may be sealed.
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

/// Notes a change where the register must know of it, and returns the register as it is then.
pub(crate) async fn note_change(
    backend: &Backend,
    bucket: &Bucket,
    is_backfill: bool,
) -> Result<Option<Split>> {
    let note = |split: &mut Option<Split>| {
        let now = backend.env.now();
        let is_due = |split: &&mut Split| {
            split.is_of(bucket) && split.must_note_change(&bucket.namespace.settings, is_backfill, now)
        };
        split.iter_mut().filter(is_due).for_each(|split| split.note_change(is_backfill, now));
        Ok(())
    };
    Ok(backend.registers.update(&key(bucket), note).await?.0.filter(|split| split.is_of(bucket)))
}

/// Every register of a namespace, a page in memory at a time.
pub(crate) struct Walk<'a> {
    backend: &'a Backend,
    namespace_id: i64,
    lane: i32,
    unread: Span,
    page: std::vec::IntoIter<(Position, Split)>,
}

impl<'a> Walk<'a> {
    const PAGE: usize = 100;

    pub fn new(backend: &'a Backend, namespace: &Namespace) -> Self {
        Self { backend, namespace_id: namespace.id, lane: 0, unread: Span::ALL, page: Default::default() }
    }

    /// A series, the start of a bucket, and its register.
    pub async fn next(&mut self) -> Result<Option<(Arc<str>, i64, Split)>> {
        while self.page.len() == 0 && self.lane < keys::REGISTRY_LANES {
            let partition = keys::registry(self.namespace_id, self.lane);
            let page = self.backend.registers.list(partition, self.unread.clone(), Self::PAGE).await?;
            match page.get(Self::PAGE - 1) {
                Some((last, _)) => self.unread.start = last.successor(),
                None => (self.lane, self.unread) = (self.lane + 1, Span::ALL),
            }
            self.page = page.into_iter();
        }
        let Some((position, split)) = self.page.next() else { return Ok(None) };
        Ok(Some((str::from_utf8(&position.id).map_err(Error::damaged)?.into(), position.time, split)))
    }
}
