//! Every stored key and value of a feed. An *account* is the id that `NAME/follows` has interned for a name.
//!
//! | table | partition | position | value |
//! |---|---|---|---|
//! | `timelines_…` | "home", account, 0 | the post's time; author, a zero byte, the post's id | [`Reference`] |
//! | `timelines_…` | "merged", account, 0 | the same, for this author's posts that were not fanned out | [`Reference`] |
//! | `timelines_…` | either of those | a [cut](cut): the position of a reference, and a zero byte | [`Reference`] |
//! | `timelines_…` | "arrivals", account, 0 | the stamp of a merged post's delivery; its time in 8 bytes, and the rest of its position | [`Reference`] |
//! | `timelines_…` | "floor", account, 0 | 0, empty | [`Floor`] |
//! | `timelines_…` | "floor", account, 0 | 1, empty | [`RebuildDue`] |
//! | `timelines_…` | "floor", account, 0 | 2, empty | [`Generation`] |
//! | `timelines_…` | "counts", 0, 0 | account, empty | [`FollowCount`] |
//! | `jobs_…` | "journals", 0, 0 | the journal's random id, empty | [`JournalLease`] |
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
use unskew_store::{Partition, Position, Row, Stamp};

use crate::types::{PostKey, Side};

pub(crate) const MERGED_AUTHORS: &str = "merged";

/// The rows of a [`metadata`] partition.
pub(crate) const FLOOR: i64 = 0;
pub(crate) const REBUILD: i64 = 1;
pub(crate) const GENERATION: i64 = 2;

/// The author of a cut. Nobody follows it, so a node of the first release passes over the row.
const NOBODY: u64 = u64::MAX;

/// A partition of references, in the order of the posts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Timeline {
    /// What has been delivered to an account.
    Home(u64),
    /// An author's posts that were not fanned out, which followers merge with their home timelines as they read.
    Merged(u64),
}

impl Timeline {
    pub fn partition(self) -> Partition {
        static HOME: LazyLock<Arc<str>> = LazyLock::new(|| "home".into());
        match self {
            Self::Home(account) => Partition::new(HOME.clone(), account as i64, 0),
            Self::Merged(account) => Partition::new("merged", account as i64, 0),
        }
    }
}

pub(crate) fn metadata(account: u64) -> Partition {
    Partition::new("floor", account as i64, 0)
}

pub(crate) fn arrivals(author: u64) -> Partition {
    Partition::new("arrivals", author as i64, 0)
}

/// The entry of [`arrivals`] for a reference.
pub(crate) fn arrival(reference: &Row, stamp: Stamp) -> Row {
    let id = [&reference.position.time.to_be_bytes()[..], &reference.position.id].concat();
    Row { position: Position::new(stamp.0, id), value: reference.value.clone() }
}

pub(crate) fn reference_in(Row { position, value }: Row) -> Result<Row> {
    let time = position.id.first_chunk().ok_or_else(|| Error::damaged("a stored arrival names no post"))?;
    Ok(Row { position: Position::new(i64::from_be_bytes(*time), position.id.slice(8..)), value })
}

/// A row that says that references below it may be missing. The last of them was `delivered` then.
pub(crate) fn cut(position: Position, delivered: i64) -> Row {
    Row { position, value: Reference { author: NOBODY, delivered, is_rebuilt: false }.to_bytes() }
}

/// No post's id is empty, or has a zero byte.
pub(crate) fn is_cut(position: &Position) -> bool {
    position.id.last().is_none_or(|byte| *byte == 0)
}

/// Where to cut so that the row at `position` is not shown.
pub(crate) fn cut_above(position: &Position) -> Position {
    if is_cut(position) { position.clone() } else { position.successor() }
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
        Row { position: self.position(), value: Reference { author, ..Reference::default() }.to_bytes() }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Reference {
    #[prost(uint64, tag = "1")]
    pub author: u64,
    /// The stamp of its write. The first release stored none.
    #[prost(sfixed64, tag = "2")]
    pub delivered: i64,
    /// Whether a rebuild wrote it. If that one finished, `delivered` is its [`Generation`].
    #[prost(bool, tag = "3")]
    pub is_rebuilt: bool,
}

impl Reference {
    /// When it arrived, for a reader of a timeline in `generation`, who has seen what that rebuild wrote.
    pub fn arrived(self, generation: i64) -> i64 {
        if self.is_rebuilt && self.delivered == generation { 0 } else { self.delivered }
    }
}

/// Where the last trim or rebuild of a home timeline put its cut, or the first of all positions if it needed none. The
/// first release wrote no cuts, and stored the oldest position that it kept.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Floor {
    #[prost(sint64, tag = "1")]
    pub time: i64,
    #[prost(bytes = "bytes", tag = "2")]
    pub id: Bytes,
    /// The length that it trimmed to. The first release wrote 0 on an unfollow, to void the floor.
    #[prost(uint32, tag = "3")]
    pub length: u32,
    /// Whether the first release has trimmed the timeline, and no rebuild has come since.
    #[prost(bool, tag = "4")]
    pub is_unverified: bool,
}

/// When a home timeline that may lack posts above its cut is to be rebuilt, unless it is lossy then.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct RebuildDue {
    /// On the wall clock. 0 is never.
    #[prost(int64, tag = "1")]
    pub due: i64,
}

impl RebuildDue {
    pub const AT_ONCE: Self = Self { due: 1 };

    pub fn is_due(self, now: i64) -> bool {
        (1..=now).contains(&self.due)
    }
}

/// Changes as a rebuild of a home timeline begins to write, and as it ends.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Generation {
    #[prost(int64, tag = "1")]
    pub stamp: i64,
    #[prost(bool, tag = "2")]
    pub is_unfinished: bool,
}

/// Of an account that follows, or once followed, more than `lossyAfterFollows`.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct FollowCount {
    #[prost(uint64, tag = "1")]
    pub follows: u64,
}

/// A journal's lease.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct JournalLease {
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
    FanOut(FanOutJob),
    #[prost(message, tag = "3")]
    Follows(FollowChange),
    /// Looks for the accounts that are past a lowered `lossyAfterFollows`.
    #[prost(message, tag = "4")]
    Recount(()),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FanOutJob {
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

impl FanOutJob {
    pub fn reference(&self) -> Row {
        PostKey { time: self.time, author: self.author.clone(), id: self.id.clone() }.reference(self.account)
    }
}

/// Follows that may have changed, either way. The two lists are of one length.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct FollowChange {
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

impl Record for RebuildDue {
    const NAME: &'static str = "time of a timeline's rebuild";
}

impl Record for Generation {
    const NAME: &'static str = "timeline generation";
}

impl Record for FollowCount {
    const NAME: &'static str = "count of follows";
}

impl Record for JournalLease {
    const NAME: &'static str = "journal lease";
}

impl Record for Job {
    const NAME: &'static str = "feed job";
}
