//! Running jobs: recorded before the change that calls for them, started after it, and retried until they are done.
//!
//! Jobs wait for a turn among those of their own size, so a small one never queues behind a large one. The running
//! ones share the window, a write each in turn.

pub(crate) mod journal;
pub(crate) mod status;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use unskew_base::{Error, ErrorKind, Result};

use crate::jobs::journal::Journal;
use crate::feed::Feed;
use crate::stored::{FanOut, Job, Work};

/// The largest job of each class, in deliveries, and how many of the class run at once.
const CLASSES: [(u64, usize); 3] = [(1_000, 64), (30_000, 8), (u64::MAX, 4)];
/// A write whose outcome is unknown has this long to land before its job looks at the result.
const LATE_WRITES: Duration = Duration::from_secs(12);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Turns([Semaphore; 3]);

impl Default for Turns {
    fn default() -> Self {
        Self(CLASSES.map(|(_, at_once)| Semaphore::new(at_once)))
    }
}

impl Turns {
    /// The semaphores are never closed, so there always is a permit.
    pub async fn wait(&self, deliveries: u64) -> Option<SemaphorePermit<'_>> {
        let class = CLASSES.iter().position(|(largest, _)| deliveries <= *largest)?;
        self.0[class].acquire().await.ok()
    }
}

/// A job in this node's journal.
pub(crate) struct Ticket {
    journal: Arc<Journal>,
    number: i64,
    job: Job,
    /// Whether the request that recorded it may have stopped halfway.
    pub needs_repair: bool,
}

impl Ticket {
    pub fn checkpoint(&mut self, progress: FanOut) {
        self.job.work = Some(Work::FanOut(progress));
        self.journal.checkpoint(self.number, self.job.clone());
    }
}

impl Feed {
    /// Makes a change, and sees to it that `work` is done afterwards, whatever becomes of the change or of this node.
    pub async fn with_job<T>(&self, work: Work, change: impl Future<Output = Result<T>>) -> Result<T> {
        let job = Job { created: self.node.backend.env.now(), work: Some(work) };
        let journal = self.journal().await?;
        let number = journal.append(std::slice::from_ref(&job), self.node.config.backlog_bytes).await?;
        let outcome = change.await;
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Uncertain) {
            journal.finish(number);
        } else if journal.is_held() {
            let delay = if outcome.is_ok() { Duration::ZERO } else { LATE_WRITES };
            self.launch(Ticket { journal, number, job, needs_repair: outcome.is_err() }, delay);
        } else {
            // Whoever adopted the journal may have missed the job, or have run it before the change.
            self.resume(&[job]).await.map_err(Error::uncertain)?;
        }
        outcome
    }

    /// Records jobs from a journal that has lost its lease, and starts them.
    pub async fn resume(&self, jobs: &[Job]) -> Result<()> {
        let journal = self.journal().await?;
        let first = journal.append(jobs, usize::MAX).await?;
        journal.check_held()?;
        for (number, job) in (first..).zip(jobs) {
            let ticket = Ticket { journal: journal.clone(), number, job: job.clone(), needs_repair: true };
            self.launch(ticket, Duration::ZERO);
        }
        Ok(())
    }

    fn launch(&self, ticket: Ticket, delay: Duration) {
        let closed = ticket.journal.closed.clone();
        let work = self.clone().persist(ticket, delay);
        self.node
            .tasks
            .spawn("feed job", async move { closed.run_until_cancelled_owned(work).await.unwrap_or(()) });
    }

    async fn persist(self, mut ticket: Ticket, mut pause: Duration) {
        for failures in 0.. {
            if !pause.is_zero() {
                self.node.backend.env.sleep(pause).await;
            }
            // Even to learn a job's size takes a read, so all start as small ones.
            let turn = self.node.turns.wait(0).await;
            let Err(error) = Box::pin(self.attempt(&mut ticket, turn)).await else { break };
            if failures == 3 {
                tracing::warn!(namespace = self.namespace.name, %error, "a job keeps failing, and is tried again");
            }
            pause = self.node.backend.back_off(FIRST_PAUSE, failures, LONGEST_PAUSE);
        }
        ticket.journal.finish(ticket.number);
    }

    async fn attempt(&self, ticket: &mut Ticket, turn: Option<SemaphorePermit<'_>>) -> Result<()> {
        let namespace = self.node.namespaces.get(&self.namespace.name).await?;
        if namespace.id != self.namespace.id {
            return Ok(());
        }
        let feed = Self { namespace, ..self.clone() };
        let Some(work) = ticket.job.work.clone() else { return Ok(()) };
        let size = match &work {
            Work::FanOut(post) => feed.plan_fan_out(post, ticket.needs_repair).await?,
            Work::Link(link) => {
                link.followers.len() as u64 * u64::from(feed.namespace.settings.backfill_posts)
            }
            Work::Recount(()) => u64::MAX,
        };
        let _turn = match turn.filter(|_| size <= CLASSES[0].0) {
            None => self.node.turns.wait(size).await,
            turn => turn,
        };
        match work {
            _ if size == 0 => Ok(()),
            Work::FanOut(post) => feed.fan_out(post, ticket).await,
            Work::Link(link) if ticket.needs_repair => feed.backfill(feed.repair(&link).await?).await,
            Work::Link(link) => feed.backfill(feed.followed_of(&link).await?).await,
            Work::Recount(()) => feed.recount().await,
        }
    }
}
