//! Noticing wide buckets, from the rows that reads fetch anyway.
//!
//! Each row is counted once, however many pages and requests a scan takes and however often the newest rows are read
//! again. The count is kept per published generation, so for a split bucket it counts the live tail and the amended
//! ranges. A read only sends a detection; a background task makes it durable.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::{broadcast, mpsc};
use unskew_base::{Instant, Result};
use unskew_catalog::Backend;
use unskew_store::{Row, Span};

use super::manifest::Manifest;
use super::queue::{Due, Queue, Reason};
use super::registry;
use crate::layout::Bucket;
use crate::namespace::SplitMode;
use crate::{flows, limits};

const MAX_SPANS: usize = 256;
const REPORT_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// A bucket's hash, and its published generation.
type Key = (u64, u32);

pub(crate) struct Detector {
    backend: Backend,
    queue: Arc<Queue>,
    counters: Cache<Key, Arc<Mutex<ByteCounter>>>,
    /// By split mode too, so that the first read after a change of mode is heard.
    reported: Cache<(Key, i32), Instant>,
    detections: mpsc::Sender<PendingDetection>,
    unread: tokio::sync::Mutex<mpsc::Receiver<PendingDetection>>,
    found: broadcast::Sender<Detection>,
}

/// A bucket that reads found in need of a split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detection {
    pub namespace: String,
    pub series: String,
    /// A time inside the bucket.
    pub time: i64,
    pub reason: &'static str,
}

struct PendingDetection {
    bucket: Bucket,
    published: u32,
    reason: Reason,
    /// When there will be enough to pack.
    from: i64,
}

impl Detector {
    pub fn new(backend: Backend, queue: Arc<Queue>) -> Self {
        let (detections, unread) = mpsc::channel(1_024);
        Self {
            backend,
            queue,
            counters: Cache::new(8_192),
            reported: Cache::new(8_192),
            detections,
            unread: unread.into(),
            found: broadcast::Sender::new(256),
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Detection> {
        self.found.subscribe()
    }

    /// Counts `rows`, which are all that a read found in `span` of `bucket`, in either order.
    pub fn count(&self, bucket: &Bucket, published: Option<&Manifest>, span: &Span, rows: &[Row]) {
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return };
        // Pages join up at the ends of their spans. At the end of the bucket, rows are still to come.
        let newest = (&first.position).max(&last.position);
        let end = if span.end.time < bucket.end { span.end.detached() } else { newest.successor() };
        let generation = published.map_or(0, |manifest| manifest.generation);
        let new = || Ok::<_, std::convert::Infallible>(Arc::default());
        let Ok(counter) = self.counters.get_or_insert_with(&(bucket.hash(), generation), new);
        let bytes = counter.lock().add(Span { start: span.start.detached(), end }, rows);

        let settings = &bucket.namespace.settings;
        let (threshold, reason) = match published {
            None => (settings.threshold_bytes, Reason::Wide),
            Some(manifest) => (settings.threshold_bytes.min(manifest.bytes_before() / 10), Reason::Changed),
        };
        if bytes > threshold {
            let middle = rows[rows.len() / 2].position.time;
            self.report(bucket, generation, reason, middle + settings.live_lag);
        }
    }

    /// Asks for a generation newer than `published`, not before `from`. A full channel loses the detection; the next
    /// read sends another.
    pub fn report(&self, bucket: &Bucket, published: u32, reason: Reason, from: i64) {
        let key = ((bucket.hash(), published), bucket.namespace.settings.split_mode);
        let now = self.backend.env.instant();
        if self.reported.get(&key).is_none_or(|last| now >= last + REPORT_AGAIN_AFTER)
            && self
                .detections
                .try_send(PendingDetection { bucket: bucket.clone(), published, reason, from })
                .is_ok()
        {
            self.reported.insert(key, now);
        }
    }

    pub async fn report_forever(&self) {
        let mut unread = self.unread.lock().await;
        while let Some(detection) = unread.recv().await {
            if detection.published == 0 {
                let PendingDetection { bucket, reason, .. } = &detection;
                let namespace = bucket.namespace.name.clone();
                let series = bucket.series.to_string();
                let time = bucket.start.max(limits::MIN_TIME);
                // Nobody need be listening.
                let _ = self.found.send(Detection { namespace, series, time, reason: reason.text() });
            }
            let work = flows::background(&self.backend, &detection.bucket.namespace.name);
            if let Err(error) = work.run(self.record(&detection)).await {
                tracing::warn!(namespace = detection.bucket.namespace.name, %error, "could not queue a wide bucket");
            }
        }
    }

    async fn record(&self, detection: &PendingDetection) -> Result<()> {
        let PendingDetection { bucket, published, reason, from } = detection;
        let (split, ()) = registry::update(&self.backend, bucket, *reason, |_| Ok(())).await?;
        let is_handled = split.dropped || split.run.is_some() || split.published_generation() > *published;
        if is_handled || bucket.namespace.settings.split_mode() == SplitMode::Detect {
            return Ok(());
        }
        self.queue.ask(bucket, *published, Due::From(*from), *reason).await
    }

    /// Takes another system's word that `bucket` is wide.
    pub async fn record_reported(&self, bucket: Bucket) -> Result<()> {
        self.record(&PendingDetection {
            bucket,
            published: 0,
            reason: Reason::Reported,
            from: self.backend.env.now(),
        })
        .await
    }
}

/// The parts of a bucket that have been counted, in order, and their size.
#[derive(Default)]
struct ByteCounter {
    spans: Vec<Span>,
    bytes: u64,
}

impl ByteCounter {
    /// Adds the rows of `span` that are new, and returns the total. It never counts too much.
    fn add(&mut self, span: Span, rows: &[Row]) -> u64 {
        let first = self.spans.partition_point(|old| old.end < span.start);
        let touched = first..first + self.spans[first..].partition_point(|old| old.start <= span.end);
        let old = &self.spans[touched.clone()];
        if old.first().is_some_and(|old| old.covers(&span)) {
            return self.bytes;
        }
        let is_new = |row: &&Row| !old.iter().any(|old| old.contains(&row.position));
        self.bytes += rows.iter().filter(is_new).map(|row| row.size() as u64).sum::<u64>();
        let hull =
            |a: Span, b: &Span| Span { start: a.start.min(b.start.clone()), end: a.end.max(b.end.clone()) };
        let joined = old.iter().fold(span, hull);
        self.spans.splice(touched, [joined]);
        if self.spans.len() > MAX_SPANS {
            // Scattered reads tell little, and joining their spans over the gaps would hide a later scan.
            *self = Self::default();
        }
        self.bytes
    }
}
