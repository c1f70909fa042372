//! The keys that a connection watches. Nothing is told of changes: `EXEC` compares each key with what it was.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Error;
use unskew_sets::Watch;

use crate::database::Database;
use crate::failure::Result;
use crate::limits::WATCHED_KEYS;

const READS_AT_ONCE: usize = 16;
/// What a key takes beside its name.
const OVERHEAD: usize = 256;

#[derive(Clone, Default)]
pub struct Watched {
    /// By database and name.
    keys: BTreeMap<(usize, Bytes), Arc<Watch>>,
    weight: usize,
    has_failed: bool,
}

impl Watched {
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// After a `WATCH` that failed, `EXEC` must not run unguarded.
    pub fn mark_failed(&mut self) {
        *self = Self { has_failed: true, ..Self::default() };
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Bytes, &Watch)> {
        self.keys.iter().map(|((database, name), watch)| (*database, name, &**watch))
    }

    /// A key that is watched already is still compared with what it was at first.
    pub async fn add(&mut self, database: &Database<'_>, names: &[Bytes]) -> Result<()> {
        let namespace = &database.server.databases[database.number];
        let read = |index: usize| async move {
            let watch = database.sets.watch(namespace, database.namespace.as_ref(), &names[index]).await;
            watch.map(|watch| (index, watch))
        };
        let mut reads = stream::iter(0..names.len()).map(read).buffer_unordered(READS_AT_ONCE);
        while let Some((index, watch)) = reads.try_next().await? {
            let name = Bytes::copy_from_slice(&names[index]);
            self.keys.entry((database.number, name)).or_insert_with(|| {
                self.weight += 2 * names[index].len() + OVERHEAD;
                Arc::new(watch)
            });
            Error::at_most("WATCH", self.keys.len(), WATCHED_KEYS, "keys")?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}
