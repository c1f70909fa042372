//! What the catalogue stores for an events namespace, and what retention does to that. It touches no store.
//!
//! Settings, tables and the retention floor share one register, so a table is never closed under a retention that
//! has just been made longer.
//!
//! **A reprieve.** A shorter retention hides events at once, but tables go by the old one for an hour.
//!
//! **The floor.** Closing a table raises the floor past it, and nothing below the floor is read or written.
//!
//! **Epochs.** When the retention reaches below the floor again, the floor is removed and an epoch begins for the
//! span below it. Slices and directory entries name their epoch, and those of an earlier one count as absent. The
//! slices of an epoch go only to tables that were opened in it or later. So nothing that was dropped comes back, and
//! the span can be written while its old tables are still being removed.

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Result, micros};
use unskew_catalog::{Kind, NamespaceEntry, REPRIEVE};
use unskew_store::Stamp;

use super::settings::{SECOND, Settings};

const LONGEST_GRACE: i64 = 600 * SECOND;
const SHORTEST_GRACE: i64 = 10 * SECOND;
/// How long other nodes leave a closed table to the one that began to drop it.
const CLAIM: i64 = 600 * SECOND;
/// An epoch is also the base of its directory entries' stamps, which take this much room.
const STAMP_ROOM: i64 = 16;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Body {
    #[prost(message, required, tag = "1")]
    pub settings: Settings,
    #[prost(message, repeated, tag = "2")]
    pub groups: Vec<TableGroup>,
    /// Events before this time are gone for good.
    #[prost(sint64, optional, tag = "3")]
    pub floor: Option<i64>,
    /// Sorted.
    #[prost(string, repeated, tag = "4")]
    pub blocked: Vec<String>,
    #[prost(message, optional, tag = "5")]
    pub reprieve: Option<Reprieve>,
    /// Oldest first.
    #[prost(message, repeated, tag = "6")]
    pub epochs: Vec<Epoch>,
    /// That of the latest closure or epoch.
    #[prost(sint64, tag = "7")]
    pub last_stamp: i64,
}

impl Record for Body {
    const NAME: &'static str = "events namespace";
}

/// A table of rows with its table of copies, shared by adjacent slices.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct TableGroup {
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// New slices that start in `[from, until)` go here.
    #[prost(sint64, tag = "2")]
    pub from: i64,
    #[prost(sint64, tag = "3")]
    pub until: i64,
    /// The end of its latest slice.
    #[prost(sint64, tag = "4")]
    pub last_end: i64,
    /// Set when it is closed: from when a node may drop it.
    #[prost(sint64, optional, tag = "5")]
    pub drop_after: Option<i64>,
    #[prost(message, optional, tag = "6")]
    pub closure: Option<TableClosure>,
    /// The latest epoch when it was opened.
    #[prost(sint64, tag = "7")]
    pub epoch: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Reprieve {
    /// The retention that tables go by. 0 is for ever.
    #[prost(int64, tag = "1")]
    retention: i64,
    #[prost(sint64, tag = "2")]
    until: i64,
}

/// What closing a table took away.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct TableClosure {
    /// Above every earlier epoch, and below every later one.
    #[prost(sint64, tag = "1")]
    pub stamp: i64,
    /// The floor before it.
    #[prost(sint64, tag = "2")]
    pub from: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Epoch {
    /// It names the epoch. What was never dropped is in epoch 0.
    #[prost(sint64, tag = "1")]
    stamp: i64,
    /// It holds the slices that start before this time, except those of later epochs.
    #[prost(sint64, tag = "2")]
    below: i64,
}

/// The epoch of the slice that holds `time`. `epochs` are oldest first.
pub(super) fn epoch_at(epochs: &[Epoch], time: i64) -> i64 {
    epochs.iter().rfind(|epoch| time < epoch.below).map_or(0, |epoch| epoch.stamp)
}

/// Whether `retention` keeps less than `other`. 0 is for ever.
pub(super) fn is_shorter(retention: i64, other: i64) -> bool {
    retention > 0 && (other == 0 || retention < other)
}

impl Body {
    pub fn of(entry: &NamespaceEntry) -> Result<Self> {
        entry.check_kind(Kind::Events)?;
        Self::from_bytes(&entry.body)
    }

    pub fn epoch_at(&self, time: i64) -> i64 {
        epoch_at(&self.epochs, time)
    }

    pub fn latest_epoch(&self) -> i64 {
        self.epoch_at(i64::MIN)
    }

    /// Follows a change of the retention from `before`.
    pub(super) fn grant_reprieve(&mut self, before: i64, now: i64) {
        let retention = self.settings.retention;
        if is_shorter(retention, before) {
            let longest = self.reprieve.map_or(before, |earlier| earlier.retention);
            self.reprieve = Some(Reprieve { retention: longest, until: now + micros(REPRIEVE) });
        }
        self.reprieve.take_if(|reprieve| !is_shorter(retention, reprieve.retention));
    }

    /// Whether the retention keeps times that lie below the floor. A second allows for the clocks of two nodes.
    pub(super) fn reaches_below_floor(&self, now: i64) -> bool {
        let retention = self.settings.retention;
        self.floor.is_some_and(|floor| retention == 0 || now - retention + SECOND < floor)
    }

    /// Removes the floor, and begins an epoch below it.
    pub(super) fn reopen(&mut self, stamp: Stamp) {
        let Some(below) = self.floor.take() else { return };
        self.name_closures(stamp);
        let stamp = self.next_stamp(stamp);
        self.epochs.retain(|epoch| epoch.below > below);
        self.epochs.push(Epoch { stamp, below });
    }

    /// Closes the groups that had expired by `horizon`, and returns those whose grace is over.
    pub fn close_and_claim(&mut self, horizon: i64, now: i64, stamp: Stamp) -> Vec<TableGroup> {
        self.reprieve.take_if(|reprieve| reprieve.until <= horizon);
        // What lies further ahead than it was set comes from a clock that has since been put right.
        if let Some(reprieve) =
            self.reprieve.as_mut().filter(|reprieve| reprieve.until > now + 2 * micros(REPRIEVE))
        {
            reprieve.until = now + micros(REPRIEVE);
        }
        self.close(horizon, now, stamp);
        let is_due = |due: i64| due <= now || due > now + 2 * CLAIM;
        let due = self.groups.iter_mut().filter(|group| group.drop_after.is_some_and(is_due));
        let claim = |group: &mut TableGroup| {
            group.drop_after = Some(now + CLAIM);
            group.clone()
        };
        due.map(claim).collect()
    }

    fn close(&mut self, horizon: i64, now: i64, stamp: Stamp) {
        self.name_closures(stamp);
        let retention = self.reprieve.map_or(self.settings.retention, |reprieve| reprieve.retention);
        let has_expired = |group: &TableGroup| {
            group.drop_after.is_none() && retention > 0 && group.last_end <= horizon - retention
        };
        if !self.groups.iter().any(has_expired) {
            return;
        }
        let closure = TableClosure { stamp: self.next_stamp(stamp), from: self.floor.unwrap_or(i64::MIN) };
        for group in self.groups.iter_mut().filter(|group| has_expired(group)) {
            group.drop_after = Some(now + (retention / 8).clamp(SHORTEST_GRACE, LONGEST_GRACE));
            group.closure = Some(closure);
            self.floor = self.floor.max(Some(group.last_end));
        }
    }

    /// The first release closed groups without a [`TableClosure`].
    fn name_closures(&mut self, stamp: Stamp) {
        let is_unnamed = |group: &TableGroup| group.drop_after.is_some() && group.closure.is_none();
        if self.groups.iter().any(is_unnamed) {
            let closure = TableClosure { stamp: self.next_stamp(stamp), from: i64::MIN };
            self.groups
                .iter_mut()
                .filter(|group| is_unnamed(group))
                .for_each(|group| group.closure = Some(closure));
        }
    }

    /// It keeps closures and epochs in order, also in a copy whose store has lower stamps.
    fn next_stamp(&mut self, stamp: Stamp) -> i64 {
        self.last_stamp = stamp.0.max(self.last_stamp + STAMP_ROOM);
        self.last_stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::namespace::DAY;

    #[test]
    fn a_later_epoch_takes_only_the_span_below_its_own_floor() {
        let mut body = Body::default();
        for (floor, stamp) in [(50, 1_000), (90, 2_000), (20, 1_500)] {
            body.floor = Some(floor);
            body.reopen(Stamp(stamp));
        }
        assert_eq!([19, 20, 89, 90].map(|time| body.epoch_at(time)), [2_016, 2_000, 2_000, 0]);
        assert_eq!((body.floor, body.epochs.len()), (None, 2));
    }

    #[test]
    fn a_reprieve_goes_by_the_longest_recent_retention() {
        let mut body = Body::default();
        let mut change = |days: i64| {
            let before = std::mem::replace(&mut body.settings.retention, days * DAY);
            body.grant_reprieve(before, 0);
            body.reprieve.map(|reprieve| reprieve.retention / DAY)
        };
        assert_eq!([90, 0, 0].map(&mut change), [Some(0), None, None]);
        assert_eq!([90, 30, 60].map(&mut change), [Some(0); 3]);
    }
}
