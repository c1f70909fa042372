//! The entries of the queue that are due, and which of them is next.
//!
//! A namespace may have as many buckets in progress as there are places still free. So one that is alone gets half of
//! them, and a newcomer starts at once.

use std::collections::{BTreeMap, VecDeque};

use crate::split::SplitRequest;

const PLACES: usize = 64;

#[derive(Default)]
pub(super) struct Backlog {
    /// By their ids.
    namespaces: BTreeMap<i64, NamespaceBacklog>,
    running: usize,
    started: u64,
}

#[derive(Default)]
struct NamespaceBacklog {
    due: VecDeque<SplitRequest>,
    running: usize,
    /// How many had been started when its latest was.
    turn: u64,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.namespaces.values().all(|namespace| namespace.due.is_empty())
    }

    pub fn push(&mut self, request: SplitRequest) {
        self.namespaces.entry(request.namespace_id).or_default().due.push_back(request);
    }

    /// The next of the namespace that has the fewest in progress, if there is a place for it.
    pub fn start(&mut self) -> Option<SplitRequest> {
        let free = PLACES - self.running;
        let ready = self.namespaces.values_mut().filter(|own| own.running < free && !own.due.is_empty());
        let namespace = ready.min_by_key(|namespace| (namespace.running, namespace.turn))?;
        self.running += 1;
        self.started += 1;
        namespace.running += 1;
        namespace.turn = self.started;
        namespace.due.pop_front()
    }

    pub fn end(&mut self, namespace_id: i64) {
        self.running -= 1;
        self.namespaces.entry(namespace_id).and_modify(|namespace| namespace.running -= 1);
        self.namespaces.retain(|_, namespace| namespace.running > 0 || !namespace.due.is_empty());
    }
}
