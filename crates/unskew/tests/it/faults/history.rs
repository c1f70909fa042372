//! What was asked, when, and what came of it. It is plain data: the workload writes it and the checkers read it.
//!
//! Events, members, follows and posts are all *cells*: numbered places that hold a number or nothing. Every write
//! stores a number of its own (1 for a member or a follow), so a read tells which write it saw.

use std::ops::Range;
use std::time::Duration;

/// From just before a request left until just after its answer came, since the start of the run.
pub type Interval = Range<Duration>;

#[derive(Clone, Debug)]
pub struct HistoryEntry {
    pub when: Interval,
    pub kind: Kind,
    pub outcome: Outcome,
    pub op: Op,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Events,
    Records,
    Members,
    Strings,
    Follows,
    Posts,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Events, Self::Records, Self::Members, Self::Strings, Self::Follows, Self::Posts];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    DidNotHappen(String),
    MayHaveHappened(String),
    /// An error that no fault explains.
    Wrong(String),
}

#[derive(Clone, Debug)]
pub enum Op {
    Change(Vec<(u32, Option<u64>)>),
    /// `found` should rise. A read in the other order is recorded backwards.
    Read {
        asked: Range<u32>,
        found: Vec<(u32, u64)>,
    },
    Count {
        asked: Range<u32>,
        count: u64,
    },
    Record {
        key: u32,
        call: RecordCall,
    },
    /// Strings with their ids, from interning, a look-up or resolving.
    Ids(Vec<(String, u64)>),
    /// The cells of its posts, in the order in which they came. `drained` says that no job was left.
    Timeline {
        user: u32,
        posts: Vec<(u32, u64)>,
        drained: bool,
    },
    FailedRead,
}

/// A value and its version.
pub type VersionedValue = (u64, u64);

#[derive(Clone, Copy, Debug)]
pub enum RecordCall {
    /// With the version that an acknowledged put was given.
    Put {
        value: u64,
        condition: Condition,
        version: Option<u64>,
    },
    /// With whether an acknowledged delete found a record.
    Delete {
        condition: Condition,
        found: Option<bool>,
    },
    /// A change that was refused for its condition.
    Unmet(Condition),
    Get(Option<VersionedValue>),
    GetCached(Option<VersionedValue>),
}

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    None,
    Absent,
    Version(u64),
}

impl Op {
    pub fn is_change(&self) -> bool {
        matches!(
            self,
            Self::Change(_) | Self::Record { call: RecordCall::Put { .. } | RecordCall::Delete { .. }, .. }
        )
    }
}

/// The accounts of the feed, and the posts that each may make.
pub const ACCOUNTS: u32 = 12;
pub const POSTS: u32 = 24;

pub fn follow_cell(follower: u32, followee: u32) -> u32 {
    follower * ACCOUNTS + followee
}

/// Post `number` is dated `number` seconds after 1970.
pub fn post_cell(author: u32, number: u32) -> u32 {
    author * POSTS + number
}
