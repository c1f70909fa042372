//! Reading a span of a bucket from its rows, one round at a time, and showing each round to the monitor.

use std::sync::Arc;

use unskew_base::Result;
use unskew_base::gate::Reservation;
use unskew_store::{Reach, Row, Span};

use super::context::{ReadContext, full_query};
use crate::layout::{Bucket, RowScan, SizeClass, Stride};
use crate::namespace::SplitMode;
use crate::read::chunk::{Chunk, Content};
use crate::split::{ReadRound, Split};

pub(in crate::read) struct RowsStep {
    bucket: Bucket,
    /// Where the bucket has a published generation.
    split: Option<Arc<Split>>,
    scan: RowScan,
    /// For the rows that the scan keeps for its next round.
    memory: Reservation,
    /// The number of events, where a manifest gives an idea of it.
    known: Option<u64>,
    is_first_round: bool,
    /// For a bucket that is taken to be the newest: the part of the read that lies after it.
    later: Option<Span>,
}

/// What one round found.
pub(super) struct Round {
    /// It comes before the chunk, and the directory must be asked about it.
    pub later: Option<Span>,
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    Rows {
        chunk: Chunk,
        has_more: bool,
    },
    /// The bucket has been sealed, and must be opened again for this span.
    Moved(Bucket, Span),
}

impl RowsStep {
    pub fn new(
        context: &ReadContext,
        bucket: Bucket,
        split: Option<Arc<Split>>,
        span: Span,
        known: Option<u64>,
    ) -> Box<Self> {
        let scan = RowScan::new(&context.sources.backend, &bucket, span, context.order, Reach::Local);
        Box::new(Self { known, ..Self::of(context, bucket, split, scan) })
    }

    /// For a read of `span`, newest first, that has not asked the directory.
    pub fn of_newest(
        context: &ReadContext,
        bucket: Bucket,
        split: Option<Arc<Split>>,
        span: Span,
    ) -> Box<Self> {
        let scan = RowScan::with_marker(&context.sources.backend, &bucket, span.start);
        let later = Some(Span { start: bucket.span().end, end: span.end });
        Box::new(Self { later, ..Self::of(context, bucket, split, scan) })
    }

    fn of(context: &ReadContext, bucket: Bucket, split: Option<Arc<Split>>, scan: RowScan) -> Self {
        let memory = context.work.reservation();
        Self { bucket, split, scan, memory, known: None, is_first_round: true, later: None }
    }

    pub fn expected(&self, context: &ReadContext, wanted: u64) -> u64 {
        if self.is_first_round {
            self.known.unwrap_or_else(|| context.guess(wanted))
        } else {
            full_query(wanted)
        }
    }

    pub fn expected_bytes(&self, context: &ReadContext, wanted: u64) -> usize {
        self.scan.round_bytes(self.expected(context, wanted) as usize, context.mean_row())
    }

    pub fn set_stride(&mut self, stride: Stride) {
        self.scan.set_stride(stride);
    }

    pub(super) async fn run(&mut self, context: &ReadContext, wanted: u64) -> Result<Round> {
        let order = context.order;
        let wanted = usize::try_from(wanted).unwrap_or(usize::MAX);
        let unread = self.scan.rest().intersect(&self.bucket.span());
        let queries = self.scan.queries();
        let began = context.now();
        let mut rows = match self.scan.next(wanted).await {
            Ok(rows) => rows,
            Err(error) => {
                let chunk = Box::pin(context.skip_if_dropped(&self.bucket, &unread, error)).await?;
                return Ok(Round {
                    later: self.later.take(),
                    outcome: Outcome::Rows { chunk, has_more: false },
                });
            }
        };
        let elapsed = context.now() - began;
        context.count_queries(self.scan.queries() - queries);
        if context.sources.splits.rows_have_moved(&self.bucket).await? {
            return Ok(Round {
                later: self.later.take(),
                outcome: Outcome::Moved(self.bucket.clone(), unread),
            });
        }
        let later = self.take_marker(context, &mut rows);
        if let Some(mean) = self.scan.mean_row() {
            context.note_mean_row(mean);
        }
        self.memory.resize(self.scan.kept_bytes());
        let through = self.scan.rest().near(order).clone().min(self.bucket.span().end);
        if self.is_first_round && self.scan.is_done() && self.known.is_none() {
            context.count_small_bucket(rows.len());
        }
        if context.namespace.settings.split_mode() != SplitMode::Off {
            context.sources.monitor.observe(ReadRound {
                bucket: &self.bucket,
                manifest: self.split.as_ref().and_then(|split| split.published.as_ref()),
                order,
                asked: unread,
                through: &through,
                wanted,
                rows: &rows,
                elapsed,
                met_tombstones: self.scan.met_tombstones(),
            });
        }
        self.is_first_round = false;
        let chunk = Chunk::new(&context.work, Content::Rows(rows), through);
        Ok(Round { later, outcome: Outcome::Rows { chunk, has_more: !self.scan.is_done() } })
    }

    /// Gives what lies after the bucket, unless the first round has shown that it is still the newest.
    fn take_marker(&mut self, context: &ReadContext, rows: &mut Vec<Row>) -> Option<Span> {
        let is_marked = rows.first().is_some_and(|first| first.position.time >= self.bucket.end);
        if is_marked {
            rows.remove(0);
        }
        let later = self.later.take()?;
        if is_marked || SizeClass::of(rows) > self.bucket.class {
            context.sources.directory.newest.forget(&self.bucket);
        }
        (is_marked || self.scan.rest().contains(&later.start)).then_some(later)
    }
}
