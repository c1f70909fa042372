//! Reading a span of a bucket from its rows, one round at a time, and showing each round to the monitor.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::gate::Reservation;
use unskew_base::{Error, Result};
use unskew_catalog::not_found;
use unskew_store::{Reach, Span};

use super::context::{ReadContext, full_query};
use crate::layout::{Bucket, RowScan, Stride};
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
        Box::new(Self {
            bucket,
            split,
            scan,
            memory: context.work.reservation(),
            known,
            is_first_round: true,
        })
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

    /// One round. Also tells whether another must follow.
    pub async fn run(&mut self, context: &ReadContext, wanted: u64) -> Result<(Chunk, bool)> {
        let order = context.order;
        let wanted = usize::try_from(wanted).unwrap_or(usize::MAX);
        let unread = self.scan.rest().clone();
        let queries = self.scan.queries();
        let began = context.now();
        let rows = match self.scan.next(wanted).await {
            Ok(rows) => rows,
            Err(error) => return Ok((Box::pin(self.skip_if_dropped(context, unread, error)).await?, false)),
        };
        if let Some(mean) = self.scan.mean_row() {
            context.note_mean_row(mean);
        }
        self.memory.resize(self.scan.kept_bytes());
        context.count_queries(self.scan.queries() - queries);
        let through = self.scan.rest().near(order).clone();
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
                elapsed: context.now() - began,
                met_tombstones: self.scan.met_tombstones(),
            });
        }
        self.is_first_round = false;
        Ok((Chunk::new(&context.work, Content::Rows(rows), through), !self.scan.is_done()))
    }

    /// A table can be dropped under a long read. Only the catalogue can tell that from a failure.
    async fn skip_if_dropped(&self, context: &ReadContext, unread: Span, error: Error) -> Result<Chunk> {
        let namespace = &context.namespace;
        let asked = context.sources.namespaces.refetch(&namespace.name, namespace.id);
        match tokio::time::timeout(Duration::from_millis(500), asked).await {
            Ok(Ok(None)) => Err(not_found(&namespace.name)),
            Ok(Ok(Some(present))) if self.bucket.is_gone_in(&present) => {
                Ok(Chunk::new(&context.work, Content::Nothing, unread.far(context.order).clone()))
            }
            _ => Err(error),
        }
    }
}
