//! A cache of blocks or sections, bounded in bytes, that can forget by series and by age.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use unskew_base::{Env, Instant};

use crate::layout::Bucket;
use crate::namespace::Namespace;

/// The attempt that wrote it, and its number there.
type Key = (i64, i64);

const USUAL_ENTRY_BYTES: u64 = 24 << 10;

pub(super) struct CopyCache<T> {
    env: Env,
    entries: Cache<Key, CacheEntry<T>, ByBytes>,
    hits: AtomicU64,
    misses: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub struct CacheCounts {
    pub hits: u64,
    pub misses: u64,
    pub bytes: u64,
}

#[derive(Clone)]
struct CacheEntry<T> {
    value: T,
    bytes: usize,
    namespace_id: i64,
    series: Arc<str>,
    loaded: Instant,
}

#[derive(Clone)]
struct ByBytes;

impl<T> Weighter<Key, CacheEntry<T>> for ByBytes {
    fn weight(&self, _: &Key, entry: &CacheEntry<T>) -> u64 {
        (entry.bytes + 256) as u64
    }
}

impl<T: Clone> CopyCache<T> {
    pub fn new(env: Env, bytes: u64) -> Self {
        Self {
            env,
            entries: Cache::with_weighter((bytes / USUAL_ENTRY_BYTES).max(1) as usize, bytes, ByBytes),
            hits: 0.into(),
            misses: 0.into(),
        }
    }

    pub fn get(&self, key: Key) -> Option<T> {
        let found = self.entries.get(&key).map(|entry| entry.value);
        (if found.is_some() { &self.hits } else { &self.misses }).fetch_add(1, Relaxed);
        found
    }

    pub fn counts(&self) -> CacheCounts {
        CacheCounts {
            hits: self.hits.load(Relaxed),
            misses: self.misses.load(Relaxed),
            bytes: self.entries.weight(),
        }
    }

    /// `value` is not called where the cache is off.
    pub fn insert(&self, bucket: &Bucket, key: Key, bytes: usize, value: impl FnOnce() -> Option<T>) {
        if self.entries.capacity() > 0
            && let Some(value) = value()
        {
            let namespace_id = bucket.namespace.id;
            let series = bucket.series.clone();
            self.entries
                .insert(key, CacheEntry { value, bytes, namespace_id, series, loaded: self.env.instant() });
        }
    }

    pub fn forget(&self, namespace: &Namespace, series: Option<&str>) {
        self.entries.retain(|_, entry| {
            entry.namespace_id != namespace.id || series.is_some_and(|series| *series != *entry.series)
        });
    }

    pub fn expire(&self, age: Duration) {
        let now = self.env.instant();
        self.entries.retain(|_, entry| now < entry.loaded + age);
    }
}
