//! The work of a generation that [seals](crate::split::Purpose): it keeps every published block, once it has compared that
//! with its rows. Both are read in every data centre, past every cache.
//!
//! If anything differs, or has been amended, it gives up. The bucket is then packed again, and rests anew.

use futures::channel::mpsc;
use futures::future;
use unskew_base::{Error, ErrorKind, Result};
use unskew_store::{Order, Reach, Row, Span};

use super::copy::record;
use super::job::Job;
use crate::layout::RowScan;
use crate::namespace::Strategy;
use crate::split::{CopyChecker, Manifest, Range, Run, SectionRef, backfills_among, lost, stored_rows};

pub(super) struct Sealer<'a> {
    pub job: &'a Job<'a>,
    pub checker: &'a CopyChecker,
    pub published: &'a Manifest,
}

impl Sealer<'_> {
    /// Goes on from the end of the run's draft.
    pub async fn compare(&self, run: &Run, section_ranges: usize) -> Result<()> {
        let Job { amendments, bucket, backend, .. } = self.job;
        if amendments.since(bucket, self.published.generation, Reach::Everywhere).await?.overlaps(&Span::ALL)
        {
            self.job.update(|split| split.note_change(false, backend.env.now())).await?;
            return Err(given_up());
        }
        let rest = Span { start: run.draft.reached(bucket.start), ..Span::ALL };
        let (sender, compared) = mpsc::unbounded();
        future::try_join(
            Box::pin(self.compare_all(rest, sender)),
            Box::pin(record(self.job, compared, run.draft.upto, section_ranges)),
        )
        .await
        .map(drop)
    }

    async fn compare_all(&self, rest: Span, compared: mpsc::UnboundedSender<Range>) -> Result<()> {
        for name in self.published.sections_in(&rest) {
            for range in self.ranges_of(name).await? {
                if range.span().start >= rest.start {
                    // The receiver goes only when both have failed.
                    let _ = compared.unbounded_send(Range { reused: true, ..self.seal(range).await? });
                }
            }
        }
        Ok(())
    }

    async fn ranges_of(&self, name: &SectionRef) -> Result<Vec<Range>> {
        match self.job.copies.fetch_section(&self.job.bucket, name, Reach::Everywhere).await? {
            Ok(section) => Ok(section.ranges),
            Err(fault) if name.sealed_pieces > 0 => Err(lost(&self.job.bucket, &name.bounds.span(), fault)),
            Err(_) => self.give_up(name.bounds.span()).await,
        }
    }

    async fn seal(&self, range: Range) -> Result<Range> {
        let Job { backend, bucket, throttle, .. } = self.job;
        if range.sealed {
            return Ok(range);
        }
        let copied = throttle.step(stored_rows(backend, bucket, Strategy::Blocks, &range, Reach::Everywhere));
        match copied.await? {
            Ok(rows) if range.copied && self.rows_are(&range, &rows).await? => {
                let backfills = throttle.step(backfills_among(backend, bucket, &rows)).await?;
                Ok(Range { sealed: range.piece.is_some(), backfills, ..range })
            }
            _ => self.give_up(range.span()).await,
        }
    }

    async fn rows_are(&self, range: &Range, expected: &[Row]) -> Result<bool> {
        let Job { backend, bucket, throttle, .. } = self.job;
        let mut scan = RowScan::new(backend, bucket, range.span(), Order::Descending, Reach::Everywhere);
        let mut expected = expected.iter();
        while !scan.is_done() {
            let rows = throttle.step(scan.next(throttle.rows())).await?;
            if !rows.iter().all(|row| expected.next_back() == Some(row)) {
                return Ok(false);
            }
        }
        Ok(expected.next().is_none())
    }

    /// With the lease lost, the difference may be a writer's, or the work of a later generation.
    async fn give_up<T>(&self, span: Span) -> Result<T> {
        let bucket = &self.job.bucket;
        self.job.update(|_| {}).await?;
        tracing::warn!(
            namespace = bucket.namespace.name,
            series = ?bucket.series,
            start = span.start.time,
            end = span.end.time,
            "a copy does not match its rows, so the bucket is packed again before it is sealed"
        );
        Box::pin(self.checker.repair(bucket, &[span])).await?;
        Err(given_up())
    }
}

fn given_up() -> Error {
    Error::new(ErrorKind::FailedPrecondition, "the seal was given up")
}
