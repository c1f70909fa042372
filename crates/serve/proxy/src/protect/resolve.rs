//! Requests whose statement or table is not known yet.
//!
//! Such a request is sent at once, and counted when its answer and the lookup are both there. But one that a block may
//! forbid cannot be sent unseen, so it waits for the lookup. Only a read is sent after that wait. A write is turned back,
//! since it could now overwrite a later one. For a prepared statement the answer is `UNPREPARED`, and the driver repeats it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::Protection;
use crate::Call;
use crate::statements::{Access, Lookup};
use crate::wire::{Envelope, code};

const LONGEST_WAIT: Duration = Duration::from_millis(500);

impl Protection {
    pub(super) fn admit_unresolved(self: Arc<Self>, call: Call, access: Access) {
        if let Some(id) = unknown_statements(&access).find(|id| self.statements.is_unlisted(id)) {
            return ask_to_prepare(call, id);
        }
        if !self.may_be_blocked(&access) {
            return self.admit(call, access);
        }
        let Ok(place) = self.held.clone().try_acquire_owned() else { return refuse(call) };
        let this = self.clone();
        self.tasks.spawn("request that waits for a lookup", async move {
            let is_answered = this.resolve(&call).await;
            drop(place);
            this.admit_after_lookup(call, &access, is_answered);
        });
    }

    /// `before` is what was known when the request arrived.
    fn admit_after_lookup(self: Arc<Self>, call: Call, before: &Access, is_answered: bool) {
        let access = self.examine(&call);
        if let Some(id) = unknown_statements(&access).next() {
            return ask_to_prepare(call, id);
        }
        let is_blocked = self.blocks.find(&access.partitions).is_some();
        // Where the database has answered and a table is still missing, it has no such table, and will say so.
        let is_sendable = match self.may_be_blocked(&access) {
            true => is_answered,
            false => access.read.is_some() || access.partitions.is_empty() && !access.is_partial,
        };
        match unknown_statements(before).next() {
            _ if is_blocked || is_sendable => self.admit(call, access),
            Some(id) => ask_to_prepare(call, id),
            None => refuse(call),
        }
    }

    pub(super) fn finish_unresolved(self: Arc<Self>, call: Call, answer: Envelope, took: Duration) {
        let Ok(place) = self.held.clone().try_acquire_owned() else { return call.answer(answer) };
        let this = self.clone();
        self.tasks.spawn("answer that waits for a lookup", async move {
            this.resolve(&call).await;
            drop(place);
            let access = this.examine(&call);
            this.finish(call, access, answer, took);
        });
    }

    fn may_be_blocked(&self, access: &Access) -> bool {
        access.has_more_missing && self.blocks.count() > 0
            || access.missing.iter().any(|lookup| self.blocks.depend_on(lookup))
    }

    /// Tells whether the database answered every lookup in time. A statement can lead to a table, so it may take rounds.
    async fn resolve(&self, call: &Call) -> bool {
        let rounds = async {
            let mut last = Vec::new();
            loop {
                let Access { missing, has_more_missing, .. } = self.examine(call);
                if missing.is_empty() || missing == last {
                    return !has_more_missing;
                }
                let connection = call.connection();
                let answers =
                    join_all(missing.iter().map(|lookup| self.statements.fetch(&connection, lookup))).await;
                if answers.contains(&false) {
                    return false;
                }
                last = missing;
            }
        };
        tokio::time::timeout(LONGEST_WAIT, rounds).await.unwrap_or(false)
    }
}

fn unknown_statements(access: &Access) -> impl Iterator<Item = &[u8]> {
    access.missing.iter().filter_map(|lookup| match lookup {
        Lookup::Statement(id) => Some(&**id),
        Lookup::Table(_) => None,
    })
}

/// As a database does that has forgotten a statement. The driver prepares it through the proxy, and tries again.
fn ask_to_prepare(call: Call, id: &[u8]) {
    let answer = Envelope::unprepared(call.context().version, id);
    call.answer(answer);
}

fn refuse(call: Call) {
    let message = "The unskew proxy did not know the key of this table, which has a blocked partition. The request has \
                   not run";
    call.refuse(code::OVERLOADED, message);
}
