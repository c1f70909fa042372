//! The widths that a bucket may be given, in microseconds.

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const HOUR: i64 = 3_600 * SECOND;
pub(crate) const DAY: i64 = 24 * HOUR;
const MINUTE: i64 = 60 * SECOND;

/// Round widths, each at most 2.5 times the last.
const STEPS: [(i64, &[i64]); 4] = [
    (SECOND, &[1, 2, 5, 10, 15, 30]),
    (MINUTE, &[1, 2, 5, 10, 15, 30]),
    (HOUR, &[1, 2, 3, 6, 12]),
    (DAY, &[1, 2, 3, 5, 10, 15, 30, 45, 90, 180, 360]),
];

/// The sensible widths for a slice, widest first. The first is the slice itself.
///
/// Below a minute a read crosses too many buckets, and lanes are the better tool. Only a slice of a few minutes gets
/// narrower ones.
pub fn bucket_widths(slice: i64) -> Vec<i64> {
    let narrowest = (slice / 16).min(MINUTE);
    let round = STEPS.iter().flat_map(|(unit, counts)| counts.iter().map(move |count| unit * count));
    let mut widths: Vec<_> =
        round.filter(|width| (narrowest..slice).contains(width)).chain([slice]).collect();
    widths.reverse();
    widths
}

pub(crate) fn seconds(micros: i64) -> f64 {
    micros as f64 / SECOND as f64
}
