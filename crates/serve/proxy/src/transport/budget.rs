//! The memory that large messages may take together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Clone)]
pub struct Budget {
    bytes: usize,
    free: Arc<Semaphore>,
    waiting: Arc<AtomicUsize>,
}

/// Given back when it is dropped.
pub struct Reservation {
    _permit: OwnedSemaphorePermit,
}

struct Waiting<'a>(&'a AtomicUsize);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, free: Semaphore::new(bytes).into(), waiting: Arc::default() }
    }

    /// Waits its turn. What is larger than the whole budget takes all of it.
    pub async fn reserve(&self, bytes: usize) -> Option<Reservation> {
        if let Some(reservation) = self.try_reserve(bytes) {
            return Some(reservation);
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiting = Waiting(&self.waiting);
        let permit = self.free.clone().acquire_many_owned(self.permits(bytes)).await;
        permit.ok().map(|_permit| Reservation { _permit })
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let permit = self.free.clone().try_acquire_many_owned(self.permits(bytes));
        permit.ok().map(|_permit| Reservation { _permit })
    }

    /// Whether anyone waits for room.
    pub fn is_exhausted(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    fn permits(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes).try_into().unwrap_or(u32::MAX)
    }
}

/// The bytes keep the reservation until the last slice of them is dropped.
pub fn attach(bytes: Vec<u8>, reservation: Option<Reservation>) -> Bytes {
    match reservation {
        Some(reservation) => unskew_base::guarded(bytes, reservation),
        None => bytes.into(),
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
