//! The namespaces of one kind: reading them through a cache of bounded age, creating them and changing them.
//!
//! The entry is created first, then the kind's fixed tables, and then the entry is marked as having them. Whoever meets
//! an entry without that mark finishes what another began.

use std::sync::Arc;

use bytes::Bytes;
use unskew_base::gate::{Class, Work};
use unskew_base::{Error, ErrorKind, Result, TtlCache};
use unskew_store::Table;

use crate::{Backend, Catalog, Kind, NamespaceEntry, VALIDITY, not_found};

mod deletion;

pub use deletion::Maintenance;

/// A namespace of one kind, as its entry describes it.
pub trait Definition: Sized + Send + Sync + 'static {
    const KIND: Kind;

    /// Refuses an entry of a kind that it cannot serve.
    fn parse(entry: &NamespaceEntry) -> Result<Self>;

    /// The tables that are created and dropped with it. A kind that manages its own has none.
    fn tables(&self) -> Vec<Table>;
}

pub struct Namespaces<N> {
    backend: Backend,
    catalog: Catalog,
    cache: TtlCache<String, Arc<N>>,
}

impl<N: Definition> Namespaces<N> {
    pub fn new(backend: Backend) -> Self {
        Self {
            catalog: backend.catalog(),
            cache: TtlCache::new(backend.env.clone(), 4_096, VALIDITY),
            backend,
        }
    }

    /// The namespace as it was at most [`VALIDITY`] ago. Absence is never cached.
    pub async fn get(&self, name: &str) -> Result<Arc<N>> {
        match self.peek(name) {
            Some(namespace) => Ok(namespace),
            None => Box::pin(self.cache.get(name, self.refresh(name))).await,
        }
    }

    /// A slow answer would be too old to keep, so this is reserved work. That is only for a namespace that has been found
    /// before, since callers can ask for any number of others.
    async fn refresh(&self, name: &str) -> Result<Arc<N>> {
        let reserved = self.cache.knows(name).then(|| self.backend.work(Class::Reserved, name));
        let entry = Work::run_in(reserved, self.catalog.get(name)).await;
        if entry.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            self.cache.remove(name);
        }
        self.ensure_tables(&entry?).await
    }

    /// As [`Self::get`], where that needs no read.
    pub fn peek(&self, name: &str) -> Option<Arc<N>> {
        self.cache.peek(name)
    }

    /// The namespace as it is now.
    pub async fn fetch(&self, name: &str) -> Result<Arc<N>> {
        self.ensure_tables(&self.catalog.get(name).await?).await
    }

    /// The namespaces of the kind that exist now.
    pub async fn list(&self) -> Result<Vec<Arc<N>>> {
        let entries = self.catalog.list().await?;
        let live = entries.iter().filter(|entry| entry.kind() == N::KIND && !entry.deleting);
        live.map(|entry| N::parse(entry).map(Arc::new)).collect()
    }

    /// Makes this node read every namespace again.
    pub fn forget(&self) {
        self.cache.invalidate();
    }

    pub async fn create(&self, name: &str, body: Bytes) -> Result<Arc<N>> {
        self.ensure_tables(&self.catalog.create(name, N::KIND, body).await?).await.map_err(Error::uncertain)
    }

    /// Replaces the body atomically, and returns when every node acts on it. `change` may run more than once.
    pub async fn update(&self, name: &str, mut change: impl FnMut(&N) -> Result<Bytes>) -> Result<Arc<N>> {
        let replace_body = |entry: &mut NamespaceEntry| {
            entry.body = change(&N::parse(entry)?)?;
            Ok(())
        };
        self.change_everywhere(name, replace_body).await
    }

    /// As [`Self::change`], and returns when every node acts on the change.
    pub async fn change_everywhere(
        &self,
        name: &str,
        change: impl FnMut(&mut NamespaceEntry) -> Result<()>,
    ) -> Result<Arc<N>> {
        self.catalog.settle(name).await?;
        let (namespace, ()) = self.change(name, change).await?;
        self.backend.outlast_caches(1).await;
        Ok(namespace)
    }

    /// Changes the entry atomically. `change` may run more than once. Other nodes notice within [`VALIDITY`].
    pub async fn change<T>(
        &self,
        name: &str,
        mut change: impl FnMut(&mut NamespaceEntry) -> Result<T>,
    ) -> Result<(Arc<N>, T)> {
        let checked = |entry: &mut NamespaceEntry| entry.check_kind(N::KIND).and_then(|()| change(entry));
        let changed = self.catalog.update(name, checked).await;
        self.forget();
        let (entry, output) = changed?;
        Ok((Arc::new(N::parse(&entry)?), output))
    }

    async fn ensure_tables(&self, entry: &NamespaceEntry) -> Result<Arc<N>> {
        let namespace = Arc::new(N::parse(entry)?);
        // A kind may read the namespaces of another, which is left to create their tables.
        if !entry.has_tables && entry.kind() == N::KIND && !namespace.tables().is_empty() {
            Box::pin(self.create_tables(entry, &namespace)).await?;
        }
        Ok(namespace)
    }

    async fn create_tables(&self, entry: &NamespaceEntry, namespace: &N) -> Result<()> {
        for table in namespace.tables() {
            self.backend.store.create_table(&table).await?;
        }
        let mark = |found: &mut NamespaceEntry| {
            found.has_tables = true;
            if found.id == entry.id { Ok(()) } else { Err(not_found(&entry.name)) }
        };
        let marked = self.catalog.update(&entry.name, mark).await;
        // Whoever deleted it meanwhile may have dropped the tables before they existed.
        if marked.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            self.drop_tables(namespace).await?;
        }
        marked.map(drop)
    }

    async fn drop_tables(&self, namespace: &N) -> Result<()> {
        for table in namespace.tables() {
            self.backend.store.drop_table(&table).await?;
        }
        Ok(())
    }
}
