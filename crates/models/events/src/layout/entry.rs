//! A bucket's entry in the directory.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use unskew_base::Result;
use unskew_base::format::Record;
use unskew_store::{Position, Row, Stamp};

use super::bucket::{Bucket, SizeClass};
use crate::namespace::Namespace;

/// The values of `progress`. Of two entries with one stamp the greater value stays, so it only ever rises.
const LISTED: u32 = 1;
const SETTLED: u32 = 2;

#[derive(Clone, Copy, PartialEq, Message)]
struct Stored {
    #[prost(sint64, tag = "1")]
    end: i64,
    #[prost(uint32, tag = "2")]
    lanes: u32,
    #[prost(int64, tag = "3")]
    group: i64,
    #[prost(uint32, tag = "4")]
    class: u32,
    #[prost(sint64, tag = "5")]
    epoch: i64,
    /// A node of store version 1 leaves it out.
    #[prost(uint32, tag = "6")]
    progress: u32,
}

impl Record for Stored {
    const NAME: &'static str = "directory entry";
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub start: i64,
    stored: Stored,
}

impl Entry {
    pub fn parse(row: &Row) -> Result<Self> {
        Ok(Self { start: row.position.time, stored: Stored::from_bytes(&row.value)? })
    }

    pub fn of(bucket: &Bucket) -> Self {
        let Bucket { start, end, lanes, group, class, .. } = *bucket;
        Self {
            start,
            stored: Stored { end, lanes, group, class: class.0, epoch: bucket.epoch(), progress: LISTED },
        }
    }

    pub fn end(&self) -> i64 {
        self.stored.end
    }

    pub fn group(&self) -> i64 {
        self.stored.group
    }

    /// Whether no node can take an earlier bucket for the newest: those are marked, or this one was there before any
    /// node remembered one.
    pub fn is_settled(&self) -> bool {
        self.stored.progress != LISTED
    }

    pub fn settled(self) -> Self {
        Self { stored: Stored { progress: SETTLED, ..self.stored }, ..self }
    }

    /// `None` for an entry of another epoch.
    pub fn bucket(&self, namespace: &Arc<Namespace>, series: &Arc<str>) -> Option<Bucket> {
        let Stored { end, lanes, group, class, epoch, .. } = self.stored;
        (namespace.epoch_at(self.start) == epoch).then(|| {
            let (namespace, series) = (namespace.clone(), series.clone());
            Bucket {
                namespace,
                series,
                start: self.start,
                end,
                lanes,
                group,
                class: SizeClass(class),
                row_epoch: 0,
            }
        })
    }

    /// Whether retention has closed its bucket. One of a later epoch than `namespace` knows has not been.
    pub fn is_gone_in(&self, namespace: &Namespace) -> bool {
        let present = namespace.epoch_at(self.start);
        self.stored.epoch < present || self.stored.epoch == present && self.stored.end <= namespace.floor
    }

    /// The class is the stamp, so the largest one stays, whichever is written last. The epoch lifts it above the deletion
    /// of the entries before it.
    pub fn stamp(&self) -> Stamp {
        Stamp(self.stored.epoch + 1 + i64::from(self.stored.class))
    }

    pub fn row(&self) -> Row {
        Row { position: Position::at(self.start), value: self.stored.to_bytes() }
    }
}

/// An entry as a copy of the namespace holds it, and its stamp.
pub(crate) fn relocate_entry(value: &[u8], salt: i64) -> Result<(Bytes, Stamp)> {
    let stored = Stored::from_bytes(value)?;
    let entry = Entry { start: 0, stored: Stored { group: stored.group ^ salt, ..stored } };
    Ok((entry.stored.to_bytes(), entry.stamp()))
}
