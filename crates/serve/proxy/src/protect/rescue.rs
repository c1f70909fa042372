//! Hands the callers of a read that failed on tombstones to the [`Rescuer`](crate::rescue::Rescuer).

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::{Protection, Read};
use crate::partitions::Measure;
use crate::rescue::Caller;
use crate::wire::Envelope;
use crate::{Call, Context, Lost};

/// A call whose connection carries a rescue until its partition is blocked.
struct Carrier<'a> {
    call: &'a Call,
    read: &'a Read,
    protection: &'a Protection,
}

impl Caller for Carrier<'_> {
    fn request(&self) -> &Envelope {
        self.call.request()
    }

    fn context(&self) -> &Arc<Context> {
        self.call.context()
    }

    fn send(&self, request: Envelope) -> BoxFuture<'static, Result<Envelope, Lost>> {
        if self.protection.is_blocked(self.read) {
            return Box::pin(std::future::ready(Err(Lost)));
        }
        Box::pin(self.call.send(request))
    }
}

impl Protection {
    /// The requests of `calls` are identical.
    pub(super) fn rescue(self: Arc<Self>, calls: Vec<Call>, read: Read, failure: Envelope, took: Duration) {
        let Ok(places) = self.held.clone().try_acquire_many_owned(calls.len() as u32) else {
            return self.answer_all(calls, &read, failure, took);
        };
        let this = self.clone();
        self.tasks.spawn("rescue", async move {
            let began = this.env.instant();
            let rescued = this.rescue_on_any(&calls, &read).await;
            drop(places);
            if this.is_blocked(&read) {
                return this.refuse_blocked(calls, Measure::Reads, &read.partition);
            }
            this.answer_all(calls, &read, rescued.unwrap_or(failure), took + (this.env.instant() - began));
        });
    }

    async fn rescue_on_any(&self, calls: &[Call], read: &Read) -> Option<Envelope> {
        for call in calls {
            let carrier = Carrier { call, read, protection: self };
            if let Ok(answer) = self.rescuer.rescue(&carrier, &read.statement, &read.partition).await {
                return answer;
            }
        }
        None
    }

    pub(super) fn is_blocked(&self, read: &Read) -> bool {
        self.blocks.find(std::slice::from_ref(&read.partition)).is_some()
    }
}
