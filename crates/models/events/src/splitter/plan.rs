//! The first scan: it cuts the bucket into ranges, and notes a checksum for each.
//!
//! A range of the published generation is kept, unread, if no amendment under that generation or a later one
//! overlaps it. What lies between the kept ranges is scanned.

use std::time::Duration;

use unskew_base::{Instant, Result};
use unskew_block::MAX_EVENTS;
use unskew_store::{Order, Position, Reach, Row, Span};

use super::job::Job;
use super::windows::WindowedScan;
use crate::split::{Manifest, Range, Run, Section, copier_for};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);
/// A full range can still grow by a quarter to end on an instant, and by a quarter to take in a small remainder.
const RANGE_EVENTS: u64 = MAX_EVENTS as u64 * 5 / 8;

#[derive(Clone, Copy)]
pub(super) struct TargetSizes {
    /// A range ends with the row that reaches this size.
    pub block_bytes: usize,
    /// The most ranges in a section.
    pub section_ranges: usize,
}

pub(super) async fn plan(
    job: &Job<'_>,
    run: &Run,
    published: Option<&Manifest>,
    sizes: TargetSizes,
) -> Result<()> {
    let draft = &run.draft;
    let reached =
        draft.sections.last().map_or(Position::at(job.bucket.start), |section| section.bounds.span().end);
    let checkpointed = job.backend.env.instant();
    let mut planner =
        Planner { job, sizes, upto: draft.upto, reached, ranges: Vec::new(), checkpointed, first_time: None };
    if let Some(published) =
        published.filter(|old| old.strategy == draft.strategy && copier_for(old.strategy()).reuses())
    {
        planner.reuse(published).await?;
    }
    planner.scan_to(Position::at(draft.upto)).await?;
    planner.checkpoint().await
}

struct Planner<'a> {
    job: &'a Job<'a>,
    sizes: TargetSizes,
    upto: i64,
    /// Where the last range ends.
    reached: Position,
    /// Those since the last checkpoint.
    ranges: Vec<Range>,
    checkpointed: Instant,
    first_time: Option<i64>,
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
                    self.push(Range { reused: true, ..range }).await?;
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
        let mut full = None::<Range>;
        let mut open = Range { bounds: span.clone().into(), ..Range::default() };
        while !scan.is_done() {
            for row in Box::pin(scan.next()).await? {
                if let Some(cut) = self.cut_before(&open, &row) {
                    let next = Range {
                        bounds: span.beyond(cut.clone(), Order::Ascending).into(),
                        ..Range::default()
                    };
                    open.bounds = Span { end: cut, ..open.span() }.into();
                    if let Some(range) = full.replace(std::mem::replace(&mut open, next)) {
                        self.push(range).await?;
                    }
                }
                add(&mut open, &row);
            }
        }
        match full {
            Some(full) if !self.fills(&open, 1) => self.push(join(full, open)).await,
            Some(full) => {
                self.push(full).await?;
                self.push(open).await
            }
            None => self.push(open).await,
        }
    }

    /// Whether `range` has reached this many quarters of the size of a block.
    fn fills(&self, range: &Range, quarters: u64) -> bool {
        4 * range.digest.bytes >= quarters * self.sizes.block_bytes as u64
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

    async fn push(&mut self, range: Range) -> Result<()> {
        self.reached = range.span().end;
        self.first_time = self.first_time.or((range.digest.events > 0).then_some(range.first_time));
        self.ranges.push(range);
        let overdue = self.job.backend.env.instant() >= self.checkpointed + CHECKPOINT_EVERY;
        if overdue || self.ranges.len() >= self.sizes.section_ranges {
            self.checkpoint().await?;
        }
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<()> {
        if self.ranges.is_empty() {
            return Ok(());
        }
        let name = self.job.write_section(&Section { ranges: std::mem::take(&mut self.ranges) }).await?;
        let first = self.first_time.unwrap_or(self.job.bucket.start);
        let progress = (self.reached.time - first) as f64 / (self.upto - first).max(1) as f64;
        self.checkpointed = self.job.backend.env.instant();
        self.job
            .checkpoint(|run| {
                run.draft.sections.push(name.clone());
                run.progress = run.progress.max(progress);
            })
            .await
    }
}

fn add(range: &mut Range, row: &Row) {
    if range.digest.events == 0 {
        range.first_time = row.position.time;
    }
    range.last_time = row.position.time;
    range.digest.add_row(row);
}

fn join(mut first: Range, second: Range) -> Range {
    first.bounds = Span { end: second.span().end, ..first.span() }.into();
    first.last_time = second.last_time;
    first.digest.add(second.digest);
    first
}
