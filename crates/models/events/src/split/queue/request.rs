//! An entry of the queue: a bucket, and why and when it needs a generation.

use prost::{Enumeration, Message};
use unskew_base::format::Record;
use unskew_catalog::Key;

use crate::keys;
use crate::layout::Bucket;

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
    Seal = 8,
    Unseal = 9,
    Imported = 10,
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
            Self::Seal => "it has had no change for sealAfter",
            Self::Unseal => "an operator asked for its rows",
            Self::Imported => "an import found it wide",
            Self::Operator => "an operator asked",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    /// From this time on, once the bucket's back-off is over.
    From(i64),
    /// At this time, whatever the back-off.
    By(i64),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Trigger {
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
pub(crate) struct SplitRequest {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(int64, tag = "2")]
    pub namespace_id: i64,
    #[prost(string, tag = "3")]
    pub series: String,
    #[prost(sint64, tag = "4")]
    pub bucket_start: i64,
    #[prost(message, repeated, tag = "5")]
    pub triggers: Vec<Trigger>,
    /// Raised to tell the workers that the bucket's register has changed. It starts at random, so that an entry is
    /// never taken for an earlier one of its bucket.
    #[prost(uint64, tag = "6")]
    pub touches: u64,
}

impl Record for SplitRequest {
    const NAME: &'static str = "split request";
}

impl SplitRequest {
    pub(super) fn new(bucket: &Bucket, touches: u64) -> Self {
        let namespace = bucket.namespace.name.clone();
        let namespace_id = bucket.namespace.id;
        Self {
            namespace,
            namespace_id,
            series: bucket.series.to_string(),
            bucket_start: bucket.start,
            triggers: Vec::new(),
            touches,
        }
    }

    pub fn key(&self) -> Key {
        keys::request(self.namespace_id, &self.series, self.bucket_start)
    }

    /// The triggers that generation `published` does not meet.
    pub fn unmet(&self, published: u32) -> impl Iterator<Item = &Trigger> {
        self.triggers.iter().filter(move |trigger| trigger.newer_than >= published)
    }

    pub(super) fn add(&mut self, new: Trigger) {
        let alike = |old: &&mut Trigger| {
            (old.newer_than, old.urgent, old.reason) == (new.newer_than, new.urgent, new.reason)
        };
        match self.triggers.iter_mut().find(alike) {
            Some(old) => old.at = old.at.min(new.at),
            None => self.triggers.push(new),
        }
    }
}
