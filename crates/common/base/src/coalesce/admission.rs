//! Permits to read the store, by key and by node.
//!
//! A read first waits among those of its own key, and only then among all. So one key never has more than its share
//! of the node's permits, or of the places in the queue for them, and a neighbour waits behind that share at most.

use std::sync::Arc;
use std::time::Duration;

use crate::{ConcurrencyLimiter, Error, ErrorKind, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The reads of one key that run at once.
pub const KEY_SHARE: usize = 16;
const KEY_WAITING: usize = 2_048;
const NODE_WAITING: usize = 16_384;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Admission {
    node: ConcurrencyLimiter,
    in_flight: Mutex<InFlight>,
}

/// The reads that run or wait.
#[derive(Default)]
struct InFlight {
    all: usize,
    by_key: HashMap<u64, (usize, Arc<Semaphore>)>,
}

/// The right to read, until it is dropped.
pub struct ReadPermit {
    admission: Arc<Admission>,
    key: u64,
    _permits: Option<[OwnedSemaphorePermit; 2]>,
}

fn overloaded(problem: String) -> Error {
    Error::new(ErrorKind::Overloaded, problem)
}

impl Default for Admission {
    fn default() -> Self {
        Self { node: ConcurrencyLimiter::new("reads"), in_flight: Mutex::default() }
    }
}

impl Admission {
    pub async fn admit(self: &Arc<Self>, key: u64) -> Result<ReadPermit> {
        let share = self.enter(key)?;
        let mut permit = ReadPermit { admission: self.clone(), key, _permits: None };
        let both = async {
            let own = share.acquire_owned().await.map_err(|error| Error::new(ErrorKind::Internal, error))?;
            Ok([own, self.node.acquire().await?])
        };
        let late = |_| {
            Err(overloaded(format!(
                "no turn came within {LONGEST_WAIT:?}; a key runs {KEY_SHARE} reads at once"
            )))
        };
        let permits = tokio::time::timeout(LONGEST_WAIT, both).await.unwrap_or_else(late)?;
        permit._permits = Some(permits);
        Ok(permit)
    }

    fn enter(&self, key: u64) -> Result<Arc<Semaphore>> {
        let InFlight { all, by_key } = &mut *self.in_flight.lock();
        if *all >= NODE_WAITING {
            return Err(overloaded(format!("this node is at its limit of {NODE_WAITING} waiting reads")));
        }
        let (count, share) = by_key.entry(key).or_insert_with(|| (0, Arc::new(Semaphore::new(KEY_SHARE))));
        if *count >= KEY_WAITING {
            return Err(overloaded(format!(
                "the key is at its limit of {KEY_WAITING} different waiting reads"
            )));
        }
        *all += 1;
        *count += 1;
        Ok(share.clone())
    }
}

impl Drop for ReadPermit {
    fn drop(&mut self) {
        let InFlight { all, by_key } = &mut *self.admission.in_flight.lock();
        *all -= 1;
        match by_key.get_mut(&self.key) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(by_key.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowded_key_is_refused_by_name_and_its_neighbour_does_not_wait() {
        let admission = Arc::new(Admission::default());
        let mut running = Vec::new();
        let mut waiting = Vec::new();
        for _ in 0..KEY_WAITING {
            let mut request = Box::pin(tokio::task::unconstrained(admission.admit(1)));
            match (&mut request).now_or_never() {
                Some(permit) => running.push(permit.unwrap()),
                None => waiting.push(request),
            }
        }
        assert_eq!(running.len(), KEY_SHARE);
        let refusal = admission.admit(1).await.err().unwrap();
        assert!(refusal.kind == ErrorKind::Overloaded && refusal.message.contains("2048"), "{refusal}");
        assert!(admission.admit(2).now_or_never().unwrap().is_ok());
        running.pop();
        assert!(waiting.remove(0).await.is_ok());
        drop((running, waiting));
        assert!(admission.in_flight.lock().by_key.is_empty());
    }
}
