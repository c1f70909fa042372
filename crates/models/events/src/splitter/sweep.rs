//! Finds the buckets that have rested for long enough to be sealed, and queues them.
//!
//! They wait in the registry and not in the queue, which every node reads every second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::{Instant, Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_2};

use crate::layout::Directory;
use crate::namespace::Namespace;
use crate::split::{Due, Queue, Reason, Split, registry};

const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Sweeping takes one part in so many of the time, at most.
const PARTS: u32 = 20;
/// In one sweep. Those that still wait from the last count too, so the queue stays short.
const MOST_QUEUED: usize = 256;
/// A cleanup that is this late has no entry in the queue.
const FORGOTTEN: Duration = Duration::from_secs(60);

pub(crate) struct Sweeper {
    backend: Backend,
    directory: Arc<Directory>,
    queue: Arc<Queue>,
    /// By the namespace's id: when its last sweep ended, and how long that took.
    swept: Mutex<BTreeMap<i64, (Instant, Duration)>>,
}

impl Sweeper {
    pub fn new(backend: Backend, directory: Arc<Directory>, queue: Arc<Queue>) -> Self {
        Self { backend, directory, queue, swept: Mutex::default() }
    }

    /// Sweeps the namespace, unless that was done lately. A node of store version 1 would read a sealed bucket as empty.
    pub async fn sweep_if_due(&self, namespace: Arc<Namespace>) -> Result<()> {
        let env = &self.backend.env;
        let settings = &namespace.settings;
        let began = env.instant();
        let pause = match settings.seal_after {
            0 => LONGEST_PAUSE,
            rest => Duration::from_micros(rest.unsigned_abs() / 8).min(LONGEST_PAUSE),
        };
        let swept = self.swept.lock().get(&namespace.id).copied();
        if !settings.has_sealed
            || self.backend.store_version() < STORE_VERSION_2
            || swept.is_some_and(|(ended, took)| began < ended + pause.max(took * PARTS))
        {
            return Ok(());
        }
        let is_backlogged = self.sweep(&namespace).await?;
        let mut swept = self.swept.lock();
        swept.retain(|_, (ended, took)| began < *ended + LONGEST_PAUSE.max(*took * PARTS));
        if !is_backlogged {
            swept.insert(namespace.id, (env.instant(), env.instant() - began));
        }
        Ok(())
    }

    /// Tells whether it stopped at the limit.
    async fn sweep(&self, namespace: &Arc<Namespace>) -> Result<bool> {
        let now = self.backend.env.now();
        let mut queued = 0;
        let mut registered = registry::Walk::new(&self.backend, namespace);
        while queued < MOST_QUEUED
            && let Some((series, start, split)) = registered.next().await?
        {
            let is_due = split.run.is_none()
                && split.failure.is_none()
                && start >= namespace.first_slice()
                && split.is_due_to_seal(&namespace.settings, now);
            if !is_due && !is_forgotten(&split, now) {
                continue;
            }
            let Some(bucket) = self.directory.find(namespace, &series, start).await? else { continue };
            match is_due {
                true => {
                    self.queue.ask(&bucket, split.published_generation(), Due::By(now), Reason::Seal).await?
                }
                false => self.queue.touch(&bucket).await?,
            }
            queued += 1;
        }
        Ok(queued == MOST_QUEUED)
    }
}

/// An import is registered before it has an entry in the queue, and may die in between.
fn is_forgotten(split: &Split, now: i64) -> bool {
    let due = split.upload().map(|upload| upload.expires).or(split.cleanup_after);
    due.is_some_and(|due| due + micros(FORGOTTEN) < now)
}
