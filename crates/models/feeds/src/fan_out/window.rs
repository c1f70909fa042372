//! A feed's bound on its deliveries and trims in flight. Feeds share the store through the gate, and nothing here.
//!
//! A write starts as soon as any other ends, so a slow one holds its own permits and nothing more. A job waits with one
//! write at a time, first come first served, so the jobs that run share the window evenly. While the node reads any
//! timeline, each write takes several times the permits.
//!
//! On CQL a write goes to a few timelines, which share a request where they have the same replicas. The embedded engine
//! syncs its disk for each write, so there one goes to thousands.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

/// On CQL the window holds this many writes.
const WRITES: u32 = 16;
const GROUPED_ROWS: usize = 2_048;
const GROUPED_WINDOW: u32 = 8_192;
/// The window narrows by this factor for reads.
const NARROWING: u32 = 4;
const TRIMS_AT_ONCE: usize = 16;

pub(crate) struct Window {
    permits: Semaphore,
    size: u32,
    is_grouped: bool,
    readers: Arc<Readers>,
    pub(super) trims: Semaphore,
}

/// How many timelines the node is reading.
#[derive(Default)]
pub(crate) struct Readers(AtomicUsize);

/// Narrows the windows until it is dropped.
pub(crate) struct ReadGuard<'a>(&'a Readers);

impl Drop for ReadGuard<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Readers {
    pub fn narrow_windows(&self) -> ReadGuard<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        ReadGuard(self)
    }
}

impl Window {
    pub fn new(is_grouped: bool, single_writes: u32, readers: Arc<Readers>) -> Self {
        let size = if is_grouped { GROUPED_WINDOW } else { single_writes.max(1) };
        Self {
            permits: Semaphore::new(size as usize),
            size,
            is_grouped,
            readers,
            trims: Semaphore::new(TRIMS_AT_ONCE),
        }
    }

    /// How many followers one write serves, with so many references for each.
    pub(super) fn batch_size(&self, references: usize) -> usize {
        if self.is_grouped { GROUPED_ROWS.div_ceil(references) } else { self.size.div_ceil(WRITES) as usize }
    }

    /// Waits for room for a write of `rows` to `timelines`.
    pub(super) async fn acquire(&self, timelines: usize, rows: usize) -> Option<SemaphorePermit<'_>> {
        let permits = if self.is_grouped { rows } else { timelines } as u32;
        let factor = if self.readers.0.load(Ordering::Relaxed) > 0 { NARROWING } else { 1 };
        self.permits.acquire_many((permits * factor).min(self.size)).await.ok()
    }
}
