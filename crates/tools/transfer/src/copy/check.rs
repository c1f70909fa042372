//! Compares a part with its copy, by reading both again.
//!
//! The engines list partitions in different orders, so each side is reduced to a count and a sum of 128-bit hashes.
//! Every row of the source is read once by the copy and once more here, after the whole copy. If all are the same
//! both times, the copy is the source as it was at one instant between the two.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use futures::future::try_join;
use unskew_base::Result;
use unskew_store::{Partition, Row};
use xxhash_rust::xxh3::xxh3_128;

use crate::copy::plan::{Part, StampedRows};
use crate::copy::walk::{Chunk, Extent, Walker};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digest {
    pub rows: u64,
    pub bytes: u64,
    sum: u128,
}

impl Digest {
    fn add(&mut self, partition: &Partition, rows: &[Row]) {
        let mut bytes = (partition.key.len() as u64).to_be_bytes().to_vec();
        bytes.extend_from_slice(partition.key.as_bytes());
        bytes.extend(partition.bucket.to_be_bytes());
        bytes.extend(partition.lane.to_be_bytes());
        let prefix = bytes.len();
        for row in rows {
            bytes.truncate(prefix);
            bytes.extend(row.position.time.to_be_bytes());
            bytes.extend((row.position.id.len() as u64).to_be_bytes());
            bytes.extend_from_slice(&row.position.id);
            bytes.extend_from_slice(&row.value);
            self.sum = self.sum.wrapping_add(xxh3_128(&bytes));
            self.rows += 1;
            self.bytes += row.size() as u64;
        }
    }
}

/// What the target should hold, and what it holds. `seen` is told how many rows of the target are read so far.
pub(super) async fn digests(
    source: &Walker,
    target: &Walker,
    part: &Part,
    seen: impl Fn(u64),
) -> Result<(Digest, Digest)> {
    let expected = digest(source, &part.from, |digest, chunk| {
        let mut stamped = StampedRows::new();
        part.convert(chunk, &BTreeSet::new(), &mut stamped)?;
        stamped.values().flatten().for_each(|(partition, rows)| digest.add(partition, rows));
        Ok(())
    });
    let found = digest(target, &part.to, |digest, chunk| {
        digest.add(&chunk.partition, &chunk.rows);
        seen(digest.rows);
        Ok(())
    });
    try_join(expected, found).await
}

async fn digest(
    walker: &Walker,
    extent: &Extent,
    add: impl Fn(&mut Digest, Chunk) -> Result<()>,
) -> Result<Digest> {
    let mut digest = Digest::default();
    if walker.has_table(extent).await? {
        let mut chunks = walker.chunks(extent, None);
        while let Some(chunk) = chunks.try_next().await? {
            add(&mut digest, chunk)?;
        }
    }
    Ok(digest)
}
