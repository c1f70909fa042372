//! What the steps of a read work with.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};

use unskew_base::Instant;
use unskew_base::gate::Work;
use unskew_catalog::Backend;
use unskew_store::Order;

use crate::layout::{Bucket, Directory};
use crate::namespace::{Namespace, Namespaces, SplitMode};
use crate::read::filter::Filter;
use crate::read::request::Resolved;
use crate::split::{ReadMonitor, Split, SplitReader};

/// The demand of a caller that will take everything.
pub(in crate::read) const EVERYTHING: u64 = u64::MAX;
/// What a scan expects of one query of a bucket that it knows nothing about.
const FULL_QUERY: u64 = 5_000;
const FEW_EMPTY_BUCKETS: u64 = 8;

/// Where the steps of every read find buckets, rows and copies.
pub(crate) struct Sources {
    pub(super) backend: Backend,
    pub(super) namespaces: Arc<Namespaces>,
    pub(in crate::read) directory: Arc<Directory>,
    pub(super) splits: SplitReader,
    pub(super) monitor: ReadMonitor,
}

impl Sources {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        directory: Arc<Directory>,
        splits: SplitReader,
        monitor: ReadMonitor,
    ) -> Self {
        Self { backend, namespaces, directory, splits, monitor }
    }
}

/// What all the steps of one read share.
pub(in crate::read) struct ReadContext {
    /// The request, as the gate knows it.
    pub work: Work,
    pub(super) sources: Arc<Sources>,
    pub(super) namespace: Arc<Namespace>,
    pub(super) series: Arc<str>,
    pub order: Order,
    pub(super) filter: Option<Arc<Filter>>,
    /// Set where only the number of events in each interval of this length is needed.
    pub(super) count_per: Option<i64>,
    queries: AtomicU32,
    /// The buckets that one query has read whole, and their rows. They say how many buckets a page will need.
    small_buckets: AtomicU64,
    small_bucket_rows: AtomicU64,
    empty_buckets: AtomicU64,
    /// The mean size of the rows that were fetched last, or 0.
    mean_row: AtomicUsize,
}

impl ReadContext {
    pub fn new(sources: &Arc<Sources>, read: &Resolved, order: Order, count_per: Option<i64>) -> Self {
        Self {
            work: sources.backend.store.gate().current(),
            sources: sources.clone(),
            namespace: read.namespace.clone(),
            series: read.series.clone(),
            order,
            filter: read.filter.clone(),
            count_per,
            queries: AtomicU32::new(0),
            small_buckets: AtomicU64::new(0),
            small_bucket_rows: AtomicU64::new(0),
            empty_buckets: AtomicU64::new(0),
            mean_row: AtomicUsize::new(0),
        }
    }

    pub fn now(&self) -> Instant {
        self.sources.backend.env.instant()
    }

    /// The queries made since the last call.
    pub fn take_queries(&self) -> u32 {
        self.queries.swap(0, Ordering::Relaxed)
    }

    pub(super) fn count_queries(&self, queries: u32) {
        self.queries.fetch_add(queries, Ordering::Relaxed);
    }

    /// Counts a bucket that one query has read whole.
    pub(super) fn count_small_bucket(&self, rows: usize) {
        self.small_buckets.fetch_add(1, Ordering::Relaxed);
        self.small_bucket_rows.fetch_add(rows as u64, Ordering::Relaxed);
        self.count_empty_buckets(usize::from(rows == 0));
    }

    pub(super) fn count_empty_buckets(&self, buckets: usize) {
        self.empty_buckets.fetch_add(buckets as u64, Ordering::Relaxed);
    }

    /// Whether so many buckets were empty that it pays to look into the next ones before they are read.
    pub(super) fn meets_empty_buckets(&self) -> bool {
        let empty = self.empty_buckets.load(Ordering::Relaxed);
        empty >= FEW_EMPTY_BUCKETS && 2 * empty >= self.small_buckets.load(Ordering::Relaxed)
    }

    /// The bucket's register, if it has a published generation and splitting is not off.
    pub(super) async fn published(&self, bucket: &Bucket) -> Option<Arc<Split>> {
        match self.namespace.settings.split_mode() {
            SplitMode::Off => None,
            _ => self.sources.splits.published(bucket).await,
        }
    }

    pub(super) fn mean_row(&self) -> Option<usize> {
        Some(self.mean_row.load(Ordering::Relaxed)).filter(|mean| *mean > 0)
    }

    pub(super) fn note_mean_row(&self, mean: usize) {
        self.mean_row.store(mean, Ordering::Relaxed);
    }

    /// How many events to expect of a bucket that has not been asked yet.
    pub(super) fn guess(&self, wanted: u64) -> u64 {
        let rows = self.small_bucket_rows.load(Ordering::Relaxed);
        let mean = rows.checked_div(self.small_buckets.load(Ordering::Relaxed));
        mean.map_or(full_query(wanted), |mean| mean.max(1))
    }

    /// Puts `found`, which is oldest first, in the order of the read.
    pub(super) fn in_order<T>(&self, mut found: Vec<T>) -> Vec<T> {
        if self.order == Order::Descending {
            found.reverse();
        }
        found
    }
}

pub(super) fn full_query(wanted: u64) -> u64 {
    if wanted == EVERYTHING { FULL_QUERY } else { wanted }
}
