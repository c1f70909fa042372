//! The keys that a connection watches. Nothing is told of changes: `EXEC` compares each key with what it was.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Error;
use unskew_sets::Revision;

use crate::database::Database;
use crate::failure::Result;
use crate::limits::WATCHED_KEYS;

const READS_AT_ONCE: usize = 16;
/// What a key takes beside its name.
const OVERHEAD: usize = 96;

#[derive(Clone, Default)]
pub struct Watched {
    /// By database and name.
    keys: BTreeMap<(usize, Bytes), Revision>,
    weight: usize,
    is_spoilt: bool,
}

impl Watched {
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// After a `WATCH` that failed, `EXEC` must not run unguarded.
    pub fn spoil(&mut self) {
        *self = Self { is_spoilt: true, ..Self::default() };
    }

    pub fn is_spoilt(&self) -> bool {
        self.is_spoilt
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Bytes, Revision)> {
        self.keys.iter().map(|((database, name), revision)| (*database, name, *revision))
    }

    /// A key that is watched already keeps its first revision.
    pub async fn add(&mut self, database: &Database<'_>, names: &[Bytes]) -> Result<()> {
        let read =
            |index: usize| async move { revision(database, &names[index]).await.map(|found| (index, found)) };
        let mut reads = stream::iter(0..names.len()).map(read).buffer_unordered(READS_AT_ONCE);
        while let Some((index, revision)) = reads.try_next().await? {
            let name = Bytes::copy_from_slice(&names[index]);
            self.keys.entry((database.number, name)).or_insert_with(|| {
                self.weight += names[index].len() + OVERHEAD;
                revision
            });
            Error::at_most("WATCH", self.keys.len(), WATCHED_KEYS, "keys")?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

pub async fn revision(database: &Database<'_>, name: &[u8]) -> Result<Revision, Error> {
    let Some(namespace) = &database.namespace else { return Ok(Revision::default()) };
    database.sets.revision(&unskew_sets::SetKey::new(namespace, name)?).await
}
