//! A feed's backlog and deliveries over the whole cluster, added up from the journals, and one node's counts.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use unskew_base::Result;

use crate::feed::Feed;
use crate::stored::Beat;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimelineCounts {
    pub rebuilds: u64,
    pub failed_rebuilds: u64,
    /// Pages of refreshes that could tell what had arrived.
    pub refreshes: u64,
    /// Those that could not.
    pub gaps: u64,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub rebuilds: AtomicU64,
    pub failed_rebuilds: AtomicU64,
    pub refreshes: AtomicU64,
    pub gaps: AtomicU64,
}

impl Counters {
    pub fn read(&self) -> TimelineCounts {
        TimelineCounts {
            rebuilds: self.rebuilds.load(Ordering::Relaxed),
            failed_rebuilds: self.failed_rebuilds.load(Ordering::Relaxed),
            refreshes: self.refreshes.load(Ordering::Relaxed),
            gaps: self.gaps.load(Ordering::Relaxed),
        }
    }
}

impl Feed {
    pub async fn status(&self) -> Result<Status> {
        loop {
            let journals = self.journals().await?;
            let status = self.status_of(&journals).await?;
            // An adoption meanwhile may have moved jobs to a journal that had already been read.
            let later = self.journals().await?;
            if journals.iter().all(|(id, _)| later.iter().any(|(other, _)| other == id)) {
                return Ok(status);
            }
        }
    }

    async fn status_of(&self, journals: &[(i64, Beat)]) -> Result<Status> {
        let own = self.held_journal();
        let tally = &self.state.tally;
        let now = self.node.backend.env.now();
        let mut created = own.as_ref().map(|own| own.backlog()).unwrap_or_default();
        let [mut written, mut skipped] = [&tally.written, &tally.skipped].map(|n| n.load(Ordering::Relaxed));
        for (id, beat) in journals {
            if own.as_ref().is_some_and(|own| own.id == *id) {
                continue;
            }
            created.extend(self.unfinished_in(*id, beat).await?.iter().map(|job| job.created));
            if beat.until > now {
                (written, skipped) = (written + beat.written, skipped + beat.skipped);
            }
        }
        let age = created.iter().min().map_or(0, |oldest| (now - oldest).max(0));
        Ok(Status {
            backlog: created.len() as u64,
            backlog_age: Duration::from_micros(age as u64),
            deliveries_written: written,
            deliveries_skipped: skipped,
        })
    }
}
