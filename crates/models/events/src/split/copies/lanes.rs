//! The strategy for those who read the tables with other tools: ranges are spread, as plain rows, over up to
//! `maxLanes` partitions. A range lies in one of them, so a read asks only those that it crosses.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Order, Query, Reach, Row, Span};

use super::copier::{Copier, Destination, FaultKind, Fetched, RangeCopy, WRITTEN, partition};
use crate::layout::Bucket;
use crate::namespace::Settings;
use crate::split::manifest::{Digest, Piece, Range};

const CONCURRENT_QUERIES: usize = 4;

pub(super) struct Lanes;

#[async_trait]
impl Copier for Lanes {
    /// Each generation is whole in partitions of its own, which is what an outside reader can follow.
    fn reuses(&self) -> bool {
        false
    }

    fn most_lanes(&self, settings: &Settings) -> u32 {
        settings.max_lanes
    }

    async fn write(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        destination: Destination,
        rows: Vec<Row>,
    ) -> Result<Piece> {
        let Destination { attempt, lane, number } = destination;
        let Digest { bytes, checksum, .. } = Digest::of(&rows);
        backend
            .store
            .write(&bucket.splits_table(), WRITTEN, vec![(partition(bucket, attempt, lane), rows)])
            .await?;
        Ok(Piece { attempt, lane, number, bytes, checksum })
    }

    async fn read(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        ranges: &[&Range],
        reach: Reach,
    ) -> Result<(Vec<Fetched>, u32)> {
        let reads: Vec<_> = ranges.iter().map(|range| read_range(backend, bucket, range, reach)).collect();
        Ok((stream::iter(reads).buffered(CONCURRENT_QUERIES).try_collect().await?, ranges.len() as u32))
    }

    /// A lane is written in order, so only what follows its last named range can be left over.
    fn footprint(&self, range: &Range, _: &Piece) -> Span {
        Span { end: range.span().end, ..Span::ALL }
    }
}

/// A range is read whole, because only its checksum can tell that no row is lost.
async fn read_range(backend: &Backend, bucket: &Bucket, range: &Range, reach: Reach) -> Result<Fetched> {
    let piece = range.piece.unwrap_or_default();
    let query = Query::new(&bucket.splits_table(), partition(bucket, piece.attempt, piece.lane));
    let query = Query {
        span: range.span(),
        order: Order::Descending,
        rows: range.digest.events as usize + 1,
        reach,
        ..query
    };
    let mut rows = backend.scan(query).collect().await?;
    rows.reverse();
    Ok(match Digest::of(&rows) {
        digest if digest == range.digest => Ok(RangeCopy::Rows(rows)),
        digest if digest.events == 0 => Err(FaultKind::Missing),
        _ => Err(FaultKind::Damaged),
    })
}
