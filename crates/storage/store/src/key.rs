//! The key that every table shares: a partition, and a position inside it. Positions have an order, and make spans.

use std::sync::Arc;

use bytes::Bytes;

/// The rows that are stored together. `key` is not empty and has at most 4,096 bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub key: Arc<str>,
    pub bucket: i64,
    pub lane: i32,
}

impl Partition {
    pub fn new(key: impl Into<Arc<str>>, bucket: i64, lane: i32) -> Self {
        Self { key: key.into(), bucket, lane }
    }
}

/// A row's place in its partition, ordered by `time` and then by the bytes of `id`. `id` may be empty and has at
/// most 4,096 bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub time: i64,
    pub id: Bytes,
}

impl Position {
    pub fn new(time: i64, id: impl Into<Bytes>) -> Self {
        Self { time, id: id.into() }
    }

    /// The first position at `time`.
    pub const fn at(time: i64) -> Self {
        Self { time, id: Bytes::new() }
    }

    /// The position right after this one.
    pub fn successor(&self) -> Self {
        Self::new(self.time, [&self.id[..], &[0]].concat())
    }

    /// A copy that does not keep the page it was read from in memory.
    pub fn detached(&self) -> Self {
        Self::new(self.time, Bytes::copy_from_slice(&self.id))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    pub fn reversed(self) -> Self {
        match self {
            Self::Ascending => Self::Descending,
            Self::Descending => Self::Ascending,
        }
    }

    /// Compares two things by which a read in this order meets first.
    pub fn compare<T: Ord + ?Sized>(self, a: &T, b: &T) -> std::cmp::Ordering {
        match self {
            Self::Ascending => a.cmp(b),
            Self::Descending => b.cmp(a),
        }
    }

    /// The bound that a read in this order has reached once it has returned the row at `position`.
    pub fn past(self, position: &Position) -> Position {
        match self {
            Self::Ascending => position.successor(),
            Self::Descending => position.detached(),
        }
    }
}

/// The positions from `start` up to, and without, `end`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    pub const ALL: Self = Self::times(i64::MIN, i64::MAX);

    pub const fn times(start: i64, end: i64) -> Self {
        Self { start: Position::at(start), end: Position::at(end) }
    }

    /// The span of one position.
    pub fn only(position: Position) -> Self {
        Self { end: position.successor(), start: position }
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    pub fn contains(&self, position: &Position) -> bool {
        self.start <= *position && *position < self.end
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        (&self.start).max(&other.start) < (&self.end).min(&other.end)
    }

    /// What the two spans share, which may be empty.
    pub fn intersect(&self, other: &Self) -> Self {
        Self { start: (&self.start).max(&other.start).clone(), end: (&self.end).min(&other.end).clone() }
    }

    /// The bound at which a read in `order` begins.
    pub fn near(&self, order: Order) -> &Position {
        match order {
            Order::Ascending => &self.start,
            Order::Descending => &self.end,
        }
    }

    /// The bound at which a read in `order` ends.
    pub fn far(&self, order: Order) -> &Position {
        self.near(order.reversed())
    }

    /// What is left for a read in `order` that has reached `bound`.
    pub fn beyond(&self, bound: Position, order: Order) -> Self {
        match order {
            Order::Ascending => Self { start: bound, end: self.end.clone() },
            Order::Descending => Self { start: self.start.clone(), end: bound },
        }
    }

    /// What is left for a read in `order` that has returned the row at `position`.
    pub fn after(&self, position: &Position, order: Order) -> Self {
        self.beyond(order.past(position), order)
    }
}
