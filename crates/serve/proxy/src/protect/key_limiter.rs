//! A bound on the reads of one key that run at once. The others wait in the order in which they came.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};
use unskew_base::{Counted, KeyCounts};

/// The reads of one key that run at once, by default.
pub const KEY_SHARE: usize = 16;
const KEY_WAITING: usize = 2_048;

pub struct KeyLimiter {
    share: usize,
    reads: KeyCounts<u64, Running>,
}

#[derive(Default)]
struct Running {
    count: usize,
    /// Takes over from the count once a read has had to wait. Most keys never need one.
    queue: Option<Arc<Semaphore>>,
}

/// A place among a key's reads, until it is dropped.
pub struct KeyTicket {
    read: Counted<u64, Running>,
    share: usize,
    is_started: bool,
}

impl KeyLimiter {
    pub fn new(share: usize) -> Self {
        Self { share, reads: KeyCounts::default() }
    }

    /// `None` if too many wait already.
    pub fn enter(&self, key: u64) -> Option<KeyTicket> {
        let read = self.reads.count(key);
        (read.earlier < KEY_WAITING).then_some(KeyTicket { read, share: self.share, is_started: false })
    }

    /// The key's reads that run or wait.
    pub fn reads_of(&self, key: u64) -> usize {
        self.reads.of(&key)
    }
}

impl KeyTicket {
    /// Takes a part of the key's share if one is free and nobody waits for it.
    pub fn try_start(&mut self) -> bool {
        self.is_started = self.read.with(|Running { count, queue }| match queue {
            Some(queue) => queue.try_acquire().map(SemaphorePermit::forget).is_ok(),
            None => (*count < self.share).then(|| *count += 1).is_some(),
        });
        self.is_started
    }

    pub async fn start(&mut self) {
        let queue = self.read.with(|Running { count, queue }| {
            queue.get_or_insert_with(|| Semaphore::new(self.share - *count).into()).clone()
        });
        self.is_started = queue.acquire().await.map(SemaphorePermit::forget).is_ok();
    }
}

impl Drop for KeyTicket {
    fn drop(&mut self) {
        if self.is_started {
            self.read.with(|Running { count, queue }| match queue {
                Some(queue) => queue.add_permits(1),
                None => *count -= 1,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_crowded_key_is_refused_and_its_neighbour_does_not_wait() {
        let limiter = KeyLimiter::new(KEY_SHARE);
        let mut tickets: Vec<_> = (0..KEY_WAITING).map(|_| limiter.enter(1).unwrap()).collect();
        assert_eq!(tickets.iter_mut().map(KeyTicket::try_start).filter(|runs| *runs).count(), KEY_SHARE);
        assert!(limiter.enter(1).is_none() && limiter.enter(2).unwrap().try_start());

        let mut last = tickets.pop().unwrap();
        let mut waiting = Box::pin(last.start());
        assert!((&mut waiting).now_or_never().is_none());
        tickets.remove(0);
        assert!(!limiter.enter(1).unwrap().try_start() && waiting.now_or_never().is_some());
        drop(last);
        assert!(limiter.enter(1).unwrap().try_start());
        drop(tickets);
        assert_eq!(limiter.reads.keys(), 0);
    }
}
