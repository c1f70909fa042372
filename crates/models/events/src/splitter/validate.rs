//! Reads every new copy back from the store, and compares its events with the checksum of the rows that it was made
//! from. If one differs, the generation is given up.

use unskew_base::{Error, Result};
use unskew_store::Reach;

use super::job::Job;
use crate::split::{Copier, Digest, Range, RangeCopy, Run, copier_for};

const RANGES_PER_READ: usize = 4;

pub(super) async fn validate(job: &Job<'_>, run: &Run) -> Result<()> {
    let copier = copier_for(run.draft.strategy());
    for (index, name) in run.draft.sections.iter().enumerate().skip(run.done as usize) {
        let section = job.read_section(name).await?;
        let written: Vec<_> =
            section.ranges.iter().filter(|range| range.piece.is_some() && !range.reused).collect();
        for ranges in written.chunks(RANGES_PER_READ) {
            read_back(job, copier, ranges).await?;
        }
        job.finish_section(index).await?;
    }
    Ok(())
}

async fn read_back(job: &Job<'_>, copier: &dyn Copier, ranges: &[&Range]) -> Result<()> {
    let (copies, _) = job.throttle.step(copier.read(job.backend, &job.bucket, ranges, Reach::Local)).await?;
    for (range, copy) in ranges.iter().zip(copies) {
        let digest = move || copy.and_then(RangeCopy::into_rows).map(|rows| Digest::of(&rows));
        if job.throttle.step(job.backend.env.compute(digest)).await != Ok(range.digest) {
            return Err(mismatch(range));
        }
    }
    Ok(())
}

pub(super) fn mismatch(range: &Range) -> Error {
    let [start, end] = [range.span().start.time, range.span().end.time];
    Error::damaged(format!("checksum mismatch between the times {start} and {end} (microseconds)"))
}
