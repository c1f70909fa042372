//! The scan: it has the bucket `cut` into ranges, and hands each on with its rows and their checksum.
//!
//! A range of the published generation is kept, unread, if no amendment under that generation or a later one
//! overlaps it. What lies between the kept ranges is scanned. A sealed range that is not amended has no rows, and must be kept.

use futures::SinkExt;
use futures::channel::mpsc::Sender;
use unskew_base::{Error, ErrorKind, Result};
use unskew_store::{Position, Reach, Span};

use super::cut::{Cutter, Planned, fills};
use super::job::Job;
use super::windows::WindowedScan;
use crate::split::{Manifest, Purpose, Range, Run, copier_for, lost, thaw};

/// Goes on from the end of the run's draft.
pub(super) async fn plan(
    job: &Job<'_>,
    run: &Run,
    published: Option<&Manifest>,
    block_bytes: usize,
    planned: Sender<Planned>,
) -> Result<()> {
    let draft = &run.draft;
    let unseals = run.purpose() == Purpose::Unseal;
    let reached = draft.reached(job.bucket.start);
    let mut planner = Planner { job, block_bytes, upto: draft.upto, unseals, reached, planned };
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
    unseals: bool,
    /// Where the last range ends.
    reached: Position,
    planned: Sender<Planned>,
}

impl Planner<'_> {
    async fn reuse(&mut self, published: &Manifest) -> Result<()> {
        let bucket = &self.job.bucket;
        let amended = self.job.amendments.since(bucket, published.generation, Reach::Everywhere).await?;
        for name in published.sections_in(&Span { start: self.reached.clone(), ..Span::ALL }) {
            let section = match self.job.copies.fetch_section(bucket, name, Reach::Everywhere).await? {
                Ok(section) => section,
                Err(_) if name.sealed_pieces == 0 || amended.covers(&name.bounds.span()) => continue,
                Err(fault) => return Err(lost(bucket, &name.bounds.span(), fault)),
            };
            for range in section.ranges {
                let span = range.span();
                // A small last range is packed again with the tail that follows it.
                let will_grow = span.end.time == published.upto
                    && self.upto > published.upto
                    && !fills(&range, self.block_bytes, 2);
                if range.copied && span.start >= self.reached && !amended.overlaps(&span) && !will_grow {
                    self.scan_to(span.start).await?;
                    self.keep(range).await?;
                }
            }
        }
        Ok(())
    }

    async fn keep(&mut self, mut range: Range) -> Result<()> {
        if self.unseals && range.sealed {
            self.job.throttle.step(Box::pin(thaw(self.job.backend, &self.job.bucket, &range))).await?;
            range.sealed = false;
            range.backfills.clear();
        }
        self.push(Planned { range: Range { reused: true, ..range }, rows: Vec::new() }).await
    }

    /// Plans the rows from the last range up to `end`.
    async fn scan_to(&mut self, end: Position) -> Result<()> {
        let span = Span { start: self.reached.clone(), end };
        if span.is_empty() {
            return Ok(());
        }
        let mut scan = WindowedScan::new(self.job, span.clone());
        let mut cutter = Cutter::new(span, self.block_bytes);
        while !scan.is_done() {
            for row in Box::pin(scan.next()).await? {
                if let Some(complete) = cutter.push(row) {
                    self.push(complete).await?;
                }
            }
        }
        for last in cutter.finish() {
            self.push(last).await?;
        }
        Ok(())
    }

    async fn push(&mut self, planned: Planned) -> Result<()> {
        self.reached = planned.range.span().end;
        self.planned.feed(planned).await.map_err(|_| Error::new(ErrorKind::Unavailable, "the copy has ended"))
    }
}
