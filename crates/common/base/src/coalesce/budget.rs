//! A bound on the bytes of answers that callers have not yet taken.
//!
//! A read gives up its permit when its answer is made, but the answer stays in memory until the slowest caller has received
//! it. So the count travels with the bytes, and is given back when their last clone is dropped.

use std::sync::Arc;

use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LIMIT: usize = 256 << 20;
/// Smaller answers are not counted, so that ordinary reads go on while large ones are refused.
const FREE: usize = 64 << 10;

#[derive(Clone)]
pub struct ResponseBudget(Arc<Semaphore>);

struct Counted {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Default for ResponseBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(LIMIT)))
    }
}

impl ResponseBudget {
    /// The same bytes, counted for as long as they live.
    pub fn hold(&self, bytes: Bytes) -> Result<Bytes> {
        if bytes.len() <= FREE {
            return Ok(bytes);
        }
        let permit = self.0.clone().try_acquire_many_owned(bytes.len().min(LIMIT) as u32).map_err(|_| {
            let problem =
                format!("this node is at its limit of {LIMIT} bytes of answers that wait for their callers");
            Error::new(ErrorKind::Overloaded, problem)
        })?;
        Ok(Bytes::from_owner(Counted { bytes, _permit: permit }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_answers_are_refused_until_the_last_caller_has_taken_an_earlier_one() {
        let budget = ResponseBudget::default();
        let page = Bytes::from(vec![7; 1 << 20]);
        let mut held: Vec<_> = (0..2_560).filter_map(|_| budget.hold(page.clone()).ok()).collect();
        assert_eq!((held.len(), &held[0]), (256, &page));
        assert!(budget.hold(page.slice(..FREE)).is_ok());
        let slowest = held.pop().map(|answer| answer.slice(1_000..));
        let refusal = budget.hold(page.clone()).unwrap_err();
        assert!(refusal.kind == ErrorKind::Overloaded && refusal.message.contains("268435456"), "{refusal}");
        drop(slowest);
        assert!(budget.hold(page).is_ok());
    }
}
