//! The changes that wait for one key are applied together, and stored with one compare-and-set.
//!
//! That sets the head and the touched containers at once, on the condition that the head is as it was read. So changes
//! through different nodes lose nothing, and a bitmap in memory is right exactly while the head matches it.

use std::collections::BTreeSet;
use std::sync::Arc;

use unskew_base::format::Record;
use unskew_base::{Env, Error, ErrorKind, Result, Tasks};
use unskew_cluster::Reply;
use unskew_records::batch::{self, BatchWriter, KeyIdentity, Outcomes, WriteQueues};
use unskew_records::{Content, Replacement, Slot};
use unskew_store::{Cas, Expect, Swap};

use crate::SetKey;
use crate::draft::{Draft, MAX_CONTAINERS, Op, Outcome, SetDraft};
use crate::service::SetsNode;
use crate::stored::{self, Generation, Head, SMALL};

/// A read that overlaps the changes of other nodes this often is left to a transaction.
const LOAD_ATTEMPTS: u32 = 3;

/// What a key's new contents leave to be done, once it is known whether they were stored.
pub(crate) struct Cleanup {
    set: SetDraft,
    old: Option<Generation>,
}

impl BatchWriter for SetsNode {
    type Target = SetKey;
    type Change = Op;
    type Outcome = Outcome;

    const SUBJECT: &str = "set";
    const MAX_CONFLICTS: u32 = 40;

    fn env(&self) -> &Env {
        &self.backend.env
    }

    fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    fn queues(&self) -> &WriteQueues<Self> {
        &self.changes
    }

    fn identity(key: &SetKey) -> KeyIdentity {
        key.identity()
    }

    fn bytes(op: &Op) -> usize {
        match op {
            Op::Add(ids) | Op::Remove(ids) => size_of_val(&ids[..]),
            Op::Replace(bitmap, _) => bitmap.bytes() as usize,
            Op::Pop(_) | Op::Edit(_) | Op::Load => 0,
        }
    }

    /// Loads go only with loads, which need no compare-and-set.
    fn batch_len<'a>(ops: impl Iterator<Item = &'a Op>) -> usize {
        let mut ops = ops.peekable();
        let loads = matches!(ops.peek(), Some(Op::Load));
        let mut containers = BTreeSet::new();
        let mut unknown = 0;
        let fits = |op: &&Op| {
            containers.extend(op.containers());
            if let Op::Pop(count) = **op {
                unknown += count.min(MAX_CONTAINERS as u64) as usize;
            }
            containers.len() + unknown <= MAX_CONTAINERS && matches!(op, Op::Load) == loads
        };
        ops.take_while(fits).count()
    }

    async fn try_batch(
        self: &Arc<Self>,
        key: &SetKey,
        ops: &[Op],
        conflicts: u32,
    ) -> Result<Option<Outcomes<Self>>> {
        let env = &self.backend.env;
        let slot = self.records.slot_to_change(&key.namespace.keys, &key.record).await?;
        let (mut draft, is_exact) = self.draft(key, &slot, ops, env.now()).await?;
        if !is_exact {
            let gives_up = self.judge_mismatch(key, &slot, conflicts).await?
                && ops.iter().all(|op| matches!(op, Op::Load))
                && conflicts >= LOAD_ATTEMPTS;
            let overtaken = |_| Ok(Outcome { is_overtaken: true, ..Outcome::default() });
            return Ok(gives_up.then(|| ops.iter().map(overtaken).collect()));
        }
        let outcomes = ops.iter().map(|op| draft.apply(op, env)).collect();
        let is_done = match draft.is_changed {
            true => self.commit(key, &slot, draft).await?,
            false => self.stands(key, &slot, &draft.set).await?,
        };
        Ok(is_done.then_some(outcomes))
    }
}

impl SetsNode {
    pub async fn submit(self: &Arc<Self>, key: &SetKey, op: Op) -> Result<Outcome> {
        let (reply, outcome) = Reply::channel();
        self.enqueue(key, op, reply)?;
        outcome.await
    }

    /// Not generic, so that other crates do not compile the writer again.
    #[inline(never)]
    pub fn enqueue(self: &Arc<Self>, key: &SetKey, op: Op, reply: Reply<Outcome>) -> Result<()> {
        batch::enqueue(self, key, op, reply)
    }

    /// Whether an answer that stores nothing may be given from `slot` and `set`.
    async fn stands(&self, key: &SetKey, slot: &Slot, set: &SetDraft) -> Result<bool> {
        if let Some(read) = &set.read
            && !self.still_has(key, &set.head, read.len()).await?
        {
            return Ok(false);
        }
        self.records.is_decided(&key.namespace.keys, &key.record, slot).await
    }

    /// The key with the containers that `ops` need, and whether those are known to belong to its head.
    pub async fn draft(&self, key: &SetKey, slot: &Slot, ops: &[Op], now: i64) -> Result<(Draft, bool)> {
        let Some(Content::Head(head)) = slot.live(now) else { return Ok((Draft::of_plain(slot, now), true)) };
        let head = Head::from_bytes(head)?;
        let (set, is_exact) = match (head.generation, self.bitmaps.get(key, &head)) {
            (None, _) => (SetDraft::whole(head.ids().collect(), stored::checksum(head.ids())), true),
            (_, Some(bitmap)) => (SetDraft { head, bitmap: (*bitmap).clone(), ..SetDraft::default() }, true),
            (Some(generation), None) if ops.iter().any(|op| op.needs_all()) => {
                let (bitmap, is_exact) = self.load(key, &head, generation).await?;
                (SetDraft { head, bitmap, ..SetDraft::default() }, is_exact)
            }
            (Some(generation), None) => {
                let wanted: BTreeSet<_> = ops.iter().flat_map(|op| op.containers()).collect();
                let (bitmap, read) = self.fetch_containers(key, &head, generation, wanted).await?;
                (SetDraft { head, bitmap, read: Some(read), ..SetDraft::default() }, true)
            }
        };
        Ok((Draft { set, expires: slot.expires(), ..Draft::default() }, is_exact))
    }

    /// Stores the draft in place of `slot`, and tells whether there was no conflict.
    async fn commit(self: &Arc<Self>, key: &SetKey, slot: &Slot, draft: Draft) -> Result<bool> {
        let (Replacement { content, expires, rows }, cleanup) = self.replacement(key, slot, draft).await?;
        let stored =
            self.records.swap(&key.namespace.keys, (&key.record, slot), (content, expires), rows).await?;
        self.clean_up(key, cleanup, stored.is_some());
        Ok(stored.is_some())
    }

    /// The draft as it is to be stored.
    pub async fn replacement(
        &self,
        key: &SetKey,
        slot: &Slot,
        draft: Draft,
    ) -> Result<(Replacement, Cleanup)> {
        let Draft { plain, mut set, expires, .. } = draft;
        let old = generation_of(slot)?;
        let mut rows = Vec::new();
        let content = match plain {
            Some(value) => Some(Content::Value(value)),
            None if set.head.count == 0 => None,
            None if set.head.generation.is_none() && set.head.count <= SMALL => {
                Some(Content::Head(Head::small(&set.bitmap).to_bytes()))
            }
            None => {
                rows = Box::pin(self.stage(key, &mut set)).await.map_err(Error::not_applied)?;
                Some(Content::Head(set.head.to_bytes()))
            }
        };
        Ok((Replacement { content, expires, rows }, Cleanup { set, old }))
    }

    pub fn clean_up(self: &Arc<Self>, key: &SetKey, Cleanup { set, old }: Cleanup, is_stored: bool) {
        let new = set.head.generation;
        if is_stored && set.read.is_none() && new.is_some() {
            self.bitmaps.keep(key, &set.head, set.bitmap);
        }
        if let Some(unused) = if is_stored { old } else { new }.filter(|_| old != new) {
            let node = self.clone();
            let key = key.clone();
            // What this leaves, the sweep finds.
            self.tasks.spawn_to_end("old containers", async move { drop(node.discard(&key, unused).await) });
        }
    }

    /// The containers to store with the head. Those of a new generation that do not fit are stored now, unseen.
    async fn stage(&self, key: &SetKey, set: &mut SetDraft) -> Result<Vec<Swap>> {
        let is_new = set.head.generation.is_none();
        let generation = match set.head.generation {
            Some(generation) => generation,
            None => {
                Generation { time: self.backend.stamper.stamp()?.0.max(1), salt: self.backend.env.random() }
            }
        };
        // A replica may show a head before its containers, and so hide changes that have just moved out of the head.
        let dirty = set.containers_to_store(self.backend.store.is_exclusive());
        set.head.generation = Some(generation);
        set.head.changes += u64::from(!set.dirty.is_empty());
        let swaps = |containers: &[u64], is_alone: bool| {
            let expected = |high: &u64| set.read.as_ref().and_then(|read| read.get(high).copied());
            let swap = |high: &u64| Swap {
                position: generation.position(*high),
                expected: if is_alone { Expect::Absent } else { expected(high).unwrap_or(Expect::Anything) },
                value: set.bitmap.container(*high).map(stored::encode_container),
            };
            containers.iter().map(swap).collect::<Vec<_>>()
        };
        let (early, last) =
            dirty.split_at(if is_new { dirty.len().saturating_sub(MAX_CONTAINERS) } else { 0 });
        for containers in early.chunks(MAX_CONTAINERS) {
            let partition = unskew_records::partition(&key.record);
            if self.backend.store.swap(&key.namespace.keys.table, &partition, swaps(containers, true)).await?
                == Cas::Conflict
            {
                return Err(Error::new(ErrorKind::Internal, "a new generation of a set was not empty"));
            }
        }
        Ok(swaps(last, false))
    }

    pub async fn discard(&self, key: &SetKey, generation: Generation) -> Result<()> {
        let table = &key.namespace.keys.table;
        let partition = unskew_records::partition(&key.record);
        Ok(self
            .backend
            .store
            .delete_span(table, self.backend.stamper.stamp()?, &partition, &generation.span())
            .await?)
    }
}

/// The generation that is stored, expired or not.
pub(crate) fn generation_of(slot: &Slot) -> Result<Option<Generation>> {
    match slot.content() {
        Some(Content::Head(head)) => Ok(Head::from_bytes(head)?.generation),
        _ => Ok(None),
    }
}
