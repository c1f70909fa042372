//! The capacity that a query holds, for just as long as the store works on it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;
use parking_lot::Mutex;

use super::queue::{CLAIM_WITHIN, Claim};
use super::work::late;
use super::{Class, Gate, State, Work};
use crate::{Instant, Result};

/// Move it to the thread that does the work. A future that nobody polls would hold it for ever.
pub struct Permit {
    work: Work,
    cost: usize,
    /// Of a small read, whose time tells how busy the store is.
    began: Option<Instant>,
}

struct Ticket<'a>(&'a Gate, u64);

/// The waker of a query's future. A wake mostly means that the answer is there, so it gives the capacity back.
struct Release {
    permit: Mutex<Option<Permit>>,
    task: AtomicWaker,
}

impl Gate {
    /// Waits for the turn of the task's work. A small query costs 1. It fails only past the work's deadline.
    pub async fn permit(self: &Arc<Self>, cost: usize) -> Result<Permit> {
        let work = self.current();
        loop {
            let deadline = work.deadline();
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(late());
            }
            if let Some(permit) = self.permit_in_turn(&work, cost) {
                return Ok(permit);
            }
            let (cost, ticket) = self.enter(&work, cost);
            let is_granted = match (ticket, deadline) {
                (None, _) => true,
                (Some(ticket), None) => ticket.claim().await,
                (Some(ticket), Some(at)) => {
                    tokio::time::timeout_at(at, ticket.claim()).await.unwrap_or(false)
                }
            };
            if is_granted {
                if work.class() == Class::Write {
                    work.begin_to_write();
                }
                let began = (work.class() == Class::SmallRead).then(Instant::now);
                return Ok(Permit { work, cost, began });
            }
        }
    }

    /// Runs a query in its turn. Its capacity is free once the answer has come, whether or not anyone takes that.
    pub async fn query<T>(self: &Arc<Self>, cost: usize, query: impl Future<Output = T>) -> Result<T> {
        let permit = self.permit(cost).await?;
        let work = permit.work.clone();
        let cost = permit.cost;
        let release = Arc::new(Release { permit: Some(permit).into(), task: AtomicWaker::new() });
        let waker = Waker::from(Arc::new(Relay(Arc::downgrade(&release))));
        let mut query = pin!(query);
        let poll = |context: &mut Context| {
            release.task.register(context.waker());
            release.permit.lock().get_or_insert_with(|| Permit::regardless(&work, cost));
            query.as_mut().poll(&mut Context::from_waker(&waker))
        };
        Ok(poll_fn(poll).await)
    }

    fn enter(self: &Arc<Self>, work: &Work, cost: usize) -> (usize, Option<Ticket<'_>>) {
        let mut state = self.state.lock();
        let cost = state.shares.clamp_cost(work.class(), cost);
        let ticket = state.enter(work.leaf(), cost);
        if ticket.is_some() && !std::mem::replace(&mut state.queue.is_watched, true) {
            tokio::spawn(self.clone().watch_grants());
        }
        (cost, ticket.map(|ticket| Ticket(self, ticket)))
    }

    /// Ends when no query waits.
    async fn watch_grants(self: Arc<Self>) {
        let watch = |state: &mut State| {
            state.take_back_unclaimed();
            state.shares.window.open_if_unneeded();
            state.queue.is_watched = !state.queue.is_empty();
            state.queue.is_watched
        };
        while self.change(watch) {
            tokio::time::sleep(CLAIM_WITHIN).await;
        }
    }
}

impl Ticket<'_> {
    /// False if the grant was taken back.
    async fn claim(self) -> bool {
        let claim = |context: &mut Context| match self.0.state.lock().claim(self.1, context.waker()) {
            Claim::Waiting => Poll::Pending,
            Claim::Granted => Poll::Ready(true),
            Claim::TakenBack => Poll::Ready(false),
        };
        let is_granted = poll_fn(claim).await;
        std::mem::forget(self);
        is_granted
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.leave(self.1));
    }
}

impl Permit {
    /// For a query that is at the store already.
    pub(super) fn regardless(work: &Work, cost: usize) -> Self {
        work.gate().state.lock().shares.start(work.leaf(), cost);
        Self { work: work.clone(), cost, began: None }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let leaf = self.work.leaf();
        self.work.gate().change(|State { shares, .. }| {
            shares.end(leaf, self.cost);
            if let Some(began) = self.began {
                shares.window.observe(began, shares.bulk);
            }
        });
    }
}

/// A waker may outlive its query, and must not keep the permit.
struct Relay(Weak<Release>);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if let Some(release) = self.0.upgrade() {
            let permit = release.permit.lock().take();
            drop(permit);
            release.task.wake();
        }
    }
}
