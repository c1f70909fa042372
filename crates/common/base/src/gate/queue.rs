//! The queries that wait for capacity, and which of them is next.
//!
//! A query is granted its capacity first, and claims it when its future is next polled. That may be never, as in a stream
//! that nobody reads. So a grant that is not claimed soon is taken back, and its query must wait again.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;

use super::{Class, State};
use crate::Instant;

/// How long a grant waits to be claimed.
pub const CLAIM_WITHIN: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Queue {
    /// The latest ticket or turn.
    counter: u64,
    /// By their tickets.
    waiting: HashMap<u64, Waiter>,
    granted: BTreeMap<u64, Waiter>,
    /// A task is taking back the grants that are not claimed.
    pub is_watched: bool,
}

struct Waiter {
    leaf: usize,
    cost: usize,
    /// When it began to wait, or was granted.
    since: Instant,
    waker: Option<Waker>,
}

pub enum Claim {
    Granted,
    Waiting,
    TakenBack,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

impl State {
    /// Takes the capacity, or else gives a ticket. Whoever waits has no room, so nobody is overtaken who could have gone.
    pub(super) fn enter(&mut self, leaf: usize, cost: usize) -> Option<u64> {
        if self.shares.path(leaf).all(|id| self.shares.has_room(id)) {
            self.shares.start(leaf, cost);
            return None;
        }
        let ticket = self.queue.count();
        let since = Instant::now();
        self.queue.waiting.insert(ticket, Waiter { leaf, cost, since, waker: None });
        self.shares[leaf].queries.push_back(ticket);
        self.shares.along(leaf, |share| {
            if share.waiting == 0 {
                share.turn = (ticket, since);
            }
            share.waiting += 1;
        });
        Some(ticket)
    }

    pub(super) fn claim(&mut self, ticket: u64, waker: &Waker) -> Claim {
        if let Some(waiter) = self.queue.waiting.get_mut(&ticket) {
            waiter.waker = Some(waker.clone());
            return Claim::Waiting;
        }
        self.queue.granted.remove(&ticket).map_or(Claim::TakenBack, |_| Claim::Granted)
    }

    pub(super) fn leave(&mut self, ticket: u64) {
        if let Some(Waiter { leaf, .. }) = self.queue.waiting.remove(&ticket) {
            let queries = &mut self.shares[leaf].queries;
            queries.binary_search(&ticket).into_iter().for_each(|at| _ = queries.remove(at));
            self.shares.along(leaf, |share| share.waiting -= 1);
        } else if let Some(Waiter { leaf, cost, .. }) = self.queue.granted.remove(&ticket) {
            self.shares.end(leaf, cost);
        }
    }

    pub(super) fn take_back_unclaimed(&mut self) {
        for (_, waiter) in
            self.queue.granted.extract_if(.., |_, waiter| waiter.since.elapsed() >= CLAIM_WITHIN)
        {
            self.shares.end(waiter.leaf, waiter.cost);
        }
    }

    /// Grants every query that has room, and returns whom to wake.
    pub(super) fn grant(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        while let Some(leaf) = self.next_key()
            && let Some(ticket) = self.shares[leaf].queries.pop_front()
            && let Some(mut waiter) = self.queue.waiting.remove(&ticket)
        {
            waiter.since = Instant::now();
            let turn = (self.queue.count(), waiter.since);
            self.shares.along(leaf, |share| {
                share.waiting -= 1;
                share.turn = turn;
            });
            self.shares.start(leaf, waiter.cost);
            wakers.extend(waiter.waker.take());
            self.queue.granted.insert(ticket, waiter);
        }
        wakers
    }

    fn next_key(&self) -> Option<usize> {
        if self.queue.is_empty() {
            return None;
        }
        let mut classes = Class::ALL;
        classes.sort_by_key(|class| {
            let share = &self.shares[*class as usize];
            (share.running / class.weight(), share.turn.0)
        });
        let classes = classes.into_iter().map(|class| class as usize).filter(|id| self.shares.has_room(*id));
        classes.flat_map(|class| self.with_room(class)).find_map(|namespace| self.with_room(namespace).next())
    }

    /// Those in the share's line that have room. They are the first.
    fn with_room(&self, id: usize) -> impl Iterator<Item = usize> {
        self.shares[id].line.iter().map(|(.., id)| *id).take_while(|id| self.shares.has_room(*id))
    }

    /// For each share of the path: since when the query has waited behind which a new one would stand, and how many
    /// requests there would be if all who wait had as many as this share.
    pub(super) fn waits(&self, leaf: usize) -> impl Iterator<Item = (usize, Instant, usize)> {
        self.shares.path(leaf).filter_map(|id| {
            let share = &self.shares[id];
            let since = match share.line.first() {
                Some((0, _, first)) => self.shares[*first].turn.1,
                _ => self.queue.waiting.get(share.queries.front()?)?.since,
            };
            let rivals = self.shares.path(id).skip(1).map(|outer| self.shares[outer].line.len());
            Some((id, since, rivals.fold(share.requests, usize::saturating_mul)))
        })
    }
}
