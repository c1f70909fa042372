//! Answers a read of one partition that the database has failed for tombstones.
//!
//! The threshold counts the tombstones of one read, so the same rows can be read in slices of a clustering column.
//! `axis` numbers that column's values, `plan` writes the caller's statement for one slice, and `walk` joins the
//! slices into the page that was asked for.
//!
//! The threshold is there to protect the database. So a partition has one rescue at a time, few run in all, each has a
//! budget, and a partition that has used one up is left alone for a while. Identical reads share a rescue that has not
//! started, so no answer is older than its request.

mod axis;
mod plan;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;
use unskew_base::{Env, Instant};

use self::plan::Plan;
use self::walk::Stop;
use crate::statements::{Parsed, Partition};
use crate::wire::{Envelope, Opcode, Outcome, Parameters, Request, Response, code};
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

/// A client's request, and the connection on which a rescue reads for it.
pub trait Caller: Sync {
    fn request(&self) -> &Envelope;
    fn context(&self) -> &Arc<Context>;
    fn send(&self, request: Envelope) -> BoxFuture<'static, Result<Envelope, Lost>>;
}

/// In version 4, only the message tells this failure from one for a corrupt file.
pub fn is_tombstone_failure(answer: &Envelope) -> bool {
    answer.opcode == Opcode::ERROR
        && matches!(
            Response::parse(answer).map(|response| response.outcome),
            Ok(Outcome::Error(failure))
                if failure.code == code::READ_FAILURE && failure.message.contains("READ_TOO_MANY_TOMBSTONES")
        )
}

pub struct Rescuer {
    env: Env,
    permits: Semaphore,
    queues: Mutex<HashMap<Partition, Arc<Queue>>>,
}

/// The rescues of one partition.
#[derive(Default)]
struct Queue {
    running: tokio::sync::Mutex<()>,
    /// Those that have not started.
    waiting: Mutex<HashMap<Identity, Arc<Answer>>>,
    paused_until: Mutex<Option<Instant>>,
}

/// All that decides an answer: the context and the request.
type Identity = (Arc<Context>, Bytes);
/// `None` leaves each caller its error.
type Answer = OnceCell<Option<Envelope>>;

impl Rescuer {
    pub fn new(env: Env) -> Self {
        Self { env, permits: Semaphore::new(MAX_RUNNING), queues: Mutex::default() }
    }

    /// For a request that the database has answered with [such a failure](is_tombstone_failure). `None` means that the
    /// failure stands.
    pub async fn rescue(
        &self,
        caller: &dyn Caller,
        parsed: &Parsed,
        partition: &Partition,
    ) -> Result<Option<Envelope>, Lost> {
        let admit = || {
            let plan = Plan::new(caller.request(), parsed, partition.table())?;
            let queue = self.queue(partition)?;
            let answer = queue.join(&(caller.context().clone(), without_timestamp(caller.request())?))?;
            Some((plan, queue, answer))
        };
        let Some((plan, queue, answer)) = admit() else { return Ok(None) };
        // If this caller's connection is lost, the next one that shares the answer takes over.
        let run = async || {
            let turn = async { (queue.running.lock().await, self.permits.acquire().await) };
            let turn = timeout(MAX_WAIT, turn).await;
            queue.waiting.lock().retain(|_, waiting| !Arc::ptr_eq(waiting, &answer));
            if turn.is_err() || queue.is_paused(&self.env) {
                return Ok(None);
            }
            self.run(caller, &plan, &queue).await
        };
        answer.get_or_try_init(run).await.cloned()
    }

    async fn run(
        &self,
        caller: &dyn Caller,
        plan: &Plan<'_>,
        queue: &Queue,
    ) -> Result<Option<Envelope>, Lost> {
        let walked = timeout(MAX_TIME, walk::read_page(caller, plan, self.env.now())).await;
        match walked.unwrap_or(Err(Stop::OverBudget)) {
            Ok(page) => Ok(Some(page)),
            Err(Stop::Lost) => Err(Lost),
            Err(Stop::Unanswerable) => Ok(None),
            Err(Stop::OverBudget) => {
                *queue.paused_until.lock() = Some(self.env.instant() + PAUSE);
                Ok(None)
            }
        }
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

    fn join(&self, identity: &Identity) -> Option<Arc<Answer>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|_, answer| Arc::strong_count(answer) > 1);
        let has_room = waiting.len() < MAX_WAITING || waiting.contains_key(identity);
        has_room.then(|| waiting.entry(identity.clone()).or_default().clone())
    }
}

/// The opcode and the body, less the client's timestamp, which means nothing to a read.
fn without_timestamp(envelope: &Envelope) -> Option<Bytes> {
    let mut request = Request::parse(envelope).ok()?;
    if let Request::Query { parameters, .. } | Request::Execute { parameters, .. } = &mut request {
        *parameters = Parameters { timestamp: None, ..*parameters };
    }
    Some([&[envelope.opcode.0][..], &request.encode(envelope.version).body].concat().into())
}
