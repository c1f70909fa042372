//! The life of the namespaces of a kind that has a fixed set of tables.
//!
//! The entry is created first, then the tables, and then the entry is marked as furnished. Whoever meets an entry
//! that is not, or one that has long been marked as being deleted, finishes what another began.

use std::sync::Arc;

use bytes::Bytes;
use unskew_base::{Error, ErrorKind, Result, TtlCache};
use unskew_store::Table;

use crate::{Backend, Catalog, Kind, NamespaceEntry, VALIDITY, not_found};

/// A namespace of one kind, as its entry describes it.
pub trait Definition: Sized + Send + Sync + 'static {
    const KIND: Kind;

    /// Refuses an entry of a kind that it cannot serve.
    fn parse(entry: &NamespaceEntry) -> Result<Self>;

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
            None => Box::pin(self.cache.get(name, self.fetch(name))).await,
        }
    }

    /// As [`Self::get`], where that needs no read.
    pub fn peek(&self, name: &str) -> Option<Arc<N>> {
        self.cache.peek(name)
    }

    /// The namespace as it is now.
    pub async fn fetch(&self, name: &str) -> Result<Arc<N>> {
        self.furnish(&self.catalog.get(name).await?).await
    }

    pub async fn create(&self, name: &str, body: Bytes) -> Result<Arc<N>> {
        self.furnish(&self.catalog.create(name, N::KIND, body).await?).await.map_err(Error::uncertain)
    }

    /// Replaces the body atomically, and returns when every node acts on it. `change` may run more than once.
    pub async fn update(&self, name: &str, mut change: impl FnMut(&N) -> Result<Bytes>) -> Result<Arc<N>> {
        let update = |entry: &mut NamespaceEntry| {
            entry.check_kind(N::KIND)?;
            entry.body = change(&N::parse(entry)?)?;
            Ok(())
        };
        self.catalog.settle(name).await?;
        let changed = self.catalog.update(name, update).await;
        self.forget();
        let namespace = N::parse(&changed?.0)?;
        self.backend.outlast_caches(1).await;
        Ok(Arc::new(namespace))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let entry = self.catalog.mark_deleting(name).await;
        self.forget();
        self.finish_deleting(&entry?).await.map_err(Error::uncertain)
    }

    /// Makes this node read every namespace again.
    pub fn forget(&self) {
        self.cache.invalidate();
    }

    /// The namespaces of the kind that exist now.
    pub async fn list(&self) -> Result<Vec<Arc<N>>> {
        let entries = self.catalog.list().await?;
        let live = entries.iter().filter(|entry| entry.kind() == N::KIND && !entry.deleting);
        live.map(|entry| N::parse(entry).map(Arc::new)).collect()
    }

    /// Finishes the deletions that their nodes did not.
    pub async fn tidy_forever(&self) {
        self.catalog
            .tidy_forever(N::KIND, 1, |entry| async move { self.finish_deleting(&entry).await })
            .await;
    }

    async fn furnish(&self, entry: &NamespaceEntry) -> Result<Arc<N>> {
        let namespace = Arc::new(N::parse(entry)?);
        // A kind may read the namespaces of another, which is left to furnish them.
        if entry.has_tables || entry.kind() != N::KIND {
            return Ok(namespace);
        }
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
            self.drop_tables(&namespace).await?;
        }
        marked.map(|_| namespace)
    }

    async fn finish_deleting(&self, entry: &NamespaceEntry) -> Result<()> {
        entry.check_kind(N::KIND)?;
        self.backend.outlast_caches(2).await;
        self.drop_tables(&N::parse(entry)?).await?;
        self.catalog.remove(entry).await
    }

    async fn drop_tables(&self, namespace: &N) -> Result<()> {
        for table in namespace.tables() {
            self.backend.store.drop_table(&table).await?;
        }
        Ok(())
    }
}
