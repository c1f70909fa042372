//! What callers send and get, and its checks.

use std::collections::BTreeMap;

use bytes::Bytes;
use unskew_base::{Error, Result};
use unskew_events::limits::{END_TIME, MIN_TIME};

use crate::limits::{self, check_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Follow {
    pub follower: String,
    pub followee: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Followers,
    Following,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub followers: u64,
    pub following: u64,
}

#[derive(Clone, Debug, Default)]
pub struct AccountPage {
    pub users: Vec<String>,
    /// Of all pages.
    pub count: u64,
    /// Empty after the last page.
    pub next_page_token: String,
}

/// A post's identity. Its order is the order of timelines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PostKey {
    /// Microseconds since 1970.
    pub time: i64,
    pub author: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    pub key: PostKey,
    pub items: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct PageRequest {
    /// Asks for the posts that are newer than this one, oldest first. Otherwise the newest come first.
    pub after: Option<PostKey>,
    /// 0 is 50.
    pub page_size: usize,
    pub page_token: String,
    /// The only namespace whose records a timeline may show as profiles. `None` is any.
    pub profiles_from: Option<String>,
    /// Asks for the posts that have reached a timeline since the page that had this token.
    pub refresh_token: String,
}

#[derive(Clone, Debug, Default)]
pub struct PostPage {
    pub posts: Vec<Post>,
    /// Of the authors on a page of a timeline that have one.
    pub profiles: BTreeMap<String, Bytes>,
    /// Empty after the last page, which is the only sign of the end.
    pub next_page_token: String,
    /// On the first page of a timeline, or of a refresh.
    pub refresh_token: String,
    /// Posts that were asked for may be missing. In answer to a refresh, this is then the timeline's first page.
    pub gap: bool,
}

impl Follow {
    pub(crate) fn check(follows: &[Self]) -> Result<()> {
        Error::at_most("follows", follows.len(), limits::BATCH_FOLLOWS, "follows")?;
        for (index, follow) in follows.iter().enumerate() {
            check_name(format_args!("follows[{index}].follower"), &follow.follower)?;
            check_name(format_args!("follows[{index}].followee"), &follow.followee)?;
        }
        Ok(())
    }
}

impl PostKey {
    /// `prefix` leads the names of the fields.
    pub(crate) fn check(&self, prefix: &str) -> Result<()> {
        check_name(format_args!("{prefix}author"), &self.author)?;
        check_name(format_args!("{prefix}id"), &self.id)?;
        self.check_time(prefix)
    }

    fn check_time(&self, prefix: &str) -> Result<()> {
        if !(MIN_TIME..END_TIME).contains(&self.time) {
            return Err(Error::invalid(format_args!("{prefix}time"), "must lie in the years 1 to 9999"));
        }
        Ok(())
    }

    /// As a bound, it need not name a post: a time alone will do.
    pub(crate) fn check_bound(&self) -> Result<()> {
        Error::at_most("after.author", self.author.len(), limits::NAME_BYTES, "bytes")?;
        Error::at_most("after.id", self.id.len(), limits::NAME_BYTES, "bytes")?;
        self.check_time("after.")
    }
}

impl Post {
    pub(crate) fn check(&self) -> Result<()> {
        self.key.check("")?;
        Error::at_most("items", self.items.len(), limits::ITEMS, "items")?;
        Error::at_most("items", self.item_bytes(), limits::POST_BYTES, "bytes")
    }

    fn item_bytes(&self) -> usize {
        self.items.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// About what it takes in an answer.
    pub(crate) fn size(&self) -> usize {
        32 + self.key.author.len() + self.key.id.len() + 8 * self.items.len() + self.item_bytes()
    }
}
