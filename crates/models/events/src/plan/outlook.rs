//! What to expect of a layout, over all the draws.

use fastrand::Rng;

use super::cost::{LANE_WRITES_PER_SECOND, QUERY_SECONDS, READ_ROW_SECONDS, Traffic, WRITE_ROW_SECONDS};
use super::layout::{Constraints, Layout};
use super::population::Population;
use super::sizes::Sizes;
use super::widths::seconds;
use super::workload::{DAY_SECONDS, Figure, TRIALS};

const REPLICAS: f64 = 3.0;
/// The replicas that answer a read.
const QUORUM: f64 = 2.0;
/// What is left of a row after the database's compression.
const COMPRESSED_SHARE: f64 = 0.5;
/// The size of a split's blocks, as a share of its rows.
const BLOCK_SHARE: f64 = 0.1;
const NODE_TERABYTES: f64 = 1.0;
const NODE_CORES: f64 = 8.0;
const BUSY_SHARE: f64 = 0.5;
const ROWS_PER_READ: f64 = 100.0;

/// In each figure `likely` is the median over the draws, and eight draws in ten lie from `low` to `high`.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub p50_bytes: Figure,
    pub p90_bytes: Figure,
    pub p99_bytes: Figure,
    pub max_bytes: Figure,
    pub queries_per_read: Figure,
    /// The share of the series whose buckets will need a split.
    pub split_share: Figure,
    /// Over all replicas.
    pub disk_bytes: Figure,
    pub nodes: Figure,
    /// The share of the draws in which the p99 partition is larger than the target.
    pub oversize_chance: f64,
}

impl Outlook {
    pub(crate) fn new(
        draws: &[Population],
        layout: Layout,
        constraints: &Constraints,
        rng: &mut Rng,
    ) -> Self {
        let bucket = seconds(layout.bucket);
        let sizes: Vec<_> =
            draws.iter().map(|draw| draw.sizes(bucket / f64::from(layout.lanes), rng)).collect();
        let size = |share| spread(sizes.iter().map(|sizes| sizes.quantile(share)));
        let over = |figure: &dyn Fn(&Population) -> f64| spread(draws.iter().map(figure));
        let oversize = sizes.iter().filter(|sizes| sizes.quantile(0.99) > constraints.target_bytes as f64);
        Self {
            p50_bytes: size(0.5),
            p90_bytes: size(0.9),
            p99_bytes: size(0.99),
            max_bytes: size(1.0),
            queries_per_read: over(&|draw| {
                Traffic::new(draw, bucket, constraints).queries_per_read(layout.lanes)
            }),
            split_share: over(&|one| {
                let split = one.wider_than(constraints.split_bytes as f64, bucket);
                split.fold(0.0, |sum, class| sum + class.series) / one.draw.series
            }),
            disk_bytes: over(&|draw| disk_bytes(draw, layout, constraints)),
            nodes: over(&|draw| nodes(draw, layout, constraints)),
            oversize_chance: oversize.count() as f64 / draws.len() as f64,
        }
    }
}

fn spread(values: impl Iterator<Item = f64>) -> Figure {
    let values: Sizes = values.map(|value| (value, 1.0)).collect();
    Figure { low: values.quantile(0.1), likely: values.quantile(0.5), high: values.quantile(0.9) }
}

fn disk_bytes(population: &Population, layout: Layout, constraints: &Constraints) -> f64 {
    let draw = &population.draw;
    // Expired events wait for their table, which spans an eighth of the retention, and at least a slice.
    let with_expired = |kept: f64| kept + seconds(layout.slice).max(kept / 8.0);
    let stored_seconds = draw.retention_seconds.map_or(365.0 * DAY_SECONDS, with_expired);
    let split = population.wider_than(constraints.split_bytes as f64, seconds(layout.bucket));
    let split_rate: f64 = split.map(|class| class.series * class.rate).sum();
    let rate = draw.events_per_second * COMPRESSED_SHARE + split_rate * BLOCK_SHARE;
    (rate * draw.row_bytes * stored_seconds * REPLICAS).round()
}

fn nodes(population: &Population, layout: Layout, constraints: &Constraints) -> f64 {
    let draw = &population.draw;
    let queries =
        Traffic::new(population, seconds(layout.bucket), constraints).queries_per_read(layout.lanes);
    let reading = draw.reads_per_second * (queries * QUERY_SECONDS + ROWS_PER_READ * READ_ROW_SECONDS);
    let cores = reading * QUORUM + draw.peak_writes_per_second * WRITE_ROW_SECONDS * REPLICAS;
    let for_disk = disk_bytes(population, layout, constraints) / (NODE_TERABYTES * 1e12);
    (cores / (NODE_CORES * BUSY_SHARE)).max(for_disk).max(REPLICAS).ceil()
}

pub(crate) fn assumptions(constraints: &Constraints) -> [String; 6] {
    let query = QUERY_SECONDS * 1e6;
    let read = READ_ROW_SECONDS * 1e6;
    let write = WRITE_ROW_SECONDS * 1e6;
    let compressed = COMPRESSED_SHARE * 100.0;
    let blocks = BLOCK_SHARE * 100.0;
    let busy = BUSY_SHARE * 100.0;
    let Constraints { target_bytes, split_bytes, .. } = constraints;
    [
        format!(
            "{TRIALS} workloads are drawn, each figure by itself. Series follow Zipf's law, at steady rates."
        ),
        format!(
            "The p99 partition should have at most {target_bytes} bytes. Buckets split from {split_bytes}."
        ),
        format!(
            "Reads go to series as writes do, cross their whole window, and return {ROWS_PER_READ} events."
        ),
        format!(
            "A query costs {query:.0} µs, a row read {read:.1} µs and a row written {write:.0} µs. \
             A partition takes {LANE_WRITES_PER_SECOND} writes a second."
        ),
        format!(
            "There are {REPLICAS} replicas. Rows compress to {compressed}%, and a split adds {blocks}% of its rows."
        ),
        format!(
            "A database node holds {NODE_TERABYTES} TB and has {NODE_CORES} cores, {busy}% busy at the peak."
        ),
    ]
}
