//! What readers and writers make of a transaction's intent. This is Percolator's protocol.
//!
//! A transaction puts an intent on its *primary* key, and then on each other key, with what that is to hold. One
//! compare-and-set on the primary commits: it stores the primary's new contents, and lists the other changed keys in
//! its intent. Those are then replaced, and the primary's intent goes last. Taking it off before the commit aborts.
//!
//! So the primary's intent is the only record of the transaction, and nothing is left when that has ended. An intent
//! whose primary does not know it belongs to one that aborted. Anyone may take any of the later steps, and so a
//! writer's death loses nothing. Time decides only when others give up on a writer, never what a key holds.
//!
//! A primary that is deleted with its namespace would take the outcome with it. So a transaction that spans namespaces
//! has a *coordinator* for its primary: a key of its own, in the store's shared table.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_cluster::Key;
use unskew_store::{Expect, Position, Swap};

use crate::read::Level;
use crate::service::RecordsNode;
use crate::stored::{self, Intent, NextRow, Stored};
use crate::{Namespace, Slot};

/// For how long a writer that has gone quiet keeps its locks.
pub(crate) const LEASE: Duration = Duration::from_secs(3);
pub(crate) const KEYS_AT_ONCE: usize = 64;
/// For how long a writer waits for the transactions of others.
const LOCK_WAIT: Duration = Duration::from_secs(15);
/// For how long it leaves the rest of a committed one to its own writer.
const WRITER_GRACE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

enum TransactionStatus {
    /// With the primary. Its namespace is given where that is another one.
    Open(Option<Arc<Namespace>>, Key, Slot),
    Committed,
    /// It aborted, or has replaced every key that it changed.
    Ended,
}

impl RecordsNode {
    /// What a key with an intent holds, at some moment of the read. It waits for nobody.
    pub fn read_past_intent<'a>(
        &'a self,
        namespace: &'a Namespace,
        key: &'a Key,
        mut slot: Slot,
        level: Level,
    ) -> BoxFuture<'a, Result<Slot>> {
        Box::pin(async move {
            while let Some(intent) = slot.intent().filter(|intent| intent.next.is_some()) {
                let has_ended = match self.status_of(namespace, intent, level).await? {
                    TransactionStatus::Open(..) => break,
                    TransactionStatus::Committed if intent.rows.is_empty() => {
                        return Ok(Slot::new(intent.next.clone().unwrap_or_default(), Expect::Anything));
                    }
                    TransactionStatus::Committed => {
                        self.replace(namespace, key, &slot).await.map(|_| false)?
                    }
                    TransactionStatus::Ended => true,
                };
                let later = self.fetch_row(namespace, key, level).await?;
                if has_ended && later.row == slot.row {
                    break;
                }
                slot = later;
            }
            if slot.stored.intent.take().is_some() {
                slot.row = Expect::Anything;
            }
            Ok(slot)
        })
    }

    /// The key once it has no intent, with the condition for replacing it.
    pub async fn fetch_unlocked(&self, namespace: &Namespace, key: &Key) -> Result<Slot> {
        let slot = self.fetch_row(namespace, key, Level::Plain).await?;
        match slot.intent() {
            None => Ok(slot),
            Some(_) => self.wait_for_unlock(namespace, key, slot).await,
        }
    }

    fn wait_for_unlock<'a>(
        &'a self,
        namespace: &'a Namespace,
        key: &'a Key,
        mut slot: Slot,
    ) -> BoxFuture<'a, Result<Slot>> {
        Box::pin(async move {
            let env = &self.backend.env;
            let began = env.instant();
            while let Some(intent) = slot.intent() {
                let waited = env.instant() - began;
                if waited > LOCK_WAIT {
                    let problem =
                        format!("transactions of others kept the key locked for {} s", LOCK_WAIT.as_secs());
                    return Err(Error::new(ErrorKind::Overloaded, problem));
                }
                let is_left_to_its_writer = !intent.others.is_empty() && waited < WRITER_GRACE;
                if is_left_to_its_writer || !self.advance(namespace, key, &slot).await? {
                    env.sleep(env.jitter((waited / 8).clamp(Duration::from_millis(2), LONGEST_PAUSE))).await;
                }
                slot = self.fetch_row(namespace, key, Level::Plain).await?;
            }
            Ok(slot)
        })
    }

    /// Takes the next step towards removing the key's intent. False where its writer must be waited for.
    async fn advance(&self, namespace: &Namespace, key: &Key, slot: &Slot) -> Result<bool> {
        let Some(intent) = slot.intent() else { return Ok(true) };
        if !intent.primary.is_empty() {
            return match self.status_of(namespace, intent, Level::Plain).await? {
                TransactionStatus::Open(home, primary, held) => {
                    self.abort_if_late(home.as_deref().unwrap_or(namespace), &primary, &held).await
                }
                TransactionStatus::Committed if intent.next.is_some() => {
                    self.replace(namespace, key, slot).await.map(|_| true)
                }
                TransactionStatus::Committed | TransactionStatus::Ended => {
                    self.unlock(namespace, key, slot).await.map(|_| true)
                }
            };
        }
        if intent.others.is_empty() {
            return self.abort_if_late(namespace, key, slot).await;
        }
        let finish = |index: usize| self.finish(namespace, &intent.others[index], intent.id);
        stream::iter(0..intent.others.len())
            .map(finish)
            .buffer_unordered(KEYS_AT_ONCE)
            .try_collect::<()>()
            .await?;
        self.unlock(namespace, key, slot).await.map(|_| true)
    }

    async fn abort_if_late(&self, namespace: &Namespace, primary: &Key, slot: &Slot) -> Result<bool> {
        let left = slot.intent().map_or(0, |intent| intent.until.saturating_sub(self.backend.env.now()));
        // More is left only where a clock was wrong.
        if (1..=micros(2 * LEASE)).contains(&left) {
            return Ok(false);
        }
        if self.unlock(namespace, primary, slot).await? {
            self.aborted.fetch_add(1, Ordering::Relaxed);
        }
        Ok(true)
    }

    /// Replaces a key of the committed transaction `id`, unless that is done.
    async fn finish(&self, near: &Namespace, key: &Bytes, id: u64) -> Result<()> {
        let Some((home, key)) = self.locate(near, key).await? else { return Ok(()) };
        let namespace = home.as_deref().unwrap_or(near);
        let slot = self.fetch_row(namespace, &key, Level::Plain).await?;
        if slot.intent().is_some_and(|intent| intent.id == id) {
            self.replace(namespace, &key, &slot).await?;
        }
        Ok(())
    }

    async fn status_of(&self, near: &Namespace, intent: &Intent, level: Level) -> Result<TransactionStatus> {
        let Some((home, primary)) = self.locate(near, &intent.primary).await? else {
            return Ok(TransactionStatus::Ended);
        };
        let slot = self.fetch_row(home.as_deref().unwrap_or(near), &primary, level).await?;
        let is_open = slot.intent().filter(|held| held.id == intent.id).map(|held| held.others.is_empty());
        Ok(match is_open {
            None => TransactionStatus::Ended,
            Some(true) => TransactionStatus::Open(home, primary, slot),
            Some(false) => TransactionStatus::Committed,
        })
    }

    /// A key that an intent names, with its namespace unless that is `near`. `None` where that has been deleted.
    async fn locate(&self, near: &Namespace, key: &[u8]) -> Result<Option<(Option<Arc<Namespace>>, Key)>> {
        let key = Key::parse(key).ok_or_else(|| Error::damaged("a stored intent names no key"))?;
        if key.namespace() == near.name {
            return Ok(Some((None, key)));
        }
        if key.namespace() == self.coordinator.name {
            return Ok(Some((Some(self.coordinator.clone()), key)));
        }
        match self.namespaces.fetch(key.namespace()).await {
            Ok(home) => Ok(Some((Some(home), key))),
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::FailedPrecondition) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Stores what the key's intent has for it. False where another has done so.
    pub async fn replace(&self, namespace: &Namespace, key: &Key, slot: &Slot) -> Result<bool> {
        let Some(Intent { next: Some(next), rows, .. }) = slot.intent() else { return Ok(false) };
        let swap = |row: &NextRow| Swap {
            position: Position::new(row.time, row.id.clone()),
            expected: Expect::Anything,
            value: row.value.clone(),
        };
        let stored = self.put(namespace, key, slot.row, next.clone(), rows.iter().map(swap).collect()).await;
        Ok(stored.map_err(Error::not_applied)?.is_some())
    }

    /// Takes the intent off, and leaves what the key holds. False where the key has changed since `slot`.
    pub async fn unlock(&self, namespace: &Namespace, key: &Key, slot: &Slot) -> Result<bool> {
        let Some(stored) = self.with_value(namespace, key, slot).await? else { return Ok(false) };
        let stored = Stored { intent: None, ..stored };
        Ok(self
            .put(namespace, key, slot.row, stored, Vec::new())
            .await
            .map_err(Error::not_applied)?
            .is_some())
    }

    /// What `slot` held before its value was freed, if it was. `None` where the key has changed since.
    pub async fn with_value(&self, namespace: &Namespace, key: &Key, slot: &Slot) -> Result<Option<Stored>> {
        if !slot.lacks_value() {
            return Ok(Some(slot.stored.clone()));
        }
        let again = self.fetch_row(namespace, key, Level::Plain).await?;
        Ok((again.row == slot.row).then_some(again.stored))
    }

    /// A key that had a row only for the sake of an intent loses it again.
    pub async fn put(
        &self,
        namespace: &Namespace,
        key: &Key,
        expected: Expect,
        stored: Stored,
        rows: Vec<Swap>,
    ) -> Result<Option<Slot>> {
        let value = (stored != Stored::default()).then(|| stored.to_bytes());
        let own = Swap { position: stored::position(key), expected, value };
        self.set_row(namespace, key, stored, std::iter::once(own).chain(rows).collect()).await
    }
}
