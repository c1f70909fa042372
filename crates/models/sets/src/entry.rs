//! A key as a whole: what it holds, and when it expires.

use std::sync::Arc;

use bytes::Bytes;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_records::{Content, Found, Slot};
use unskew_store::Partition;

use crate::attempt::{Needs, check_has_value};
use crate::draft::Op;
use crate::stored::Head;
use crate::{Namespace, Purpose, SetKey, Sets, View};

pub(crate) fn wrong_type() -> Error {
    Error::new(ErrorKind::WrongType, "the key holds a plain value, not a set")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Plain(Bytes),
    /// With the number of its members, which is never 0.
    Set(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyEntry {
    /// `None` where the key is absent or has expired.
    pub value: Option<Value>,
    /// In milliseconds since 1970.
    pub expires: Option<i64>,
}

impl KeyEntry {
    pub(crate) fn of(slot: &Slot, now: i64) -> Result<Self> {
        let value = match slot.live(now) {
            None => return Ok(Self::default()),
            Some(Content::Value(value)) => Value::Plain(value.clone()),
            Some(Content::Head(head)) => Value::Set(Head::from_bytes(head)?.count),
        };
        Ok(Self { value: Some(value), expires: slot.expires() })
    }
}

/// What to do to a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Keep,
    Delete,
    /// Replaces whatever it holds.
    Put {
        value: Bytes,
        expires: Option<i64>,
    },
    /// Changes only when it expires, if it exists.
    Expire(Option<i64>),
}

#[derive(Clone, Debug, Default)]
pub struct KeyPage {
    /// Only keys that exist, so a page may be empty and not the last.
    pub entries: Vec<(SetKey, KeyEntry)>,
    /// Keys that have expired, and would be back if the clock were put right.
    pub hidden: Vec<SetKey>,
    /// Where to go on. `None` is the only sign of the end.
    pub next: Option<Partition>,
}

impl Sets {
    pub async fn entry(&self, key: &SetKey) -> Result<KeyEntry> {
        self.view().entry(key).await
    }

    /// See [`View::edit`].
    pub async fn edit<T: Send>(
        &self,
        key: &SetKey,
        decide: impl Fn(&KeyEntry) -> (Edit, T) + Send + Sync + 'static,
    ) -> Result<T> {
        self.view().edit(key, decide).await
    }

    /// See [`View::keys`].
    pub async fn keys(
        &self,
        namespace: &Arc<Namespace>,
        after: Option<&Partition>,
        count: usize,
    ) -> Result<KeyPage> {
        self.view().keys(namespace, after, count).await
    }

    /// The keys as records, all at one moment.
    pub async fn records(&self, keys: &[SetKey]) -> Result<Vec<Option<Found>>> {
        let read = |view| async move {
            let mut found = Vec::new();
            for key in keys {
                let slot = View::stored(&view, key).await?;
                check_has_value(&slot)?;
                found.push(slot.found(View::now(&view))?);
            }
            Ok(found)
        };
        self.transact(keys, Purpose::Read, read).await
    }
}

impl View<'_> {
    pub async fn entry(&self, key: &SetKey) -> Result<KeyEntry> {
        self.node.cluster.count(&key.record);
        match &self.attempt {
            None => KeyEntry::of(&self.node.slot(key).await?, self.now()),
            Some(attempt) => attempt.entry(key, Needs::Value).await,
        }
    }

    /// Unlike [`Self::entry`], it needs no room for the value in a transaction.
    pub async fn exists(&self, key: &SetKey) -> Result<bool> {
        self.node.cluster.count(&key.record);
        match &self.attempt {
            None => Ok(self.node.slot(key).await?.live(self.now()).is_some()),
            Some(attempt) => Ok(attempt.entry(key, Needs::Presence).await?.value.is_some()),
        }
    }

    /// Makes an edit whatever the key holds, and tells whether it existed. As [`Self::exists`], it needs no room for
    /// a value that it replaces or deletes.
    pub async fn overwrite(&self, key: &SetKey, edit: Edit) -> Result<bool> {
        match &self.attempt {
            Some(attempt) if !matches!(edit, Edit::Expire(_)) => {
                self.node.cluster.count_writes(&key.record, 1);
                let before = attempt.edit(key, Needs::Presence, &mut |_| edit.clone()).await?;
                Ok(before.value.is_some())
            }
            _ => self.edit(key, move |entry| (edit.clone(), entry.value.is_some())).await,
        }
    }

    pub(crate) async fn stored(&self, key: &SetKey) -> Result<Slot> {
        match &self.attempt {
            None => self.node.slot(key).await,
            Some(attempt) => attempt.slot(key).await,
        }
    }

    /// Replaces `to` with what `from` holds, and its expiry. It is atomic only in a transaction.
    pub async fn copy(&self, from: &SetKey, to: &SetKey) -> Result<()> {
        let KeyEntry { value, expires } = self.entry(from).await?;
        let edit = match value {
            None => Edit::Delete,
            Some(Value::Plain(value)) => Edit::Put { value, expires },
            Some(Value::Set(_)) => {
                let mut bitmap = self.bitmap(from).await?;
                if from.namespace.id != to.namespace.id {
                    bitmap = Arc::new(self.translate(&bitmap, &from.namespace, &to.namespace).await?);
                }
                self.store(to, bitmap).await?;
                Edit::Expire(expires)
            }
        };
        self.edit(to, move |_| (edit.clone(), ())).await
    }

    /// Does to the key, atomically, what `decide` makes of it, and returns the rest of what `decide` said. That may
    /// run several times, and must always make the same of the same entry. Edits of one key apply in the order in which
    /// they are first polled.
    pub async fn edit<T: Send>(
        &self,
        key: &SetKey,
        decide: impl Fn(&KeyEntry) -> (Edit, T) + Send + Sync + 'static,
    ) -> Result<T> {
        self.node.cluster.count_writes(&key.record, 1);
        if let Some(attempt) = &self.attempt {
            let mut output = None;
            let mut decide_once = |entry: &KeyEntry| {
                let (edit, rest) = decide(entry);
                output = Some(rest);
                edit
            };
            attempt.edit(key, Needs::Value, &mut decide_once).await?;
            return output.ok_or_else(|| Error::new(ErrorKind::Internal, "an edit was not decided"));
        }
        let decide = Arc::new(decide);
        let shared = decide.clone();
        let outcome = self.node.submit(key, Op::Edit(Box::new(move |entry| shared(entry).0))).await?;
        Ok(decide(&outcome.before).1)
    }

    /// Gives up to `count` keys, in an order of the store's own. A key that exists throughout comes exactly once.
    pub async fn keys(
        &self,
        namespace: &Arc<Namespace>,
        after: Option<&Partition>,
        count: usize,
    ) -> Result<KeyPage> {
        let walk = self.node.records.keys(&namespace.keys, after, count.clamp(1, 1_000)).await?;
        let mut page = KeyPage { next: walk.next, ..KeyPage::default() };
        for (record, slot) in walk.slots {
            let entry = KeyEntry::of(&slot, self.now())?;
            let key = SetKey { namespace: namespace.clone(), record };
            if entry.value.is_some() {
                page.entries.push((key, entry));
            } else if slot.content().is_some() {
                page.hidden.push(key);
            }
        }
        if let Some(attempt) = &self.attempt {
            attempt.amend(namespace, &mut page).await;
        }
        Ok(page)
    }
}
