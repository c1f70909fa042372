//! Writes the pieces of a part to the target, many at once, and reports them in the order in which they were read.
//!
//! What follows the last report may be written again by the next run. Rows then tie with themselves, and registers
//! are set only where they are absent.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use unskew_base::Result;
use unskew_store::{Cas, Expect, MAX_PICKS, Partition, Row, Shape, StoreError, Swap, Table};

use crate::plan::{Load, Part};
use crate::walk::{Cursor, Fill, Piece, Walker};
use crate::work::{Patience, retry, spawn};

/// A conditional batch is one mutation, which passes through Paxos whole.
const SWAP_BYTES: usize = 256 << 10;

/// Everything up to `cursor` is in the target.
pub(crate) struct Step {
    pub cursor: Cursor,
    /// Since the last step.
    pub rows: usize,
}

pub(crate) fn steps(
    source: &Walker,
    target: &Walker,
    part: &Part,
    from: Option<Cursor>,
) -> BoxStream<'static, Result<Step>> {
    // Each partition of registers takes a call of its own, so gathering them would only put them in a line.
    let most_rows = if part.to.table.shape == Shape::Registers { 1 } else { source.piece_rows() };
    let batches = stream::try_unfold(source.pieces(&part.from, from).fuse(), move |mut pieces| async move {
        let (mut batch, mut fill) = (Vec::new(), Fill::default());
        while !fill.reaches(most_rows)
            && batch.len() < most_rows
            && let Some(piece) = pieces.try_next().await?
        {
            fill.add(&piece.rows);
            batch.push(piece);
        }
        let step = batch.last().map(|last| Step { cursor: last.cursor(), rows: fill.rows });
        Ok(step.map(|step| ((batch, step), pieces)))
    });
    let (target, part) = (target.clone(), part.clone());
    let store = move |(batch, step)| {
        let (target, part) = (target.clone(), part.clone());
        spawn(async move { store(&target, &part, batch).await.map(|()| step) })
    };
    batches.map_ok(store).try_buffered(source.parallel).boxed()
}

async fn store(target: &Walker, part: &Part, batch: Vec<Piece>) -> Result<()> {
    let (mut load, table) = (Load::new(), &part.to.table);
    batch.into_iter().try_for_each(|piece| part.carry(piece, &mut load))?;
    for (stamp, groups) in load {
        if table.shape != Shape::Registers {
            retry(&target.env, || target.store.write(table, stamp, groups.clone())).await?;
            continue;
        }
        for (partition, mut rows) in groups {
            while !rows.is_empty() {
                let later = rows.split_off(fitting(&rows));
                insert(target, table, &partition, std::mem::replace(&mut rows, later)).await?;
            }
        }
    }
    Ok(())
}

/// How many of the first rows go into one swap.
fn fitting(rows: &[Row]) -> usize {
    let mut bytes = 0;
    let fits = |row: &&Row| {
        bytes += row.size();
        bytes <= SWAP_BYTES
    };
    rows.iter().take(MAX_PICKS).take_while(fits).count().max(1)
}

async fn insert(target: &Walker, table: &Table, partition: &Partition, mut rows: Vec<Row>) -> Result<()> {
    let swap = |row: &Row| Swap {
        position: row.position.clone(),
        expected: Expect::Absent,
        value: Some(row.value.clone()),
    };
    let (Walker { store, env, .. }, mut patience) = (target, Patience::new(&target.env));
    while !rows.is_empty()
        && retry(env, || store.swap(table, partition, rows.iter().map(swap).collect())).await?
            == Cas::Conflict
    {
        let positions: Vec<_> = rows.iter().map(|row| row.position.clone()).collect();
        let held = retry(env, || store.pick(table, partition, &positions)).await?;
        if held.is_empty() {
            let unseen = StoreError::Unavailable("it refuses to set registers that it does not show".into());
            patience.judge::<()>(Err(unseen)).await?;
        }
        rows.retain(|row| held.iter().all(|held| held.position != row.position));
    }
    Ok(())
}
