//! The large sets in memory, bounded in bytes, and the counts that tell which others are worth loading.
//!
//! Nothing here is ever invalidated. A bitmap answers only to the head that it was kept with.

use std::sync::Arc;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use unskew_base::{Error, ErrorKind, Result};
use unskew_cluster::Key;

use crate::stored::{Generation, Head};
use crate::{Bitmap, SetKey};

/// A set that is read in part this often, with no change in between, is loaded whole.
const HOT_READS: u32 = 16;
/// One that is still read in part, because it did not stay in memory, is loaded again after this many.
const RELOAD_READS: u32 = 64 * HOT_READS;
const COUNTED_SETS: usize = 16_384;

/// A head's generation and its count of changes.
type SetVersion = (Option<Generation>, u64);
type CachedBitmap = (SetVersion, Arc<Bitmap>);

#[derive(Clone)]
struct Size;

impl Weighter<(i64, Key), CachedBitmap> for Size {
    fn weight(&self, (_, key): &(i64, Key), (_, bitmap): &CachedBitmap) -> u64 {
        192 + key.bytes().len() as u64 + bitmap.bytes() + 128 * bitmap.container_count() as u64
    }
}

pub(crate) struct BitmapCache {
    bitmaps: Cache<(i64, Key), CachedBitmap, Size>,
    /// By the key's route.
    partial_reads: Cache<u64, (SetVersion, u32)>,
    /// Whether no other process changes the sets.
    is_alone: bool,
}

impl BitmapCache {
    pub fn new(bytes: u64, is_alone: bool) -> Result<Self> {
        // Few shards, since a bitmap must fit in one.
        let options =
            OptionsBuilder::new().shards(2).estimated_items_capacity(4_096).weight_capacity(bytes).build();
        let options = options.map_err(|error| Error::new(ErrorKind::Internal, error))?;
        let bitmaps = Cache::with_options(options, Size, Default::default(), DefaultLifecycle::default());
        Ok(Self { bitmaps, partial_reads: Cache::new(COUNTED_SETS), is_alone })
    }

    pub fn get(&self, key: &SetKey, head: &Head) -> Option<Arc<Bitmap>> {
        let (state, bitmap) = self.bitmaps.get(&key.identity())?;
        (state == (head.generation, head.changes)).then_some(bitmap)
    }

    pub fn keep(&self, key: &SetKey, head: &Head, bitmap: Bitmap) {
        self.bitmaps.insert(key.identity(), ((head.generation, head.changes), Arc::new(bitmap)));
    }

    /// Tells whether this read should load the whole set.
    pub fn count_partial_read(&self, key: &SetKey, head: &Head) -> bool {
        // Alone, a process keeps a bitmap current through its changes.
        let route = key.record.route();
        let state = (head.generation, if self.is_alone { 0 } else { head.changes });
        let before = self.partial_reads.get(&route).filter(|(counted, _)| *counted == state);
        let reads = before.map_or(0, |(_, reads)| reads) + 1;
        self.partial_reads.insert(route, (state, reads % RELOAD_READS));
        reads == HOT_READS
    }
}
