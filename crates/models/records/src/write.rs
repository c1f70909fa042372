//! Changing a record. Every change is a compare-and-set, and the changes that wait for one key share one.

use std::sync::Arc;

use bytes::Bytes;
use unskew_base::format::Record;
use unskew_base::{Env, Error, ErrorKind, Instant, Result, Tasks};
use unskew_cluster::Key;
use unskew_store::{Cas, Expect, Stamp, StoreError, Swap};

use crate::batch::{BatchWriter, KeyIdentity, Outcomes, WriteQueues};
use crate::markers::{MARKER_LIFE, SHARED_MARKER_LIFE};
use crate::service::RecordsNode;
use crate::stored::{self, Stored};
use crate::{Content, Imported, Namespace, Slot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    None,
    Absent,
    Version(u64),
}

pub(crate) enum Action {
    /// `None` deletes.
    Set(Option<Bytes>, Condition),
    Import(Imported),
}

impl Action {
    fn apply(&self, slot: &mut Slot, now: i64, stamp: Stamp) -> Result<u64> {
        let (value, condition) = match self {
            Self::Set(value, condition) => (value, *condition),
            Self::Import(imported) => return imported.apply(slot, now),
        };
        let held = slot.found(now)?.map(|found| found.version);
        let unmet = |problem: String| Err(Error::new(ErrorKind::FailedPrecondition, problem));
        match (condition, held) {
            (Condition::Absent, Some(held)) => {
                return unmet(format!("ifAbsent: the record exists, at version {held}"));
            }
            (Condition::Version(_), None) => return unmet("ifVersion: the record does not exist".into()),
            (Condition::Version(wanted), Some(held)) if wanted != held => {
                return unmet(format!("ifVersion: the record is at version {held}, not {wanted}"));
            }
            // What has expired is deleted too, or it would be back if the clock were put back.
            _ if value.is_none() && slot.content().is_none() => return Ok(0),
            _ => {}
        }
        let version = next_version(slot, stamp);
        slot.stored =
            Stored { version, content: value.clone().map(Content::Value), expires: None, intent: None };
        Ok(if value.is_none() && held.is_none() { 0 } else { version })
    }
}

pub(crate) fn next_version(slot: &Slot, stamp: Stamp) -> u64 {
    (slot.version() + 1).max(stamp.0.unsigned_abs())
}

impl BatchWriter for RecordsNode {
    type Target = (Arc<Namespace>, Key);
    type Change = Action;
    /// The record's new version; of a delete, 0 if there was nothing to delete.
    type Outcome = u64;

    const SUBJECT: &str = "record";
    const MAX_CONFLICTS: u32 = 20;

    fn env(&self) -> &Env {
        &self.backend.env
    }

    fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    fn queues(&self) -> &WriteQueues<Self> {
        &self.changes
    }

    fn identity((namespace, key): &Self::Target) -> KeyIdentity {
        (namespace.revision, key.clone())
    }

    async fn try_batch(
        self: &Arc<Self>,
        (namespace, key): &Self::Target,
        changes: &[Action],
        _: u32,
    ) -> Result<Option<Outcomes<Self>>> {
        let asked = self.backend.env.instant();
        let before = self.slot_to_change(namespace, key).await?;
        let mut after = before.clone();
        let stamp = self.backend.stamper.stamp()?;
        let now = self.backend.env.now();
        let outcomes = changes.iter().map(|change| change.apply(&mut after, now, stamp)).collect();
        if after.stored == before.stored {
            return Ok(self.is_settled(namespace, key, &before).await?.then_some(outcomes));
        }
        let Some(stored) = self.swap(namespace, key, after, Vec::new()).await? else { return Ok(None) };
        let is_numbered_here = changes.iter().any(|change| matches!(change, Action::Set(..)));
        if is_numbered_here && before.row == Expect::Absent && self.may_have_missed_a_marker(asked) {
            return Err(self.renumber(namespace, key, stored).await);
        }
        Ok(Some(outcomes))
    }

    /// Also when nothing changed: an earlier attempt may have, after its own invalidation.
    async fn before_replying(
        self: &Arc<Self>,
        (namespace, key): &Self::Target,
        has_failed: bool,
    ) -> Result<()> {
        self.invalidate_everywhere(namespace, key, has_failed).await
    }
}

impl RecordsNode {
    /// Whether no write of unknown outcome was waiting to replace `slot`. An answer that stores nothing must ask.
    async fn is_settled(&self, namespace: &Namespace, key: &Key, slot: &Slot) -> Result<bool> {
        Ok(self.backend.store.is_exclusive() || self.fetch_settled(namespace, key).await?.row == slot.row)
    }

    /// Whether a key that was absent when the store was `asked` may have been written, deleted and purged since.
    fn may_have_missed_a_marker(&self, asked: Instant) -> bool {
        !self.backend.store.is_exclusive()
            && self.backend.env.instant() >= asked + SHARED_MARKER_LIFE - MARKER_LIFE
    }

    /// Gives such a late write a version above any that the key has had, and returns what its caller is told.
    async fn renumber(&self, namespace: &Arc<Namespace>, key: &Key, mut slot: Slot) -> Error {
        let renumbered = async {
            slot.stored.version = next_version(&slot, self.backend.stamper.stamp()?);
            self.swap(namespace, key, slot, Vec::new()).await
        };
        let late = || Error::new(ErrorKind::Unavailable, "it was held up for too long to keep its version");
        renumbered.await.err().unwrap_or_else(late).uncertain()
    }

    /// What the key holds now, with the condition for replacing it.
    pub async fn slot_to_change(&self, namespace: &Namespace, key: &Key) -> Result<Slot> {
        match self.cached_to_change(namespace, key) {
            Some(slot) => Ok(slot),
            None => self.fetch_unlocked(namespace, key).await,
        }
    }

    /// As [`Self::slot_to_change`], where that needs no read.
    pub fn cached_to_change(&self, namespace: &Namespace, key: &Key) -> Option<Slot> {
        let now = self.backend.env.instant();
        let epoch = self.epoch(namespace, now).filter(|_| self.backend.store.is_exclusive())?;
        Some(self.cache.get(key, epoch, now)?.slot).filter(|slot| slot.row != Expect::Anything)
    }

    /// Stores `slot`, and `rows` in its partition, unless the key has changed since the slot was read.
    pub async fn swap(
        &self,
        namespace: &Arc<Namespace>,
        key: &Key,
        slot: Slot,
        rows: Vec<Swap>,
    ) -> Result<Option<Slot>> {
        let own =
            Swap { position: stored::position(key), expected: slot.row, value: Some(slot.stored.to_bytes()) };
        let swaps = std::iter::once(own).chain(rows).collect();
        let stored = self.set_row(namespace, key, slot.stored, swaps).await?;
        if stored.as_ref().is_some_and(|slot| slot.content().is_none()) {
            self.purge_later(namespace, key);
        }
        Ok(stored)
    }

    /// Where no other process writes, what is stored goes straight into the cache.
    pub async fn set_row(
        &self,
        namespace: &Namespace,
        key: &Key,
        stored: Stored,
        swaps: Vec<Swap>,
    ) -> Result<Option<Slot>> {
        let store = &self.backend.store;
        let now = self.backend.env.instant();
        let is_removal = swaps[0].value.is_none();
        let policy = store.is_exclusive().then(|| self.policy(namespace, key, now)).flatten();
        // A reader of the other rows must not meet a head that is older than they are.
        let bypass = (store.is_exclusive() && swaps.len() > 1).then(|| self.cache.bypass(key));
        let ticket = policy.map(|policy| self.cache.reserve(key, policy, now));
        let outcome = store.swap(&namespace.table, &stored::partition(key), swaps).await;
        let slot = match outcome {
            Ok(Cas::Applied(_)) if is_removal => Some(Slot::new(stored, Expect::Absent)),
            // A copy does not keep the request that it came in, or its connection's buffer, in memory.
            Ok(Cas::Applied(version)) => Some(Slot::new(detached(stored), Expect::Version(version))),
            _ => None,
        };
        if store.is_exclusive() {
            self.cache.finish_change(key, bypass, ticket, slot.clone());
        } else if matches!(outcome, Err(StoreError::Uncertain(_))) {
            self.uncertain_keys.insert(key.route(), ());
        }
        Ok(outcome.map(|_| slot)?)
    }
}

pub(crate) fn detached(mut stored: Stored) -> Stored {
    if let Some(Content::Value(value)) = &mut stored.content {
        *value = Bytes::copy_from_slice(value);
    }
    stored
}
