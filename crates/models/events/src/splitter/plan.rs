//! The scan: it cuts the bucket into ranges, and hands each on with its rows and their checksum.
//!
//! A range of the published generation is kept, unread, if no amendment under that generation or a later one
//! overlaps it. What lies between the kept ranges is scanned.

use futures::SinkExt;
use futures::channel::mpsc::Sender;
use unskew_base::{Error, ErrorKind, Result};
use unskew_block::MAX_EVENTS;
use unskew_store::{Order, Position, Reach, Row, Span};

use super::job::Job;
use super::windows::WindowedScan;
use crate::split::{Manifest, Range, copier_for};

/// A full range can still grow by a quarter to end on an instant, and by a quarter to take in a small remainder.
const RANGE_EVENTS: u64 = MAX_EVENTS as u64 * 5 / 8;

pub(super) struct Planned {
    pub range: Range,
    /// Oldest first. A range that is kept has none.
    pub rows: Vec<Row>,
}

/// Goes on from the end of `draft`.
pub(super) async fn plan(
    job: &Job<'_>,
    draft: &Manifest,
    published: Option<&Manifest>,
    block_bytes: usize,
    planned: Sender<Planned>,
) -> Result<()> {
    let reached =
        draft.sections.last().map_or(Position::at(job.bucket.start), |section| section.bounds.span().end);
    let mut planner = Planner { job, block_bytes, upto: draft.upto, reached, planned };
    if let Some(published) =
        published.filter(|old| old.strategy == draft.strategy && copier_for(old.strategy()).reuses())
    {
        planner.reuse(published).await?;
    }
    planner.scan_to(Position::at(draft.upto)).await
}

struct Planner<'a> {
    job: &'a Job<'a>,
    block_bytes: usize,
    upto: i64,
    /// Where the last range ends.
    reached: Position,
    planned: Sender<Planned>,
}

impl Planner<'_> {
    async fn reuse(&mut self, published: &Manifest) -> Result<()> {
        let bucket = &self.job.bucket;
        let amended = self.job.amendments.since(bucket, published.generation, Reach::Everywhere).await?;
        for name in published.sections_in(&Span { start: self.reached.clone(), ..Span::ALL }) {
            let Ok(section) = self.job.copies.fetch_section(bucket, name, Reach::Everywhere).await? else {
                continue;
            };
            for range in section.ranges {
                let span = range.span();
                // A small last range is packed again with the tail that follows it.
                let will_grow =
                    span.end.time == published.upto && self.upto > published.upto && !self.fills(&range, 2);
                if range.copied && span.start >= self.reached && !amended.overlaps(&span) && !will_grow {
                    self.scan_to(span.start).await?;
                    self.push(Planned { range: Range { reused: true, ..range }, rows: Vec::new() }).await?;
                }
            }
        }
        Ok(())
    }

    /// Plans the rows from the last range up to `end`.
    async fn scan_to(&mut self, end: Position) -> Result<()> {
        let span = Span { start: self.reached.clone(), end };
        if span.is_empty() {
            return Ok(());
        }
        let mut scan = WindowedScan::new(self.job, span.clone());
        let mut full = None;
        let mut open = Planned::empty(span.clone());
        while !scan.is_done() {
            for row in Box::pin(scan.next()).await? {
                if let Some(cut) = self.cut_before(&open.range, &row) {
                    let next = Planned::empty(span.beyond(cut.clone(), Order::Ascending));
                    open.range.bounds = Span { end: cut, ..open.range.span() }.into();
                    if let Some(earlier) = full.replace(std::mem::replace(&mut open, next)) {
                        self.push(earlier).await?;
                    }
                }
                open.add(row);
            }
        }
        match full {
            Some(full) if !self.fills(&open.range, 1) => self.push(full.join(open)).await,
            Some(full) => {
                self.push(full).await?;
                self.push(open).await
            }
            None => self.push(open).await,
        }
    }

    /// Whether `range` has reached this many quarters of the size of a block.
    fn fills(&self, range: &Range, quarters: u64) -> bool {
        4 * range.digest.bytes >= quarters * self.block_bytes as u64
            || 4 * range.digest.events >= quarters * RANGE_EVENTS
    }

    /// Where `open` ends, if `row` is to begin the next range. Amendments are whole instants, so cuts avoid ties.
    fn cut_before(&self, open: &Range, row: &Row) -> Option<Position> {
        if row.position.time > open.last_time {
            self.fills(open, 4).then(|| Position::at(row.position.time))
        } else {
            self.fills(open, 5).then(|| row.position.detached())
        }
    }

    async fn push(&mut self, planned: Planned) -> Result<()> {
        self.reached = planned.range.span().end;
        self.planned.feed(planned).await.map_err(|_| Error::new(ErrorKind::Unavailable, "the copy has ended"))
    }
}

impl Planned {
    fn empty(span: Span) -> Self {
        Self { range: Range { bounds: span.into(), ..Range::default() }, rows: Vec::new() }
    }

    fn add(&mut self, row: Row) {
        if self.rows.is_empty() {
            self.range.first_time = row.position.time;
        }
        self.range.last_time = row.position.time;
        self.range.digest.add_row(&row);
        self.rows.push(row);
    }

    fn join(mut self, Self { range, rows }: Self) -> Self {
        self.range.bounds = Span { end: range.span().end, ..self.range.span() }.into();
        self.range.last_time = range.last_time;
        self.range.digest.add(range.digest);
        self.rows.extend(rows);
        self
    }
}
