//! What a strategy for storing copies must do, and the keys and stamps that all share.

use async_trait::async_trait;
use bytes::BytesMut;
use unskew_base::Result;
use unskew_block::Block;
use unskew_catalog::Backend;
use unskew_store::{Partition, Reach, Row, Span, Stamp};

use crate::event;
use crate::layout::Bucket;
use crate::namespace::Settings;
use crate::split::manifest::{Piece, Range};

pub(crate) const WRITTEN: Stamp = Stamp(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Missing,
    Damaged,
    /// The copy is whole, and the rows hold something else.
    Different,
}

/// The events of a range, checked against the manifest.
#[derive(Clone)]
pub(crate) enum RangeCopy {
    Block(Block),
    /// Oldest first.
    Rows(Vec<Row>),
}

impl RangeCopy {
    /// The rows that the copy stands for, oldest first.
    pub fn into_rows(self) -> Result<Vec<Row>, FaultKind> {
        match self {
            Self::Rows(rows) => Ok(rows),
            Self::Block(block) => {
                let mut arena = BytesMut::with_capacity(512 << 10);
                let events = block.decode().map_err(|_| FaultKind::Damaged)?;
                Ok(events.iter().map(|event| event::to_row(&event, &mut arena)).collect())
            }
        }
    }
}

pub(crate) type Fetched = Result<RangeCopy, FaultKind>;

/// Where an attempt is about to store its next piece.
pub(crate) struct Destination {
    pub attempt: i64,
    pub lane: i32,
    /// The range's place among those that it copies.
    pub number: i64,
}

/// A way to store the copy of a range.
#[async_trait]
pub(crate) trait Copier: Sync {
    /// Whether a later generation may keep the pieces of untouched ranges.
    fn reuses(&self) -> bool;

    /// Over how many partitions it may spread the copies of one attempt.
    fn most_lanes(&self, settings: &Settings) -> u32;

    /// How much it puts in one partition before it goes on to the next.
    fn lane_bytes(&self, settings: &Settings) -> u64 {
        settings.target_partition_bytes
    }

    /// Stores `rows`, which are oldest first and not empty.
    async fn write(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        destination: Destination,
        rows: Vec<Row>,
    ) -> Result<Piece>;

    /// Reads the copies of `ranges`, which are oldest first and have pieces. Also returns the number of queries.
    async fn read(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        ranges: &[&Range],
        reach: Reach,
    ) -> Result<(Vec<Fetched>, u32)>;

    /// What must stay in the piece's partition while a manifest names it.
    fn footprint(&self, range: &Range, piece: &Piece) -> Span;
}

pub(super) fn partition(bucket: &Bucket, attempt: i64, lane: i32) -> Partition {
    Partition::new(bucket.series.clone(), attempt, lane)
}

/// The positions of the blocks or sections from `first` to `last`.
pub(crate) fn numbered(first: i64, last: i64) -> Span {
    Span::times(first, last + 1)
}
