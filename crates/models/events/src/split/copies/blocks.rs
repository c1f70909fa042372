//! The default strategy: each range becomes one compressed, column-wise block in one row.

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_block::{Block, BlockBuilder, Effort};
use unskew_catalog::Backend;
use unskew_store::{Order, Position, Query, Reach, Row, Span};

use super::copier::{Copier, Destination, FaultKind, Fetched, RangeCopy, WRITTEN, numbered, partition};
use crate::event::{Event, RowEvent};
use crate::layout::Bucket;
use crate::namespace::Settings;
use crate::split::manifest::{Piece, Range};

const MAX_LANES: u32 = 4_096;
/// A read crosses from one partition to the next at the cost of one query, so they may as well be small.
const LANE_BYTES: u64 = 4 << 20;
const CONCURRENT_QUERIES: usize = 8;

pub(super) struct Blocks;

#[async_trait]
impl Copier for Blocks {
    fn reuses(&self) -> bool {
        true
    }

    fn most_lanes(&self, _: &Settings) -> u32 {
        MAX_LANES
    }

    fn lane_bytes(&self, settings: &Settings) -> u64 {
        settings.target_partition_bytes.min(LANE_BYTES)
    }

    async fn write(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        destination: Destination,
        rows: Vec<Row>,
    ) -> Result<Piece> {
        let block = backend.env.compute(move || pack(&rows)).await?;
        let Destination { attempt, lane, number } = destination;
        let row = Row { position: Position::at(number), value: block.bytes().clone() };
        backend
            .store
            .write(&bucket.splits_table(), WRITTEN, vec![(partition(bucket, attempt, lane), vec![row])])
            .await?;
        Ok(Piece { attempt, lane, number, bytes: block.bytes().len() as u64, checksum: block.checksum() })
    }

    async fn read(
        &self,
        backend: &Backend,
        bucket: &Bucket,
        ranges: &[&Range],
        reach: Reach,
    ) -> Result<(Vec<Fetched>, u32)> {
        let pieces: Vec<_> = ranges.iter().map(|range| range.piece.unwrap_or_default()).collect();
        let adjacent =
            |a: &Piece, b: &Piece| (a.attempt, a.lane, a.number + 1) == (b.attempt, b.lane, b.number);
        let runs: Vec<_> =
            pieces.chunk_by(adjacent).map(|run| read_run(backend, bucket, run, reach)).collect();
        let queries = runs.len() as u32;
        Ok((stream::iter(runs).buffered(CONCURRENT_QUERIES).try_concat().await?, queries))
    }

    fn footprint(&self, _: &Range, piece: &Piece) -> Span {
        numbered(piece.number, piece.number)
    }
}

fn pack(rows: &[Row]) -> Result<Block> {
    let mut builder = BlockBuilder::new();
    for row in rows {
        let event = RowEvent::parse(row)?;
        builder.push(event.time(), event.id(), event.items(), event.payload());
    }
    Ok(builder.finish(Effort::Store))
}

/// Reads blocks that lie side by side in one partition, with one query.
async fn read_run(backend: &Backend, bucket: &Bucket, run: &[Piece], reach: Reach) -> Result<Vec<Fetched>> {
    let first = run[0];
    let last = run[run.len() - 1];
    let query = Query::new(&bucket.splits_table(), partition(bucket, first.attempt, first.lane));
    let query = Query {
        span: numbered(first.number, last.number),
        order: Order::Descending,
        rows: run.len() + 1,
        reach,
        ..query
    };
    let rows = backend.scan(query).collect().await?;
    let open = |piece: &Piece| {
        let row =
            rows.iter().find(|row| row.position == Position::at(piece.number)).ok_or(FaultKind::Missing)?;
        let block = Block::parse(row.value.clone()).ok().filter(|block| block.checksum() == piece.checksum);
        block.map(RangeCopy::Block).ok_or(FaultKind::Damaged)
    };
    Ok(run.iter().map(open).collect())
}

/// The block in memory of its own, so that a cache does not keep the whole reply that it came in.
pub(super) fn detached(block: &Block) -> Option<Block> {
    Block::parse(Bytes::copy_from_slice(block.bytes())).ok()
}
