//! How many guards each key has, with a value that they share. A key takes memory only while it has a guard.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

const SHARDS: usize = 32;

type Shard<K, V> = Arc<Mutex<HashMap<K, (usize, V)>>>;

pub struct KeyCounts<K, V = ()> {
    hasher: RandomState,
    shards: [Shard<K, V>; SHARDS],
}

/// Counts for its key until it is dropped.
pub struct Counted<K: Hash + Eq, V = ()> {
    shard: Shard<K, V>,
    key: K,
    /// How many guards the key had when this one came.
    pub earlier: usize,
}

impl<K, V> Default for KeyCounts<K, V> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), shards: Default::default() }
    }
}

impl<K: Hash + Eq + Clone, V: Default> KeyCounts<K, V> {
    pub fn count(&self, key: K) -> Counted<K, V> {
        let shard = self.shard(&key);
        let mut counts = shard.lock();
        let (count, _) = counts.entry(key.clone()).or_default();
        *count += 1;
        Counted { shard: shard.clone(), key, earlier: *count - 1 }
    }

    pub fn of(&self, key: &K) -> usize {
        self.shard(key).lock().get(key).map_or(0, |(count, _)| *count)
    }

    /// How many keys have a guard.
    pub fn keys(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().len()).sum()
    }

    fn shard(&self, key: &K) -> &Shard<K, V> {
        &self.shards[self.hasher.hash_one(key) as usize % SHARDS]
    }
}

impl<K: Hash + Eq + Clone, V: Default> Counted<K, V> {
    /// Other keys wait for `change`, so it must be quick.
    pub fn with<T>(&self, change: impl FnOnce(&mut V) -> T) -> T {
        change(&mut self.shard.lock().entry(self.key.clone()).or_default().1)
    }
}

impl<K: Hash + Eq, V> Drop for Counted<K, V> {
    fn drop(&mut self) {
        let mut counts = self.shard.lock();
        match counts.get_mut(&self.key) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => drop(counts.remove(&self.key)),
        }
    }
}
