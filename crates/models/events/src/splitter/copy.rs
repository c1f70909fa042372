//! Stores the copy of each range as soon as the `plan` has cut it, and checkpoints the sections.
//!
//! The scan, the copies and the checkpoints run side by side. None may hold a query that nobody polls, since the gate
//! could then keep the others waiting for it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{Stream, StreamExt, TryStreamExt, future};
use tokio::sync::Mutex;
use unskew_base::{Env, Result};
use unskew_store::Row;

use super::cut::Planned;
use super::job::Job;
use super::plan;
use crate::config::Config;
use crate::event::RowEvent;
use crate::split::{Copier, Destination, Manifest, Range, Run, Section, Summary, copier_for};

const CONCURRENT_RANGES: usize = 3;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) struct TargetSizes {
    /// A range ends with the row that reaches this size.
    pub block_bytes: usize,
    /// The most ranges in a section.
    pub section_ranges: usize,
}

impl TargetSizes {
    pub fn of(config: &Config) -> Self {
        Self { block_bytes: config.block_bytes, section_ranges: config.section_ranges }
    }
}

pub(super) async fn copy(
    job: &Job<'_>,
    run: &Run,
    published: Option<&Manifest>,
    sizes: TargetSizes,
) -> Result<()> {
    let draft = &run.draft;
    let writer = Writer {
        job,
        copier: copier_for(draft.strategy()),
        lanes: Mutex::new(0),
        written: AtomicU64::new(0),
    };
    let (plan_sender, planned) = mpsc::channel(0);
    let (copy_sender, copied) = mpsc::unbounded();
    future::try_join3(
        Box::pin(plan::plan(job, run, published, sizes.block_bytes, plan_sender)),
        Box::pin(writer.copy_all(planned, copy_sender)),
        Box::pin(record(job, copied, draft.upto, sizes.section_ranges)),
    )
    .await
    .map(drop)
}

struct Writer<'a> {
    job: &'a Job<'a>,
    copier: &'static dyn Copier,
    /// Those that the register knows of.
    lanes: Mutex<u32>,
    written: AtomicU64,
}

impl Writer<'_> {
    async fn copy_all(
        &self,
        planned: mpsc::Receiver<Planned>,
        copied: mpsc::UnboundedSender<Range>,
    ) -> Result<()> {
        let mut numbers = 0..;
        let copies = planned.map(|planned| {
            let number = if planned.range.reused { 0 } else { numbers.next().unwrap_or_default() };
            Box::pin(self.copy(planned, number))
        });
        // The receiver goes only when all three have failed.
        let pass_on = |range| {
            let _ = copied.unbounded_send(range);
            future::ok(())
        };
        copies.buffered(CONCURRENT_RANGES).try_for_each(pass_on).await
    }

    async fn copy(&self, Planned { mut range, rows }: Planned, number: i64) -> Result<Range> {
        range.copied = true;
        if rows.is_empty() {
            return Ok(range);
        }
        let Job { backend, throttle, bucket, attempt, .. } = self.job;
        let (summary, rows) = throttle.step(summarise(&backend.env, rows)).await?;
        range.summary = summary;
        let destination = Destination { attempt: *attempt, lane: self.lane().await?, number };
        let piece = throttle.step(self.copier.write(backend, bucket, destination, rows)).await?;
        self.written.fetch_add(piece.bytes, Ordering::Relaxed);
        Ok(Range { piece: Some(piece), ..range })
    }

    /// The lanes are filled in turn. The cleanup finds them by the register, so each is there before it is written to.
    async fn lane(&self) -> Result<i32> {
        let settings = &self.job.bucket.namespace.settings;
        let filled = self.written.load(Ordering::Relaxed) / self.copier.lane_bytes(settings);
        let lane = (filled % u64::from(self.copier.most_lanes(settings))) as u32;
        let mut registered = self.lanes.lock().await;
        if lane >= *registered {
            self.job
                .update(|split| {
                    let mine = split.attempts.iter_mut().filter(|mine| mine.id == self.job.attempt);
                    mine.for_each(|mine| mine.lanes = mine.lanes.max(lane + 1));
                })
                .await?;
            *registered = lane + 1;
        }
        Ok(lane as i32)
    }
}

/// [`Range::summary`] for `rows`, which it gives back.
pub(super) async fn summarise(env: &Env, rows: Vec<Row>) -> Result<(Bytes, Vec<Row>)> {
    let summarise = move || {
        let summary = Summary::encode_of(&rows.iter().map(RowEvent::parse).collect::<Result<Vec<_>>>()?);
        Ok((summary, rows))
    };
    env.compute(summarise).await
}

/// Gathers the ranges into sections, each of which is a checkpoint.
pub(super) async fn record(
    job: &Job<'_>,
    mut copied: impl Stream<Item = Range> + Unpin,
    upto: i64,
    most: usize,
) -> Result<()> {
    let mut first_time = None;
    loop {
        let due = job.backend.env.instant() + CHECKPOINT_EVERY;
        let mut ranges = Vec::new();
        while ranges.len() < most
            && (ranges.is_empty() || job.backend.env.instant() < due)
            && let Some(range) = copied.next().await
        {
            first_time = first_time.or((range.digest.events > 0).then_some(range.first_time));
            ranges.push(range);
        }
        let Some(reached) = ranges.last().map(|last| last.span().end.time) else { return Ok(()) };
        let name = job.write_section(&Section { ranges }).await?;
        let first = first_time.unwrap_or(job.bucket.start);
        let progress = (reached - first) as f64 / (upto - first).max(1) as f64;
        job.checkpoint(|run| {
            run.draft.sections.push(name.clone());
            run.progress = run.progress.max(progress);
        })
        .await?;
    }
}
