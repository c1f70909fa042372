//! A read-through cache that bounds how old an answer can be.
//!
//! An entry's age counts from when its fetch was *sent*: the store may have changed at any moment after that.
//! Whoever changes the store therefore knows that every process sees the change once the longest age has passed.
//! In its own process it need not wait: [`TtlCache::invalidate`] voids all entries, and the fetches in flight too.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use quick_cache::sync::Cache;

use crate::{Env, Instant, Result};

pub struct TtlCache<K, V> {
    env: Env,
    longest_age: Duration,
    epoch: AtomicU64,
    entries: Cache<K, Arc<CacheEntry<V>>>,
}

struct CacheEntry<V> {
    value: V,
    sent: Instant,
    epoch: u64,
    renewing: AtomicBool,
}

impl<K: Eq + Hash + Clone, V: Clone> TtlCache<K, V> {
    pub fn new(env: Env, capacity: usize, longest_age: Duration) -> Self {
        Self { env, longest_age, epoch: AtomicU64::new(0), entries: Cache::new(capacity) }
    }

    /// A value fetched less than the longest age ago, or during this call. Errors are not kept.
    pub async fn get<Q>(&self, key: &Q, fetch: impl Future<Output = Result<V>>) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let now = self.env.instant();
        let epoch = self.epoch.load(Ordering::SeqCst);
        if let Some(entry) = self.entries.get(key).filter(|entry| entry.epoch == epoch) {
            let age = now.saturating_duration_since(entry.sent);
            // One caller renews an entry ahead of its end, so that a busy key never sends them all to the store.
            let renew = age >= self.longest_age / 2 && !entry.renewing.swap(true, Ordering::Relaxed);
            if age < self.longest_age && !renew {
                return Ok(entry.value.clone());
            }
        }
        let value = fetch.await?;
        let entry = CacheEntry { value: value.clone(), sent: now, epoch, renewing: AtomicBool::new(false) };
        self.entries.insert(key.to_owned(), Arc::new(entry));
        Ok(value)
    }

    /// The value, if [`Self::get`] would return it without a fetch.
    pub fn peek<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let entry = self.entries.get(key).filter(|entry| entry.epoch == self.epoch.load(Ordering::SeqCst))?;
        let age = self.env.instant().saturating_duration_since(entry.sent);
        let is_young = age < self.longest_age / 2;
        (is_young || (age < self.longest_age && entry.renewing.load(Ordering::Relaxed)))
            .then(|| entry.value.clone())
    }

    /// Whether it has had a value, of whatever age.
    pub fn knows<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.entries.contains_key(key)
    }

    pub fn remove<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.entries.remove(key);
    }

    pub fn invalidate(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn age_counts_from_when_the_fetch_was_sent() {
        let env = Env::simulated(0);
        let cache = TtlCache::<u8, u8>::new(env.clone(), 64, 2 * SECOND);
        let slow = async {
            env.sleep(2 * SECOND).await;
            Ok(1)
        };
        assert_eq!(cache.get(&0, slow).await, Ok(1));
        assert_eq!(cache.get(&0, async { Ok(2) }).await, Ok(2));
        assert_eq!(cache.get(&0, async { Ok(3) }).await, Ok(2));
    }

    #[tokio::test(start_paused = true)]
    async fn invalidation_voids_a_fetch_in_flight() {
        let cache = TtlCache::<u8, u8>::new(Env::simulated(0), 64, SECOND);
        let overtaken = async {
            cache.invalidate();
            Ok(1)
        };
        assert_eq!(cache.get(&0, overtaken).await, Ok(1));
        assert_eq!(cache.get(&0, async { Ok(2) }).await, Ok(2));
    }
}
