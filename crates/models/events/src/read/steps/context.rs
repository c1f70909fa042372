//! What the steps of a read work with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use unskew_base::gate::Work;
use unskew_base::{Error, Instant, Result};
use unskew_catalog::{Backend, not_found};
use unskew_store::{Order, Span};

use crate::layout::{Bucket, Directory};
use crate::namespace::{Namespace, Namespaces, SplitMode};
use crate::read::chunk::{Chunk, Content};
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
    pub(in crate::read) backend: Backend,
    pub(super) namespaces: Arc<Namespaces>,
    pub(in crate::read) directory: Arc<Directory>,
    pub(in crate::read) splits: SplitReader,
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
    /// Whether a bucket may be sealed, so that the read cannot do without its register.
    meets_seals: AtomicBool,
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
            meets_seals: AtomicBool::new(read.namespace.settings.has_sealed),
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

    /// `bucket` in its present row epoch, and its register if that has a published generation which concerns the read.
    pub(super) async fn look_up(&self, bucket: Bucket) -> Result<(Bucket, Option<Arc<Split>>)> {
        let is_off = self.namespace.settings.split_mode() == SplitMode::Off;
        let split = match self.meets_seals.load(Ordering::Relaxed) {
            true => self.sources.splits.registered(&bucket).await?,
            false if is_off => None,
            false => self.sources.splits.published(&bucket).await,
        };
        let row_epoch = split.as_ref().map_or(0, |split| split.row_epoch);
        let published = split.filter(|split| split.has_sealed() || split.published.is_some() && !is_off);
        Ok((Bucket { row_epoch, ..bucket }, published))
    }

    pub(super) fn reads_copies_of(&self, split: &Split) -> bool {
        self.namespace.settings.split_mode() == SplitMode::On || split.has_sealed()
    }

    /// To be called before a bucket is opened again because of a seal.
    pub(super) fn expect_seals(&self) {
        self.meets_seals.store(true, Ordering::Relaxed);
    }

    /// A table can be dropped under a long read. Only the catalogue can tell that from a failure.
    pub(super) async fn skip_if_dropped(
        &self,
        bucket: &Bucket,
        unread: &Span,
        error: Error,
    ) -> Result<Chunk> {
        let namespace = &self.namespace;
        let asked = self.sources.namespaces.refetch(&namespace.name, namespace.id);
        match tokio::time::timeout(Duration::from_millis(500), asked).await {
            Ok(Ok(None)) => Err(not_found(&namespace.name)),
            Ok(Ok(Some(present))) if bucket.is_gone_in(&present) => {
                Ok(Chunk::new(&self.work, Content::Nothing, unread.far(self.order).clone()))
            }
            _ => Err(error),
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
