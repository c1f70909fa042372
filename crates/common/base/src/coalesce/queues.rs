//! Work that is queued by key, with one runner for each queue.
//!
//! Whoever finds a queue empty starts its runner. What arrives while the runner is busy is taken all together in its
//! next round, so the busier a key is, the less each piece of work costs.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use crate::{Error, ErrorKind, Result};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

const SHARDS: usize = 16;
const MAX_WAITING: usize = 16_384;

type Shard<K, T> = Arc<Mutex<HashMap<K, Vec<T>>>>;

pub struct KeyQueues<K, T> {
    hasher: RandomState,
    shards: [Shard<K, T>; SHARDS],
}

/// The runner's end of a queue. Dropping it before [`KeyQueue::end`] has succeeded drops the work that waits.
pub struct KeyQueue<K: Hash + Eq, T> {
    shard: Shard<K, T>,
    key: K,
    ended: bool,
}

impl<K, T> Default for KeyQueues<K, T> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), shards: Default::default() }
    }
}

impl<K: Hash + Eq + Clone, T> KeyQueues<K, T> {
    /// A new, empty queue for the caller to run, unless the key has one.
    pub fn start_if_idle(&self, key: K) -> Option<KeyQueue<K, T>> {
        let shard = &self.shards[self.hasher.hash_one(&key) as usize % SHARDS];
        let mut queues = shard.lock();
        let Entry::Vacant(place) = queues.entry(key) else { return None };
        let key = place.key().clone();
        place.insert(Vec::new());
        Some(KeyQueue { shard: shard.clone(), key, ended: false })
    }

    /// Returns the queue if it is new, and the caller must then run it.
    pub fn push(&self, key: K, work: T) -> Result<Option<KeyQueue<K, T>>> {
        self.try_push(key, work).map_err(|_| {
            let problem = format!("the key is at its limit of {MAX_WAITING} waiting requests");
            Error::new(ErrorKind::Overloaded, problem)
        })
    }

    /// As [`Self::push`], but a full queue gives the work back.
    pub fn try_push(&self, key: K, work: T) -> Result<Option<KeyQueue<K, T>>, T> {
        let shard = &self.shards[self.hasher.hash_one(&key) as usize % SHARDS];
        match shard.lock().entry(key) {
            Entry::Occupied(queue) if queue.get().len() >= MAX_WAITING => Err(work),
            Entry::Occupied(mut queue) => {
                queue.get_mut().push(work);
                Ok(None)
            }
            Entry::Vacant(place) => {
                let key = place.key().clone();
                place.insert(vec![work]);
                Ok(Some(KeyQueue { shard: shard.clone(), key, ended: false }))
            }
        }
    }
}

impl<K: Hash + Eq, T> KeyQueue<K, T> {
    pub fn key(&self) -> &K {
        &self.key
    }

    pub fn waiting(&self) -> usize {
        self.shard.lock().get(&self.key).map_or(0, Vec::len)
    }

    /// All the work that waits, in the order in which it came.
    pub fn take(&mut self) -> Vec<T> {
        self.shard.lock().get_mut(&self.key).filter(|_| !self.ended).map(std::mem::take).unwrap_or_default()
    }

    /// Ends the queue if nothing waits, and tells whether it is ended.
    pub fn end(&mut self) -> bool {
        let mut queues = self.shard.lock();
        if !self.ended && queues.get(&self.key).is_none_or(Vec::is_empty) {
            queues.remove(&self.key);
            self.ended = true;
        }
        self.ended
    }
}

impl<K: Hash + Eq, T> Drop for KeyQueue<K, T> {
    fn drop(&mut self) {
        if !self.ended {
            let waiting = self.shard.lock().remove(&self.key);
            drop(waiting);
        }
    }
}
