//! A bound on the reads of one key that run at once. The others wait in the order in which they came.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use unskew_base::{Error, ErrorKind, Result};

/// The reads of one key that run at once, by default.
pub const KEY_SHARE: usize = 16;
const KEY_WAITING: usize = 2_048;

pub struct KeyLimiter {
    share: usize,
    /// How many reads of each key run or wait.
    by_key: Mutex<HashMap<u64, (usize, Arc<Semaphore>)>>,
}

/// A place among a key's reads, until it is dropped.
pub struct KeyTicket {
    limiter: Arc<KeyLimiter>,
    key: u64,
    share: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

impl KeyLimiter {
    pub fn new(share: usize) -> Arc<Self> {
        Arc::new(Self { share, by_key: Mutex::default() })
    }

    /// Refuses if too many wait already.
    pub fn enter(self: &Arc<Self>, key: u64) -> Result<KeyTicket> {
        let mut by_key = self.by_key.lock();
        let (count, share) = by_key.entry(key).or_insert_with(|| (0, Arc::new(Semaphore::new(self.share))));
        if *count >= KEY_WAITING {
            let problem = format!("the key is at its limit of {KEY_WAITING} different waiting reads");
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        *count += 1;
        Ok(KeyTicket { limiter: self.clone(), key, share: share.clone(), permit: None })
    }

    /// The key's reads that run or wait.
    pub fn reads_of(&self, key: u64) -> usize {
        self.by_key.lock().get(&key).map_or(0, |(count, _)| *count)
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
        let mut by_key = self.limiter.by_key.lock();
        match by_key.get_mut(&self.key) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(by_key.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_key_is_refused_by_name_and_its_neighbour_does_not_wait() {
        let limiter = KeyLimiter::new(KEY_SHARE);
        let mut tickets: Vec<_> = (0..KEY_WAITING).map(|_| limiter.enter(1).unwrap()).collect();
        assert_eq!(tickets.iter_mut().map(KeyTicket::try_start).filter(|runs| *runs).count(), KEY_SHARE);
        let refusal = limiter.enter(1).err().unwrap();
        assert!(refusal.kind == ErrorKind::Overloaded && refusal.message.contains("2048"), "{refusal}");
        assert!(limiter.enter(2).unwrap().try_start());
        drop(tickets);
        assert!(limiter.by_key.lock().is_empty());
    }
}
