//! A bound on the reads of one key that run at once. The others wait in the order in which they came.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, ErrorKind, Result};

pub(super) const KEY_WAITING: usize = 2_048;

pub struct KeyLimiter {
    share: usize,
    /// Of the reads of all keys.
    limit: usize,
    in_flight: Mutex<InFlight>,
}

/// The reads that run or wait.
#[derive(Default)]
struct InFlight {
    all: usize,
    by_key: HashMap<u64, (usize, Arc<Semaphore>)>,
}

/// A place among a key's reads, until it is dropped.
pub struct KeyTicket {
    limiter: Arc<KeyLimiter>,
    key: u64,
    share: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

impl KeyLimiter {
    pub fn new(share: usize, limit: usize) -> Arc<Self> {
        Arc::new(Self { share, limit, in_flight: Mutex::default() })
    }

    /// Refuses if too many wait already.
    pub fn enter(self: &Arc<Self>, key: u64) -> Result<KeyTicket> {
        let overloaded = |problem| Err(Error::new(ErrorKind::Overloaded, problem));
        let InFlight { all, by_key } = &mut *self.in_flight.lock();
        if *all >= self.limit {
            return overloaded(format!("this node is at its limit of {} waiting reads", self.limit));
        }
        let (count, share) = by_key.entry(key).or_insert_with(|| (0, Arc::new(Semaphore::new(self.share))));
        if *count >= KEY_WAITING {
            return overloaded(format!("the key is at its limit of {KEY_WAITING} different waiting reads"));
        }
        *all += 1;
        *count += 1;
        Ok(KeyTicket { limiter: self.clone(), key, share: share.clone(), permit: None })
    }

    /// The key's reads that run or wait.
    pub fn reads_of(&self, key: u64) -> usize {
        self.in_flight.lock().by_key.get(&key).map_or(0, |(count, _)| *count)
    }

    /// The keys that have any.
    pub fn keys(&self) -> usize {
        self.in_flight.lock().by_key.len()
    }
}

impl KeyTicket {
    /// Takes a part of the key's share if one is free and nobody waits for it.
    pub fn try_start(&mut self) -> bool {
        self.permit = self.share.clone().try_acquire_owned().ok();
        self.permit.is_some()
    }

    pub async fn start(&mut self) {
        // The semaphore is never closed.
        self.permit = self.share.clone().acquire_owned().await.ok();
    }
}

impl Drop for KeyTicket {
    fn drop(&mut self) {
        let InFlight { all, by_key } = &mut *self.limiter.in_flight.lock();
        *all -= 1;
        match by_key.get_mut(&self.key) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(by_key.remove(&self.key)),
        }
    }
}
