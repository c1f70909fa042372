//! What the parts of one process share.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Env, Result, Tasks};
use unskew_catalog::{Registers, VALIDITY};
use unskew_store::{Query, Scan, Stamper, Store};

use crate::layout::{Directory, Slices};
use crate::namespace::Namespaces;
use crate::read::Admission;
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

/// A step of the splitting protocol. The simulation leaves each out in turn, to show that it would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Safeguard {
    Wait,
    SecondLook,
    RepeatedLook,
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

/// The store, and the means to use it.
#[derive(Clone)]
pub(crate) struct Backend {
    pub env: Env,
    pub store: Arc<dyn Store>,
    pub stamper: Arc<Stamper>,
    pub registers: Registers,
}

impl Backend {
    pub fn scan(&self, query: Query) -> Scan {
        Scan::new(self.store.clone(), query)
    }

    /// Waits `periods` times as long as another process may trust an old register. With no other, it does not.
    pub async fn outlast_caches(&self, periods: u32) {
        if !self.store.is_exclusive() {
            self.env.sleep(VALIDITY * periods).await;
        }
    }

    /// A wait that doubles with each failure, from `first` up to `longest`.
    pub fn back_off(&self, first: Duration, failures: u32, longest: Duration) -> Duration {
        self.env.jitter(first.saturating_mul(1 << failures.min(20)).min(longest))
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
    pub buffer: Buffer,
    pub sizing: Sizing,
}

impl Node {
    pub async fn open(store: Arc<dyn Store>, env: Env, config: Config, tasks: &Tasks) -> Result<Self> {
        let registers = Registers::open(store.clone(), env.clone()).await?;
        let stamper = Stamper::start(store.clone(), env.clone(), tasks).await?;
        let backend = Backend { env, store, stamper, registers };
        Ok(Self {
            namespaces: Namespaces::new(backend.clone()),
            slices: Slices::new(backend.clone()),
            directory: Directory::new(backend.clone()),
            splits: Splits::open(backend.clone(), &config).await?,
            admission: Admission::default(),
            sizing: Sizing::default(),
            buffer: Buffer::new(backend.clone(), config.queue_bytes),
            backend,
            config,
        })
    }

    pub fn env(&self) -> &Env {
        &self.backend.env
    }
}
