//! Identical reads of a hot partition share a query.
//!
//! A read joins only a query that has not been sent. So the database sees that query after the read arrived, and the
//! answer is as fresh as the read's own would be. One query runs and the next gathers callers, unless the first is late.
//!
//! The query travels on the connection of one of its callers. If that one is lost, it is sent again on another's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use unskew_base::Instant;
use unskew_base::coalesce::{KeyQueue, KeyQueues, hold_back};

use super::key_limiter::KeyTicket;
use super::limit::turn;
use super::{Protection, Read};
use crate::Call;
use crate::query::Query;
use crate::wire::{consistency, flags};

/// A partition is hot when it has this many reads at once, and for a while after.
const HOT_READS: usize = 4;
const HOT_FOR: Duration = Duration::from_secs(1);
const HOT_SLOTS: usize = 1_024;
/// After this long, a query no longer keeps the next one waiting.
const LATE: Duration = Duration::from_millis(50);

pub(super) struct Sharing {
    queues: KeyQueues<Query, Waiter>,
    /// A partition's hash, and until when it is hot. One that loses its slot turns hot again by its next reads.
    hot: Vec<Mutex<Option<(u64, Instant)>>>,
}

struct Waiter {
    call: Call,
    _place: OwnedSemaphorePermit,
}

impl Default for Sharing {
    fn default() -> Self {
        Self { queues: KeyQueues::default(), hot: (0..HOT_SLOTS).map(|_| Mutex::default()).collect() }
    }
}

impl Sharing {
    fn heat(&self, hash: u64, now: Instant) {
        *self.hot[hash as usize % HOT_SLOTS].lock() = Some((hash, now + HOT_FOR));
    }

    fn is_hot(&self, hash: u64, now: Instant) -> bool {
        self.hot[hash as usize % HOT_SLOTS].lock().is_some_and(|(hot, until)| hot == hash && now < until)
    }
}

/// `None` for a read whose answer must be its own.
fn shared_query(call: &Call, read: &Read) -> Option<Query> {
    let envelope = call.request();
    if envelope.has(flags::TRACING | flags::CUSTOM_PAYLOAD) || !read.statement.select()?.is_deterministic() {
        return None;
    }
    let query = Query::of(call.context(), envelope)?;
    (!matches!(query.consistency, consistency::SERIAL | consistency::LOCAL_SERIAL)).then_some(query)
}

impl Protection {
    /// The read's query, if its partition is hot and it may be shared.
    pub(super) fn sharable(&self, call: &Call, read: &Read) -> Option<Query> {
        let hash = read.partition.hash();
        let now = self.env.instant();
        if !self.sharing.is_hot(hash, now) {
            if self.limiter.reads_of(hash) < HOT_READS.min(self.config.partition_reads) {
                return None;
            }
            self.sharing.heat(hash, now);
        }
        shared_query(call, read)
    }

    pub(super) fn share(self: Arc<Self>, call: Call, read: Read, query: Query) {
        let Ok(place) = self.held.clone().try_acquire_owned() else {
            return self.refuse_overloaded(vec![call], &read);
        };
        match self.sharing.queues.try_push(query, Waiter { call, _place: place }) {
            Ok(None) => {}
            Ok(Some(queue)) => self.tasks.spawn("shared read", self.clone().run(queue, read)),
            Err(waiter) => self.refuse_overloaded(vec![waiter.call], &read),
        }
    }

    async fn run(self: Arc<Self>, mut queue: KeyQueue<Query, Waiter>, read: Read) {
        let hash = read.partition.hash();
        while !queue.end() {
            let ticket = match self.limiter.enter(hash) {
                Some(ticket) => turn(ticket).await,
                None => None,
            };
            let calls = queue.take().into_iter().map(|waiter| waiter.call).collect();
            let Some((calls, ticket)) = self.after_waiting(calls, &read, ticket) else { continue };
            let began = self.env.instant();
            let served = calls.len();
            if served >= HOT_READS {
                self.sharing.heat(hash, began);
            }
            let mut query = Box::pin(self.clone().send_shared(calls, read.clone(), ticket));
            match tokio::time::timeout(LATE, &mut query).await {
                Ok(()) => hold_back(&self.env, &queue, served, began, self.env.instant() - began).await,
                Err(_) => self.tasks.spawn("late shared read", query),
            }
        }
    }

    async fn send_shared(self: Arc<Self>, calls: Vec<Call>, read: Read, ticket: KeyTicket) {
        for at in 0..calls.len() {
            let began = self.env.instant();
            if let Ok(answer) = calls[at].send(calls[at].request().clone()).await {
                drop(ticket);
                let took = self.env.instant() - began;
                return self.deliver(calls, read, answer, took);
            }
        }
        // Every caller has gone, or has stopped reading.
        self.after_waiting(calls, &read, None);
    }
}
