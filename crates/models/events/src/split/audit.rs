//! Looks, in the background and one at a time, into what reads found odd: a copy that could not be used, a sample
//! for shadow mode, or rows that came slowly. When it falls behind, anomalies are dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Order, Reach, Span};

use super::check::CopyChecker;
use super::detect::Detector;
use super::queue::Reason;
use super::view::View;
use crate::flows;
use crate::layout::{Bucket, RowScan};
use crate::recovered::{Recovered, Work};

/// The most ranges that are compared for one anomaly.
const MAX_RANGES: usize = 8;
/// How many times slower than a trivial query a read must be, so that a busy store does not make every bucket suspect.
const SLOWER: u32 = 10;
/// A slow read must be slow so many times more, each beside so many trivial ones that are all quick. Deleted rows slow it
/// every time, while a busy node or store delays any query now and then.
const REPEATS: usize = 5;
const TRIVIAL_READS: usize = 4;

pub(crate) enum Anomaly {
    Unusable,
    Shadow,
    Slow { order: Order, rows: usize, published: u32 },
}

impl Anomaly {
    /// Whether a query that returned `rows` rows of `bytes` bytes took too long for them.
    pub fn is_slow(elapsed: Duration, rows: usize, bytes: usize) -> bool {
        elapsed > Duration::from_micros(20_000 + 50 * rows as u64 + bytes as u64 / 20)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShadowCounts {
    pub compared: u64,
    pub differences: u64,
}

type Report = (Bucket, Span, Anomaly);

pub(crate) struct Auditor {
    backend: Backend,
    view: Arc<View>,
    checker: Arc<CopyChecker>,
    detector: Arc<Detector>,
    recovered: Arc<Recovered>,
    reports: mpsc::Sender<Report>,
    unread: Mutex<mpsc::Receiver<Report>>,
    compared: AtomicU64,
    differences: AtomicU64,
}

impl Auditor {
    pub fn new(
        backend: Backend,
        view: Arc<View>,
        checker: Arc<CopyChecker>,
        detector: Arc<Detector>,
        recovered: Arc<Recovered>,
    ) -> Self {
        let (reports, unread) = mpsc::channel(32);
        Self {
            backend,
            view,
            checker,
            detector,
            recovered,
            reports,
            unread: unread.into(),
            compared: AtomicU64::new(0),
            differences: AtomicU64::new(0),
        }
    }

    pub fn report(&self, bucket: &Bucket, span: Span, anomaly: Anomaly) {
        let _ = self.reports.try_send((bucket.clone(), span, anomaly));
    }

    pub fn shadow_counts(&self) -> ShadowCounts {
        ShadowCounts {
            compared: self.compared.load(Ordering::Relaxed),
            differences: self.differences.load(Ordering::Relaxed),
        }
    }

    pub async fn audit_forever(&self) {
        let mut unread = self.unread.lock().await;
        while let Some((bucket, span, anomaly)) = unread.recv().await {
            let namespace = &bucket.namespace.name;
            let work = flows::background(&self.backend, namespace);
            if let Err(error) = work.run(self.audit(&bucket, &span, anomaly)).await {
                self.recovered.note(Work::Audit, Some(namespace), &error);
            }
        }
    }

    async fn audit(&self, bucket: &Bucket, span: &Span, anomaly: Anomaly) -> Result<()> {
        match anomaly {
            Anomaly::Unusable => self.compare(bucket, span, false).await,
            Anomaly::Shadow => self.compare(bucket, span, true).await,
            Anomaly::Slow { order, rows, published } => {
                let probe = Box::pin(self.probe(bucket, span, order, rows, published));
                self.backend.store.gate().in_one_turn(probe).await?
            }
        }
    }

    /// Compares the published ranges in `span` with the rows. Shadow mode counts the faults; otherwise they are
    /// repaired.
    async fn compare(&self, bucket: &Bucket, span: &Span, shadow: bool) -> Result<()> {
        let Some(split) = self.view.published(bucket).await? else { return Ok(()) };
        let Some(manifest) = &split.published else { return Ok(()) };
        let Some(name) = manifest.sections_in(span).first() else { return Ok(()) };
        let checked = self.checker.check(bucket, &split, name, span, MAX_RANGES, !shadow).await?;
        for fault in &checked.faults {
            let namespace = &bucket.namespace.name;
            let series = &bucket.series;
            tracing::error!(namespace, ?series, fault.start, fault.end, ?fault.kind, fault.sealed, shadow, "a copy does not match its rows");
        }
        if shadow {
            self.compared.fetch_add(checked.ranges - checked.amended, Ordering::Relaxed);
            self.differences.fetch_add(checked.faults.len() as u64, Ordering::Relaxed);
            if checked.amended > 0 {
                self.detector.report(bucket, manifest.generation, Reason::Changed, i64::MIN);
            }
        }
        Ok(())
    }

    /// Repeats a slow read beside trivial ones, with no wait at the gate in their times. If it stays slow, it is most
    /// likely behind deleted rows.
    async fn probe(
        &self,
        bucket: &Bucket,
        span: &Span,
        order: Order,
        rows: usize,
        published: u32,
    ) -> Result<()> {
        let timed = async |span: Span| {
            let began = self.backend.env.instant();
            let found = RowScan::new(&self.backend, bucket, span, order, Reach::Local).next(rows).await?;
            Result::<_>::Ok((self.backend.env.instant() - began, found))
        };
        for _ in 0..REPEATS {
            let (elapsed, found) = timed(span.clone()).await?;
            if !Anomaly::is_slow(elapsed, found.len(), found.iter().map(|row| row.size()).sum()) {
                return Ok(());
            }
            for _ in 0..TRIVIAL_READS {
                if elapsed < SLOWER * timed(Span::only(bucket.span().start)).await?.0 {
                    return Ok(());
                }
            }
        }
        self.detector.report(bucket, published, Reason::Slow, i64::MIN);
        Ok(())
    }
}
