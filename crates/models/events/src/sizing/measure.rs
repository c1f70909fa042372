//! The size of partitions, from a bounded part of their rows.
//!
//! CQL cannot tell a partition's size, so each is read from its start, up to an equal share of half the budget.
//! Those that go on share what is left. One that outlasts that too is read at its end, and at three points in
//! between, and the unread part is taken to be as dense as the median of the five.

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Order, Partition, Position, Query, Row, Span};

use crate::keys;
use crate::layout::Bucket;

/// The budget of a sample. A row counts as the most that its bucket's size class allows, which is at least 1 KiB.
pub(super) const BUDGET_BYTES: usize = 64 << 20;
/// The rows that must be affordable in each partition.
pub(super) const LEAST_ROWS: usize = 16;
pub(super) const CONCURRENT_QUERIES: usize = 4;
const PAGE_ROWS: usize = 5_000;

/// The events of a partition, or of a bucket.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SizeEstimate {
    pub bytes: f64,
    pub events: f64,
    /// The time of the first event.
    pub from: i64,
    /// Just after the last.
    pub until: i64,
}

impl SizeEstimate {
    fn of(rows: &[Row]) -> Self {
        let times = rows.iter().map(|row| row.position.time);
        Self {
            bytes: rows.iter().map(Row::size).sum::<usize>() as f64,
            events: rows.len() as f64,
            from: times.clone().min().unwrap_or(i64::MAX),
            until: times.max().map_or(i64::MIN, |last| last + 1),
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { bytes: self.bytes * factor, events: self.events * factor, ..self }
    }

    pub fn and(self, other: Self) -> Self {
        let from = self.from.min(other.from);
        let until = self.until.max(other.until);
        Self { bytes: self.bytes + other.bytes, events: self.events + other.events, from, until }
    }

    pub fn extent(&self) -> i64 {
        self.until.saturating_sub(self.from).max(1)
    }
}

/// One lane of a bucket, and what has been read of it.
pub(super) struct Measurement {
    pub bucket: Bucket,
    partition: Partition,
    pub size: SizeEstimate,
    /// `None` once the size is exact.
    pub unread: Option<Span>,
}

/// Measures one lane of each bucket, chosen at random. The answers keep their order.
pub(super) async fn measure(backend: &Backend, buckets: Vec<Bucket>) -> Result<Vec<Measurement>> {
    let share = BUDGET_BYTES / 2 / buckets.len().max(1);
    let begun = buckets.into_iter().map(|bucket| Measurement::new(backend, bucket).read_on(backend, share));
    let measurements = all(begun.collect()).await?;

    let spent: usize =
        measurements.iter().map(|one| one.size.events as usize * one.bucket.class.bytes()).sum();
    let unfinished = measurements.iter().filter(|one| one.unread.is_some()).count();
    let share = BUDGET_BYTES.saturating_sub(spent) / unfinished.max(1);
    all(measurements.into_iter().map(|one| one.finish(backend, share)).collect()).await
}

pub(super) async fn all<T>(queries: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(queries).buffered(CONCURRENT_QUERIES).try_collect().await
}

impl Measurement {
    fn new(backend: &Backend, bucket: Bucket) -> Self {
        let lane = backend.env.random() % u64::from(bucket.lanes.max(1));
        let partition = keys::rows(&bucket.series, bucket.start, bucket.row_epoch, lane as i32);
        Self { partition, size: SizeEstimate::of(&[]), unread: Some(bucket.span()), bucket }
    }

    async fn read_on(mut self, backend: &Backend, bytes: usize) -> Result<Self> {
        if let Some(span) = self.unread.take() {
            let (size, rest) = self.page(backend, span, Order::Ascending, bytes).await?;
            self.size = self.size.and(size);
            self.unread = rest;
        }
        Ok(self)
    }

    async fn finish(mut self, backend: &Backend, bytes: usize) -> Result<Self> {
        self = self.read_on(backend, bytes / 2).await?;
        let Some(span) = self.unread.take() else { return Ok(self) };
        let head = self.size;
        let (tail, rest) = self.page(backend, span, Order::Descending, bytes / 8).await?;
        self.size = head.and(tail);
        self.unread = rest;
        let Some(gap) = self.unread.clone().filter(|_| head.events > 0.0 && tail.events > 0.0) else {
            return Ok(self);
        };
        let length = gap.end.time - gap.start.time;
        let mut densities = vec![head.bytes / head.extent() as f64, tail.bytes / tail.extent() as f64];
        for quarter in 1..4 {
            let from = gap.start.time + length / 4 * quarter;
            let span = gap.intersect(&gap.beyond(Position::at(from), Order::Ascending));
            let (probe, rest) = self.page(backend, span, Order::Ascending, bytes / 8).await?;
            let reached = rest.map_or(gap.end.time, |rest| rest.start.time);
            densities.push(probe.bytes / (reached - from).max(1) as f64);
        }
        densities.sort_by(f64::total_cmp);
        self.size = self.size.times(1.0 + densities[2] * length as f64 / self.size.bytes);
        Ok(self)
    }

    /// One page of rows, and what it left unread. It takes more than one query only behind deleted rows.
    async fn page(
        &self,
        backend: &Backend,
        span: Span,
        order: Order,
        bytes: usize,
    ) -> Result<(SizeEstimate, Option<Span>)> {
        let rows = (bytes / self.bucket.class.bytes()).clamp(1, PAGE_ROWS);
        let query =
            Query { span, order, rows, ..Query::new(&self.bucket.rows_table(), self.partition.clone()) };
        let mut scan = backend.scan(query);
        let mut size = SizeEstimate::of(&[]);
        while let Some(page) = scan.next().await? {
            size = size.and(SizeEstimate::of(&page));
            let wanted = rows.saturating_sub(size.events as usize);
            if wanted == 0 || !(page.is_empty() || scan.met_tombstones()) {
                break;
            }
            scan.set_rows(wanted);
        }
        Ok((size, scan.rest()))
    }
}
