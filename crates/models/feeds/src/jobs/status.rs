//! A feed's backlog and deliveries over the whole cluster, added up from the journals.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::Result;

use super::journal::{DeliveryCounters, Journal, JournalTable};
use crate::stored::JournalLease;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Unfinished jobs. Another node's job may count for a second after its end, and none is left out.
    pub backlog: u64,
    /// Of the oldest of them.
    pub backlog_age: Duration,
    /// By the nodes that run now, since they started. Other nodes' counts are up to a second old.
    pub deliveries_written: u64,
    /// Left out of lossy timelines, counted in the same way.
    pub deliveries_skipped: u64,
}

impl Status {
    /// This node's `own` journal and `deliveries` are taken from memory, and the others from the store.
    pub(super) async fn add_up(
        table: &JournalTable,
        leases: &[(i64, JournalLease)],
        own: Option<Arc<Journal>>,
        deliveries: &DeliveryCounters,
    ) -> Result<Self> {
        let now = table.backend.env.now();
        let mut created = own.as_ref().map(|own| own.backlog()).unwrap_or_default();
        let mut written = deliveries.written();
        let mut skipped = deliveries.skipped();
        for (id, lease) in leases {
            if own.as_ref().is_some_and(|own| own.id == *id) {
                continue;
            }
            created.extend(table.unfinished_in(*id, lease).await?.iter().map(|job| job.created));
            if lease.until > now {
                written += lease.written;
                skipped += lease.skipped;
            }
        }
        let age = created.iter().min().map_or(0, |oldest| (now - oldest).max(0));
        Ok(Self {
            backlog: created.len() as u64,
            backlog_age: Duration::from_micros(age as u64),
            deliveries_written: written,
            deliveries_skipped: skipped,
        })
    }
}
