//! A lock for each key, which exists only while it is held or waited for. Unlike stripes, no two keys share one.

use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{Counted, KeyCounts};

/// Callers get a key's lock in the order in which they came. Each may leave a `V` to the next in line.
pub struct KeyLocks<K, V = ()>(KeyCounts<K, Arc<Mutex<V>>>);

pub struct KeyLock<K: Hash + Eq, V = ()> {
    pub value: OwnedMutexGuard<V>,
    _user: Counted<K, Arc<Mutex<V>>>,
}

impl<K, V> Default for KeyLocks<K, V> {
    fn default() -> Self {
        Self(KeyCounts::default())
    }
}

impl<K: Hash + Eq + Clone, V: Default> KeyLocks<K, V> {
    pub async fn lock(&self, key: K) -> KeyLock<K, V> {
        let user = self.0.count(key);
        let lock = user.with(|lock| lock.clone());
        KeyLock { value: lock.lock_owned().await, _user: user }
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
        assert_eq!(locks.0.keys(), 0);
    }
}
