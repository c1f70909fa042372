//! The bytes that all connections may buffer together.
//!
//! A connection takes whole steps and has its first for nothing. So ordinary traffic never touches the shared
//! counter, and still works while others have used everything.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const STEP: usize = 128 << 10;

/// What is left.
pub struct Budget(Arc<AtomicUsize>);

/// One connection's part, which is given back on drop.
pub struct Reservation {
    left: Arc<AtomicUsize>,
    taken: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { left: self.0.clone(), taken: 0 }
    }
}

impl Reservation {
    /// Tells whether there is room for `bytes`. If not, the share stays as it was.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let wanted = bytes / STEP * STEP;
        let trade = |left: usize| (left + self.taken).checked_sub(wanted);
        let fits = wanted == self.taken
            || self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, trade).is_ok();
        if fits {
            self.taken = wanted;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
