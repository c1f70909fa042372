//! The bounds on a node's work in flight, which are what bounds its memory.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use unskew_base::{Error, ErrorKind, Result};

use crate::limits;

/// Aggregates, and single pages of more than a thousand events, that are in hand. Others wait their turn.
const LARGE_PAGES: usize = 24;
/// Fetches ahead of need, of about 1 MiB at most, over all reads. A read that gets none fetches as it goes.
const FETCHES_AHEAD: usize = 64;

pub(crate) type Permit = OwnedSemaphorePermit;

pub(crate) struct Admission {
    reads: Arc<Semaphore>,
    scans: Arc<Semaphore>,
    large_pages: Arc<Semaphore>,
    fetches_ahead: Arc<Semaphore>,
    write_bytes: Arc<Semaphore>,
}

impl Default for Admission {
    fn default() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            reads: semaphore(limits::READS_IN_FLIGHT),
            scans: semaphore(limits::SCANS_IN_FLIGHT),
            large_pages: semaphore(LARGE_PAGES),
            fetches_ahead: semaphore(FETCHES_AHEAD),
            write_bytes: semaphore(limits::WRITE_BYTES_IN_FLIGHT),
        }
    }
}

impl Admission {
    pub fn admit_read(&self) -> Result<Permit> {
        admit(&self.reads, 1, limits::READS_IN_FLIGHT, "reads")
    }

    pub fn admit_scan(&self) -> Result<Permit> {
        admit(&self.scans, 1, limits::SCANS_IN_FLIGHT, "scans")
    }

    pub fn admit_write(&self, bytes: usize) -> Result<Permit> {
        admit(&self.write_bytes, bytes, limits::WRITE_BYTES_IN_FLIGHT, "bytes of writes")
    }

    pub async fn large_page_turn(&self) -> Option<Permit> {
        self.large_pages.clone().acquire_owned().await.ok()
    }

    pub fn fetch_ahead(&self) -> Option<Permit> {
        self.fetches_ahead.clone().try_acquire_owned().ok()
    }
}

fn admit(semaphore: &Arc<Semaphore>, amount: usize, limit: usize, what: &str) -> Result<Permit> {
    semaphore.clone().try_acquire_many_owned(amount.min(limit) as u32).map_err(|_| {
        Error::new(ErrorKind::Overloaded, format!("this node is at its limit of {limit} {what} in flight"))
    })
}
