//! How many guards each key has.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use unskew_cluster::Key;

const SHARDS: usize = 32;

type Shard = Arc<Mutex<HashMap<Key, usize>>>;

#[derive(Default)]
pub(crate) struct KeyCounts {
    hasher: RandomState,
    shards: [Shard; SHARDS],
}

/// Counts for its key until it is dropped.
pub(crate) struct Counted(Shard, Key);

impl KeyCounts {
    pub fn count(&self, key: Key) -> Counted {
        let shard = self.shard(&key);
        *shard.lock().entry(key.clone()).or_default() += 1;
        Counted(shard.clone(), key)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.shard(key).lock().contains_key(key)
    }

    fn shard(&self, key: &Key) -> &Shard {
        &self.shards[self.hasher.hash_one(key) as usize % SHARDS]
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut counts = self.0.lock();
        match counts.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&self.1)),
        }
    }
}
