//! Identical reads share one query, and none of them gets an answer older than itself.
//!
//! Joining a query that is on its way would be wrong: it may have read the store before a write that the caller has
//! seen acknowledged. So a caller joins only the query that has not been sent yet. One runs and one waits.
//!
//! The queries run in a task of their own, so a caller that hangs up fails nobody else. Each passes the gate in the flow
//! of its callers. After a query that served a crowd, the next is held back a little for as long as callers keep coming, so
//! that the store's load stops growing with the crowd.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Env, Error, ErrorKind, Instant, Result, Tasks};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;

use crate::coalesce::{KeyQueue, KeyQueues};
use crate::gate::Work;

const CROWD: usize = 8;
/// After a crowd, the next query may start this many times the last one's length after its start.
const DELAY_FACTOR: u32 = 5;
/// Or this long after, for each caller that it served.
const SPACING: Duration = Duration::from_micros(70);
const LONGEST_SPACING: Duration = Duration::from_millis(25);
/// With no new caller for this long, it starts at once. Tokio's timers count milliseconds.
const IDLE_GAP: Duration = Duration::from_millis(1);

struct Caller<V> {
    query: Box<dyn FnOnce() -> BoxFuture<'static, Result<V>> + Send>,
    reply: oneshot::Sender<Result<V>>,
    work: Option<Work>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoalesceCounts {
    pub reads: u64,
    /// The reads that were answered by another's query.
    pub shared: u64,
}

pub struct Coalescer<K, V> {
    queues: KeyQueues<K, Caller<V>>,
    shared: Arc<Shared>,
    tasks: Tasks,
}

struct Shared {
    env: Env,
    reads: AtomicU64,
    queries: AtomicU64,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static, V: Clone + Send + 'static> Coalescer<K, V> {
    pub fn new(env: Env) -> Self {
        let shared = Arc::new(Shared { env, reads: 0.into(), queries: 0.into() });
        Self { queues: KeyQueues::default(), shared, tasks: Tasks::default() }
    }

    /// The answer of `query`, or of another caller's for the same `read`.
    pub async fn read<F>(&self, read: K, query: impl FnOnce() -> F + Send + 'static) -> Result<V>
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let caller = Caller { query: Box::new(|| query().boxed()), reply, work: Work::current() };
        if let Some(queue) = self.queues.push(read, caller)? {
            self.tasks.spawn("coalesced read", run(self.shared.clone(), queue));
        }
        answer.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the read was cut short")))
    }

    pub fn counts(&self) -> CoalesceCounts {
        let [queries, reads] =
            [&self.shared.queries, &self.shared.reads].map(|count| count.load(Ordering::Relaxed));
        CoalesceCounts { reads, shared: reads.saturating_sub(queries) }
    }
}

async fn run<K: Hash + Eq, V: Clone>(shared: Arc<Shared>, mut queue: KeyQueue<K, Caller<V>>) {
    while !queue.end() {
        let began = shared.env.instant();
        let callers = queue.take();
        let mut query = None;
        let mut works = Vec::with_capacity(callers.len());
        let mut replies = Vec::with_capacity(callers.len());
        for caller in callers.into_iter().filter(|caller| !caller.reply.is_closed()) {
            query = Some(caller.query);
            works.extend(caller.work);
            replies.push(caller.reply);
        }
        let Some(query) = query else { continue };
        shared.reads.fetch_add(replies.len() as u64, Ordering::Relaxed);
        shared.queries.fetch_add(1, Ordering::Relaxed);
        let answer = tokio::select! {
            biased;
            answer = Work::run_in(Work::shared_by(&works), async { query().await }) => answer,
            () = all_gone(&mut replies) => continue,
        };
        drop(works);
        let served = replies.len();
        let took = shared.env.instant() - began;
        for reply in replies {
            let _ = reply.send(answer.clone());
        }
        hold_back(&shared.env, &queue, served, began, took).await;
    }
}

/// Delays a queue's next query, if the last one `served` a crowd and callers keep coming.
pub async fn hold_back<K: Hash + Eq, T>(
    env: &Env,
    queue: &KeyQueue<K, T>,
    served: usize,
    began: Instant,
    took: Duration,
) {
    if served < CROWD {
        return;
    }
    let latest = began + (SPACING * served as u32).max(DELAY_FACTOR * took).min(LONGEST_SPACING);
    let mut seen = None;
    while env.instant() < latest && seen.replace(queue.waiting()) != Some(queue.waiting()) {
        env.sleep(IDLE_GAP).await;
    }
}

async fn all_gone<V>(replies: &mut [oneshot::Sender<V>]) {
    for reply in replies {
        reply.closed().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;
    use crate::gate::{Class, Flow, Gate};

    const MOMENT: Duration = Duration::from_millis(1);

    /// A store of one number, whose reads look at it at once and answer a second later. 0 is a failure.
    #[derive(Clone)]
    struct Slow(Arc<Coalescer<(), u64>>, Arc<AtomicU64>);

    impl Slow {
        fn new(value: u64) -> Self {
            Self(Arc::new(Coalescer::new(Env::simulated(0))), Arc::new(value.into()))
        }

        fn read(&self) -> tokio::task::JoinHandle<Result<u64>> {
            let Self(coalescer, value) = self.clone();
            let query = || async move {
                let seen = value.load(Ordering::SeqCst);
                sleep(1_000 * MOMENT).await;
                if seen == 0 { Err(Error::new(ErrorKind::Unavailable, "down")) } else { Ok(seen) }
            };
            tokio::spawn(async move { coalescer.read((), query).await })
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_never_joins_a_query_older_than_a_write() {
        let store = Slow::new(1);
        let early = store.read();
        sleep(MOMENT).await;
        store.1.store(2, Ordering::SeqCst);
        let late = join_all((0..500).map(|_| store.read())).await;
        assert_eq!(early.await.unwrap(), Ok(1));
        assert!(late.into_iter().all(|answer| answer.unwrap() == Ok(2)));
        assert_eq!(store.0.counts(), CoalesceCounts { reads: 501, shared: 499 });
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_caller_hangs_up_and_the_others_get_the_value() {
        let store = Slow::new(7);
        let first = store.read();
        let second = store.read();
        sleep(MOMENT).await;
        let waiting = store.read();
        first.abort();
        assert_eq!((second.await.unwrap(), waiting.await.unwrap()), (Ok(7), Ok(7)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_steady_crowd_leaves_the_store_idle_most_of_the_time() {
        let coalescer = Arc::new(Coalescer::new(Env::simulated(0)));
        let mut reads = tokio::task::JoinSet::new();
        for read in 0..5_000 {
            let coalescer = coalescer.clone();
            reads.spawn(async move { coalescer.read((), || sleep(2 * MOMENT).map(Ok)).await });
            if read % 5 == 4 {
                sleep(MOMENT).await;
            }
        }
        assert!(reads.join_all().await.iter().all(Result::is_ok));
        let counts = coalescer.counts();
        assert!(counts.reads - counts.shared < 200, "{counts:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_query_runs_in_the_flow_of_its_most_urgent_caller_and_outlives_a_deadline() {
        let gate = Arc::<Gate>::default();
        let coalescer = Coalescer::new(Env::simulated(0));
        let read = |class, deadline| {
            let work = gate.admit(Flow::of(class), 0, deadline).unwrap();
            let gate = gate.clone();
            let query = || async move { gate.query(1, async { gate.current().class() }).await };
            work.run(coalescer.read((), query))
        };
        let reads = [read(Class::SmallRead, Some(Instant::now())), read(Class::Background, None)];
        assert_eq!(join_all(reads).await, [Ok(Class::SmallRead), Ok(Class::SmallRead)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_not_replayed() {
        let store = Slow::new(0);
        assert!(store.read().await.unwrap().is_err());
        store.1.store(3, Ordering::SeqCst);
        assert_eq!(store.read().await.unwrap(), Ok(3));
    }
}
