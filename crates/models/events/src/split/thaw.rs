//! Thawing writes the events of a sealed range back as rows.
//!
//! They get the stamps of a copy, which lose to every later change. So a range may be thawed by several nodes at once, or
//! after a change. Only a tombstone that the store has forgotten would not win, and by then the amendment that follows
//! the thaw keeps everyone from thawing the range again.
//!
//! A later backfill replaces an earlier one, but no ordinary write. So a sealed range knows which of its events are backfills.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{MAX_PICKS, Order, Reach, Row, Stamp};

use super::copies::stored_rows;
use super::manifest::Range;
use super::sealing::lost;
use crate::layout::{Bucket, RowScan};
use crate::namespace::Strategy;

const CONCURRENT_QUERIES: usize = 4;

/// `bucket` is in its present row epoch.
pub(crate) async fn thaw(backend: &Backend, bucket: &Bucket, range: &Range) -> Result<()> {
    let rows = stored_rows(backend, bucket, Strategy::Blocks, range, Reach::Local).await?;
    let rows = rows.map_err(|fault| lost(bucket, &range.span(), fault))?;
    let mut by_kind = [(Stamp::COPIED, Vec::new()), (Stamp::COPIED_BACKFILL, Vec::new())];
    for (index, row) in rows.into_iter().enumerate() {
        let is_backfill = range.backfills.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
        by_kind[usize::from(is_backfill)].1.push(row);
    }
    for (stamp, rows) in by_kind.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        backend.store.write(&bucket.rows_table(), stamp, bucket.by_lane(rows, |row| &row.position)).await?;
    }
    // No data centre may get the amendment before the rows. Such a read brings them to each.
    if !backend.store.sees_every_change() {
        let mut scan = RowScan::new(backend, bucket, range.span(), Order::Descending, Reach::Everywhere);
        while !scan.is_done() {
            scan.next(usize::MAX).await?;
        }
    }
    Ok(())
}

/// [`Range::backfills`] for `rows`, by the stamps that they are stored with.
pub(crate) async fn backfills_among(backend: &Backend, bucket: &Bucket, rows: &[Row]) -> Result<Bytes> {
    let table = bucket.rows_table();
    let lanes = bucket.by_lane(rows.iter().map(|row| row.position.clone()).collect(), |position| position);
    let mut reads = Vec::new();
    for (partition, positions) in &lanes {
        reads.extend(positions.chunks(MAX_PICKS).map(|picks| backend.store.stamps(&table, partition, picks)));
    }
    let stamps = stream::iter(reads).buffer_unordered(CONCURRENT_QUERIES).try_concat().await?;
    let backfills: BTreeSet<_> =
        stamps.into_iter().filter(|(_, stamp)| stamp.is_backfill()).map(|(position, _)| position).collect();
    Ok(backfill_bits(rows, |row| backfills.contains(&row.position)))
}

pub(crate) fn backfill_bits(rows: &[Row], is_backfill: impl Fn(&Row) -> bool) -> Bytes {
    let byte = |rows: &[Row]| rows.iter().rfold(0, |byte, row| byte << 1 | u8::from(is_backfill(row)));
    let mut bits: Vec<u8> = rows.chunks(8).map(byte).collect();
    while bits.pop_if(|last| *last == 0).is_some() {}
    bits.into()
}
