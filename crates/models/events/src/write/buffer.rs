//! Queued writes: gathered for a moment, so that many requests become few writes per partition.
//!
//! They are ordered like any other change. Each request is stamped as it comes, and its rows keep that stamp through
//! every retry. Its buckets are in the directory before it is acknowledged, so a range delete on any node finds them.
//!
//! The buffer takes nothing that it has reason to think it cannot store.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use unskew_base::{Error, ErrorKind, Instant, Result};
use unskew_catalog::Backend;
use unskew_store::{Stamp, StoreError};

use super::batch::Batch;
use super::rows::RowWriter;
use super::stamps::Stamps;
use crate::admission::Admission;
use crate::limits;
use crate::namespace::{Namespace, Namespaces};
use crate::split::View;

const GATHER_FOR: Duration = Duration::from_millis(20);
const CONCURRENT_FLUSHES: usize = 8;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Buffer {
    backend: Backend,
    admission: Arc<Admission>,
    namespaces: Arc<Namespaces>,
    view: Arc<View>,
    rows: Arc<RowWriter>,
    capacity: usize,
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    /// By namespace, and by whether they are backfills.
    open: BTreeMap<(i64, bool), PendingBatch>,
    sealed: VecDeque<PendingBatch>,
    /// Of everything that is not stored yet.
    bytes: usize,
    /// The events that are not stored yet, by their namespace's name.
    events: BTreeMap<String, usize>,
    /// By namespace, why the latest attempt to store a gathering failed.
    failures: BTreeMap<i64, Error>,
    closed: bool,
}

struct PendingBatch {
    namespace: Arc<Namespace>,
    backfill: bool,
    opened: Instant,
    batch: Batch,
    /// One for each event of the batch.
    stamps: Vec<Stamp>,
}

impl PendingBatch {
    fn takes(&self, namespace: &Namespace, batch: &Batch, now: Instant) -> bool {
        self.namespace.has_layout_of(namespace)
            && now < self.opened + GATHER_FOR
            && self.batch.events.len() + batch.events.len() <= limits::BATCH_EVENTS
    }
}

impl Buffer {
    pub fn new(
        backend: Backend,
        admission: Arc<Admission>,
        namespaces: Arc<Namespaces>,
        view: Arc<View>,
        rows: Arc<RowWriter>,
        capacity: usize,
    ) -> Self {
        Self {
            backend,
            admission,
            namespaces,
            view,
            rows,
            capacity,
            state: Mutex::default(),
            filled: Notify::new(),
        }
    }

    pub(super) async fn queue(&self, namespace: Arc<Namespace>, batch: Batch, backfill: bool) -> Result<()> {
        if !self.view.filter_is_valid() {
            return Err(StoreError::Unavailable("it does not answer, so no write is queued".into()).into());
        }
        self.check_capacity(&self.state.lock(), &namespace, &batch)?;
        let memory = self.admission.admit_write(batch.bytes())?;
        self.rows.list_buckets(&namespace, &batch).await.map_err(Error::not_applied)?;
        drop(memory);
        let stamp = self.push(namespace, batch, backfill)?;
        self.backend.stamper.outlast(stamp).await
    }

    fn check_capacity(&self, state: &State, namespace: &Namespace, batch: &Batch) -> Result<()> {
        if state.closed {
            return Err(Error::new(ErrorKind::Unavailable, "the server is shutting down"));
        }
        if let Some(failure) = self.backend.store.failure() {
            return Err(StoreError::Refused(failure.into()).into());
        }
        if let Some(failure) = state.failures.get(&namespace.id) {
            let problem = format!("the writes that were queued earlier cannot be stored yet: {failure}");
            return Err(Error::new(ErrorKind::Unavailable, problem));
        }
        if state.bytes + batch.bytes() > self.capacity {
            let problem =
                format!("the buffer of queued writes is full; its limit is {} bytes", self.capacity);
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        Ok(())
    }

    fn push(&self, namespace: Arc<Namespace>, batch: Batch, backfill: bool) -> Result<Stamp> {
        let now = self.backend.env.instant();
        let key = (namespace.id, backfill);
        let mut state = self.state.lock();
        self.check_capacity(&state, &namespace, &batch)?;
        let stamp = self.backend.stamper.stamp()?;
        let stamps = std::iter::repeat_n(stamp, batch.events.len());
        state.bytes += batch.bytes();
        if !batch.events.is_empty() {
            *state.events.entry(namespace.name.clone()).or_default() += batch.events.len();
        }
        match state.open.get_mut(&key) {
            Some(open) if open.takes(&namespace, &batch, now) => {
                open.batch.append(batch);
                open.stamps.extend(stamps);
            }
            _ => {
                let new = PendingBatch { namespace, backfill, opened: now, batch, stamps: stamps.collect() };
                let older = state.open.insert(key, new);
                state.sealed.extend(older);
                self.filled.notify_one();
            }
        }
        Ok(stamp)
    }

    /// Refuses further writes, and waits until those in the buffer are stored, for as long as there is hope of that.
    pub async fn drain(&self) {
        self.state.lock().closed = true;
        let deadline = self.backend.env.instant() + DRAIN_TIMEOUT;
        while self.state.lock().bytes > 0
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
        let counts =
            state.events.iter().map(|(namespace, count)| format!("{count} of namespace {namespace}"));
        let counts = counts.collect::<Vec<_>>().join(", ");
        if counts.is_empty() {
            return Ok(());
        }
        let latest = state.failures.values().next().map(|failure| &*failure.message);
        let cause = self.backend.store.failure().or(latest).unwrap_or("the store had not answered yet");
        let problem = format!("queued events were acknowledged and are lost ({counts}): {cause}");
        Err(Error::new(ErrorKind::Uncertain, problem))
    }

    async fn next_sealed(&self) -> PendingBatch {
        loop {
            let waiting = {
                let now = self.backend.env.instant();
                let state = &mut *self.state.lock();
                let due = state.open.extract_if(.., |_, open| now >= open.opened + GATHER_FOR);
                state.sealed.extend(due.map(|(_, open)| open));
                if let Some(sealed) = state.sealed.pop_front() {
                    return sealed;
                }
                !state.open.is_empty()
            };
            if waiting { self.backend.env.sleep(GATHER_FOR / 2).await } else { self.filled.notified().await }
        }
    }

    pub async fn flush_forever(&self) {
        let sealed = stream::repeat(()).then(|()| self.next_sealed());
        sealed.for_each_concurrent(CONCURRENT_FLUSHES, |pending| self.flush(pending)).await;
    }

    async fn flush(&self, pending: PendingBatch) {
        let PendingBatch { mut namespace, backfill, stamps, mut batch, .. } = pending;
        let stamps = Stamps::of_events(&batch, stamps);
        let events = batch.events.len();
        for failures in 0.. {
            let Err(error) = self.rows.store(&namespace, batch.clone(), &stamps, backfill).await else {
                break;
            };
            tracing::warn!(namespace = namespace.name, %error, "could not store queued writes; will try again");
            // A busy store still takes writes, and what is wrong with one batch says nothing of the next.
            if !matches!(error.kind, ErrorKind::Overloaded | ErrorKind::InvalidArgument) {
                self.state.lock().failures.insert(namespace.id, error);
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
        let mut state = self.state.lock();
        state.bytes -= batch.bytes();
        state.failures.remove(&namespace.id);
        state.events.entry(namespace.name.clone()).and_modify(|count| *count -= events);
        state.events.retain(|_, count| *count > 0);
    }
}
