//! The records in memory, bounded in bytes.
//!
//! An entry gets in only with a ticket, taken before the store was asked. An invalidation voids the key's ticket, so
//! an answer that it overtook is never kept. For the same reason a reader may wait for a fill whose ticket is good:
//! no write has been acknowledged since that fill began.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard};
use quick_cache::Weighter;
use tokio::sync::watch;
use unskew_base::{Counted, Instant, KeyCounts, Result, micros};
use unskew_cluster::Key;

use crate::Slot;

const SHARDS: usize = 64;
/// What an entry takes beside its key and value.
const OVERHEAD: usize = 256;
/// An entry that has been read this often is refreshed without waiting for a miss.
const HOT_READS: u32 = 3;
/// After a member's death, how long an older entry still answers while it is being checked.
const GRACE: i64 = 2_000_000;

/// What must still be so for an entry to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CacheEpoch {
    pub lease: u64,
    pub revision: i64,
}

#[derive(Clone, Copy)]
pub(crate) struct CachePolicy {
    pub epoch: CacheEpoch,
    /// In microseconds.
    pub ttl: i64,
    pub owners: u32,
}

struct CachedRecord {
    slot: Slot,
    policy: CachePolicy,
    /// When the store was asked, in microseconds since the cache was made.
    asked: i64,
    reads: AtomicU32,
}

type FillSender = watch::Sender<Option<Result<Slot>>>;
pub(crate) type FillReceiver = watch::Receiver<Option<Result<Slot>>>;

/// The right to put one answer in the cache. It must be handed to [`Cache::settle`].
pub(crate) struct Ticket {
    pub key: Key,
    number: u64,
    policy: CachePolicy,
    asked: i64,
}

struct IssuedTicket {
    number: u64,
    epoch: CacheEpoch,
    answer: Option<FillReceiver>,
}

pub(crate) struct Hit {
    pub slot: Slot,
    pub wants_refresh: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheCounts {
    pub hits: u64,
    pub misses: u64,
    pub entries: u64,
    pub bytes: u64,
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, Arc<CachedRecord>> for Size {
    fn weight(&self, key: &Key, entry: &Arc<CachedRecord>) -> u64 {
        (OVERHEAD + key.bytes().len() + entry.slot.bytes()) as u64
    }
}

pub(crate) struct Cache {
    entries: quick_cache::sync::Cache<Key, Arc<CachedRecord>, Size>,
    tickets: [Mutex<HashMap<Key, IssuedTicket>>; SHARDS],
    bypasses: KeyCounts<Key>,
    hasher: RandomState,
    issued: AtomicU64,
    since: Instant,
    /// Entries from before this time are in doubt.
    doubted: AtomicI64,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

impl Cache {
    pub fn new(bytes: u64, now: Instant) -> Self {
        Self {
            entries: quick_cache::sync::Cache::with_weighter((bytes / 2_048).max(1) as usize, bytes, Size),
            tickets: std::array::from_fn(|_| Mutex::default()),
            bypasses: KeyCounts::default(),
            hasher: RandomState::default(),
            issued: 0.into(),
            since: now,
            doubted: i64::MIN.into(),
            hits: 0.into(),
            misses: 0.into(),
        }
    }

    pub fn get(&self, key: &Key, epoch: CacheEpoch, now: Instant) -> Option<Hit> {
        let entry = self.entries.get(key).filter(|entry| entry.policy.epoch == epoch)?;
        let now = micros(now - self.since);
        let doubted = self.doubted.load(Ordering::Relaxed);
        let age = now - entry.asked;
        let ttl = entry.policy.ttl;
        let is_doubted = entry.asked <= doubted;
        if age >= ttl || (is_doubted && now >= doubted + GRACE) {
            return None;
        }
        let is_hot = entry.reads.load(Ordering::Relaxed) >= HOT_READS;
        if !is_hot {
            entry.reads.fetch_add(1, Ordering::Relaxed);
        }
        Some(Hit { slot: entry.slot.clone(), wants_refresh: is_doubted || (is_hot && age >= ttl - ttl / 4) })
    }

    /// The answer of the key's fill. With it comes a ticket if there was none, and the caller must then make it.
    pub fn join(
        &self,
        key: &Key,
        policy: CachePolicy,
        now: Instant,
    ) -> (FillReceiver, Option<(Ticket, FillSender)>) {
        let mut tickets = self.shard(key);
        if let Some(IssuedTicket { answer: Some(answer), .. }) =
            tickets.get(key).filter(|issued| issued.epoch == policy.epoch)
        {
            return (answer.clone(), None);
        }
        let (reply, answer) = watch::channel(None);
        (answer.clone(), Some((self.issue(&mut tickets, key, policy, now, Some(answer)), reply)))
    }

    /// A ticket that nobody can wait for.
    pub fn reserve(&self, key: &Key, policy: CachePolicy, now: Instant) -> Ticket {
        self.issue(&mut self.shard(key), key, policy, now, None)
    }

    fn issue(
        &self,
        tickets: &mut HashMap<Key, IssuedTicket>,
        key: &Key,
        policy: CachePolicy,
        now: Instant,
        answer: Option<FillReceiver>,
    ) -> Ticket {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        tickets.insert(key.clone(), IssuedTicket { number, epoch: policy.epoch, answer });
        Ticket { key: key.clone(), number, policy, asked: micros(now - self.since) }
    }

    /// Keeps `slot` if the ticket is still good, and tells whether it did.
    pub fn settle(&self, Ticket { key, number, policy, asked }: Ticket, slot: Option<Slot>) -> bool {
        let mut tickets = self.shard(&key);
        if tickets.get(&key).is_none_or(|issued| issued.number != number) {
            return false;
        }
        tickets.remove(&key);
        let Some(slot) = slot.filter(|_| !self.is_bypassed(&key)) else { return false };
        // An entry that is too large for the cache must not leave its forerunner there.
        let entry = Arc::new(CachedRecord { slot, policy, asked, reads: 0.into() });
        if Size.weight(&key, &entry) > self.entries.capacity() / (4 * SHARDS as u64) {
            self.entries.remove(&key);
        }
        self.entries.insert(key, entry);
        true
    }

    /// Keeps a key out of the cache until the guard is dropped, so that its readers see a change when the store shows it.
    pub fn bypass(&self, key: &Key) -> Counted<Key> {
        let bypass = self.bypasses.count(key.clone());
        self.invalidate(key);
        bypass
    }

    pub fn is_bypassed(&self, key: &Key) -> bool {
        self.bypasses.of(key) > 0
    }

    /// Keeps what a change has stored, or else forgets the key. The `ticket` is from before the change.
    pub fn finish_change(
        &self,
        key: &Key,
        bypass: Option<Counted<Key>>,
        ticket: Option<Ticket>,
        slot: Option<Slot>,
    ) {
        if let Some(bypass) = bypass {
            let mut tickets = self.shard(key);
            // Another's ticket may be that of a fill from before the change.
            if tickets.get(key).map(|issued| issued.number) != ticket.as_ref().map(|ticket| ticket.number) {
                tickets.remove(key);
            }
            drop(bypass);
        }
        if !ticket.is_some_and(|ticket| self.settle(ticket, slot)) {
            self.invalidate(key);
        }
    }

    /// Forgets the key, and tells whether it was hot.
    pub fn invalidate(&self, key: &Key) -> bool {
        let mut tickets = self.shard(key);
        tickets.remove(key);
        self.entries.remove(key).is_some_and(|(_, entry)| entry.reads.load(Ordering::Relaxed) >= HOT_READS)
    }

    /// Voids every ticket, and keeps only the entries for which `keep` holds.
    pub fn retain(&self, keep: impl Fn(&Key, &CachePolicy) -> bool) {
        self.tickets.iter().for_each(|tickets| tickets.lock().clear());
        self.entries.retain(|key, entry| keep(key, &entry.policy));
    }

    /// Has everything that was cached by `time` checked again.
    pub fn doubt(&self, time: Instant) {
        self.doubted.fetch_max(micros(time - self.since), Ordering::Relaxed);
    }

    pub fn counts(&self) -> CacheCounts {
        let [hits, misses] = [&self.hits, &self.misses].map(|count| count.load(Ordering::Relaxed));
        CacheCounts { hits, misses, entries: self.entries.len() as u64, bytes: self.entries.weight() }
    }

    fn shard(&self, key: &Key) -> MutexGuard<'_, HashMap<Key, IssuedTicket>> {
        self.tickets[self.hasher.hash_one(key) as usize % SHARDS].lock()
    }
}
