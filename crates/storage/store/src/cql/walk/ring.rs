//! Where partitions lie on the ring, by the `Murmur3Partitioner`.

use scylla::routing::partitioner::{Murmur3Partitioner, Partitioner, PartitionerHasher};

use crate::Partition;

/// A bookmark is found by trial, which in a narrower range would take too long.
const LEAST_FOR_A_BOOKMARK: u64 = 1 << 52;
const BOOKMARK_TRIALS: u32 = 1 << 20;

/// A range of the ring. All but the last leave the tokens to the database, and so suit any partitioner.
#[derive(Clone, Debug)]
pub enum Tokens {
    All,
    Of(Partition),
    After(Partition),
    /// After the first, up to and with the second.
    Between(i64, i64),
}

/// The hash of the key as the database serialises it: each column's length, its bytes, and a zero.
pub fn token(Partition { key, bucket, lane }: &Partition) -> i64 {
    let mut hasher = Murmur3Partitioner.build_hasher();
    for column in [key.as_bytes(), &bucket.to_be_bytes(), &lane.to_be_bytes()] {
        hasher.write(&(column.len() as u16).to_be_bytes());
        hasher.write(column);
        hasher.write(&[0]);
    }
    hasher.finish().value()
}

/// The database orders partitions by token, and then by their serialised keys, as unsigned bytes.
pub fn order(partition: &Partition) -> impl Ord + use<> {
    let Partition { key, bucket, lane } = partition;
    (token(partition), key.len(), key.clone(), bucket.cast_unsigned(), lane.cast_unsigned())
}

/// A partition whose token is in the last quarter of those after `start` and before `end`. Its bucket and lane are 0,
/// and its key a plain word, so that every caller's page token can hold it.
pub fn bookmark(start: i64, end: i64) -> Option<Partition> {
    let width = Some(end.abs_diff(start)).filter(|width| *width >= LEAST_FOR_A_BOOKMARK)?;
    let wanted = end.saturating_sub_unsigned(width / 4)..end;
    let mut trials = (0..BOOKMARK_TRIALS).map(|number| Partition::new(format!("bookmark{number}"), 0, 0));
    trials.find(|trial| wanted.contains(&token(trial)))
}
