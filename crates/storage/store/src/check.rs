//! The contract's limits. Every engine checks them here, so that all refuse the same things.

use bytes::Bytes;

use crate::{
    Expect, Grid, Partition, Position, Result, Row, RowStamps, Shape, Span, StoreError, Swap, Table,
};

/// ScyllaDB takes no more keys in one query.
pub const MAX_PICKS: usize = 100;
pub const MAX_SWAPS: usize = 256;
const MAX_KEY_BYTES: usize = 4_096;
const MAX_VALUE_BYTES: usize = 4 << 20;

/// The name goes into CQL text, so nothing but a plain word may pass.
pub fn name(table: &Table) -> Result<()> {
    let name = &*table.name;
    let plain = name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'_');
    if plain && name.len() <= 48 && name.starts_with(|c: char| c.is_ascii_lowercase()) {
        return Ok(());
    }
    Err(StoreError::Refused(format!(
        "the table name {name:?} must be a letter and up to 47 more characters of [a-z0-9_]"
    )))
}

pub fn write(table: &Table, stamps: &RowStamps, groups: &[(Partition, Vec<Row>)]) -> Result<()> {
    if let RowStamps::Each(stamps) = stamps
        && stamps.len() != groups.iter().map(|(_, rows)| rows.len()).sum::<usize>()
    {
        return Err(StoreError::Refused("each row needs one stamp".into()));
    }
    changes(table, groups, |row| {
        id(&row.position)?;
        length("value", row.value.len(), 1, MAX_VALUE_BYTES)
    })
}

pub fn delete(table: &Table, groups: &[(Partition, Vec<Position>)]) -> Result<()> {
    changes(table, groups, id)
}

pub fn span(partition: &Partition, span: &Span) -> Result<()> {
    key(partition)?;
    // A bound can be the successor of the longest id.
    length("bound", span.start.id.len().max(span.end.id.len()), 0, 2 * MAX_KEY_BYTES)
}

pub fn register(table: &Table, partition: &Partition, position: &Position) -> Result<()> {
    if table.shape != Shape::Registers {
        return Err(StoreError::Refused(format!("the table {} holds no registers", table.name)));
    }
    key(partition)?;
    id(position)
}

pub fn swaps(table: &Table, partition: &Partition, swaps: &[Swap]) -> Result<()> {
    if swaps.len() > MAX_SWAPS || swaps.first().is_none_or(|first| first.expected == Expect::Anything) {
        let rule = format!("a swap has 1 to {MAX_SWAPS} registers, and a condition on the first");
        return Err(StoreError::Refused(rule));
    }
    swaps.iter().try_for_each(|swap| {
        register(table, partition, &swap.position)?;
        length("value", swap.value.as_ref().map_or(0, Bytes::len), 0, MAX_VALUE_BYTES)
    })
}

pub fn picks(partition: &Partition, positions: &[Position]) -> Result<()> {
    if positions.len() > MAX_PICKS {
        return Err(StoreError::Refused(format!("a read picks at most {MAX_PICKS} positions")));
    }
    key(partition)?;
    positions.iter().try_for_each(id)
}

pub fn grid(grid: &Grid) -> Result<()> {
    if grid.partitions().nth(MAX_PICKS).is_some() {
        return Err(StoreError::Refused(format!("a read peeks into at most {MAX_PICKS} partitions")));
    }
    grid.partitions().try_for_each(|partition| key(&partition))
}

pub fn key(partition: &Partition) -> Result<()> {
    length("partition key", partition.key.len(), 1, MAX_KEY_BYTES)
}

fn changes<T>(table: &Table, groups: &[(Partition, Vec<T>)], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    if table.shape == Shape::Registers {
        return Err(StoreError::Refused(format!("the table {} takes only compare-and-set", table.name)));
    }
    groups.iter().try_for_each(|(partition, items)| {
        key(partition)?;
        items.iter().try_for_each(&check)
    })
}

fn id(position: &Position) -> Result<()> {
    length("row id", position.id.len(), 0, MAX_KEY_BYTES)
}

fn length(what: &str, bytes: usize, least: usize, most: usize) -> Result<()> {
    if (least..=most).contains(&bytes) {
        return Ok(());
    }
    Err(StoreError::Refused(format!("a {what} has {bytes} bytes, and must have {least} to {most}")))
}
