//! The rebuilds that run on a node: each is shared by all who want it, and once begun runs to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use unskew_base::{Error, Result, Tasks};

use crate::stored::Timeline;

/// A timeline, with the id of its namespace.
type Key = (i64, Timeline);

pub(crate) struct RebuildPool {
    /// Each token is cancelled when its rebuild ends.
    running: Mutex<HashMap<Key, CancellationToken>>,
    tasks: Arc<Tasks>,
    succeeded: AtomicU64,
    failed: AtomicU64,
}

/// Keeps a rebuild among those that run, until it is dropped.
struct Registration {
    pool: Arc<RebuildPool>,
    key: Key,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let ended = self.pool.running.lock().remove(&self.key);
        ended.iter().for_each(CancellationToken::cancel);
    }
}

impl RebuildPool {
    pub fn new(tasks: Arc<Tasks>) -> Self {
        Self { running: Mutex::default(), tasks, succeeded: 0.into(), failed: 0.into() }
    }

    pub fn succeeded(&self) -> u64 {
        self.succeeded.load(Ordering::Relaxed)
    }

    pub fn failed(&self) -> u64 {
        self.failed.load(Ordering::Relaxed)
    }

    pub(super) fn running_in(&self, namespace_id: i64) -> usize {
        self.running.lock().keys().filter(|(id, _)| *id == namespace_id).count()
    }

    /// Returns `false` if it has waited for another rebuild of the same timeline instead.
    pub(super) async fn run(
        self: &Arc<Self>,
        key: Key,
        rebuild: BoxFuture<'static, Result<()>>,
    ) -> Result<bool> {
        let registration = match self.register(key) {
            Ok(registration) => registration,
            Err(other) => {
                other.cancelled().await;
                return Ok(false);
            }
        };
        let work = async move {
            let pool = &registration.pool;
            let outcome = rebuild.await;
            let counter = if outcome.is_ok() { &pool.succeeded } else { &pool.failed };
            counter.fetch_add(1, Ordering::Relaxed);
            drop(registration);
            outcome
        };
        // The caller is a read, and may be repeated whatever became of this.
        self.tasks.finish(work).await.map(|()| true).map_err(Error::not_applied)
    }

    fn register(self: &Arc<Self>, key: Key) -> Result<Registration, CancellationToken> {
        let mut running = self.running.lock();
        if let Some(other) = running.get(&key) {
            return Err(other.clone());
        }
        running.insert(key, CancellationToken::new());
        Ok(Registration { pool: self.clone(), key })
    }
}
