//! Reading a span of a bucket's rows, in order, over all its lanes.
//!
//! The lanes are fetched at once. A row can be handed out only when every lane has been read past it, so each round
//! ends at the bound of the lane that has come least far.

use std::collections::VecDeque;

use futures::future::try_join_all;
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Order, Position, Query, Reach, Row, Scan, Span};

use super::bucket::Bucket;

/// What one round should fetch, and the most that it may fetch if every row is as large as its class allows.
const USUAL_BYTES: usize = 1 << 20;
const WORST_BYTES: usize = 16 << 20;
const MAX_ROWS: usize = 5_000;

/// How much one step of a read fetches.
#[derive(Clone, Copy)]
pub(crate) enum Stride {
    Full,
    /// For a node that is short of memory.
    Short,
}

impl Stride {
    pub fn of(self, full: usize) -> usize {
        match self {
            Self::Full => full,
            Self::Short => full / 8,
        }
    }
}

pub(crate) struct RowScan {
    lanes: Vec<Lane>,
    order: Order,
    rest: Span,
    widest_row: usize,
    mean_row: Option<usize>,
    stride: Stride,
}

struct Lane {
    scan: Scan,
    fetched: VecDeque<Row>,
}

impl RowScan {
    pub fn new(backend: &Backend, bucket: &Bucket, span: Span, order: Order, reach: Reach) -> Self {
        let table = bucket.rows_table();
        let lane = |partition| {
            let query = Query {
                span: span.clone(),
                order,
                reach,
                bytes: WORST_BYTES,
                ..Query::new(&table, partition)
            };
            Lane { scan: backend.scan(query), fetched: VecDeque::new() }
        };
        let lanes = bucket.partitions().map(lane).collect();
        Self {
            lanes,
            order,
            rest: span,
            widest_row: bucket.class.bytes(),
            mean_row: None,
            stride: Stride::Full,
        }
    }

    /// Newest first, from `start` on. The first row is the bucket's forward marker, if it has one.
    pub fn with_marker(backend: &Backend, bucket: &Bucket, start: Position) -> Self {
        let is_whole = start <= bucket.span().start;
        let span = Span { start: start.max(bucket.span().start), end: Position::at(bucket.end + 1) };
        let mut scan = Self::new(backend, bucket, span, Order::Descending, Reach::Local);
        scan.lanes.iter_mut().filter(|_| is_whole).for_each(|lane| lane.scan.covers_the_partition());
        scan
    }

    /// What has not been handed out yet.
    pub fn rest(&self) -> &Span {
        &self.rest
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// The mean size of the last rows, by which the next round is sized.
    pub fn mean_row(&self) -> Option<usize> {
        self.mean_row
    }

    /// Sizes the first round by what is known from elsewhere.
    pub fn expect(&mut self, mean_row: Option<usize>) {
        self.mean_row = mean_row;
    }

    pub fn set_stride(&mut self, stride: Stride) {
        self.stride = stride;
    }

    /// About how much memory a full round takes that finds `rows`. Until their size is known, or `like` gives an idea
    /// of it, they count as the largest that they can be.
    pub fn round_bytes(&self, rows: usize, like: Option<usize>) -> usize {
        let row = self.mean_row.or(like).map_or(self.widest_row, |mean| mean + size_of::<Row>());
        rows.min(self.affordable(Stride::Full)).max(self.lanes.len()) * row
    }

    /// The memory of the rows that are fetched, and wait for other lanes.
    pub fn kept_bytes(&self) -> usize {
        let rows = |lane: &Lane| lane.fetched.iter().map(Row::size).sum::<usize>();
        self.lanes.iter().map(|lane| rows(lane) + lane.fetched.capacity() * size_of::<Row>()).sum()
    }

    pub fn queries(&self) -> u32 {
        self.lanes.iter().map(|lane| lane.scan.queries()).sum()
    }

    pub fn met_tombstones(&self) -> bool {
        self.lanes.iter().any(|lane| lane.scan.met_tombstones())
    }

    /// One round: about `wanted` rows, or fewer, or none. [`Self::is_done`] alone tells the end.
    pub async fn next(&mut self, wanted: usize) -> Result<Vec<Row>> {
        let per_lane = self.rows_per_lane(wanted);
        let drained = self.lanes.iter_mut().filter(|lane| lane.fetched.len() <= per_lane / 2);
        try_join_all(drained.map(|lane| lane.fetch(per_lane))).await?;

        let order = self.order;
        let bounds = self.lanes.iter().filter_map(|lane| Some(lane.scan.rest()?.near(order).clone()));
        let reached =
            bounds.min_by(|a, b| order.compare(a, b)).unwrap_or_else(|| self.rest.far(order).clone());
        self.rest = self.rest.beyond(reached, order);
        let rows = self.take_ready();
        self.mean_row = rows.iter().map(Row::size).sum::<usize>().checked_div(rows.len()).or(self.mean_row);
        Ok(rows)
    }

    /// The most rows of a round.
    fn affordable(&self, stride: Stride) -> usize {
        let usual = match (self.mean_row, stride) {
            (Some(mean), _) => USUAL_BYTES / mean,
            (None, Stride::Full) => 4 * USUAL_BYTES / self.widest_row,
            (None, Stride::Short) => USUAL_BYTES / self.widest_row,
        };
        stride.of(usual.min(WORST_BYTES / self.widest_row).min(MAX_ROWS))
    }

    fn rows_per_lane(&self, wanted: usize) -> usize {
        let affordable = self.affordable(self.stride);
        match self.lanes.len() {
            0 | 1 => wanted.min(affordable).max(1),
            // Lanes are uneven, and a little more from each saves a second round.
            lanes => (wanted.saturating_add(wanted / 4) / lanes + 8).min(affordable / lanes).max(1),
        }
    }

    fn take_ready(&mut self) -> Vec<Row> {
        if let [only] = &mut self.lanes[..] {
            return std::mem::take(&mut only.fetched).into();
        }
        let mut rows = Vec::new();
        for lane in &mut self.lanes {
            let ready = lane.fetched.partition_point(|row| !self.rest.contains(&row.position));
            rows.extend(lane.fetched.drain(..ready));
        }
        rows.sort_by(|a, b| self.order.compare::<Position>(&a.position, &b.position));
        rows
    }
}

impl Lane {
    async fn fetch(&mut self, rows: usize) -> Result<()> {
        self.scan.set_rows(rows);
        let rows = self.scan.next().await?.unwrap_or_default();
        if self.fetched.is_empty() {
            self.fetched = rows.into();
        } else {
            self.fetched.extend(rows);
        }
        Ok(())
    }
}
