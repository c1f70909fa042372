//! A change on its way to the writer. Rows are encoded by the caller, which spares the one thread that writes.

use fjall::Slice;

use super::layout::{self, TableId};
use crate::{Expect, Partition, Position, Row, Span, Stamp, Swap, Version};

pub enum Change {
    CreateTable,
    DropTable,
    /// With the least and the greatest of the rows' stamps.
    Write((Stamp, Stamp), Vec<Group<(Slice, Slice)>>),
    Delete(Stamp, Vec<Group<Slice>>),
    DeleteSpan {
        stamp: Stamp,
        prefix: Vec<u8>,
        span: Span,
    },
    /// Each register's key, its condition, and its value, which starts with the new version.
    Swap(Vec<Swapped>),
    /// Swaps of which only the conditions count, and those that are made.
    SwapAcross(Vec<Swapped>, Vec<Swapped>),
}

pub type Swapped = (Slice, Expect, Option<Slice>);

/// The keys, or keys and values, of one partition.
pub struct Group<T> {
    pub prefix: Vec<u8>,
    /// The least time among the items.
    pub earliest: i64,
    pub items: Vec<T>,
}

impl<T> Group<T> {
    fn new(table: TableId, partition: &Partition, capacity: usize) -> Self {
        let prefix = layout::partition_prefix(table, partition);
        Self { prefix, earliest: i64::MAX, items: Vec::with_capacity(capacity) }
    }

    fn key(&mut self, position: &Position) -> Slice {
        self.earliest = self.earliest.min(position.time);
        let length = self.prefix.len();
        layout::put_position(&mut self.prefix, position);
        let key = Slice::new(&self.prefix);
        self.prefix.truncate(length);
        key
    }
}

impl Change {
    /// How many single rows it removes, at most.
    pub fn removals(&self) -> u64 {
        let count = match self {
            Self::Delete(_, groups) => groups.iter().map(|group| group.items.len()).sum(),
            Self::Swap(swaps) | Self::SwapAcross(_, swaps) => {
                swaps.iter().filter(|(_, _, value)| value.is_none()).count()
            }
            _ => 0,
        };
        count as u64
    }

    pub fn write(
        table: TableId,
        mut stamps: impl Iterator<Item = Stamp>,
        groups: Vec<(Partition, Vec<Row>)>,
    ) -> Self {
        let mut value = Vec::new();
        let mut least = Stamp(i64::MAX);
        let mut greatest = Stamp(i64::MIN);
        let encode = |(partition, rows): (Partition, Vec<Row>)| {
            let mut group = Group::new(table, &partition, rows.len());
            for (row, stamp) in rows.iter().zip(&mut stamps) {
                least = least.min(stamp);
                greatest = greatest.max(stamp);
                value.clear();
                value.extend_from_slice(&stamp.0.to_be_bytes());
                value.extend_from_slice(&row.value);
                let key = group.key(&row.position);
                group.items.push((key, Slice::new(&value)));
            }
            group
        };
        let groups = groups.into_iter().map(encode).collect();
        Self::Write((least, greatest), groups)
    }

    pub fn delete(table: TableId, stamp: Stamp, groups: Vec<(Partition, Vec<Position>)>) -> Self {
        let encode = |(partition, positions): (Partition, Vec<Position>)| {
            let mut group = Group::new(table, &partition, positions.len());
            group.items = positions.iter().map(|position| group.key(position)).collect();
            group
        };
        Self::Delete(stamp, groups.into_iter().map(encode).collect())
    }

    pub fn swap(table: TableId, partition: &Partition, swaps: Vec<Swap>, version: Version) -> Self {
        Self::Swap(Self::swapped(table, partition, swaps, version))
    }

    pub fn swapped(
        table: TableId,
        partition: &Partition,
        swaps: Vec<Swap>,
        version: Version,
    ) -> Vec<Swapped> {
        let mut keys = Group::<()>::new(table, partition, 0);
        let encode = |Swap { position, expected, value }| {
            (
                keys.key(&position),
                expected,
                value.map(|value| [&version.0.to_be_bytes(), &value[..]].concat().into()),
            )
        };
        swaps.into_iter().map(encode).collect()
    }

    /// In the gate. Rows are cheap here beside their bytes, and small changes share a sync.
    pub fn cost(&self) -> usize {
        1 + self.bytes() / (8 << 10)
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Write(_, groups) => {
                groups.iter().flat_map(|group| &group.items).map(|(key, value)| key.len() + value.len()).sum()
            }
            Self::Delete(_, groups) => {
                groups.iter().flat_map(|group| &group.items).map(|key| key.len()).sum()
            }
            Self::Swap(swaps) | Self::SwapAcross(_, swaps) => swaps
                .iter()
                .map(|(key, _, value)| key.len() + value.as_ref().map_or(0, |value| value.len()))
                .sum(),
            Self::CreateTable | Self::DropTable | Self::DeleteSpan { .. } => 0,
        }
    }
}
