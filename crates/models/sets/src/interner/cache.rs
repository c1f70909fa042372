//! The strings and ids that were used lately, bounded in bytes. They never change, so nothing is invalidated.

use bytes::Bytes;
use foldhash::quality::RandomState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{Equivalent, Weighter};

/// What an entry takes beside its string: its slot, its place in the index, and half a slot that remembers an evicted one.
const OVERHEAD: usize = 144;

/// With the namespace's id.
type Owned = (i64, Box<[u8]>);

#[derive(Hash)]
struct Borrowed<'a>(i64, &'a [u8]);

impl Equivalent<Owned> for Borrowed<'_> {
    fn equivalent(&self, owned: &Owned) -> bool {
        self.0 == owned.0 && *self.1 == *owned.1
    }
}

#[derive(Clone)]
struct Size;

impl Weighter<Owned, u64> for Size {
    fn weight(&self, (_, string): &Owned, _: &u64) -> u64 {
        (OVERHEAD + string.len()) as u64
    }
}

impl Weighter<(i64, u64), Bytes> for Size {
    fn weight(&self, _: &(i64, u64), string: &Bytes) -> u64 {
        (OVERHEAD + 32 + string.len()) as u64
    }
}

pub(super) struct Dictionary {
    ids: Cache<Owned, u64, Size, RandomState>,
    strings: Cache<(i64, u64), Bytes, Size, RandomState>,
}

impl Dictionary {
    /// Three quarters are for the way from string to id, which every change and every test of a member takes.
    pub fn new(bytes: u64) -> Self {
        let entries = (bytes / 2_048).max(1) as usize;
        Self {
            ids: Cache::with(
                entries,
                bytes / 4 * 3,
                Size,
                RandomState::default(),
                DefaultLifecycle::default(),
            ),
            strings: Cache::with(
                entries,
                bytes / 4,
                Size,
                RandomState::default(),
                DefaultLifecycle::default(),
            ),
        }
    }

    pub fn id(&self, namespace: i64, string: &[u8]) -> Option<u64> {
        self.ids.get(&Borrowed(namespace, string))
    }

    pub fn keep_id(&self, namespace: i64, string: &[u8], id: u64) {
        self.ids.insert((namespace, string.into()), id);
    }

    pub fn string(&self, namespace: i64, id: u64) -> Option<Bytes> {
        self.strings.get(&(namespace, id))
    }

    pub fn keep_string(&self, namespace: i64, id: u64, string: &Bytes) {
        self.strings.insert((namespace, id), string.clone());
    }
}
