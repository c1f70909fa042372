//! What the catalogue stores for an events namespace.
//!
//! Settings, tables and the retention floor share one register, so a table is never closed under a retention that
//! has just been made longer.

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Definition, Kind, NamespaceEntry};
use unskew_store::Table;

use super::retention::{self, Closure, Epoch, Reprieve};
use super::{Settings, seconds};
use crate::{keys, limits};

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
    pub closure: Option<Closure>,
    /// The latest epoch when it was opened.
    #[prost(sint64, tag = "7")]
    pub epoch: i64,
}

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    pub created: i64,
    pub settings: Settings,
    /// Sorted.
    pub blocked: Vec<String>,
    pub(crate) id: i64,
    pub(crate) groups: Vec<TableGroup>,
    pub(crate) floor: i64,
    epochs: Vec<Epoch>,
    pub(crate) directory: Table,
}

impl Definition for Namespace {
    const KIND: Kind = Kind::Events;

    fn parse(entry: &NamespaceEntry) -> Result<Self> {
        let Body { settings, groups, floor, blocked, epochs, .. } = Body::of(entry)?;
        let name = entry.name.clone();
        let id = entry.id;
        let created = entry.created;
        let floor = floor.unwrap_or(limits::MIN_TIME);
        let directory = keys::directory_table(&name, id);
        Ok(Self { name, created, settings, blocked, id, groups, floor, epochs, directory })
    }

    /// They are created as slices need them, and dropped as those expire.
    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }
}

impl Namespace {
    /// The time of the oldest event that is not expired.
    pub(crate) fn oldest_kept(&self, now: i64) -> i64 {
        match self.settings.retention {
            0 => self.floor,
            retention => self.floor.max(now - retention),
        }
    }

    /// Why an event of this time may not be written, unless it may. The floor is left aside.
    pub(crate) fn refusal_of(&self, time: i64, now: i64) -> Option<String> {
        let Settings { retention, max_event_age, max_future_skew, .. } = self.settings;
        let limits = [
            (now - time, retention, "is older than the retention"),
            (now - time, max_event_age, "is older than the maxEventAge"),
            (time - now, max_future_skew, "is further ahead than the maxFutureSkew"),
        ];
        let (_, limit, problem) = limits.into_iter().find(|(found, limit, _)| *limit > 0 && found > limit)?;
        Some(format!("{problem} of {}", seconds(limit)))
    }

    /// Whether `other`, a state of the same namespace, puts every time in the same slice.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        self.floor == other.floor && self.epochs == other.epochs
    }

    pub(crate) fn epoch_at(&self, time: i64) -> i64 {
        retention::epoch_at(&self.epochs, time)
    }

    pub(crate) fn slice_start(&self, time: i64) -> i64 {
        time - time.rem_euclid(self.settings.slice)
    }

    /// Where the earliest slice that is not gone starts. The one that holds the year 1 starts before it.
    pub(crate) fn first_slice(&self) -> i64 {
        self.slice_start(self.floor)
    }

    pub(crate) fn is_blocked(&self, series: &str) -> bool {
        self.blocked.binary_search_by(|blocked| blocked.as_str().cmp(series)).is_ok()
    }

    pub(crate) fn check_not_blocked(&self, series: &str) -> Result<()> {
        if self.is_blocked(series) {
            let problem = format!("series {series:?} is blocked in namespace {:?}", self.name);
            return Err(Error::new(ErrorKind::FailedPrecondition, problem));
        }
        Ok(())
    }
}

impl Body {
    pub fn of(entry: &NamespaceEntry) -> Result<Self> {
        entry.check_kind(Kind::Events)?;
        Self::from_bytes(&entry.body)
    }
}
