//! Answers a read of one partition that the database has failed for tombstones.
//!
//! The threshold counts the tombstones of one read, so the same rows can be read in slices of the clustering columns.
//! `axis` numbers a column's values, `slice` cuts along them, `plan` writes the caller's statement for one slice, and
//! `walk` joins the slices into the page that was asked for.
//!
//! The threshold is there to protect the database. So a partition has one rescue at a time, few run in all, each has a
//! budget, and a partition that has used one up is left alone for a while. Identical reads share a rescue that has not
//! started, so no answer is older than its request.

mod axis;
mod plan;
mod slice;
#[cfg(test)]
mod tests;
mod walk;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;
use unskew_base::{Env, Instant};

use self::plan::Plan;
use self::walk::Trail;
use crate::query::Query;
use crate::statements::{Parsed, Partition};
use crate::wire::{Cursor, Envelope, Malformed, Opcode, Outcome, Response, Version, code};
use crate::{Context, Lost};

/// Of all partitions together.
const MAX_RUNNING: usize = 4;
const MAX_PARTITIONS: usize = 256;
/// Different reads of one partition.
const MAX_WAITING: usize = 16;
const MAX_WAIT: Duration = Duration::from_secs(5);
const MAX_TIME: Duration = Duration::from_secs(10);
/// After a rescue has used up its budget.
const PAUSE: Duration = Duration::from_secs(10);
const MAX_TRAILS: usize = 1_024;
const TRAIL_MICROS: i64 = 60_000_000;

/// Why a caller keeps its error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The answer cannot be had from slices.
    Unsupported,
    /// It got no turn.
    Busy,
    /// Also where a slice that failed cannot be cut further.
    OverBudget,
    /// A slice failed for another reason, as a timeout.
    Failed,
    /// The caller's connection is closed.
    Lost,
}

/// A client's request, and the connection on which a rescue reads for it.
pub trait Caller: Sync {
    fn request(&self) -> &Envelope;
    fn context(&self) -> &Arc<Context>;
    fn send(&self, request: Envelope) -> BoxFuture<'static, Result<Envelope, Lost>>;
}

/// Whether a replica gave tombstones as its reason to fail the read.
pub fn is_tombstone_failure(answer: &Envelope) -> bool {
    if answer.opcode != Opcode::ERROR {
        return false;
    }
    let Ok(Response { outcome: Outcome::Error(failure), .. }) = Response::parse(answer) else { return false };
    failure.code == code::READ_FAILURE
        && match answer.version {
            // It has the reasons only at the end of the message. What comes before may quote a user's values.
            Version::V4 => {
                failure.message.rsplit(": ").take(1).any(|end| end.contains("READ_TOO_MANY_TOMBSTONES"))
            }
            Version::V5 => has_tombstone_code(Cursor(failure.details)).unwrap_or(false),
        }
}

fn has_tombstone_code(mut details: Cursor) -> Result<bool, Malformed> {
    const TOO_MANY_TOMBSTONES: u16 = 1;
    // The consistency, and how many replicas have answered and had to.
    details.take(10)?;
    for _ in 0..details.count()? {
        let address = details.byte()?;
        details.take(address.into())?;
        if details.short()? == TOO_MANY_TOMBSTONES {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Rescuer {
    env: Env,
    permits: Semaphore,
    queues: Mutex<HashMap<Partition, Arc<Queue>>>,
    /// By the hash of a [`Query`]. A wrong one costs only queries.
    trails: Cache<u64, Trail>,
}

/// The rescues of one partition.
#[derive(Default)]
struct Queue {
    running: tokio::sync::Mutex<()>,
    /// Those that have not started.
    waiting: Mutex<HashMap<Query, Arc<Answer>>>,
    paused_until: Mutex<Option<Instant>>,
}

type Answer = OnceCell<Result<Envelope, Stop>>;

impl Rescuer {
    pub fn new(env: Env) -> Self {
        Self {
            env,
            permits: Semaphore::new(MAX_RUNNING),
            queues: Mutex::default(),
            trails: Cache::new(MAX_TRAILS),
        }
    }

    /// For a request that the database has answered with [such a failure](is_tombstone_failure).
    pub async fn rescue(
        &self,
        caller: &dyn Caller,
        parsed: &Parsed,
        partition: &Partition,
    ) -> Result<Envelope, Stop> {
        let plan = Plan::new(caller.request(), parsed, partition.table()).ok_or(Stop::Unsupported)?;
        let query = Query::of(caller.context(), caller.request()).ok_or(Stop::Unsupported)?;
        let queue = self.queue(partition).ok_or(Stop::Busy)?;
        let answer = queue.join(&query).ok_or(Stop::Busy)?;
        let run = async || {
            let turn = async { (queue.running.lock().await, self.permits.acquire().await) };
            let turn = timeout(MAX_WAIT, turn).await;
            queue.waiting.lock().retain(|_, waiting| !Arc::ptr_eq(waiting, &answer));
            if turn.is_err() || queue.is_paused(&self.env) {
                return Ok(Err(Stop::Busy));
            }
            match self.run(caller, &plan, &query).await {
                // The next caller that shares the answer takes over.
                Err(Stop::Lost) => Err(Stop::Lost),
                Err(Stop::OverBudget) => {
                    *queue.paused_until.lock() = Some(self.env.instant() + PAUSE);
                    Ok(Err(Stop::OverBudget))
                }
                outcome => Ok(outcome),
            }
        };
        answer.get_or_try_init(run).await?.clone()
    }

    async fn run(&self, caller: &dyn Caller, plan: &Plan<'_>, query: &Query) -> Result<Envelope, Stop> {
        let key = FixedState::default().hash_one(query);
        let now_micros = self.env.now();
        let known = self.trails.remove(&key).map(|(_, trail)| trail);
        let known = known.filter(|trail| (0..TRAIL_MICROS).contains(&(now_micros - trail.now_micros)));
        let mut trail = known.unwrap_or(Trail { now_micros, failed: Vec::new() });
        let walked = timeout(MAX_TIME, walk::read_page(caller, plan, &mut trail)).await;
        let page = walked.unwrap_or(Err(Stop::OverBudget))?;
        self.trails.insert(key, trail);
        Ok(page)
    }

    fn queue(&self, partition: &Partition) -> Option<Arc<Queue>> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| Arc::strong_count(queue) > 1 || queue.is_paused(&self.env));
        let has_room = queues.len() < MAX_PARTITIONS || queues.contains_key(partition);
        let queue = has_room.then(|| queues.entry(partition.clone()).or_default())?;
        (!queue.is_paused(&self.env)).then(|| queue.clone())
    }
}

impl Queue {
    fn is_paused(&self, env: &Env) -> bool {
        self.paused_until.lock().is_some_and(|until| env.instant() < until)
    }

    fn join(&self, query: &Query) -> Option<Arc<Answer>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|_, answer| Arc::strong_count(answer) > 1);
        let has_room = waiting.len() < MAX_WAITING || waiting.contains_key(query);
        has_room.then(|| waiting.entry(query.clone()).or_default().clone())
    }
}
