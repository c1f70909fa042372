//! Writing references to followers' timelines, in batches, and trimming those that have grown.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::SemaphorePermit;
use unskew_base::{Env, Result};
use unskew_store::Row;

use super::window::Window;
use crate::jobs::DeliveryCounters;
use crate::lossy::{Lossy, Sampler};
use crate::stored::Timeline;
use crate::timelines::Timelines;
use crate::trim::Trimmer;

/// The writes of one job that are in flight or trimming.
const UNFINISHED_WRITES: usize = 1_024;
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(50);

type Followers<'a> = Box<dyn Iterator<Item = u64> + Send + 'a>;

/// What one write carries.
#[derive(Default)]
struct Batch {
    number: u64,
    deliveries: Vec<(Timeline, Vec<Row>)>,
    skipped: u64,
    /// The id after the last follower that it accounts for.
    end: u64,
}

impl Batch {
    fn rows(&self) -> usize {
        self.deliveries.iter().map(|(_, rows)| rows.len()).sum()
    }
}

struct Batches<'a> {
    references: &'a [Row],
    followers: Followers<'a>,
    sampler: Sampler,
    /// The most followers in one.
    size: usize,
    made: u64,
}

impl Iterator for Batches<'_> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let mut batch = Batch { number: self.made, ..Batch::default() };
        for follower in self.followers.by_ref().take(self.size) {
            let kept = self.references.iter().filter(|row| self.sampler.keeps(follower, row));
            let rows: Vec<_> = kept.cloned().collect();
            batch.skipped += (self.references.len() - rows.len()) as u64;
            batch.deliveries.extend((!rows.is_empty()).then_some((Timeline::Home(follower), rows)));
            batch.end = follower + 1;
        }
        self.made += 1;
        (batch.end > 0).then_some(batch)
    }
}

/// How far a job has come, though its batches end out of order.
#[derive(Default)]
struct Progress {
    awaited: u64,
    /// The ends of the batches that came before their turn, by number.
    early: BTreeMap<u64, u64>,
}

impl Progress {
    /// Returns the new checkpoint, if it has moved.
    fn advance(&mut self, number: u64, end: u64) -> Option<u64> {
        self.early.insert(number, end);
        let mut checkpoint = None;
        while let Some(end) = self.early.remove(&self.awaited) {
            self.awaited += 1;
            checkpoint = Some(end);
        }
        checkpoint
    }
}

pub(crate) struct Deliverer {
    pub env: Env,
    pub timelines: Arc<Timelines>,
    pub lossy: Arc<Lossy>,
    pub trimmer: Trimmer,
    pub window: Arc<Window>,
    pub counters: Arc<DeliveryCounters>,
}

impl Deliverer {
    /// Gives each follower its share of `references`, which is not empty. `reached` hears of each id before which all
    /// have been served.
    pub(super) async fn deliver(
        &self,
        references: &[Row],
        followers: Followers<'_>,
        mut reached: impl FnMut(u64),
    ) -> Result<()> {
        let size = self.window.batch_size(references.len());
        let batches = Batches { references, followers, sampler: self.lossy.sampler().await?, size, made: 0 };
        let admitted = stream::iter(batches).then(|batch| self.admit(batch));
        let sent =
            admitted.map(|(batch, permit)| self.send(batch, permit)).buffer_unordered(UNFINISHED_WRITES);
        let mut sent = pin!(sent.boxed());
        let mut progress = Progress::default();
        while let Some((number, end)) = sent.try_next().await? {
            progress.advance(number, end).into_iter().for_each(&mut reached);
        }
        Ok(())
    }

    async fn admit(&self, batch: Batch) -> (Batch, Option<SemaphorePermit<'_>>) {
        let permit = self.window.acquire(batch.deliveries.len(), batch.rows()).await;
        (batch, permit)
    }

    /// Returns the batch's number and its end.
    async fn send(&self, batch: Batch, permit: Option<SemaphorePermit<'_>>) -> Result<(u64, u64)> {
        let mut failures = 0;
        while let Err(error) = self.timelines.deliver(&batch.deliveries).await {
            failures += 1;
            if failures == ATTEMPTS {
                return Err(error);
            }
            self.env.sleep(self.env.jitter(PAUSE * failures)).await;
        }
        drop(permit);
        self.counters.add(batch.rows() as u64, batch.skipped);
        self.trimmer.trim_where_due(&batch.deliveries, Some(&self.window.trims)).await;
        Ok((batch.number, batch.end))
    }

    /// Writes one reference, outside the window. Nor does its trim wait behind those of the jobs.
    pub async fn deliver_one(&self, timeline: Timeline, reference: Row) -> Result<()> {
        let deliveries = [(timeline, vec![reference])];
        self.timelines.deliver(&deliveries).await?;
        self.trimmer.trim_where_due(&deliveries, None).await;
        Ok(())
    }
}
