//! Hands the callers of a read that failed on tombstones to the [`Rescuer`](crate::rescue::Rescuer).

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::{Protection, Read};
use crate::partitions::Measure;
use crate::rescue::{Caller, Stop};
use crate::statements::{Lookup, Partition};
use crate::wire::Envelope;
use crate::{Call, Context, Lost};

/// Of the reads that the database failed for tombstones, how many ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rescues {
    pub answered: u64,
    pub unsupported: u64,
    pub busy: u64,
    pub over_budget: u64,
    pub failed: u64,
}

impl Rescues {
    fn count(&mut self, stop: Option<Stop>, reads: usize) {
        *match stop {
            None => &mut self.answered,
            Some(Stop::Unsupported) => &mut self.unsupported,
            Some(Stop::Busy) => &mut self.busy,
            Some(Stop::OverBudget) => &mut self.over_budget,
            Some(Stop::Failed | Stop::Lost) => &mut self.failed,
        } += reads as u64;
    }
}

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
            self.totals.lock().rescues.count(Some(Stop::Busy), calls.len());
            return self.answer_all(calls, &read, failure, took);
        };
        let this = self.clone();
        self.tasks.spawn("rescue", async move {
            let began = this.env.instant();
            let rescued = this.rescue_on_any(&calls, &read).await;
            drop(places);
            this.totals.lock().rescues.count(rescued.as_ref().err().copied(), calls.len());
            if this.is_blocked(&read) {
                return this.refuse_blocked(calls, Measure::Reads, &read.partition);
            }
            this.answer_all(calls, &read, rescued.unwrap_or(failure), took + (this.env.instant() - began));
        });
    }

    async fn rescue_on_any(&self, calls: &[Call], read: &Read) -> Result<Envelope, Stop> {
        let open = calls.iter().find(|call| !call.is_closed()).ok_or(Stop::Lost)?;
        let partition = self.as_of_now(open, &read.partition).await.ok_or(Stop::Failed)?;
        for call in calls {
            let carrier = Carrier { call, read, protection: self };
            match self.rescuer.rescue(&carrier, &read.statement, &partition).await {
                Err(Stop::Lost) => {}
                outcome => return outcome,
            }
        }
        Err(Stop::Lost)
    }

    /// The table may have changed unseen, and an old clustering order would give wrong rows.
    async fn as_of_now(&self, call: &Call, partition: &Partition) -> Option<Partition> {
        let known = partition.table();
        self.statements.fetch(&call.connection(), &Lookup::Table(known.id.clone())).await.then_some(())?;
        let table = self.statements.table(&known.id).filter(|table| table.key == known.key)?;
        Some(Partition::new(&table, partition.values()))
    }

    pub(super) fn is_blocked(&self, read: &Read) -> bool {
        self.blocks.find(std::slice::from_ref(&read.partition)).is_some()
    }
}
