//! The store that is copied from. Nothing here creates or changes anything in it.

use std::sync::Arc;

use unskew_base::{Env, Error, ErrorKind, Result, Tasks};
use unskew_catalog::{Backend, Kind, NamespaceEntry, Registers, check_name};
use unskew_store::{Location, Store, StoreError};

use crate::copy::plan::Namespace;

/// Opens a store that unskew has used. Where there is none, it creates none.
pub async fn open_existing(location: &Location, env: &Env) -> Result<Arc<dyn Store>> {
    let none = || Error::new(ErrorKind::NotFound, format!("there is no unskew store at {location}"));
    let exists = match location {
        // The embedded engine writes this file when it takes a folder.
        Location::Embedded(folder) => folder.join("version").try_exists().map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot read {location}: {error}"))
        })?,
        Location::Cql(cql) => {
            let (session, _) = unskew_store::connect_cql(cql).await?;
            session.get_cluster_state().get_keyspace(&cql.keyspace).is_some()
        }
    };
    if !exists {
        return Err(none());
    }
    let store = unskew_store::open(location, env).await?;
    match store.partitions(&Registers::table(), None, 1).await {
        Err(StoreError::MissingTable(_)) => Err(none()),
        outcome => Ok(outcome.map(|_| store)?),
    }
}

pub struct Source {
    pub(super) backend: Backend,
    writes_stopped: bool,
}

impl Source {
    /// Refuses a store that has live servers, unless the caller vouches that nothing writes to them.
    pub async fn new(store: Arc<dyn Store>, env: Env, tasks: &Tasks, writes_stopped: bool) -> Result<Self> {
        let source = Self { backend: Backend::existing(store, env, tasks).await?, writes_stopped };
        source.check_is_quiescent().await?;
        Ok(source)
    }

    /// The namespaces of these names, or with none all. Feeds come last, after the records that hold their profiles.
    pub async fn select(&self, names: &[String]) -> Result<Vec<Namespace>> {
        let mut catalogue = self.backend.catalog().list().await?;
        catalogue.retain(|entry| !entry.deleting);
        for name in names {
            check_name("namespace", name)?;
            if catalogue.iter().all(|entry| entry.name != *name) {
                return Err(Error::new(ErrorKind::NotFound, format!("the source has no namespace {name:?}")));
            }
        }
        let is_wanted =
            |entry: &&NamespaceEntry| !entry.is_part() && (names.is_empty() || names.contains(&entry.name));
        let gather = |whole| Namespace::gather(whole, &catalogue);
        let mut selected: Vec<_> = catalogue.iter().filter(is_wanted).map(gather).collect();
        selected.sort_by_key(|namespace| namespace.kind() == Kind::Feeds);
        Ok(selected)
    }

    /// The namespace of that name as it is now.
    pub(super) async fn fetch(&self, name: &str) -> Result<Namespace> {
        let found = self.select(&[name.into()]).await?.pop();
        found.ok_or_else(|| unskew_catalog::not_found(name))
    }

    pub(super) async fn check_is_quiescent(&self) -> Result<()> {
        // An embedded store is locked, so the heartbeats in it are those of a server that has ended.
        if self.writes_stopped || self.backend.store.is_exclusive() {
            return Ok(());
        }
        match unskew_cluster::live_members(&self.backend).await?.as_slice() {
            [] => Ok(()),
            live => Err(Error::new(
                ErrorKind::FailedPrecondition,
                format!(
                    "the source is being served by {}; stop its servers, or stop all writes and add --writes-stopped",
                    live.join(", ")
                ),
            )),
        }
    }
}
