//! What a layout costs in one draw: the database's work, times a penalty for each way in which it fits badly.
//!
//! The times were measured on Cassandra 5.0. Width alone does not slow a read, so by work alone the widest bucket
//! would always win. The penalties stand for what no query shows: compaction, repair and a hot replica. They are
//! judgements.

use super::LEAST_SHARE_OF_TARGET;
use super::layout::Constraints;
use super::population::{Population, occupied};
use super::workload::DAY_SECONDS;

pub(crate) const QUERY_SECONDS: f64 = 410e-6;
pub(crate) const READ_ROW_SECONDS: f64 = 3.5e-6;
pub(crate) const WRITE_ROW_SECONDS: f64 = 43e-6;
/// The writes a second that one partition should take at most.
pub(crate) const LANE_WRITES_PER_SECOND: f64 = 10_000.0;

/// So steep that a plan would rather be too narrow in three draws than too wide in one.
const TOO_WIDE_POWER: f64 = 4.0;
const TOO_NARROW_POWER: f64 = 0.25;
/// The share of the target from which a partition counts as too wide. The rest is room to grow.
const FULL: f64 = 0.8;

/// What buckets of one width cause, whatever their lanes.
pub(crate) struct Traffic {
    /// The buckets with events that a read crosses. Reads follow writes: a busy series is read more.
    buckets_per_read: f64,
    new_buckets_per_second: f64,
    split_rows_per_second: f64,
}

impl Traffic {
    pub fn new(population: &Population, bucket_seconds: f64, constraints: &Constraints) -> Self {
        let draw = &population.draw;
        let mut read = 0.0;
        let mut written = 0.0;
        for class in &population.classes {
            let buckets = class.series * occupied(class.rate * bucket_seconds);
            read += buckets * class.rate / draw.events_per_second;
            written += buckets;
        }
        let split = population.wider_than(constraints.split_bytes as f64, bucket_seconds);
        Self {
            buckets_per_read: read * (1.0 + draw.read_window_seconds / bucket_seconds),
            new_buckets_per_second: written / bucket_seconds,
            split_rows_per_second: split.map(|class| class.series * class.rate).sum(),
        }
    }

    /// One for the directory, and one for each lane of each bucket.
    pub fn queries_per_read(&self, lanes: u32) -> f64 {
        1.0 + self.buckets_per_read * f64::from(lanes)
    }

    /// Seconds of the database's time a second, without the rows that reads return, which no layout changes.
    pub fn work(&self, population: &Population, lanes: u32) -> f64 {
        let draw = &population.draw;
        // Lanes cut every batch into smaller ones.
        let rows = draw.events_per_second * (1.0 + 0.1 * f64::from(lanes).log2());
        draw.reads_per_second * self.queries_per_read(lanes) * QUERY_SECONDS
            + (rows + self.new_buckets_per_second) * WRITE_ROW_SECONDS
            + self.split_rows_per_second * 2.0 * READ_ROW_SECONDS
    }
}

/// The penalty for partitions of the wrong size, and for more writes than the busiest series' lanes should take.
pub(crate) fn partition_penalty(
    population: &Population,
    bucket_seconds: f64,
    lanes: u32,
    constraints: &Constraints,
) -> f64 {
    let draw = &population.draw;
    let lanes = f64::from(lanes);
    let fill = population.rough_p99(bucket_seconds / lanes) / constraints.target_bytes as f64;
    let busiest = population.classes.first().map_or(0.0, |class| class.rate) / draw.events_per_second;
    let heat = busiest * draw.peak_writes_per_second / lanes / LANE_WRITES_PER_SECOND;
    (fill / FULL).max(1.0).powf(TOO_WIDE_POWER)
        * (LEAST_SHARE_OF_TARGET / fill).max(1.0).powf(TOO_NARROW_POWER)
        * heat.max(1.0).powf(TOO_WIDE_POWER)
}

/// The penalty for a slice. A long one keeps expired events, and keeps a wrong guess from healing. A short one
/// leaves its buckets no room to grow, and costs a register.
pub(crate) fn slice_penalty(population: &Population, slice_seconds: f64, bucket_seconds: f64) -> f64 {
    let expired = population.draw.retention_seconds.map_or(0.0, |kept| slice_seconds / kept / 2.0);
    let days = slice_seconds / DAY_SECONDS;
    1.0 + expired + days / 1_000.0 + 0.25 * bucket_seconds / slice_seconds + 0.01 / days
}
