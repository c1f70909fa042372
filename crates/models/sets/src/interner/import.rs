//! Giving strings the ids that they had in another namespace.
//!
//! The way from id to string takes plain writes, so nothing there stops two strings from sharing an id. What does is
//! that a block of ids has one giver: the node that leased it, or the namespace that it is reserved for.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt, HashSet};
use unskew_base::{Error, ErrorKind, Result};

use super::{Interned, Interner, reserve};
use crate::{Namespace, stored};

/// It leaves room for every later lease.
const MAX_ID: u64 = 1 << 62;
/// The strings that are checked and stored together, which bounds what is read.
const PART: usize = 8_192;

impl Interner {
    /// `origin` names the namespace that gave the ids.
    pub async fn import(&self, namespace: &Arc<Namespace>, origin: &str, strings: Interned) -> Result<()> {
        check(&strings)?;
        for part in strings.chunks(PART) {
            let new = self.without_known(namespace, part).await?;
            if new.is_empty() {
                continue;
            }
            let ids: Vec<_> = new.iter().map(|(_, id)| *id).collect();
            self.check_unused(namespace, &new, &ids).await?;
            reserve::reserve(&self.backend, namespace, origin, &ids).await?;
            self.store(namespace, &new).await?;
        }
        Ok(())
    }

    async fn without_known(&self, namespace: &Arc<Namespace>, pairs: &[(Bytes, u64)]) -> Result<Interned> {
        let strings: Vec<_> = pairs.iter().map(|(string, _)| string.clone()).collect();
        let mut new = Vec::new();
        for (pair, held) in pairs.iter().zip(self.look_up(namespace, &strings).await?) {
            match held {
                Some(held) => check_same(pair, held)?,
                None => new.push(pair.clone()),
            }
        }
        Ok(new)
    }

    async fn check_unused(&self, namespace: &Namespace, pairs: &[(Bytes, u64)], ids: &[u64]) -> Result<()> {
        for ((string, id), held) in pairs.iter().zip(self.resolve(namespace, ids).await?) {
            if held.is_some_and(|held| held != string) {
                let problem = format!("the id {id} of {} is another string's here", quoted(string));
                return Err(Error::new(ErrorKind::FailedPrecondition, problem));
            }
        }
        Ok(())
    }

    async fn store(&self, namespace: &Namespace, pairs: &[(Bytes, u64)]) -> Result<()> {
        let offer = |pair: &(Bytes, u64)| (stored::ids_partition_of(namespace, &pair.0), pair.clone());
        let mut offers: Vec<_> = pairs.iter().map(offer).collect();
        offers.sort_unstable();
        let mut winners = HashMap::with_capacity(pairs.len());
        self.offer(namespace, offers, &mut winners).await.map_err(Error::uncertain)?;
        // Somebody may have interned a string meanwhile.
        pairs.iter().try_for_each(|pair| check_same(pair, winners.get(&pair.0).copied().unwrap_or_default()))
    }
}

fn check(pairs: &[(Bytes, u64)]) -> Result<()> {
    let mut strings = HashSet::default();
    let mut ids = HashSet::default();
    for (string, id) in pairs {
        let problem = if !(1..=MAX_ID).contains(id) {
            format!("the id {id} is not from 1 to {MAX_ID}")
        } else if !ids.insert(id) {
            format!("the id {id} comes twice")
        } else if !strings.insert(string) {
            format!("{} comes twice", quoted(string))
        } else {
            continue;
        };
        return Err(Error::invalid("strings", problem));
    }
    Ok(())
}

fn check_same((string, id): &(Bytes, u64), held: u64) -> Result<()> {
    if held != *id {
        let problem = format!("{} has the id {held} here, not {id}", quoted(string));
        return Err(Error::new(ErrorKind::FailedPrecondition, problem));
    }
    Ok(())
}

fn quoted(string: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&string[..string.len().min(80)]))
}
