//! What the parts of one process share.

use unskew_base::{ConcurrencyLimiter, Env, Result};
pub(crate) use unskew_catalog::Backend;

use crate::admission::Admission;
use crate::layout::{Directory, Slices};
use crate::namespace::Namespaces;
use crate::recovered::Recovered;
use crate::sizing::Sizing;
use crate::split::Splits;
use crate::write::Buffer;

#[derive(Clone, Debug)]
pub struct Config {
    pub block_cache_bytes: u64,
    /// The share of the time for which the splitter may keep the store busy. 1 is no throttle.
    pub split_duty: f64,
    /// A range ends with the row that reaches this size.
    pub block_bytes: usize,
    /// The most ranges in a section of a manifest, which is the unit of a checkpoint.
    pub section_ranges: usize,
    /// The size of the buffer of queued writes.
    pub queue_bytes: usize,
    #[cfg(test)]
    pub(crate) omit: Option<Safeguard>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            block_cache_bytes: 128 << 20,
            split_duty: 0.55,
            block_bytes: 256 << 10,
            section_ranges: 128,
            queue_bytes: 64 << 20,
            #[cfg(test)]
            omit: None,
        }
    }
}

/// A step of a protocol. The simulation leaves each out in turn, to show that it would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Safeguard {
    Wait,
    SecondLook,
    RepeatedLook,
    Traces,
}

impl Config {
    #[cfg(test)]
    pub(crate) fn keeps(&self, safeguard: Safeguard) -> bool {
        self.omit != Some(safeguard)
    }

    #[cfg(not(test))]
    pub(crate) fn keeps(&self, _: Safeguard) -> bool {
        true
    }
}

pub(crate) struct Node {
    pub config: Config,
    pub backend: Backend,
    pub namespaces: Namespaces,
    pub slices: Slices,
    pub directory: Directory,
    pub splits: Splits,
    pub admission: Admission,
    /// Of the writes and deletes that go straight to the store.
    pub changes: ConcurrencyLimiter,
    pub buffer: Buffer,
    pub sizing: Sizing,
    pub recovered: Recovered,
}

impl Node {
    pub async fn open(backend: Backend, config: Config) -> Result<Self> {
        Ok(Self {
            namespaces: Namespaces::new(backend.clone()),
            slices: Slices::new(backend.clone()),
            directory: Directory::new(backend.clone()),
            splits: Splits::open(backend.clone(), &config).await?,
            admission: Admission::default(),
            changes: ConcurrencyLimiter::new("changes of events"),
            sizing: Sizing::default(),
            recovered: Recovered::new(backend.env.clone()),
            buffer: Buffer::new(backend.clone(), config.queue_bytes),
            backend,
            config,
        })
    }

    pub fn env(&self) -> &Env {
        &self.backend.env
    }
}
