//! Intersection, union and difference.
//!
//! The heads give each set's size first. An intersection then starts from the smallest, and asks each other set only
//! for the containers that are still in question, as a difference does. So its work is bounded by the small set.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::{Error, Result};

use crate::read::READS_AT_ONCE;
use crate::stored::Head;
use crate::{Bitmap, Purpose, SetKey, Sets, View, limits};

/// An operation on more containers runs off the threads that serve requests.
const QUICK_CONTAINERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    Intersection,
    Union,
    /// The first set without the others.
    Difference,
}

/// The keys are of one namespace, and all are read at one moment.
impl Sets {
    pub async fn combine(&self, how: Combination, keys: &[SetKey]) -> Result<Arc<Bitmap>> {
        check(keys)?;
        self.transact(keys, Purpose::Read, |view| async move { view.combine(how, keys).await }).await
    }

    pub async fn count_combined(&self, how: Combination, keys: &[SetKey]) -> Result<u64> {
        check(keys)?;
        self.transact(keys, Purpose::Read, |view| async move { view.count_combined(how, keys).await }).await
    }

    /// Replaces `target` with the result at that same moment, and returns its count.
    pub async fn store_combined(&self, how: Combination, keys: &[SetKey], target: &SetKey) -> Result<u64> {
        check(keys)?;
        let all: Vec<_> = keys.iter().chain([target]).cloned().collect();
        self.transact(
            &all,
            Purpose::Write,
            |view| async move { view.store_combined(how, keys, target).await },
        )
        .await
    }
}

fn check(keys: &[SetKey]) -> Result<()> {
    if keys.is_empty() {
        return Err(Error::invalid("keys", "is empty"));
    }
    Error::at_most("keys", keys.len(), limits::COMBINED_SETS, "sets")
}

/// The keys are of one namespace. Only in a transaction are the sets read at one moment.
impl View<'_> {
    pub async fn combine(&self, how: Combination, keys: &[SetKey]) -> Result<Arc<Bitmap>> {
        self.fold(how, &self.operands(how, keys).await?).await
    }

    /// Replaces `target` with the result, and returns its count.
    pub async fn store_combined(&self, how: Combination, keys: &[SetKey], target: &SetKey) -> Result<u64> {
        let result = self.combine(how, keys).await?;
        self.store(target, result.clone()).await.map(|()| result.len())
    }

    pub async fn count_combined(&self, how: Combination, keys: &[SetKey]) -> Result<u64> {
        let sets = self.operands(how, keys).await?;
        match (how, &sets[..]) {
            (_, [(_, head)]) => Ok(head.count),
            // The last step need not build its result.
            (Combination::Intersection, [rest @ .., (key, head)]) => {
                let so_far = self.fold(how, rest).await?;
                let last = self.part(key, head, so_far.highs()).await?;
                Ok(self.compute(so_far.container_count(), move || so_far.intersection_len(&last)).await)
            }
            _ => Ok(self.fold(how, &sets).await?.len()),
        }
    }

    async fn operands(&self, how: Combination, keys: &[SetKey]) -> Result<Vec<(SetKey, Head)>> {
        check(keys)?;
        let head = |key: SetKey| async move { self.head(&key).await.map(|head| (key, head)) };
        let mut sets: Vec<_> =
            stream::iter(keys.to_vec()).map(head).buffered(READS_AT_ONCE).try_collect().await?;
        if how == Combination::Intersection {
            sets.sort_by_key(|(_, head)| head.count);
        }
        Ok(sets)
    }

    async fn fold(&self, how: Combination, sets: &[(SetKey, Head)]) -> Result<Arc<Bitmap>> {
        let [(first, head), rest @ ..] = sets else { return Ok(Arc::default()) };
        let mut so_far = self.whole(first, head).await?;
        let memory = self.node.tally();
        let mut counted = 0;
        for (key, head) in rest {
            let next = match how {
                Combination::Union => self.whole(key, head).await?,
                _ if so_far.is_empty() => break,
                _ => self.part(key, head, so_far.highs()).await?,
            };
            // The most that the result can take. The sets themselves are mostly the cache's.
            let bytes = (so_far.bytes() + if how == Combination::Union { next.bytes() } else { 0 }) as usize;
            memory.add(bytes.saturating_sub(counted))?;
            counted = counted.max(bytes);
            let step = match how {
                Combination::Intersection => Bitmap::intersection,
                Combination::Union => Bitmap::union,
                Combination::Difference => Bitmap::difference,
            };
            so_far = Arc::new(self.compute(so_far.container_count(), move || step(&so_far, &next)).await);
            tokio::task::consume_budget().await;
        }
        Ok(so_far)
    }

    async fn compute<T: Send + 'static>(
        &self,
        containers: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if containers <= QUICK_CONTAINERS { work() } else { self.node.backend.env.compute(work).await }
    }
}
