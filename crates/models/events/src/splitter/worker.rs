//! Takes the entries of the queue, and does for each bucket what the schedule says.
//!
//! Many buckets are in hand at once, because most of a small split's time is the wait for other nodes' views. They
//! share one throttle.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use unskew_base::{Env, Result, micros};
use unskew_store::Position;

use super::job::{Job, Throttle};
use super::queue::Request;
use super::registry::{self, Lease};
use super::schedule::{self, Next};
use super::{Reason, Split};
use crate::layout::Bucket;
use crate::node::Node;
use crate::recovered::Work;

const POLL: Duration = Duration::from_secs(1);
const LONGEST_NAP: Duration = Duration::from_secs(60);
const AFTER_ERROR: Duration = Duration::from_secs(2);
const CONCURRENT_BUCKETS: usize = 32;
pub(super) const LEASE: Duration = Duration::from_secs(10);

pub(super) struct Worker {
    pub throttle: Throttle,
    process: i64,
    /// The entries of the queue that this process is not to take now.
    busy: Mutex<BTreeMap<Position, Busy>>,
    held: Mutex<BTreeMap<i64, Bucket>>,
}

enum Busy {
    InHand,
    /// Until this time, unless the entry changes.
    Napping(i64, Request),
}

impl Worker {
    pub fn new(env: &Env, duty: f64) -> Self {
        let throttle = Throttle::new(env.clone(), duty);
        Self { throttle, process: env.random() as i64, busy: Mutex::default(), held: Mutex::default() }
    }

    /// Keeps those of `requests` that are due, and marks them as in hand.
    fn take_due(&self, mut requests: Vec<Request>, now: i64) -> VecDeque<Request> {
        let mut busy = self.busy.lock();
        busy.retain(|_, state| !matches!(state, Busy::Napping(until, _) if !(1..=micros(LONGEST_NAP)).contains(&(*until - now))));
        requests.retain(|request| match busy.get(&request.key().position) {
            Some(Busy::InHand) => false,
            Some(Busy::Napping(_, seen)) => seen != request,
            None => true,
        });
        busy.extend(requests.iter().map(|request| (request.key().position, Busy::InHand)));
        requests.into()
    }
}

pub(super) async fn work_forever(node: Arc<Node>) {
    let (node, worker) = (&*node, &node.splits.worker);
    let requests = stream::unfold(VecDeque::new(), |mut due| async move {
        while due.is_empty() {
            let _ = tokio::time::timeout(POLL, node.splits.queue.changed.notified()).await;
            match node.splits.queue.list(None).await {
                Ok(requests) => due = worker.take_due(requests, node.env().now()),
                Err(error) => node.recovered.note(Work::PollQueue, None, &error),
            }
        }
        due.pop_front().map(|request| (request, due))
    });
    let attend = |request: Request| async move {
        let until = Box::pin(attend(node, &request)).await.unwrap_or_else(|error| {
            tracing::warn!(namespace = request.namespace, series = ?request.series, %error, "could not attend to a split");
            node.env().now() + micros(AFTER_ERROR)
        });
        let until = until.min(node.env().now() + micros(LONGEST_NAP));
        worker.busy.lock().insert(request.key().position, Busy::Napping(until, request));
    };
    requests.for_each_concurrent(CONCURRENT_BUCKETS, attend).await;
}

/// Takes one step for a bucket, and returns when to look at it again.
async fn attend(node: &Node, request: &Request) -> Result<i64> {
    let queue = &node.splits.queue;
    let Some(bucket) = find_bucket(node, request).await? else {
        return queue.remove_if_unchanged(request).await.map(|()| node.env().now());
    };
    let holder = (node.env().random() >> 1) as i64;
    let (split, next) = decide(node, &bucket, request, holder).await?;
    match next {
        Next::WaitUntil(time) => return Ok(time),
        Next::Nothing => queue.remove_if_unchanged(request).await?,
        Next::Withdraw => {
            node.splits.view.invalidate();
            tracing::warn!(namespace = request.namespace, series = ?request.series, "gave up a split to erase deleted events");
            queue
                .keep_wishes(request, |wish| {
                    wish.reason() != Reason::Deletes || wish.newer_than > split.generation
                })
                .await?;
        }
        Next::Run(_) | Next::Tidy => {
            // `request` may be old, and its entry removed since. Without one, nobody would resume a new generation.
            if next != Next::Tidy && split.run.is_none() {
                queue.nudge(&bucket).await?;
            }
            let published = split.published_generation();
            node.splits.worker.held.lock().insert(holder, bucket.clone());
            let job = Job::new(node, bucket, holder);
            let outcome = if let Next::Run(reason) = next {
                job.run(split, reason).await
            } else {
                job.tidy(split).await
            };
            node.splits.worker.held.lock().remove(&holder);
            outcome?;
            queue.keep_wishes(request, |wish| wish.newer_than >= published).await?;
        }
    }
    Ok(node.env().now())
}

/// The bucket, unless it has expired or its namespace is gone.
async fn find_bucket(node: &Node, request: &Request) -> Result<Option<Bucket>> {
    match node.namespaces.refetch(&request.namespace, request.namespace_id).await? {
        Some(namespace) if request.bucket_start >= namespace.first_slice() => {
            node.directory.find(&namespace, &request.series.as_str().into(), request.bucket_start).await
        }
        _ => Ok(None),
    }
}

/// Asks the schedule and, in the same compare-and-set, takes the lease where the answer needs one.
async fn decide(node: &Node, bucket: &Bucket, request: &Request, holder: i64) -> Result<(Split, Next)> {
    let process = node.splits.worker.process;
    let reason = request.wishes.first().map_or(Reason::Operator, |wish| wish.reason());
    registry::update(&node.backend, bucket, reason, |split| {
        let now = node.env().now();
        // This process has the bucket in hand only here, and on an embedded store there is no other.
        let may_be_alive = |lease: Lease| lease.process != process && !node.backend.store.is_exclusive();
        let is_leased = split.lease.is_some_and(|lease| lease.expires > now && may_be_alive(lease));
        let next = schedule::next(split, request, bucket, is_leased, now);
        match next {
            Next::Run(_) | Next::Tidy => {
                split.lease = Some(Lease { holder, process, expires: now + micros(LEASE) })
            }
            Next::Withdraw => split.withdraw(now),
            // The entry is about to go, so a holder whose lease has expired must not go on.
            Next::Nothing => split.lease = None,
            Next::WaitUntil(_) => {}
        }
        Ok(next)
    })
    .await
}

/// Hands back the leases of the jobs that a shutdown cancelled, so that another node need not wait them out.
pub(crate) async fn release_leases(node: &Node) {
    let held = std::mem::take(&mut *node.splits.worker.held.lock());
    let releases = held.into_iter().map(|(holder, bucket)| async move {
        let job = Job::new(node, bucket, holder);
        job.release().await.unwrap_or_else(|error| job.note(&error));
    });
    // A lease that stays simply expires.
    let _ = tokio::time::timeout(LEASE / 2, futures::future::join_all(releases)).await;
}
