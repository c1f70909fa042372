//! Takes the entries of the queue, and does for each bucket what the schedule says.
//!
//! Many buckets are in progress at once, because most of a small split's time is the wait for other nodes' views.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use unskew_base::{Result, micros};
use unskew_catalog::Backend;
use unskew_store::Position;

use super::backlog::Backlog;
use super::job::LEASE;
use super::runner::JobRunner;
use super::schedule::{self, Next};
use crate::flows;
use crate::layout::{Bucket, Directory};
use crate::namespace::Namespaces;
use crate::recovered::{Recovered, Work};
use crate::split::{Queue, Reason, Split, SplitLease, SplitRequest, View, registry};

const POLL: Duration = Duration::from_secs(1);
const LONGEST_DEFERRAL: Duration = Duration::from_secs(60);
const AFTER_ERROR: Duration = Duration::from_secs(2);
/// While entries wait for a place, the queue may be long. Listing it then takes one part in so many of the time, at most.
const LISTING_PARTS: u32 = 10;

enum RequestState {
    InProgress,
    /// Until this time, unless the entry changes.
    Deferred(i64, SplitRequest),
}

/// This process's share of the work in the queue.
pub(crate) struct Splitter {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    directory: Arc<Directory>,
    view: Arc<View>,
    queue: Arc<Queue>,
    runner: JobRunner,
    recovered: Arc<Recovered>,
    /// Tells this process's leases from those of others.
    process: i64,
    /// The entries of the queue that this process is not to take now.
    states: Mutex<BTreeMap<Position, RequestState>>,
    /// The buckets of the running jobs, by the holder of their lease.
    leases: Mutex<BTreeMap<i64, Bucket>>,
    listing_took: Mutex<Duration>,
}

impl Splitter {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        directory: Arc<Directory>,
        view: Arc<View>,
        queue: Arc<Queue>,
        runner: JobRunner,
        recovered: Arc<Recovered>,
    ) -> Self {
        let process = backend.env.random() as i64;
        Self {
            backend,
            namespaces,
            directory,
            view,
            queue,
            runner,
            recovered,
            process,
            states: Mutex::default(),
            leases: Mutex::default(),
            listing_took: Mutex::default(),
        }
    }

    pub async fn work_forever(&self) {
        let backlog = Mutex::new(Backlog::default());
        let mut listings = pin!(stream::repeat(()).then(|()| self.list_due(&backlog)));
        let mut running = FuturesUnordered::new();
        loop {
            running.extend(std::iter::from_fn(|| backlog.lock().start()).map(|request| {
                let namespace_id = request.namespace_id;
                self.handle(request).map(move |()| namespace_id)
            }));
            tokio::select! {
                biased;
                Some(namespace_id) = running.next() => backlog.lock().end(namespace_id),
                _ = listings.next() => {}
            }
        }
    }

    /// Waits until the queue is worth a look, and adds what is due in it to the backlog.
    async fn list_due(&self, backlog: &Mutex<Backlog>) {
        let env = &self.backend.env;
        let took = *self.listing_took.lock();
        if backlog.lock().is_empty() {
            let _ = tokio::time::timeout(POLL, self.queue.changed()).await;
        } else {
            env.sleep((took * LISTING_PARTS).clamp(POLL, LONGEST_DEFERRAL)).await;
        }
        let began = env.instant();
        match self.queue.list(None).await {
            Ok(requests) => {
                self.take_due(requests, env.now()).into_iter().for_each(|due| backlog.lock().push(due))
            }
            Err(error) => self.recovered.note(Work::PollQueue, None, &error),
        }
        *self.listing_took.lock() = env.instant() - began;
    }

    /// Keeps those of `requests` that are due, and marks them as in progress.
    fn take_due(&self, mut requests: Vec<SplitRequest>, now: i64) -> Vec<SplitRequest> {
        let mut states = self.states.lock();
        // A time that lies too far ahead was set by a clock that has since been put right.
        let is_ahead = |until: i64| (1..=micros(LONGEST_DEFERRAL)).contains(&(until - now));
        states.retain(|_, state| !matches!(state, RequestState::Deferred(until, _) if !is_ahead(*until)));
        requests.retain(|request| match states.get(&request.key().position) {
            Some(RequestState::InProgress) => false,
            Some(RequestState::Deferred(_, seen)) => seen != request,
            None => true,
        });
        states.extend(requests.iter().map(|request| (request.key().position, RequestState::InProgress)));
        requests
    }

    /// Takes one step for a bucket, and sets its entry aside until the next is due.
    async fn handle(&self, request: SplitRequest) {
        let env = &self.backend.env;
        let work = flows::background(&self.backend, &request.namespace);
        let until = Box::pin(work.run(self.step(&request))).await.unwrap_or_else(|error| {
            let SplitRequest { namespace, series, .. } = &request;
            tracing::warn!(namespace, ?series, %error, "could not attend to a split");
            env.now() + micros(AFTER_ERROR)
        });
        let until = until.min(env.now() + micros(LONGEST_DEFERRAL));
        self.states.lock().insert(request.key().position, RequestState::Deferred(until, request));
    }

    /// Takes one step for a bucket, and returns when to look at it again.
    async fn step(&self, request: &SplitRequest) -> Result<i64> {
        let queue = &self.queue;
        let Some(bucket) = self.find_bucket(request).await? else {
            return queue.remove_if_unchanged(request).await.map(|()| self.backend.env.now());
        };
        let holder = (self.backend.env.random() >> 1) as i64;
        let (split, next) = self.decide(&bucket, request, holder).await?;
        match next {
            Next::WaitUntil(time) => return Ok(time),
            Next::Cancel => self.view.forget(&bucket),
            Next::Nothing => queue.remove_if_unchanged(request).await?,
            Next::Withdraw => {
                self.view.invalidate();
                tracing::warn!(namespace = request.namespace, series = ?request.series, "gave up a split to erase deleted events");
                queue
                    .retain_triggers(request, |trigger| {
                        trigger.reason() != Reason::Deletes || trigger.newer_than > split.generation
                    })
                    .await?;
            }
            Next::Run(_) | Next::Cleanup => self.run_job(request, bucket, holder, split, next).await?,
        }
        Ok(self.backend.env.now())
    }

    /// Does the work for which `holder` has just taken the lease.
    async fn run_job(
        &self,
        request: &SplitRequest,
        bucket: Bucket,
        holder: i64,
        split: Split,
        next: Next,
    ) -> Result<()> {
        // `request` may be old, and its entry removed since. Without one, nobody would resume a new generation.
        if next != Next::Cleanup && split.run.is_none() {
            self.queue.touch(&bucket).await?;
        }
        let published = split.published_generation();
        self.leases.lock().insert(holder, bucket.clone());
        let job = self.runner.job(split.rows_of(&bucket), holder);
        let outcome = match next {
            Next::Run(reason) => self.runner.run(&job, split, reason).await,
            _ => self.runner.clean_up(&job, split).await,
        };
        self.leases.lock().remove(&holder);
        outcome?;
        self.queue.retain_triggers(request, |trigger| trigger.newer_than >= published).await
    }

    /// The bucket, unless it has expired or its namespace is gone.
    async fn find_bucket(&self, request: &SplitRequest) -> Result<Option<Bucket>> {
        match self.namespaces.refetch(&request.namespace, request.namespace_id).await? {
            Some(namespace) if request.bucket_start >= namespace.first_slice() => {
                self.directory.find(&namespace, &request.series.as_str().into(), request.bucket_start).await
            }
            _ => Ok(None),
        }
    }

    /// Asks the schedule and, in the same compare-and-set, takes the lease where the answer needs one.
    async fn decide(&self, bucket: &Bucket, request: &SplitRequest, holder: i64) -> Result<(Split, Next)> {
        let process = self.process;
        let reason = request.triggers.first().map_or(Reason::Operator, |trigger| trigger.reason());
        registry::update(&self.backend, bucket, reason, |split| {
            let now = self.backend.env.now();
            // This process works on the bucket only here, and on an embedded store there is no other.
            let may_be_alive =
                |lease: SplitLease| lease.process != process && !self.backend.store.is_exclusive();
            let is_leased = split.lease.is_some_and(|lease| lease.expires > now && may_be_alive(lease));
            let next = schedule::next(split, request, bucket, is_leased, now);
            match next {
                Next::Run(_) | Next::Cleanup => {
                    split.lease = Some(SplitLease { holder, process, expires: now + micros(LEASE) })
                }
                Next::Withdraw => split.withdraw(now),
                Next::Cancel => split.cancel_run(now),
                // The entry is about to go, so a holder whose lease has expired must not go on.
                Next::Nothing => split.lease = None,
                Next::WaitUntil(_) => {}
            }
            Ok(next)
        })
        .await
    }

    /// Hands back the leases of the jobs that a shutdown cancelled, so that another node need not wait them out.
    pub async fn release_leases(&self) {
        let leases = std::mem::take(&mut *self.leases.lock());
        let releases = leases.into_iter().map(|(holder, bucket)| async move {
            self.runner.release(&self.runner.job(bucket, holder)).await;
        });
        // A lease that stays simply expires.
        let _ = tokio::time::timeout(LEASE / 2, futures::future::join_all(releases)).await;
    }
}
