//! Writes the chunks of a part to the target, many at once, and reports them in the order in which they were read.
//!
//! What follows the last report may be written again by the next run. Rows then tie with themselves, and registers
//! are set only where they are absent.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use unskew_base::Result;
use unskew_store::{Cas, Expect, MAX_PICKS, Partition, Position, Row, Shape, StoreError, Swap, Table};

use crate::batch::fitting;
use crate::copy::calls::{StoreRetries, retry, spawn};
use crate::copy::plan::{Part, StampedRows};
use crate::copy::walk::{Chunk, Cursor, RowCount, Walker};

/// A conditional batch is one mutation, which passes through Paxos whole.
const SWAP_BYTES: usize = 256 << 10;
/// For each batch of chunks.
const CONCURRENT_STAMP_READS: usize = 4;

/// Everything up to `cursor` is in the target.
pub(super) struct Step {
    pub cursor: Cursor,
    /// Since the last step.
    pub rows: usize,
}

pub(super) fn steps(
    source: &Walker,
    target: &Walker,
    part: &Part,
    from: Option<Cursor>,
) -> BoxStream<'static, Result<Step>> {
    // Each partition of registers takes a call of its own, so gathering them would only put them in a line.
    let most_rows = if part.to.table.shape == Shape::Registers { 1 } else { source.chunk_rows() };
    let batches = stream::try_unfold(source.chunks(&part.from, from).fuse(), move |mut chunks| async move {
        let mut batch = Vec::new();
        let mut count = RowCount::default();
        while !count.reaches(most_rows)
            && batch.len() < most_rows
            && let Some(chunk) = chunks.try_next().await?
        {
            count.add(&chunk.rows);
            batch.push(chunk);
        }
        let step = batch.last().map(|last| Step { cursor: last.cursor(), rows: count.rows });
        Ok(step.map(|step| ((batch, step), chunks)))
    });
    let route = (source.clone(), target.clone(), part.clone());
    let store = move |(batch, step)| {
        let (source, target, part) = route.clone();
        spawn(async move {
            let stamped = convert(&source, &part, batch).await?;
            store(&target, &part.to.table, stamped).await.map(|()| step)
        })
    };
    batches.map_ok(store).try_buffered(source.parallel).boxed()
}

async fn convert(source: &Walker, part: &Part, batch: Vec<Chunk>) -> Result<StampedRows> {
    let reads: Vec<_> = batch.iter().map(|chunk| backfills(source, part, chunk)).collect();
    let backfills: Vec<_> = stream::iter(reads).buffered(CONCURRENT_STAMP_READS).try_collect().await?;
    let mut stamped = StampedRows::new();
    for (chunk, backfills) in batch.into_iter().zip(backfills) {
        part.convert(chunk, &backfills, &mut stamped)?;
    }
    Ok(stamped)
}

/// The rows of `chunk` that a backfill wrote.
async fn backfills(source: &Walker, part: &Part, chunk: &Chunk) -> Result<BTreeSet<Position>> {
    let mut backfills = BTreeSet::new();
    if !part.has_backfills(&chunk.partition) {
        return Ok(backfills);
    }
    for rows in chunk.rows.chunks(MAX_PICKS) {
        let positions: Vec<_> = rows.iter().map(|row| row.position.clone()).collect();
        let read = || source.store.stamps(&part.from.table, &chunk.partition, &positions);
        let stamps = retry(&source.env, read).await?;
        backfills.extend(stamps.into_iter().filter(|(_, stamp)| stamp.is_backfill()).map(|(at, _)| at));
    }
    Ok(backfills)
}

async fn store(target: &Walker, table: &Table, stamped: StampedRows) -> Result<()> {
    for (stamp, groups) in stamped {
        if table.shape != Shape::Registers {
            retry(&target.env, || target.store.write(table, stamp, groups.clone())).await?;
            continue;
        }
        for (partition, mut rows) in groups {
            while !rows.is_empty() {
                let later = rows.split_off(fitting(rows.iter().take(MAX_PICKS).map(Row::size), SWAP_BYTES));
                insert(target, table, &partition, std::mem::replace(&mut rows, later)).await?;
            }
        }
    }
    Ok(())
}

async fn insert(target: &Walker, table: &Table, partition: &Partition, mut rows: Vec<Row>) -> Result<()> {
    let swap = |row: &Row| Swap {
        position: row.position.clone(),
        expected: Expect::Absent,
        value: Some(row.value.clone()),
    };
    let Walker { store, env, .. } = target;
    let mut retries = StoreRetries::new(env);
    while !rows.is_empty()
        && retry(env, || store.swap(table, partition, rows.iter().map(swap).collect())).await?
            == Cas::Conflict
    {
        let positions: Vec<_> = rows.iter().map(|row| row.position.clone()).collect();
        let held = retry(env, || store.pick(table, partition, &positions)).await?;
        if held.is_empty() {
            let unseen = StoreError::Unavailable("it refuses to set registers that it does not show".into());
            retries.after(unseen).await?;
        }
        rows.retain(|row| held.iter().all(|held| held.position != row.position));
    }
    Ok(())
}
