//! What every kind of namespace is built on.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use unskew_base::gate::{Class, Flow, Work};
use unskew_base::{Backoff, Env, Result, Tasks};
use unskew_store::{Query, Scan, Stamper, Store};

use crate::version::{self, Versions};
use crate::{Catalog, Horizon, Registers};

/// The store, and the means to use it.
#[derive(Clone)]
pub struct Backend {
    pub env: Env,
    pub store: Arc<dyn Store>,
    pub stamper: Arc<Stamper>,
    pub horizon: Arc<Horizon>,
    pub registers: Registers,
    pub(crate) versions: Arc<Versions>,
}

impl Backend {
    /// What watches the clocks runs in tasks of `tasks`.
    pub fn open(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let is_new = version::is_new(&*store, &env).await?;
            store.create_table(&Registers::table()).await?;
            let backend = Self::assemble(store, env, tasks).await?;
            backend.open_version(is_new).await?;
            backend.horizon.start(tasks).await;
            Ok(backend)
        })
    }

    /// Opens a store to read it. It creates nothing, and leaves the store's version as it is.
    pub async fn existing(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> Result<Self> {
        let backend = Self::assemble(store, env, tasks).await?;
        backend.observe_version().await?;
        Ok(backend)
    }

    async fn assemble(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> Result<Self> {
        let registers = Registers::existing(store.clone(), env.clone());
        let stamper = Stamper::start(store.clone(), env.clone(), tasks).await?;
        let horizon = Horizon::load(&*store, registers.clone(), stamper.clone(), env.clone()).await?;
        Ok(Self { env, store, stamper, horizon, registers, versions: Arc::default() })
    }

    pub fn catalog(&self) -> Catalog {
        Catalog { versions: self.versions.clone(), ..Catalog::new(self.registers.clone(), self.env.clone()) }
    }

    /// For a job on a whole namespace, or with an empty name on none.
    pub fn work(&self, class: Class, namespace: &str) -> Work {
        self.store.gate().work(Flow { class, namespace, key: 0 })
    }

    pub fn scan(&self, query: Query) -> Scan {
        Scan::new(self.store.clone(), query)
    }

    /// Waits `periods` times as long as another process may trust an old register. With no other, it does not.
    pub async fn outlast_caches(&self, periods: u32) {
        self.registers.outlast_caches(periods).await;
    }

    /// A wait that doubles with each failure, from `first` up to `longest`.
    pub fn back_off(&self, first: Duration, failures: u32, longest: Duration) -> Duration {
        Backoff::starting_at(first).up_to(longest).pause_after(&self.env, failures)
    }
}
