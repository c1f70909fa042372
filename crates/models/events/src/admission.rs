//! The bounds on a node's work in flight, which are what bounds its memory.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use unskew_base::{Error, ErrorKind, Result};

use crate::limits;

/// Aggregates, and single pages of more than a thousand events, in flight. Others wait.
const LARGE_PAGES: usize = 24;
/// Fetches ahead of need, of about 1 MiB at most, over all reads. A read that gets none fetches as it goes.
const FETCHES_AHEAD: usize = 64;

pub(crate) type Permit = OwnedSemaphorePermit;

pub(crate) struct Admission {
    reads: Arc<Semaphore>,
    scans: Arc<Mutex<Scans>>,
    page_bytes: Arc<Semaphore>,
    large_pages: Arc<Semaphore>,
    fetches_ahead: Arc<Semaphore>,
    write_bytes: Arc<Semaphore>,
}

/// A namespace and a series.
type SeriesKey = (String, String);

#[derive(Default)]
struct Scans {
    all: usize,
    by_series: HashMap<SeriesKey, usize>,
}

/// The right to scan, until it is dropped.
pub(crate) struct ScanPermit(Arc<Mutex<Scans>>, SeriesKey);

impl Drop for ScanPermit {
    fn drop(&mut self) {
        let Scans { all, by_series } = &mut *self.0.lock();
        *all -= 1;
        match by_series.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(by_series.remove(&self.1)),
        }
    }
}

/// The bytes that one page may hold. The first are free, so that every read advances whatever the others have taken.
pub(crate) struct PageMemory {
    shared: Arc<Semaphore>,
    taken: Option<Permit>,
}

impl PageMemory {
    pub fn bytes(&self) -> usize {
        limits::FREE_PAGE_BYTES + self.taken.as_ref().map_or(0, Permit::num_permits)
    }

    /// Makes room for more than `bytes`, if the node has it.
    pub fn grow_past(&mut self, bytes: usize) -> bool {
        let Some(lacking) = bytes.checked_sub(self.bytes()) else { return true };
        let step = (lacking + limits::FREE_PAGE_BYTES) as u32;
        let Ok(mut more) = self.shared.clone().try_acquire_many_owned(step) else { return false };
        self.taken.take().into_iter().for_each(|taken| more.merge(taken));
        self.taken = Some(more);
        true
    }

    /// As [`Self::grow_past`], for an answer that cannot end early.
    pub fn require(&mut self, bytes: usize) -> Result<()> {
        if self.grow_past(bytes) { Ok(()) } else { Err(full(limits::PAGE_BYTES_IN_FLIGHT, "bytes of pages")) }
    }
}

impl Default for Admission {
    fn default() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            reads: semaphore(limits::READS_IN_FLIGHT),
            scans: Arc::default(),
            page_bytes: semaphore(limits::PAGE_BYTES_IN_FLIGHT),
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

    /// A series gets half of what the others leave, so there is room for a neighbour behind several busy ones.
    pub fn admit_scan(&self, namespace: &str, series: &str) -> Result<ScanPermit> {
        let Scans { all, by_series } = &mut *self.scans.lock();
        let subject = (namespace.into(), series.into());
        let own = by_series.get(&subject).copied().unwrap_or(0);
        let free = limits::SCANS_IN_FLIGHT - *all;
        if free == 0 {
            return Err(full(limits::SCANS_IN_FLIGHT, "scans"));
        }
        if own >= free {
            let problem = format!(
                "the series is at its limit of {own} scans in flight: half of what others leave of this node's {}",
                limits::SCANS_IN_FLIGHT
            );
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        *all += 1;
        by_series.insert(subject.clone(), own + 1);
        Ok(ScanPermit(self.scans.clone(), subject))
    }

    pub fn page_memory(&self) -> PageMemory {
        PageMemory { shared: self.page_bytes.clone(), taken: None }
    }

    pub fn admit_write(&self, bytes: usize) -> Result<Permit> {
        admit(&self.write_bytes, bytes, limits::WRITE_BYTES_IN_FLIGHT, "bytes of writes")
    }

    pub async fn admit_large_page(&self) -> Option<Permit> {
        self.large_pages.clone().acquire_owned().await.ok()
    }

    pub fn fetch_ahead(&self) -> Option<Permit> {
        self.fetches_ahead.clone().try_acquire_owned().ok()
    }
}

fn admit(semaphore: &Arc<Semaphore>, amount: usize, limit: usize, what: &str) -> Result<Permit> {
    semaphore.clone().try_acquire_many_owned(amount.min(limit) as u32).map_err(|_| full(limit, what))
}

fn full(limit: usize, what: &str) -> Error {
    Error::new(ErrorKind::Overloaded, format!("this node is at its limit of {limit} {what} in flight"))
}
