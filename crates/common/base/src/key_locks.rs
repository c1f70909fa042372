//! A lock for each key, which exists only while it is held or waited for. Unlike stripes, no two keys share one.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// A lock, and how many hold it or wait for it.
type CountedLock<V> = (Arc<tokio::sync::Mutex<V>>, usize);

/// Callers get a key's lock in the order in which they came. Each may leave a `V` to the next in line.
pub struct KeyLocks<K, V = ()>(Mutex<HashMap<K, CountedLock<V>>>);

pub struct KeyLock<'a, K: Hash + Eq, V = ()> {
    pub value: OwnedMutexGuard<V>,
    _user: LockUser<'a, K, V>,
}

struct LockUser<'a, K: Hash + Eq, V>(&'a KeyLocks<K, V>, K);

impl<K, V> Default for KeyLocks<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone, V: Default> KeyLocks<K, V> {
    pub async fn lock(&self, key: K) -> KeyLock<'_, K, V> {
        let lock = self.join(key.clone());
        let user = LockUser(self, key);
        KeyLock { value: lock.lock_owned().await, _user: user }
    }

    fn join(&self, key: K) -> Arc<tokio::sync::Mutex<V>> {
        let mut locks = self.0.lock();
        let (lock, users) = locks.entry(key).or_default();
        *users += 1;
        lock.clone()
    }
}

impl<K: Hash + Eq, V> Drop for LockUser<'_, K, V> {
    fn drop(&mut self) {
        let mut locks = self.0.0.lock();
        match locks.get_mut(&self.1) {
            Some((_, users @ 2..)) => *users -= 1,
            _ => drop(locks.remove(&self.1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_held_key_stops_no_other_and_leaves_nothing_behind() {
        let locks = KeyLocks::<u32, u8>::default();
        let mut held = locks.lock(0).await;
        for key in 1..5_000 {
            assert!(tokio::task::unconstrained(locks.lock(key)).now_or_never().is_some());
        }
        assert!(locks.lock(0).now_or_never().is_none());
        let mut next = Box::pin(locks.lock(0));
        assert!((&mut next).now_or_never().is_none());
        *held.value = 7;
        drop(held);
        assert_eq!(*next.await.value, 7);
        assert!(locks.0.lock().is_empty());
    }
}
