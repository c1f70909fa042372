//! The hottest keys of this node, in bounded memory.
//!
//! Reads and writes have a tracker each. Each adds one to its key, and each second every count decays, so a count is proportional to a recent rate.
//! A full shard forgets its colder half. A key that is hot is in the warmer half by the next time.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::{Key, KeyKind};

/// How many keys a node reports, and the cluster remembers.
pub const REMEMBERED: usize = 1_000;
const SHARDS: usize = 16;
const SHARD_KEYS: usize = 512;
/// What is left of a count after a second.
const DECAY: f64 = 0.8;
/// Counts that are too small to decay any further keep their order, for as long as the node is idle.
const FLOOR: f64 = 1e-200;
const MAX_WIDENED: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct HotKey {
    pub key: Key,
    /// Reads or writes a second, over the last five or so.
    pub rate: f64,
}

/// The keys that are read most, and those that are written most, hottest first.
#[derive(Clone, Debug, Default)]
pub struct Hottest {
    pub read: Vec<HotKey>,
    pub written: Vec<HotKey>,
}

#[derive(Default)]
pub(crate) struct Tracker {
    hasher: RandomState,
    shards: [Mutex<HashMap<Key, f64>>; SHARDS],
}

impl Tracker {
    pub fn count(&self, key: &Key, times: usize) {
        let mut counts = self.shards[self.hasher.hash_one(key) as usize % SHARDS].lock();
        if let Some(count) = counts.get_mut(key) {
            *count += times as f64;
            return;
        }
        if counts.len() >= SHARD_KEYS {
            let mut sorted: Vec<f64> = counts.values().copied().collect();
            let median = *sorted.select_nth_unstable_by(SHARD_KEYS / 2, f64::total_cmp).1;
            counts.retain(|_, count| *count > median);
        }
        counts.insert(key.clone(), times as f64);
    }

    /// To be called once a second.
    pub fn decay(&self) {
        for shard in &self.shards {
            shard.lock().values_mut().filter(|count| **count > FLOOR).for_each(|count| *count *= DECAY);
        }
    }

    pub fn hottest(&self) -> Vec<HotKey> {
        let mut all = Vec::new();
        for shard in &self.shards {
            // Halfway between a count just before its decay and just after.
            let rate = |count: f64| count * (1.0 - DECAY) / DECAY.midpoint(1.0);
            all.extend(
                shard.lock().iter().map(|(key, count)| HotKey { key: key.clone(), rate: rate(*count) }),
            );
        }
        keep_hottest(all)
    }

    /// The routes of records that need more owners: from `rate` reads a second, until they fall to a quarter of it.
    pub fn to_widen(&self, rate: f64, widened: &[u64]) -> Vec<u64> {
        let mut routes = HashMap::<u64, f64>::default();
        for hot in self.hottest().iter().filter(|hot| hot.key.kind() == KeyKind::Record) {
            *routes.entry(hot.key.route()).or_default() += hot.rate;
        }
        let bar = |route: &u64| if widened.contains(route) { rate / 4.0 } else { rate };
        let mut hot: Vec<_> = routes.into_iter().filter(|(route, rate)| *rate >= bar(route)).collect();
        hot.sort_by(|a, b| b.1.total_cmp(&a.1));
        hot.into_iter().take(MAX_WIDENED).map(|(route, _)| route).collect()
    }
}

pub(crate) fn keep_hottest(mut keys: Vec<HotKey>) -> Vec<HotKey> {
    keys.sort_unstable_by(|a, b| b.rate.total_cmp(&a.rate).then_with(|| a.key.cmp(&b.key)));
    keys.truncate(REMEMBERED);
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hot_keys_are_found_among_a_flood_of_cold_ones_in_bounded_memory() {
        let key = |name: String| Key::new(KeyKind::Record, "n", "", name.as_bytes()).unwrap();
        let tracker = Tracker::default();
        for read in 0..200_000 {
            tracker.count(&key(format!("cold {read}")), 1);
            tracker.count(&key(format!("hot {}", read % 500)), 1);
            if read % 20_000 == 0 {
                tracker.decay();
            }
        }
        assert!(tracker.shards.iter().all(|shard| shard.lock().len() <= SHARD_KEYS));
        let hottest = tracker.hottest();
        assert!(
            hottest[..500]
                .iter()
                .all(|hot| hot.key.name().starts_with(b"hot") && (30.0..50.0).contains(&hot.rate))
        );
    }
}
