//! What is counted for a partition.

use std::ops::{AddAssign, Index, IndexMut};
use std::time::Duration;

use crate::wire::{Outcome, Response, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Reads,
    Writes,
    /// Of the answers to reads, and of the requests of writes.
    Bytes,
    /// In the answers to reads.
    Rows,
    /// From sending each query to its answer. A shared query counts once.
    Micros,
    /// Queries that the database warned of, or failed, for their tombstones.
    TombstoneWarnings,
    /// Requests that the database answered with an error.
    Failures,
    /// Reads that another's query answered.
    Shared,
    /// Reads that got `Overloaded` from the proxy.
    Overloaded,
    Blocked,
}

impl Measure {
    /// So many of them, from the first, are orders in which the sketch keeps the leading partitions.
    pub(super) const ORDERS: usize = Self::Failures as usize + 1;
    const COUNT: usize = Self::Blocked as usize + 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures(pub(super) [u64; Measure::COUNT]);

impl Figures {
    pub fn with(mut self, measure: Measure, amount: usize) -> Self {
        self[measure] += amount as u64;
        self
    }

    /// What one query's answer adds, for so many `callers`. `None` if they will prepare and send it again.
    pub(crate) fn of_answer(answer: &Response, callers: usize, took: Duration) -> Option<Self> {
        let figures = Self::default().with(Measure::Micros, took.as_micros() as usize);
        let mut is_warned = answer.warnings.iter().any(|warning| tells_of_tombstones(warning));
        let figures = match &answer.outcome {
            Outcome::Error(failure) if failure.code == code::UNPREPARED => return None,
            Outcome::Error(failure) => {
                is_warned |= failure.code == code::READ_FAILURE && tells_of_tombstones(failure.message);
                figures.with(Measure::Failures, callers)
            }
            Outcome::Rows(rows) => figures.with(Measure::Rows, rows.count * callers),
            _ => figures,
        };
        Some(figures.with(Measure::TombstoneWarnings, is_warned.into()))
    }
}

/// The protocol has no code for a warning, so only the text tells.
fn tells_of_tombstones(text: &str) -> bool {
    [" tombstone cells", " tombstones", "_TOMBSTONES"].iter().any(|words| text.contains(words))
}

impl Index<Measure> for Figures {
    type Output = u64;

    fn index(&self, measure: Measure) -> &u64 {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Figures {
    fn index_mut(&mut self, measure: Measure) -> &mut u64 {
        &mut self.0[measure as usize]
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, amount)| *sum += amount);
    }
}

impl std::iter::Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|figures| sum += figures);
        sum
    }
}
