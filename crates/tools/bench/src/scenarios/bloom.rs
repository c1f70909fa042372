//! The `bloom-check` measure of `wide-read`: what every read pays to learn whether its bucket is split.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use unskew_events::{SplitFilter, bucket_hash};

use crate::data::{BUCKET, START};
use crate::report::Report;
use crate::timing::median;

const SPLIT_BUCKETS: usize = 100_000;
const LIMIT_NANOS: f64 = 1000.0;

/// Times the hash and the look-up together, for as many split buckets as unsplit ones.
pub fn measure(report: &Report) -> Result<()> {
    let names: Vec<_> = (0..SPLIT_BUCKETS).map(|number| format!("series-{number}")).collect();
    let mut filter = SplitFilter::default();
    for name in &names {
        filter.insert(bucket_hash(1, name, START));
    }
    let hits =
        |start| names.iter().filter(|name| filter.contains(bucket_hash(1, black_box(name), start))).count();
    let mut nanos = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        let split = hits(START);
        let unsplit = hits(START + BUCKET);
        nanos.push(began.elapsed().as_secs_f64() * 1e9 / (2 * SPLIT_BUCKETS) as f64);
        ensure!(split == SPLIT_BUCKETS, "the Bloom filter missed a split bucket");
        ensure!(
            unsplit < SPLIT_BUCKETS / 10,
            "the Bloom filter passed {unsplit} of {SPLIT_BUCKETS} unsplit buckets"
        );
    }
    report.cost("bloom-check", "ns", [median(nanos), LIMIT_NANOS])
}
