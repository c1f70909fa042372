//! Queued writes: gathered for a moment, so that many requests become few writes per partition.
//!
//! They are ordered like any other change. Each request is stamped as it comes, and its rows keep that stamp through
//! every retry. Its buckets are in the directory before it is acknowledged, so a range delete on any node finds them.
//!
//! The buffer takes nothing that it has reason to think it cannot store. Each namespace has a queue, a share of the
//! memory and flushes of its own, so one that cannot be written holds up no other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use unskew_base::gate::Reservation;
use unskew_base::{Error, ErrorKind, Instant, Result};
use unskew_catalog::Backend;
use unskew_store::{Stamp, StoreError};

use super::batch::Batch;
use super::rows::RowWriter;
use super::stamps::Stamps;
use crate::namespace::{Namespace, Namespaces};
use crate::split::View;
use crate::{flows, limits};

const GATHER_FOR: Duration = Duration::from_millis(20);
/// Of one namespace.
const CONCURRENT_FLUSHES: usize = 8;
/// A queue that is further behind takes no more, so that a shutdown has the time to store it.
const LONGEST_LAG: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Buffer {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    view: Arc<View>,
    rows: Arc<RowWriter>,
    state: Mutex<State>,
    /// A gathering has begun, or a flush has ended.
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// By their namespace's id. Each has something that is not stored yet.
    queues: BTreeMap<i64, NamespaceQueue>,
    closed: bool,
}

#[derive(Default)]
struct NamespaceQueue {
    name: String,
    /// Oldest first.
    waiting: VecDeque<PendingBatch>,
    /// When each gathering that is being stored was opened.
    flushes: Vec<Instant>,
    /// Those that are not stored yet.
    events: usize,
    /// Why the latest attempt to store a gathering failed.
    failure: Option<Error>,
}

struct PendingBatch {
    namespace: Arc<Namespace>,
    backfill: bool,
    opened: Instant,
    batch: Batch,
    /// One for each event of the batch.
    stamps: Vec<Stamp>,
    memory: Reservation,
}

impl PendingBatch {
    fn takes(&self, later: &Self) -> bool {
        self.namespace.has_layout_of(&later.namespace)
            && later.opened < self.opened + GATHER_FOR
            && self.batch.events.len() + later.batch.events.len() <= limits::BATCH_EVENTS
    }

    fn append(&mut self, later: Self) {
        self.batch.append(later.batch);
        self.stamps.extend(later.stamps);
        self.memory.resize(self.memory.bytes() + later.memory.bytes());
    }
}

impl NamespaceQueue {
    /// Tells whether it begins a gathering.
    fn push(&mut self, new: PendingBatch) -> bool {
        self.events += new.batch.events.len();
        let open = self.waiting.iter_mut().rfind(|open| open.backfill == new.backfill);
        if let Some(open) = open.filter(|open| open.takes(&new)) {
            open.append(new);
            return false;
        }
        self.waiting.push_back(new);
        true
    }

    /// The oldest gathering, if it takes no more and may be flushed.
    fn begin_flush(&mut self, now: Instant) -> Option<PendingBatch> {
        let first = self.waiting.front().filter(|_| self.flushes.len() < CONCURRENT_FLUSHES)?;
        let is_followed = self.waiting.iter().skip(1).any(|later| later.backfill == first.backfill);
        if now < first.opened + GATHER_FOR && !is_followed {
            return None;
        }
        self.flushes.push(first.opened);
        self.waiting.pop_front()
    }

    fn check_takes_more(&self, now: Instant) -> Result<()> {
        if let Some(failure) = &self.failure {
            let problem = format!("the writes that were queued earlier cannot be stored yet: {failure}");
            return Err(Error::new(ErrorKind::Unavailable, problem));
        }
        if self.waiting.front().is_some_and(|oldest| now > oldest.opened + LONGEST_LAG) {
            let limit = LONGEST_LAG.as_secs();
            let problem =
                format!("the writes that were queued earlier have waited past the limit of {limit} s");
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        Ok(())
    }
}

impl Buffer {
    pub fn new(backend: Backend, namespaces: Arc<Namespaces>, view: Arc<View>, rows: Arc<RowWriter>) -> Self {
        Self { backend, namespaces, view, rows, state: Mutex::default(), changed: Notify::new() }
    }

    pub(super) async fn queue(&self, namespace: Arc<Namespace>, batch: Batch, backfill: bool) -> Result<()> {
        if !self.view.filter_is_valid() {
            return Err(StoreError::Unavailable("it does not answer, so no write is queued".into()).into());
        }
        self.check_takes_more(&self.state.lock(), &namespace)?;
        // The other half of the share is for the writes that wait for their answer.
        let mut memory = flows::queued_writes(&self.backend, &namespace.name).reservation().within_one_in(2);
        memory.require(batch.bytes()).map_err(|full| {
            Error::new(full.kind, format!("the buffer of queued writes is full: {}", full.message))
        })?;
        self.rows.list_buckets(&namespace, &batch, backfill).await.map_err(Error::not_applied)?;
        let stamp = self.push(namespace, batch, backfill, memory)?;
        self.backend.stamper.outlast(stamp).await
    }

    fn check_takes_more(&self, state: &State, namespace: &Namespace) -> Result<()> {
        if state.closed {
            return Err(Error::new(ErrorKind::Unavailable, "the server is shutting down"));
        }
        if let Some(failure) = self.backend.store.failure() {
            return Err(StoreError::Refused(failure.into()).into());
        }
        let queue = state.queues.get(&namespace.id);
        queue.map_or(Ok(()), |queue| queue.check_takes_more(self.backend.env.instant()))
    }

    fn push(
        &self,
        namespace: Arc<Namespace>,
        batch: Batch,
        backfill: bool,
        memory: Reservation,
    ) -> Result<Stamp> {
        let mut state = self.state.lock();
        self.check_takes_more(&state, &namespace)?;
        let opened = self.backend.env.instant();
        let stamp = self.backend.stamper.stamp()?;
        let stamps = vec![stamp; batch.events.len()];
        let new_queue = || NamespaceQueue { name: namespace.name.clone(), ..Default::default() };
        let queue = state.queues.entry(namespace.id).or_insert_with(new_queue);
        if queue.push(PendingBatch { namespace, backfill, opened, batch, stamps, memory }) {
            self.changed.notify_one();
        }
        Ok(stamp)
    }

    /// Waits until the writes to a namespace that are in the buffer now are stored.
    pub async fn await_stored(&self, namespace: &str) -> Result<()> {
        let env = &self.backend.env;
        let began = env.instant();
        let has_earlier = |queue: &NamespaceQueue| {
            let waiting = queue.waiting.iter().map(|pending| &pending.opened);
            queue.name == namespace && waiting.chain(&queue.flushes).any(|opened| *opened <= began)
        };
        while self.state.lock().queues.values().any(has_earlier) {
            if env.instant() >= began + DRAIN_TIMEOUT {
                let problem = format!("queued writes were not stored within {} s", DRAIN_TIMEOUT.as_secs());
                return Err(Error::new(ErrorKind::Unavailable, problem));
            }
            env.sleep(GATHER_FOR).await;
        }
        Ok(())
    }

    /// Refuses further writes, and waits until those in the buffer are stored, for as long as there is hope of that.
    pub async fn drain(&self) {
        self.state.lock().closed = true;
        let deadline = self.backend.env.instant() + DRAIN_TIMEOUT;
        while self.state.lock().queues.values().any(|queue| queue.events > 0)
            && self.backend.env.instant() < deadline
            && self.backend.store.failure().is_none()
        {
            self.backend.env.sleep(GATHER_FOR).await;
        }
    }

    /// Refuses further writes, and fails if any are still in the buffer.
    pub fn close(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.closed = true;
        let mut queues: Vec<_> = state.queues.values().filter(|queue| queue.events > 0).collect();
        if queues.is_empty() {
            return Ok(());
        }
        queues.sort_by_key(|queue| &queue.name);
        let counts = queues.iter().map(|queue| format!("{} of namespace {}", queue.events, queue.name));
        let counts = counts.collect::<Vec<_>>().join(", ");
        let latest = queues.iter().find_map(|queue| queue.failure.as_ref()).map(|failure| &*failure.message);
        let cause = self.backend.store.failure().or(latest).unwrap_or("the store had not answered yet");
        let problem = format!("queued events were acknowledged and are lost ({counts}): {cause}");
        Err(Error::new(ErrorKind::Uncertain, problem))
    }

    async fn next_to_flush(&self) -> PendingBatch {
        loop {
            let is_gathering = {
                let now = self.backend.env.instant();
                let queues = &mut self.state.lock().queues;
                if let Some(due) = queues.values_mut().find_map(|queue| queue.begin_flush(now)) {
                    return due;
                }
                queues
                    .values()
                    .any(|queue| queue.flushes.len() < CONCURRENT_FLUSHES && !queue.waiting.is_empty())
            };
            if is_gathering {
                let _ = tokio::time::timeout(GATHER_FOR / 2, self.changed.notified()).await;
            } else {
                self.changed.notified().await;
            }
        }
    }

    pub async fn flush_forever(&self) {
        let flush = |pending: PendingBatch| {
            flows::queued_writes(&self.backend, &pending.namespace.name).run(self.flush(pending))
        };
        stream::repeat(()).then(|()| self.next_to_flush()).for_each_concurrent(None, flush).await;
    }

    async fn flush(&self, pending: PendingBatch) {
        let PendingBatch { mut namespace, backfill, stamps, mut batch, memory: _memory, opened } = pending;
        let stamps = Stamps::of_events(&batch, stamps);
        let events = batch.events.len();
        for failures in 0.. {
            let Err(error) = self.rows.store(&namespace, batch.clone(), &stamps, backfill).await else {
                break;
            };
            tracing::warn!(namespace = namespace.name, %error, "could not store queued writes; will try again");
            // A busy store still takes writes, and what is wrong with one batch says nothing of the next.
            if !matches!(error.kind, ErrorKind::Overloaded | ErrorKind::InvalidArgument) {
                self.state.lock().queues.entry(namespace.id).and_modify(|queue| queue.failure = Some(error));
            }
            self.backend
                .env
                .sleep(self.backend.back_off(Duration::from_millis(100), failures, Duration::from_secs(5)))
                .await;
            match self.namespaces.refetch(&namespace.name, namespace.id).await {
                Ok(None) => break,
                Ok(Some(present)) => namespace = present,
                Err(_) => {}
            }
            batch.events.retain(|(_, row)| row.position.time >= namespace.floor);
        }
        self.end_flush(namespace.id, opened, events);
    }

    fn end_flush(&self, namespace_id: i64, opened: Instant, events: usize) {
        let queues = &mut self.state.lock().queues;
        let Some(queue) = queues.get_mut(&namespace_id) else { return };
        if let Some(at) = queue.flushes.iter().position(|flush| *flush == opened) {
            queue.flushes.swap_remove(at);
        }
        queue.events -= events;
        queue.failure = None;
        if queue.flushes.is_empty() && queue.waiting.is_empty() {
            queues.remove(&namespace_id);
        }
        self.changed.notify_one();
    }
}
