//! Sealing makes a bucket's blocks the truth, and deletes its rows. This is its part of the bucket's register.
//!
//! The rows of a bucket lie in the partitions of a *row epoch*. A seal moves the bucket to the next, which is empty, and
//! the old partitions are deleted whole. No tombstone is left where a later row could land.
//!
//! 1. A generation is registered that is to seal, or to import. From now on the bucket is *closing*.
//! 2. Its maker waits out every view. A writer that has not seen the bucket closing by then has finished.
//! 3. It makes sure that the blocks have all that the rows have.
//! 4. One compare-and-set publishes the generation, with its ranges marked as sealed, and begins the next epoch.
//!
//! A writer that finds the bucket closing cancels the generation, so nobody ever writes two epochs. One that finds a new
//! epoch after its change makes the change again. No node caches a closing register, so a valid view always shows the
//! present epoch, and a reader that finds it unchanged after a query knows that the rows were the right ones.
//!
//! A sealed range is [thawed](super::thaw) before it is amended, and from then on is like any other. Since a seal is a
//! generation, the amendments from before it do not count.

use std::time::Duration;

use prost::{Enumeration, Message};
use unskew_base::{Error, micros};
use unskew_store::Span;

use super::copies::FaultKind;
use super::manifest::Manifest;
use super::registry::Split;
use crate::layout::Bucket;
use crate::namespace::{Settings, Strategy};

/// The bounds on how exactly the time of a bucket's last change is kept. Each update of it is a compare-and-set.
const FINEST: Duration = Duration::from_secs(1);
const COARSEST: Duration = Duration::from_secs(3_600);

/// What a generation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(crate) enum Purpose {
    Pack = 0,
    Seal = 1,
    Unseal = 2,
    Import = 3,
}

/// An upload of a bucket's events straight into blocks.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Upload {
    #[prost(int64, tag = "1")]
    pub attempt: i64,
    /// The caller's, of all its events.
    #[prost(fixed64, tag = "2")]
    pub checksum: u64,
    /// The stamp that the events count as having. A backfill has none.
    #[prost(sint64, optional, tag = "3")]
    pub as_of: Option<i64>,
    /// When it is taken to be abandoned.
    #[prost(sint64, tag = "4")]
    pub expires: i64,
}

impl Split {
    pub fn purpose(&self) -> Option<Purpose> {
        self.run.as_ref().map(|run| run.purpose())
    }

    pub fn is_closing(&self) -> bool {
        matches!(self.purpose(), Some(Purpose::Seal | Purpose::Import))
    }

    /// The one under way.
    pub fn upload(&self) -> Option<Upload> {
        self.run.as_ref()?.upload
    }

    /// Whether some of its events are in blocks alone.
    pub fn has_sealed(&self) -> bool {
        self.published.as_ref().is_some_and(|manifest| manifest.sealed_pieces() > 0)
    }

    pub fn is_unsealing(&self) -> bool {
        self.keeps_rows && self.has_sealed()
    }

    /// `bucket`, with the partitions in which its rows are now.
    pub fn rows_of(&self, bucket: &Bucket) -> Bucket {
        Bucket { row_epoch: self.row_epoch, ..bucket.clone() }
    }

    /// Whether a change was noted that the published blocks may lack.
    pub fn is_changed(&self) -> bool {
        self.changed_under >= self.published_generation()
    }

    /// Whether the published blocks should hold every event.
    pub fn is_wholly_packed(&self) -> bool {
        let is_whole =
            |manifest: &Manifest| manifest.upto == self.bucket_end && manifest.strategy() == Strategy::Blocks;
        self.published.as_ref().is_some_and(is_whole) && !self.is_changed()
    }

    /// Whether it has rested for long enough, and has rows to give up.
    pub fn is_due_to_seal(&self, settings: &Settings, now: i64) -> bool {
        let Some(manifest) = &self.published else { return false };
        // The first release noted no changes.
        let changed_at = self.changed_at.or(self.phase_times.last().copied()).unwrap_or(now);
        let has_rested = changed_at + granule(settings) + settings.seal_after <= now
            // A clock was wrong, and has been put right.
            || changed_at > now + 2 * micros(COARSEST);
        settings.seals()
            && !(self.paused || self.dropped || self.keeps_rows)
            && self.bucket_end + settings.live_lag <= now
            && has_rested
            && (!self.is_wholly_packed() || manifest.sealed_pieces() < manifest.pieces())
    }

    /// Whether a change must call [`Self::note_change`] before it goes on.
    pub fn must_note_change(&self, settings: &Settings, is_backfill: bool, now: i64) -> bool {
        let is_stale = self.changed_under < self.generation
            || self.changed_at.is_none_or(|changed_at| changed_at + granule(settings) < now);
        self.is_closing() || self.is_import_undone_by(is_backfill) || settings.has_sealed && is_stale
    }

    /// Cancels a closing, and begins the bucket's rest anew.
    pub fn note_change(&mut self, is_backfill: bool, now: i64) {
        if self.is_closing() {
            self.cancel_run(now);
        }
        if self.is_import_undone_by(is_backfill) {
            self.imported = None;
        }
        self.changed_at = Some(now);
        self.changed_under = self.generation;
    }

    /// Whether the same import, run again, would have something to do after such a change.
    fn is_import_undone_by(&self, is_backfill: bool) -> bool {
        self.imported.is_some_and(|imported| imported.as_of.is_some() || is_backfill)
    }

    /// Gives up the generation under way, and has what it stored removed.
    pub fn cancel_run(&mut self, now: i64) {
        self.run = None;
        self.lease = None;
        self.failure = None;
        self.cleanup_after = Some(now);
    }
}

fn granule(settings: &Settings) -> i64 {
    match settings.seal_after {
        0 => micros(COARSEST),
        rest => (rest / 8).clamp(micros(FINEST), micros(COARSEST)),
    }
}

/// The error for sealed events that cannot be had.
pub(crate) fn lost(bucket: &Bucket, span: &Span, fault: FaultKind) -> Error {
    let time =
        |time| jiff::Timestamp::from_microsecond(time).map_or(time.to_string(), |time| time.to_string());
    let fault = if fault == FaultKind::Missing { "missing" } else { "damaged" };
    Error::damaged(format!(
        "the sealed events of series {:?} in namespace {:?} from {} to {} are {fault}; \
         restore them from a backup, or delete that range",
        bucket.series,
        bucket.namespace.name,
        time(span.start.time),
        time(span.end.time),
    ))
}
