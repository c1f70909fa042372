//! The second scan: it reads each planned range again and stores its copy.
//!
//! A range whose rows differ from the plan's gets no copy. Validation then asks why.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_store::{Order, Reach, Row};

use super::job::Job;
use crate::event::RowEvent;
use crate::layout::RowScan;
use crate::split::{Copier, Destination, Digest, Range, Run, Section, Summary, copier_for};

const CONCURRENT_RANGES: usize = 3;

pub(super) async fn copy(job: &Job<'_>, run: &Run) -> Result<()> {
    let copier = copier_for(run.draft.strategy());
    let lanes = copier.lanes(&job.bucket.namespace.settings, run.draft.bytes_before());
    // The cleanup finds an attempt's partitions by this number, so it is stored before any of them is.
    job.update(|split| {
        split.attempts.iter_mut().filter(|mine| mine.id == job.attempt).for_each(|mine| mine.lanes = lanes)
    })
    .await?;
    let writer = Writer { job, copier, lanes, written: AtomicU64::new(0) };
    let mut numbers = 0..;
    for (index, name) in run.draft.sections.iter().enumerate().skip(run.done as usize) {
        let mut copies = Vec::new();
        for range in job.read_section(name).await?.ranges {
            let number = if range.reused { 0 } else { numbers.next().unwrap_or_default() };
            copies.push(Box::pin(writer.copy(range, number)));
        }
        let ranges = stream::iter(copies).buffered(CONCURRENT_RANGES).try_collect().await?;
        job.finish_section(index, &job.write_section(&Section { ranges }).await?).await?;
    }
    Ok(())
}

struct Writer<'a> {
    job: &'a Job<'a>,
    copier: &'static dyn Copier,
    lanes: u32,
    written: AtomicU64,
}

impl Writer<'_> {
    async fn copy(&self, mut range: Range, number: i64) -> Result<Range> {
        if range.reused {
            return Ok(range);
        }
        let Some(rows) = planned_rows(self.job, &range).await? else { return Ok(range) };
        range.copied = true;
        if rows.is_empty() {
            return Ok(range);
        }
        let backend = self.job.backend;
        let throttle = &self.job.throttle;
        let summarise = move || {
            let events = rows.iter().map(RowEvent::parse).collect::<Result<Vec<_>>>();
            (events.map(|events| Summary::encode_of(&events)), rows)
        };
        let (summary, rows) = throttle.step(backend.env.compute(summarise)).await;
        range.summary = summary?;
        let written = self.written.load(Ordering::Relaxed);
        let destination = Destination { attempt: self.job.attempt, lanes: self.lanes, number, written };
        let piece = throttle.step(self.copier.write(backend, &self.job.bucket, destination, rows)).await?;
        self.written.fetch_add(piece.bytes, Ordering::Relaxed);
        Ok(Range { piece: Some(piece), ..range })
    }
}

/// The rows of the range, oldest first, if they are those that the plan saw.
async fn planned_rows(job: &Job<'_>, range: &Range) -> Result<Option<Vec<Row>>> {
    let mut scan = RowScan::new(job.backend, &job.bucket, range.span(), Order::Descending, Reach::Everywhere);
    let mut rows = Vec::new();
    let mut digest = Digest::default();
    while !scan.is_done() && digest.bytes <= range.digest.bytes {
        let wanted =
            (range.digest.events.saturating_sub(digest.events) as usize + 1).min(job.throttle.rows());
        let page = job.throttle.step(scan.next(wanted)).await?;
        digest.add(Digest::of(&page));
        rows.extend(page);
    }
    rows.reverse();
    Ok((digest == range.digest).then_some(rows))
}
