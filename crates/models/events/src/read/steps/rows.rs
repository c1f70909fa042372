//! Reading a span of a bucket from its rows, one round at a time, and telling the detector what was seen.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use unskew_base::{Error, Result};
use unskew_catalog::not_found;
use unskew_store::{Reach, Row, Span};

use super::{Context, Found, Step, full_query};
use crate::SplitMode;
use crate::layout::{Bucket, RowScan};
use crate::read::chunk::{Chunk, Content};
use crate::split::{Reason, Split, Suspicion};

pub(in crate::read) struct RowsStep {
    bucket: Bucket,
    /// Where the bucket has a published generation.
    split: Option<Arc<Split>>,
    scan: RowScan,
    /// The number of events, where a manifest gives an idea of it.
    known: Option<u64>,
    is_first_round: bool,
}

impl RowsStep {
    pub fn found(
        context: &Context,
        bucket: Bucket,
        split: Option<Arc<Split>>,
        span: Span,
        known: Option<u64>,
    ) -> Found {
        let scan = RowScan::new(&context.node.backend, &bucket, span, context.order, Reach::Local);
        Found::Step(Step::Rows(Box::new(Self { bucket, split, scan, known, is_first_round: true })))
    }

    pub fn expected(&self, context: &Context, wanted: u64) -> u64 {
        if self.is_first_round {
            self.known.unwrap_or_else(|| context.guess(wanted))
        } else {
            full_query(wanted)
        }
    }

    pub async fn run(mut self: Box<Self>, context: Arc<Context>, wanted: u64) -> Result<Vec<Found>> {
        let order = context.order;
        let wanted = usize::try_from(wanted).unwrap_or(usize::MAX);
        let unread = self.scan.rest().clone();
        let queries = self.scan.queries();
        let began = context.node.env().instant();
        let rows = match self.scan.next(wanted).await {
            Ok(rows) => rows,
            Err(error) => return Box::pin(self.excuse(&context, unread, error)).await,
        };
        context.count_queries(self.scan.queries() - queries);
        let through = self.scan.rest().near(order).clone();
        if self.is_first_round && self.scan.is_done() && self.known.is_none() {
            context.small_buckets.fetch_add(1, Ordering::Relaxed);
            context.small_bucket_rows.fetch_add(rows.len() as u64, Ordering::Relaxed);
        }
        if context.namespace.settings.split_mode() != SplitMode::Off {
            let span = unread.beyond(through.clone(), order.reversed());
            self.watch_size(&context, &span, &rows);
            self.watch_speed(&context, unread, &rows, wanted, context.node.env().instant() - began);
        }
        self.is_first_round = false;
        let rest = (!self.scan.is_done()).then_some(Found::Step(Step::Rows(self)));
        Ok([Found::Chunk(Chunk { content: Content::Rows(rows), through })].into_iter().chain(rest).collect())
    }

    fn watch_size(&self, context: &Context, span: &Span, rows: &[Row]) {
        let splits = &context.node.splits;
        let settings = &context.namespace.settings;
        let manifest = self.split.as_ref().and_then(|split| split.published.as_ref());
        let Some(unused) = manifest.filter(|_| settings.split_mode() != SplitMode::On) else {
            return splits.detector.count(&self.bucket, manifest, span, rows);
        };
        // The copies are not in use, and only the tail says anything about them.
        let tail: Vec<_> = rows.iter().filter(|row| row.position.time >= unused.upto).cloned().collect();
        splits.detector.count(&self.bucket, manifest, span, &tail);
        if settings.split_mode() == SplitMode::Shadow
            && context.node.env().fraction() < settings.shadow_sample
        {
            splits.auditor.suspect(&self.bucket, span.clone(), Suspicion::Shadow);
        }
    }

    fn watch_speed(&self, context: &Context, span: Span, rows: &[Row], wanted: usize, elapsed: Duration) {
        let published = self.split.as_ref().map_or(0, |split| split.published_generation());
        if published > 0 && context.namespace.settings.split_mode() != SplitMode::On {
            return;
        }
        if self.scan.met_tombstones() {
            context.node.splits.detector.report(&self.bucket, published, Reason::Tombstones, i64::MIN);
        } else if Suspicion::is_slow(elapsed, rows.len(), rows.iter().map(Row::size).sum()) {
            let suspicion = Suspicion::Slow { order: context.order, rows: wanted, published };
            context.node.splits.auditor.suspect(&self.bucket, span, suspicion);
        }
    }

    /// A table can be dropped under a long read. Only the catalogue can tell that from a failure.
    async fn excuse(&self, context: &Context, unread: Span, error: Error) -> Result<Vec<Found>> {
        let namespace = &context.namespace;
        let asked = context.node.namespaces.refetch(&namespace.name, namespace.id);
        match tokio::time::timeout(Duration::from_millis(500), asked).await {
            Ok(Ok(None)) => Err(not_found(&namespace.name)),
            Ok(Ok(Some(present))) if self.bucket.is_gone_in(&present) => Ok(vec![Found::Chunk(Chunk {
                content: Content::Nothing,
                through: unread.far(context.order).clone(),
            })]),
            _ => Err(error),
        }
    }
}
