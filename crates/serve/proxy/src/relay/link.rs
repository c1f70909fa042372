//! The queues between a connection's task and those who hold its calls.
//!
//! The task runs several futures that wait for conditions on one [`State`]. They have no wakers of their own: every
//! change sets a flag, and [`Link::drive`] polls them all again until it stays clear. So a message that passes through
//! wakes no task, and all that one read brought leaves in one write.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Call, Lost, Relay};
use crate::transport::{Framing, SMALL};
use crate::wire::{Envelope, code};

/// With more than this unwritten in a direction, nothing more is read that would add to it.
const BACKLOG: usize = 32 << 10;
/// What the open calls of one connection may weigh: always, and while all connections together have room.
const ALLOWANCE: usize = 16 << 10;
const HEAVIEST: usize = 12 << 20;
/// About what a call takes beside its request.
const CALL_BYTES: usize = 256;

/// Who gets the database's answer.
pub enum Waiter {
    Client(Call),
    Callback(Call, Box<dyn FnOnce(Call, Envelope) + Send>),
    /// It is given up when the client stops reading, since others may wait for it.
    Layer(oneshot::Sender<Envelope>),
    Relay(oneshot::Sender<Envelope>),
    Nobody,
}

pub enum Output {
    Envelope(Envelope),
    Raw(Vec<u8>),
    /// For all that follows.
    Framing(Framing),
}

#[derive(Clone, Copy)]
pub enum Side {
    Client,
    Database,
}

pub struct Link {
    pub relay: Arc<Relay>,
    pub node: SocketAddr,
    /// Where this client reaches the proxy.
    pub address: SocketAddr,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// The requests that are not answered.
    pub calls: usize,
    /// The database will answer nothing more.
    pub hung_up: bool,
    /// Nothing more is queued.
    pub closed: bool,
    pub draining: bool,
    call_weight: usize,
    queues: [Queue; 2],
    /// By the stream id towards the database. An id is taken until the database answers.
    waiters: Vec<Option<Waiter>>,
    free_streams: Vec<i16>,
    /// The client has stopped reading.
    stalled: bool,
    changed: bool,
    waker: Option<Waker>,
}

#[derive(Default)]
struct Queue {
    outputs: Vec<Output>,
    /// These two include what is being written.
    bytes: usize,
    weight: usize,
}

/// What a message adds to the relay's load. A large body is in a budget instead.
pub fn weight(envelope: &Envelope) -> usize {
    CALL_BYTES + if envelope.body.len() <= SMALL { envelope.body.len() } else { 0 }
}

impl State {
    /// The requests that the database has not answered.
    pub fn in_flight(&self) -> usize {
        self.waiters.len() - self.free_streams.len()
    }

    pub fn backlog(&self, side: Side) -> usize {
        self.queues[side as usize].bytes
    }

    pub fn is_congested(&self, side: Side) -> bool {
        self.backlog(side) > BACKLOG
    }

    fn free_stream(&mut self) -> Option<i16> {
        self.free_streams.pop().or_else(|| {
            let stream = self.waiters.len().try_into().ok()?;
            self.waiters.push(None);
            Some(stream)
        })
    }
}

impl Link {
    pub fn new(relay: Arc<Relay>, node: SocketAddr, address: SocketAddr) -> Arc<Self> {
        Arc::new(Self { relay, node, address, state: Mutex::default() })
    }

    /// Runs the connection's futures. Only those may use [`Self::until`].
    pub async fn drive<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.state.lock().waker = None;
            loop {
                self.state.lock().changed = false;
                if let Poll::Ready(outcome) = work.as_mut().poll(context) {
                    return Poll::Ready(outcome);
                }
                let mut state = self.state.lock();
                if !state.changed {
                    state.waker = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        poll_fn(|_| if self.read(&holds) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    /// `change` must not drop a call, which would take the lock again.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        state.changed = true;
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        outcome
    }

    /// Waits until another request may be read.
    pub async fn room_for_request(&self) {
        self.until(|state| {
            let is_light = state.call_weight <= ALLOWANCE
                || state.call_weight <= HEAVIEST && !self.relay.is_overloaded();
            is_light
                && !state.hung_up
                && !state.is_congested(Side::Client)
                && !state.is_congested(Side::Database)
        })
        .await;
    }

    pub fn open_call(&self, weight: usize) {
        self.relay.load.fetch_add(weight, Ordering::Relaxed);
        self.change(|state| {
            state.calls += 1;
            state.call_weight += weight;
        });
    }

    pub fn end_call(&self, weight: usize, answer: Option<Envelope>) {
        self.relay.load.fetch_sub(weight, Ordering::Relaxed);
        self.change(|state| {
            state.calls -= 1;
            state.call_weight -= weight;
            answer.into_iter().for_each(|answer| self.enqueue(state, Side::Client, Output::Envelope(answer)));
        });
    }

    pub fn push(&self, side: Side, output: Output) {
        self.change(|state| self.enqueue(state, side, output));
    }

    fn enqueue(&self, state: &mut State, side: Side, output: Output) {
        if state.closed {
            return;
        }
        let queue = &mut state.queues[side as usize];
        let (bytes, weight) = output.cost(side);
        queue.bytes += bytes;
        queue.weight += weight;
        queue.outputs.push(output);
        self.relay.load.fetch_add(weight, Ordering::Relaxed);
    }

    /// Swaps what is queued into the empty `batch`. It leaves that empty only if the link is closed.
    pub async fn take(&self, side: Side, batch: &mut Vec<Output>) {
        self.until(|state| state.closed || !state.queues[side as usize].outputs.is_empty()).await;
        std::mem::swap(&mut self.state.lock().queues[side as usize].outputs, batch);
    }

    /// Takes a batch off the backlog, and empties it.
    pub fn written(&self, side: Side, batch: &mut Vec<Output>) {
        let costs = batch.drain(..).map(|output| output.cost(side));
        let (bytes, weight) = costs.fold((0, 0), |sum, cost| (sum.0 + cost.0, sum.1 + cost.1));
        batch.shrink_to(BACKLOG / CALL_BYTES);
        self.relay.load.fetch_sub(weight, Ordering::Relaxed);
        self.change(|state| {
            state.queues[side as usize].bytes -= bytes;
            state.queues[side as usize].weight -= weight;
        });
    }

    pub fn send(&self, request: Envelope, waiter: Waiter) {
        let unsent = self.change(|state| {
            let is_refused = state.hung_up || state.stalled && matches!(waiter, Waiter::Layer(_));
            let Some(stream) = (!is_refused).then(|| state.free_stream()).flatten() else {
                return Some(waiter);
            };
            state.waiters[stream as usize] = Some(waiter);
            self.enqueue(state, Side::Database, Output::Envelope(Envelope { stream, ..request }));
            None
        });
        if let Some(Waiter::Client(call) | Waiter::Callback(call, _)) = unsent
            && !call.is_closed()
        {
            call.refuse(code::OVERLOADED, "The connection has too many requests in flight");
        }
    }

    /// Sends a request of the relay's own.
    pub fn ask(&self, request: Envelope) -> impl Future<Output = Result<Envelope, Lost>> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.send(request, Waiter::Relay(sender));
        async { receiver.await.map_err(|_| Lost) }
    }

    /// Tells whether the answer's stream was in use.
    pub fn deliver(&self, answer: Envelope) -> bool {
        let waiter = self.change(|state| {
            let waiter = state.waiters.get_mut(usize::try_from(answer.stream).ok()?)?.take()?;
            state.free_streams.push(answer.stream);
            Some(waiter)
        });
        match waiter {
            Some(Waiter::Client(call)) => call.answer(answer),
            Some(Waiter::Callback(call, then)) => then(call, answer),
            Some(Waiter::Layer(sender) | Waiter::Relay(sender)) => drop(sender.send(answer)),
            Some(Waiter::Nobody) => {}
            None => return false,
        }
        true
    }

    pub fn set_stalled(&self, stalled: bool) {
        let mut state = self.state.lock();
        state.stalled = stalled;
        for waiter in state.waiters.iter_mut().flatten().take_while(|_| stalled) {
            if matches!(waiter, Waiter::Layer(_)) {
                *waiter = Waiter::Nobody;
            }
        }
    }

    /// Drops the calls that wait for the database. They hold the link, so this must come before it can be freed.
    pub fn hang_up(&self) {
        drop(self.change(|state| {
            state.hung_up = true;
            state.free_streams.clear();
            std::mem::take(&mut state.waiters)
        }));
    }

    /// What is queued is still written.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
        self.hang_up();
    }

    /// Frees what will never be written, though a layer may still hold a call.
    pub fn release(&self) {
        self.close();
        let queues = self.change(|state| std::mem::take(&mut state.queues));
        self.relay.load.fetch_sub(queues.iter().map(|queue| queue.weight).sum(), Ordering::Relaxed);
    }
}

impl Output {
    /// Its bytes and its weight. A request weighs nothing here, since its call does.
    fn cost(&self, side: Side) -> (usize, usize) {
        match (self, side) {
            (Self::Envelope(envelope), Side::Client) => {
                (size_of::<Self>() + envelope.body.len(), weight(envelope))
            }
            (Self::Envelope(envelope), Side::Database) => (size_of::<Self>() + envelope.body.len(), 0),
            _ => (0, 0),
        }
    }
}
