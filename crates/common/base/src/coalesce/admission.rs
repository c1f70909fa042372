//! Permits to read the store, by key and by node.
//!
//! A read first waits among those of its own key, and only then among all. So one key never has more than its share
//! of the node's permits, or of the places in the queue for them, and a neighbour waits behind that share at most.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use crate::coalesce::{KeyLimiter, KeyTicket};
use crate::{ConcurrencyLimiter, Error, ErrorKind, Result};

/// The reads of one key that run at once.
pub const KEY_SHARE: usize = 16;
const NODE_WAITING: usize = 16_384;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Admission {
    node: ConcurrencyLimiter,
    keys: Arc<KeyLimiter>,
}

/// The right to read, until it is dropped.
pub struct ReadPermit {
    _key: KeyTicket,
    _node: OwnedSemaphorePermit,
}

impl Default for Admission {
    fn default() -> Self {
        Self { node: ConcurrencyLimiter::new("reads"), keys: KeyLimiter::new(KEY_SHARE, NODE_WAITING) }
    }
}

impl Admission {
    pub async fn admit(&self, key: u64) -> Result<ReadPermit> {
        let mut ticket = self.keys.enter(key)?;
        let both = async {
            ticket.start().await;
            self.node.acquire().await
        };
        let late = |_| {
            let problem =
                format!("no turn came within {LONGEST_WAIT:?}; a key runs {KEY_SHARE} reads at once");
            Err(Error::new(ErrorKind::Overloaded, problem))
        };
        let node = tokio::time::timeout(LONGEST_WAIT, both).await.unwrap_or_else(late)?;
        Ok(ReadPermit { _key: ticket, _node: node })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::coalesce::key_limiter::KEY_WAITING;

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
        assert_eq!(admission.keys.keys(), 0);
    }
}
