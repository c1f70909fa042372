//! A feeds namespace: its settings, its tables and the names of its parts.

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, Result};
use unskew_catalog::{Definition, Kind, NamespaceEntry, check_name, table};
use unskew_store::{Shape, Table};

const LONGEST_SKEW_DAYS: i64 = 36_500;

#[derive(Clone, PartialEq, Message)]
pub struct Settings {
    /// An account that follows more gets only a share of their posts.
    #[prost(uint32, tag = "1")]
    pub lossy_after_follows: u32,
    #[prost(uint32, tag = "2")]
    pub timeline_length: u32,
    /// The posts of an author with more followers are merged in at read time. 0 is never.
    #[prost(uint32, tag = "3")]
    pub merge_after_followers: u32,
    /// How many of an author's newest posts a new follow brings in.
    #[prost(uint32, tag = "4")]
    pub backfill_posts: u32,
    /// The records namespace that holds a profile under each author's name. Empty is none.
    #[prost(string, tag = "5")]
    pub profiles: String,
    /// A post that is dated more microseconds ahead of the clock is refused. 0 is any distance.
    #[prost(int64, tag = "6")]
    pub max_future_skew: i64,
}

impl Record for Settings {
    const NAME: &'static str = "feeds namespace";
}

/// The settings to change. The others stay, or take their defaults in a new namespace.
#[derive(Clone, Debug, Default)]
pub struct SettingsPatch {
    pub lossy_after_follows: Option<u32>,
    pub timeline_length: Option<u32>,
    pub merge_after_followers: Option<u32>,
    pub backfill_posts: Option<u32>,
    pub profiles: Option<String>,
    pub max_future_skew: Option<i64>,
}

impl Settings {
    pub(crate) const DEFAULTS: Self = Self {
        lossy_after_follows: 2_000,
        timeline_length: 1_000,
        merge_after_followers: 10_000,
        backfill_posts: 50,
        profiles: String::new(),
        max_future_skew: 0,
    };

    pub(crate) fn patched(&self, patch: &SettingsPatch) -> Result<Self> {
        let settings = Self {
            lossy_after_follows: patch.lossy_after_follows.unwrap_or(self.lossy_after_follows),
            timeline_length: patch.timeline_length.unwrap_or(self.timeline_length),
            merge_after_followers: patch.merge_after_followers.unwrap_or(self.merge_after_followers),
            backfill_posts: patch.backfill_posts.unwrap_or(self.backfill_posts),
            profiles: patch.profiles.as_ref().unwrap_or(&self.profiles).clone(),
            max_future_skew: patch.max_future_skew.unwrap_or(self.max_future_skew),
        };
        settings.check().map(|()| settings)
    }

    fn check(&self) -> Result<()> {
        for (field, found, least, most) in [
            ("feeds.lossyAfterFollows", self.lossy_after_follows, 1, 100_000),
            ("feeds.timelineLength", self.timeline_length, 1, 10_000),
            ("feeds.backfillPosts", self.backfill_posts, 1, 1_000),
        ] {
            if !(least..=most).contains(&found) {
                return Err(Error::invalid(field, format!("must be from {least} to {most}")));
            }
        }
        if !(0..=LONGEST_SKEW_DAYS * 86_400_000_000).contains(&self.max_future_skew) {
            return Err(Error::invalid(
                "feeds.maxFutureSkew",
                format!("must be at most {LONGEST_SKEW_DAYS} days"),
            ));
        }
        if self.profiles.is_empty() { Ok(()) } else { check_name("feeds.profiles", &self.profiles) }
    }
}

#[derive(Debug)]
pub struct Namespace {
    pub name: String,
    pub created: i64,
    pub settings: Settings,
    pub(crate) id: i64,
    /// The name of its sets namespace.
    pub(crate) follows: String,
    /// The name of its events namespace.
    pub(crate) posts: String,
    pub(crate) timelines: Table,
    pub(crate) jobs: Table,
}

impl Definition for Namespace {
    const KIND: Kind = Kind::Feeds;

    fn parse(entry: &NamespaceEntry) -> Result<Self> {
        entry.check_kind(Kind::Feeds)?;
        Ok(Self {
            name: entry.name.clone(),
            created: entry.created,
            settings: Settings::from_bytes(&entry.body)?,
            id: entry.id,
            follows: format!("{}/follows", entry.name),
            posts: format!("{}/posts", entry.name),
            timelines: table("timelines", &entry.name, entry.id, Shape::Rows),
            jobs: table("jobs", &entry.name, entry.id, Shape::Rows),
        })
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.timelines.clone(), self.jobs.clone()]
    }
}
