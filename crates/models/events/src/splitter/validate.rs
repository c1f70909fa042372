//! Reads every new copy back from the store, and compares its events with the plan's checksum.
//!
//! A range that differs must have an amendment under this generation, which explains the difference and keeps the
//! range from ever being used. Otherwise the generation is given up.

use unskew_base::{Error, Result};
use unskew_store::Reach;

use super::job::Job;
use crate::split::{Copier, Digest, Range, RangeCopy, Run, copier_for};

const RANGES_PER_READ: usize = 4;

pub(super) async fn validate(job: &Job<'_>, run: &Run) -> Result<()> {
    let copier = copier_for(run.draft.strategy());
    for (index, name) in run.draft.sections.iter().enumerate().skip(run.done as usize) {
        let section = job.read_section(name).await?;
        let mut differing: Vec<_> = section.ranges.iter().filter(|range| !range.copied).collect();
        let written: Vec<_> =
            section.ranges.iter().filter(|range| range.piece.is_some() && !range.reused).collect();
        for ranges in written.chunks(RANGES_PER_READ) {
            differing.extend(read_back(job, copier, ranges).await?);
        }
        if !differing.is_empty() {
            let amended = job.amendments.since(&job.bucket, run.draft.generation, Reach::Everywhere).await?;
            if let Some(span) =
                differing.iter().map(|range| range.span()).find(|span| !amended.overlaps(span))
            {
                let start = span.start.time;
                let end = span.end.time;
                return Err(Error::damaged(format!(
                    "checksum mismatch between the times {start} and {end} (microseconds)"
                )));
            }
        }
        job.finish_section(index, name).await?;
    }
    Ok(())
}

/// Those of `ranges` whose copy does not hold the planned events.
async fn read_back<'a>(job: &Job<'_>, copier: &dyn Copier, ranges: &[&'a Range]) -> Result<Vec<&'a Range>> {
    let (copies, _) = job.throttle.step(copier.read(job.backend, &job.bucket, ranges)).await?;
    let mut differing = Vec::new();
    for (range, copy) in ranges.iter().zip(copies) {
        let digest = job
            .backend
            .env
            .compute(move || copy.and_then(RangeCopy::into_rows).map(|rows| Digest::of(&rows)));
        if job.throttle.step(digest).await != Ok(range.digest) {
            differing.push(*range);
        }
    }
    Ok(differing)
}
