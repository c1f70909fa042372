//! The record of one namespace's copy, in the target's `unskew_meta` at `("copies", 0, 0)` / `(0, name)`.
//!
//! It is written before anything else, so whatever a copy leaves behind can be found from it, and it stays after the
//! end, so that a second run can tell its own work from another namespace of that name. A run takes it over by
//! writing a random `owner` into it, and the run before then fails at its next save.

use bytes::Bytes;
use prost::{Enumeration, Message};
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Backend, NamespaceEntry, Registers};
use unskew_events::relocation::checkpoint_key;
use unskew_store::{Partition, Position, Span};

use crate::copy::plan;
use crate::copy::walk::Cursor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum Stage {
    Copying = 0,
    /// It may have been published, and deleted since, so its tables must not be written again.
    Publishing = 1,
    Done = 2,
    Discarding = 3,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Checkpoint {
    /// The source's entries when the copy began.
    #[prost(message, repeated, tag = "1")]
    pub originals: Vec<NamespaceEntry>,
    #[prost(int64, tag = "2")]
    pub salt: i64,
    #[prost(fixed64, tag = "3")]
    owner: u64,
    #[prost(enumeration = "Stage", tag = "4")]
    pub stage: i32,
    /// How many of the parts are copied.
    #[prost(uint32, tag = "5")]
    pub parts: u32,
    /// How far the next part is.
    #[prost(message, optional, tag = "6")]
    stored_cursor: Option<StoredCursor>,
    #[prost(uint64, tag = "7")]
    pub rows: u64,
    /// When it was last saved.
    #[prost(sint64, tag = "8")]
    pub saved: i64,
}

impl Record for Checkpoint {
    const NAME: &'static str = "checkpoint of a copy";
}

/// A [`Cursor`].
#[derive(Clone, PartialEq, Message)]
struct StoredCursor {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(sint64, tag = "2")]
    bucket: i64,
    #[prost(sint32, tag = "3")]
    lane: i32,
    #[prost(sint64, optional, tag = "4")]
    time: Option<i64>,
    #[prost(bytes = "bytes", tag = "5")]
    id: Bytes,
}

impl Checkpoint {
    pub fn new(originals: Vec<NamespaceEntry>, salt: i64) -> Self {
        Self { originals, salt, ..Self::default() }
    }

    pub async fn find(target: &Registers, name: &str) -> Result<Option<Self>> {
        target.get(&checkpoint_key(name)).await
    }

    pub async fn list(target: &Registers) -> Result<Vec<Self>> {
        let all = target.list(checkpoint_key("").partition, Span::ALL, usize::MAX).await?;
        Ok(all.into_iter().map(|(_, checkpoint)| checkpoint).collect())
    }

    pub fn name(&self) -> &str {
        self.originals.first().map_or("", |whole| &whole.name)
    }

    /// Whether this is a copy of that very namespace, and not of another with its name.
    pub fn is_of(&self, whole: &NamespaceEntry) -> bool {
        self.originals.first().is_some_and(|original| original.id == whole.id)
    }

    pub fn is_published_in(&self, catalogue: &[NamespaceEntry]) -> bool {
        let id = self.originals.first().map(|original| original.id ^ self.salt);
        catalogue.iter().any(|entry| Some(entry.id) == id)
    }

    /// The entries that the target is to have.
    pub fn copies(&self) -> Result<Vec<NamespaceEntry>> {
        self.originals.iter().map(|entry| plan::relocate(entry, self.salt)).collect()
    }

    pub fn cursor(&self) -> Option<Cursor> {
        self.stored_cursor.as_ref().map(|stored| Cursor {
            partition: Partition::new(&*stored.key, stored.bucket, stored.lane),
            unread_below: stored.time.map(|time| Position::new(time, stored.id.clone())),
        })
    }

    pub fn set_cursor(&mut self, cursor: Option<Cursor>) {
        self.stored_cursor = cursor.map(|Cursor { partition, unread_below }| {
            let (time, id) = unread_below.map(|position| (position.time, position.id)).unzip();
            let Partition { key, bucket, lane } = partition;
            StoredCursor { key: key.to_string(), bucket, lane, time, id: id.unwrap_or_default() }
        });
    }

    /// Stores it as this run's own, in place of `seen`. The run that wrote that may have saved again since.
    pub async fn claim(&mut self, target: &Backend, seen: Option<&Self>) -> Result<()> {
        let identity = |checkpoint: &Self| (checkpoint.owner, checkpoint.stage);
        self.owner = target.env.random();
        self.saved = target.env.now();
        self.replace(target, Some(self.clone()), |held| held.map(identity) == seen.map(identity)).await
    }

    pub async fn save(&mut self, target: &Backend) -> Result<()> {
        self.saved = target.env.now();
        self.replace(target, Some(self.clone()), |held| self.owns(held)).await
    }

    pub async fn remove(self, target: &Backend) -> Result<()> {
        self.replace(target, None, |held| self.owns(held)).await
    }

    fn owns(&self, held: Option<&Self>) -> bool {
        held.is_some_and(|held| held.owner == self.owner)
    }

    async fn replace(
        &self,
        target: &Backend,
        new: Option<Self>,
        is_expected: impl Fn(Option<&Self>) -> bool,
    ) -> Result<()> {
        let replace = |held: &mut Option<Self>| {
            if !is_expected(held.as_ref()) {
                return Err(Error::new(ErrorKind::FailedPrecondition, "another copy has taken it over"));
            }
            held.clone_from(&new);
            Ok(())
        };
        target.registers.update(&checkpoint_key(self.name()), replace).await.map(drop)
    }
}
