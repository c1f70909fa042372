//! The Bloom filter of the buckets that have a generation. It never forgets one, and grows as they come.

use fastbloom::BloomFilter;

const FIRST_CAPACITY: usize = 16_384;
const FALSE_POSITIVES: f64 = 0.001;

#[derive(Debug, Default)]
pub struct SplitFilter {
    /// Each holds four times as many as the one before. Only the last takes more.
    stages: Vec<BloomFilter>,
    room: usize,
}

impl SplitFilter {
    pub fn insert(&mut self, hash: u64) {
        if self.contains(hash) {
            return;
        }
        if self.room == 0 {
            self.room = FIRST_CAPACITY << (2 * self.stages.len());
            self.stages.push(BloomFilter::with_false_pos(FALSE_POSITIVES).seed(&0).expected_items(self.room));
        }
        self.room -= 1;
        if let Some(stage) = self.stages.last_mut() {
            stage.insert_hash(hash);
        }
    }

    pub fn bytes(&self) -> usize {
        self.stages.iter().map(|stage| stage.num_bits() / 8).sum()
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.stages.iter().any(|stage| stage.contains_hash(hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bucket_hash;

    #[test]
    fn it_stays_exact_for_members_and_sharp_for_others_as_it_grows() {
        let mut filter = SplitFilter::default();
        (0..100_000).for_each(|start| filter.insert(bucket_hash(1, "wide", start)));
        assert!((0..100_000).all(|start| filter.contains(bucket_hash(1, "wide", start))));
        assert!((0..100_000).filter(|start| filter.contains(bucket_hash(1, "other", *start))).count() < 500);
    }
}
