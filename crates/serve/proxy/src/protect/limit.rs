//! One partition has only so many reads at the database. The others wait, and are refused if their turn does not come.

use std::sync::Arc;
use std::time::Duration;

use super::key_limiter::KeyTicket;
use super::{Protection, Read};
use crate::Call;
use crate::partitions::{Figures, Measure};
use crate::wire::code;

/// The Java driver, which is the least patient, gives up after as long.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl Protection {
    pub(super) fn limit(self: Arc<Self>, call: Call, read: Read) {
        let Some(mut ticket) = self.limiter.enter(read.partition.hash()) else {
            return self.refuse_overloaded(vec![call], &read);
        };
        if ticket.try_start() {
            return self.send_alone(call, read, ticket);
        }
        let Ok(place) = self.held.clone().try_acquire_owned() else {
            return self.refuse_overloaded(vec![call], &read);
        };
        let this = self.clone();
        self.tasks.spawn("read that waits for its turn", async move {
            let ticket = turn(ticket).await;
            drop(place);
            if let Some((mut calls, ticket)) = this.after_waiting(vec![call], &read, ticket)
                && let Some(call) = calls.pop()
            {
                this.send_alone(call, read, ticket);
            }
        });
    }

    /// The callers that are still there, unless they had no turn or their partition was blocked meanwhile.
    pub(super) fn after_waiting(
        &self,
        mut calls: Vec<Call>,
        read: &Read,
        ticket: Option<KeyTicket>,
    ) -> Option<(Vec<Call>, KeyTicket)> {
        calls.retain(|call| !call.is_closed());
        match ticket {
            _ if calls.is_empty() => {}
            _ if self.is_blocked(read) => {
                self.refuse_blocked(calls, Measure::Reads, &read.partition);
            }
            None => self.refuse_overloaded(calls, read),
            Some(ticket) => return Some((calls, ticket)),
        }
        None
    }

    fn send_alone(self: Arc<Self>, call: Call, read: Read, ticket: KeyTicket) {
        let began = self.env.instant();
        call.forward_then(move |call, answer| {
            drop(ticket);
            let took = self.env.instant() - began;
            self.deliver(vec![call], read, answer, took);
        });
    }

    pub(super) fn refuse_overloaded(&self, calls: Vec<Call>, read: &Read) {
        let figures =
            Figures::default().with(Measure::Reads, calls.len()).with(Measure::Overloaded, calls.len());
        self.count(&read.partition, figures);
        let id = &read.partition.table().id;
        let message = format!(
            "Too many reads of this partition of {}.{} wait at the unskew proxy, which runs {} at once",
            id.keyspace, id.table, self.config.partition_reads
        );
        calls.into_iter().for_each(|call| call.refuse(code::OVERLOADED, &message));
    }
}

/// `None` if it does not come in time.
pub(super) async fn turn(mut ticket: KeyTicket) -> Option<KeyTicket> {
    tokio::time::timeout(LONGEST_WAIT, ticket.start()).await.ok().map(|()| ticket)
}
