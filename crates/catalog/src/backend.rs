//! What every kind of namespace is built on.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Env, Result, Tasks};
use unskew_store::{Query, Scan, Stamper, Store};

use crate::{Catalog, Registers, VALIDITY};

/// The store, and the means to use it.
#[derive(Clone)]
pub struct Backend {
    pub env: Env,
    pub store: Arc<dyn Store>,
    pub stamper: Arc<Stamper>,
    pub registers: Registers,
}

impl Backend {
    /// The guard of the clock runs in a task of `tasks`.
    pub async fn open(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> Result<Self> {
        let registers = Registers::open(store.clone(), env.clone()).await?;
        let stamper = Stamper::start(store.clone(), env.clone(), tasks).await?;
        Ok(Self { env, store, stamper, registers })
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.registers.clone(), self.env.clone())
    }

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
