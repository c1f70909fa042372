//! A request or a job, as the gate knows it, and the bytes that it holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::future::Either;

use super::{Class, Flow, Gate};
use crate::{Error, ErrorKind, Instant, Result};

tokio::task_local! {
    static CURRENT: Work;
}

/// A request counts, and holds its bytes, until the last clone is dropped. So whatever goes on after its caller has hung
/// up should keep one.
#[derive(Clone)]
pub struct Work {
    key: Arc<KeyShare>,
    request: Option<Arc<Request>>,
    ignores_deadline: bool,
}

/// Keeps a key's share open.
struct KeyShare {
    gate: Arc<Gate>,
    leaf: usize,
    class: Class,
}

struct Request {
    key: Arc<KeyShare>,
    bytes: usize,
    deadline: Option<Instant>,
    has_begun_to_write: AtomicBool,
}

/// Bytes of the node's budget, until it is dropped.
pub struct Reservation {
    key: Arc<KeyShare>,
    bytes: usize,
    /// It grows only while its shares hold less than one in so many parts of their limits.
    parts: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Optional,
    Required,
    Kept,
}

impl Work {
    pub(super) fn of_flow(gate: &Arc<Gate>, leaf: usize, class: Class) -> Self {
        Self {
            key: Arc::new(KeyShare { gate: gate.clone(), leaf, class }),
            request: None,
            ignores_deadline: false,
        }
    }

    pub(super) fn of_request(
        gate: &Arc<Gate>,
        leaf: usize,
        class: Class,
        bytes: usize,
        deadline: Option<Instant>,
    ) -> Self {
        let key = Self::of_flow(gate, leaf, class).key;
        let request = Request { key: key.clone(), bytes, deadline, has_begun_to_write: false.into() };
        Self { key, request: Some(request.into()), ignores_deadline: false }
    }

    /// That of the task, within [`Self::run`].
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// The future's queries are this work's.
    pub fn run<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, future)
    }

    /// For a future that moves to another task.
    pub fn run_in<F: Future>(work: Option<Self>, future: F) -> impl Future<Output = F::Output> {
        match work {
            Some(work) => Either::Left(work.run(future)),
            None => Either::Right(future),
        }
    }

    /// The same flow, without the request's deadline and bytes. It is for work that serves other callers too.
    pub fn shared(&self) -> Self {
        Self { key: self.key.clone(), request: None, ignores_deadline: false }
    }

    /// The same request, for a part that must run to its end.
    pub fn without_deadline(self) -> Self {
        Self { ignores_deadline: true, ..self }
    }

    /// The flow for what is done once for all of `works`: that of the most urgent class.
    pub fn shared_by<'a>(works: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        works.into_iter().min_by_key(|work| work.class()).map(Self::shared)
    }

    /// The same request, for its part that concerns another key of the namespace.
    pub fn for_key(&self, key: u64) -> Self {
        let (class, namespace) = self.gate().state.lock().shares.class_and_namespace(self.leaf());
        Self { key: self.gate().work(Flow { class, namespace: &namespace, key }).key, ..self.clone() }
    }

    /// An empty one, to grow.
    pub fn reservation(&self) -> Reservation {
        Reservation { key: self.key.clone(), bytes: 0, parts: 1 }
    }

    pub fn class(&self) -> Class {
        self.key.class
    }

    pub fn namespace(&self) -> Arc<str> {
        self.gate().state.lock().shares.class_and_namespace(self.leaf()).1
    }

    /// Whether it is a job, or a change that has sent a query. To refuse it now would leave it halfway.
    pub fn is_under_way(&self) -> bool {
        self.request.as_ref().is_none_or(|request| request.has_begun_to_write.load(Ordering::Relaxed))
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.key.gate
    }

    pub(super) fn leaf(&self) -> usize {
        self.key.leaf
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let request = self.request.as_ref().filter(|_| !self.ignores_deadline)?;
        request.deadline.filter(|_| !request.has_begun_to_write.load(Ordering::Relaxed))
    }

    /// Lifts the deadline, since the request may now have locks to give up, or a second half to write.
    pub fn begin_to_write(&self) {
        self.request.iter().for_each(|request| request.has_begun_to_write.store(true, Ordering::Relaxed));
    }

    /// For a wait that is not at the gate. It fails at the deadline of the task's request.
    pub async fn until_deadline<T>(wait: impl Future<Output = T>) -> Result<T> {
        match Self::current().and_then(|work| work.deadline()) {
            Some(deadline) => tokio::time::timeout_at(deadline, wait).await.map_err(|_| late()),
            None => Ok(wait.await),
        }
    }
}

pub(super) fn late() -> Error {
    Error::new(ErrorKind::Overloaded, "the request's deadline passed before its turn came")
}

impl Drop for KeyShare {
    fn drop(&mut self) {
        self.gate.state.lock().shares.close(self.leaf);
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.key.gate.state.lock().shares.along(self.key.leaf, |share| {
            share.requests -= 1;
            share.bytes -= self.bytes;
        });
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes it stop growing at one in so many `parts` of each share's limit. New requests are refused at the whole limit,
    /// so this leaves room for them.
    pub fn within_one_in(mut self, parts: usize) -> Self {
        self.parts = parts.max(1);
        self
    }

    /// Takes more if the key, its namespace and its class have room. It never waits. Use it for what can be done without,
    /// such as a longer page.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        self.grow(bytes, Need::Optional).is_ok()
    }

    /// As [`Self::try_grow`], where a lack of room fails the request.
    pub fn require(&mut self, bytes: usize) -> Result<()> {
        self.grow(bytes, Need::Required)
    }

    /// As [`Self::require`], for bytes that work has gone into, such as an answer. They may pass the share by half, so
    /// that a share which was filled by what can be done without does not fail them.
    pub fn keep(&mut self, bytes: usize) -> Result<()> {
        self.grow(bytes, Need::Kept)
    }

    /// Sets it whatever the room, for bytes that exist already or without which nothing can advance.
    pub fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if before != bytes {
            let shares = &mut self.key.gate.state.lock().shares;
            shares.along(self.key.leaf, |share| share.bytes = share.bytes - before + bytes);
        }
    }

    /// The same bytes, which hold the reservation until their last clone is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        crate::guarded(bytes, self)
    }

    /// Takes more if there is room beside what others hold, or in any case with no `need`. All that a key holds is its
    /// request's, if it has only one. A key counts for half of the memory at most, so that one huge request does not get
    /// everyone else refused.
    pub(super) fn grow_beside_others(&mut self, bytes: usize, need: Option<Need>) -> Result<()> {
        let leaf = self.key.leaf;
        let mut state = self.key.gate.state.lock();
        let shares = &mut state.shares;
        let half = shares.memory / 2;
        let own = if shares[leaf].requests <= 1 { shares[leaf].bytes } else { self.bytes };
        let counted = bytes.min(half.saturating_sub(shares[leaf].bytes));
        shares.along(leaf, |share| share.bytes -= own);
        let checked =
            need.map_or(Ok(()), |_| shares.check_bytes(leaf, (own + bytes).min(half), false, self.parts));
        let counted = if checked.is_ok() { counted } else { 0 };
        shares.along(leaf, |share| share.bytes += own + counted);
        self.bytes += counted;
        if checked.is_err() && need != Some(Need::Optional) {
            state.count_refusal(leaf);
        }
        checked
    }

    fn grow(&mut self, bytes: usize, need: Need) -> Result<()> {
        let leaf = self.key.leaf;
        let mut state = self.key.gate.state.lock();
        let bytes = state.shares.clamp_bytes(bytes);
        let checked = state.shares.check_bytes(leaf, bytes, need == Need::Kept, self.parts);
        if checked.is_ok() {
            state.shares.along(leaf, |share| share.bytes += bytes);
            self.bytes += bytes;
        } else if need != Need::Optional {
            state.count_refusal(leaf);
        }
        checked
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
