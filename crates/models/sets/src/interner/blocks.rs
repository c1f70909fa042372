//! Blocks of ids, leased by compare-and-set.
//!
//! A block is one Roaring container's worth, so the ids that a node gives out lie together. Of S sequences, number s
//! gives out the blocks s, s + S, s + 2S and so on. A node takes them in turn, which keeps the ids small, and moves
//! on when it meets a rival. A lease that it is unsure of is abandoned: unused ids cost nothing.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use unskew_base::gate::Class;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::Backend;
use unskew_store::{Cas, Position, StoreError};

use crate::{Namespace, stored};

pub(super) const BLOCK: u64 = 1 << 16;
pub(super) const MAX_ATTEMPTS: u32 = 20;

#[derive(Default)]
struct IdBlock {
    unused: Range<u64>,
    next_sequence: u32,
}

pub(super) struct IdAllocator {
    backend: Backend,
    by_namespace: Cache<i64, Arc<Mutex<IdBlock>>>,
}

impl IdAllocator {
    pub fn new(backend: Backend) -> Self {
        Self { backend, by_namespace: Cache::new(4_096) }
    }

    /// Ids that nobody else has, or will ever get.
    pub async fn take(&self, namespace: &Namespace, count: usize) -> Result<Vec<u64>> {
        let Ok(block) =
            self.by_namespace.get_or_insert_with(&namespace.id, || Ok::<_, Infallible>(Arc::default()));
        let mut block = block.lock().await;
        let mut ids = Vec::with_capacity(count);
        loop {
            let wanted = count - ids.len();
            ids.extend(block.unused.by_ref().take(wanted));
            if ids.len() == count {
                return Ok(ids);
            }
            // Every new string of the namespace waits for it.
            let reserved = self.backend.work(Class::Reserved, &namespace.name);
            reserved.run(self.renew(namespace, &mut block)).await?;
        }
    }

    async fn renew(&self, namespace: &Namespace, block: &mut IdBlock) -> Result<()> {
        let store = &self.backend.store;
        let sequences = namespace.settings.sequences;
        let position = Position::at(0);
        for attempt in 0..MAX_ATTEMPTS {
            let sequence = block.next_sequence % sequences;
            block.next_sequence = sequence + 1;
            let partition = stored::sequence(sequence);
            let held = store.get(&namespace.ids, &partition, &position).await?;
            let given = held.as_ref().map_or(Ok(0), |held| stored::decode_number(&held.value))?;
            let expected = held.map(|held| held.version);
            let raised = Some(stored::encode_number(given + 1));
            match store.compare_and_set(&namespace.ids, &partition, &position, expected, raised).await {
                Ok(Cas::Applied(_)) => {
                    let start = (given * u64::from(sequences) + u64::from(sequence)) * BLOCK;
                    // 0 is no id, which lets the API say "none".
                    block.unused = start.max(1)..start + BLOCK;
                    return Ok(());
                }
                Ok(Cas::Conflict) => {}
                Err(StoreError::Uncertain(_)) if attempt < 3 => {}
                Err(error) => return Err(error.into()),
            }
            self.backend
                .env
                .sleep(self.backend.env.jitter(std::time::Duration::from_millis(2) * attempt))
                .await;
        }
        let problem = format!("other nodes took the next block of ids {MAX_ATTEMPTS} times in a row");
        Err(Error::new(ErrorKind::Overloaded, problem))
    }
}
