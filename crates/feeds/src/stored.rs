//! Every stored key and value of a feed. An *account* is the id that `NAME/follows` has interned for a name.
//!
//! | table | partition | position | value |
//! |---|---|---|---|
//! | `timelines_…` | "home", account, 0 | the post's time; author, a zero byte, the post's id | [`Reference`] |
//! | `timelines_…` | "merged", account, 0 | the same, for this author's posts that were not fanned out | [`Reference`] |
//! | `timelines_…` | "floor", account, 0 | 0, empty | [`Floor`] |
//! | `timelines_…` | "counts", 0, 0 | account, empty | [`FollowCount`] |
//! | `jobs_…` | "journals", 0, 0 | the journal's random id, empty | [`Beat`] |
//! | `jobs_…` | "journal", its id, 0 | the job's number, empty | [`Job`] |
//!
//! | namespace | key | holds |
//! |---|---|---|
//! | `NAME/follows` | `following:ACCOUNT` | whom it follows, which is the truth |
//! | `NAME/follows` | `followers:ACCOUNT` | the mirror of that |
//! | `NAME/follows` | `merged` | every author that has ever had a post merged |
//! | `NAME/posts` | the author's name, as a series | the posts, as events |
//!
//! Every value is a [`Record`], and so starts with its format's version.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use prost::{Message, Oneof};
use unskew_base::format::Record;
use unskew_base::{Error, Result};
use unskew_store::{Partition, Position, Row};

use crate::{PostKey, Side};

pub(crate) const MERGED_AUTHORS: &str = "merged";

/// A partition of references, in the order of the posts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shelf {
    Home(u64),
    Merged(u64),
}

impl Shelf {
    pub fn partition(self) -> Partition {
        static HOME: LazyLock<Arc<str>> = LazyLock::new(|| "home".into());
        match self {
            Self::Home(account) => Partition::new(HOME.clone(), account as i64, 0),
            Self::Merged(account) => Partition::new("merged", account as i64, 0),
        }
    }
}

pub(crate) fn floor(account: u64) -> Partition {
    Partition::new("floor", account as i64, 0)
}

pub(crate) fn counts() -> Partition {
    Partition::new("counts", 0, 0)
}

pub(crate) fn journals() -> Partition {
    Partition::new("journals", 0, 0)
}

pub(crate) fn journal(id: i64) -> Partition {
    Partition::new("journal", id, 0)
}

pub(crate) fn numbered(number: i64, record: &impl Record) -> Row {
    Row { position: Position::at(number), value: record.to_bytes() }
}

pub(crate) fn set_name(side: Side, account: u64) -> String {
    match side {
        Side::Followers => format!("followers:{account}"),
        Side::Following => format!("following:{account}"),
    }
}

/// The account whose follows a set holds, if it holds any account's.
pub(crate) fn follower_in(set_name: &[u8]) -> Option<u64> {
    str::from_utf8(set_name).ok()?.strip_prefix("following:")?.parse().ok()
}

impl PostKey {
    /// No name has a zero byte, so this orders by time, then author, then id.
    pub(crate) fn position(&self) -> Position {
        Position::new(self.time, format!("{}\0{}", self.author, self.id))
    }

    pub(crate) fn at(position: &Position) -> Result<Self> {
        let names = str::from_utf8(&position.id).ok().and_then(|text| text.split_once('\0'));
        let (author, id) = names.ok_or_else(|| Error::damaged("a stored reference names no post"))?;
        Ok(Self { time: position.time, author: author.into(), id: id.into() })
    }

    pub(crate) fn reference(&self, author: u64) -> Row {
        Row { position: self.position(), value: Reference { author }.to_bytes() }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Reference {
    #[prost(uint64, tag = "1")]
    pub author: u64,
}

/// The oldest position that the last trim of a timeline kept.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Floor {
    #[prost(sint64, tag = "1")]
    pub time: i64,
    #[prost(bytes = "bytes", tag = "2")]
    pub id: Bytes,
    /// The length that it trimmed to. The floor is void where the feed now wants more, and so always at 0.
    #[prost(uint32, tag = "3")]
    pub length: u32,
}

/// Of an account that follows, or once followed, more than `lossyAfterFollows`.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct FollowCount {
    #[prost(uint64, tag = "1")]
    pub follows: u64,
}

/// A journal's lease.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Beat {
    /// On the wall clock.
    #[prost(int64, tag = "1")]
    pub until: i64,
    /// Every job with a lower number is done.
    #[prost(int64, tag = "2")]
    pub first: i64,
    #[prost(uint64, tag = "3")]
    pub written: u64,
    #[prost(uint64, tag = "4")]
    pub skipped: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Job {
    #[prost(int64, tag = "1")]
    pub created: i64,
    /// `None` once it is done. A new kind of work needs a new version of this record.
    #[prost(oneof = "Work", tags = "2, 3, 4")]
    pub work: Option<Work>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Work {
    #[prost(message, tag = "2")]
    FanOut(FanOut),
    #[prost(message, tag = "3")]
    Link(Link),
    /// Looks for the accounts that are past a lowered `lossyAfterFollows`.
    #[prost(message, tag = "4")]
    Recount(()),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FanOut {
    #[prost(uint64, tag = "1")]
    pub account: u64,
    #[prost(string, tag = "2")]
    pub author: String,
    #[prost(sint64, tag = "3")]
    pub time: i64,
    #[prost(string, tag = "4")]
    pub id: String,
    /// Every follower with a lower id has been served.
    #[prost(uint64, tag = "5")]
    pub checkpoint: u64,
}

/// Follows that may have changed, either way. The two lists are of one length.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Link {
    #[prost(uint64, repeated, tag = "1")]
    pub followers: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub followees: Vec<u64>,
}

impl Record for Reference {
    const NAME: &'static str = "reference to a post";
}

impl Record for Floor {
    const NAME: &'static str = "timeline floor";
}

impl Record for FollowCount {
    const NAME: &'static str = "count of follows";
}

impl Record for Beat {
    const NAME: &'static str = "journal lease";
}

impl Record for Job {
    const NAME: &'static str = "feed job";
}
