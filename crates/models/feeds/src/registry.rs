//! The feeds that a node has open. A feed is three namespaces, and any node finishes making or removing them.
//!
//! The feed's own entry comes first and goes last. Whoever opens a feed creates the parts that it lacks, and an entry
//! that has long been marked as being deleted is taken over.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Backend, Kind, Maintenance, Namespaces, not_found};

use crate::feed::Feed;
use crate::namespace::Namespace;
use crate::resources::NodeResources;
use crate::support::ignoring;

pub(crate) struct Registry {
    node: Arc<NodeResources>,
    /// By the namespace's id.
    open: Mutex<HashMap<i64, Arc<Feed>>>,
}

impl Registry {
    pub fn new(node: Arc<NodeResources>) -> Self {
        Self { node, open: Mutex::default() }
    }

    pub fn backend(&self) -> &Backend {
        &self.node.backend
    }

    pub fn namespaces(&self) -> &Namespaces<Namespace> {
        &self.node.namespaces
    }

    pub async fn feed(&self, name: &str) -> Result<Arc<Feed>> {
        self.open(self.namespaces().get(name).await?).await
    }

    pub async fn open(&self, namespace: Arc<Namespace>) -> Result<Arc<Feed>> {
        if let Some(feed) = self.open.lock().get_mut(&namespace.id) {
            return Ok(update(feed, namespace));
        }
        let follows = Box::pin(self.make_parts(&namespace)).await.map_err(Error::not_applied)?;
        let new = || Feed::open(self.node.clone(), namespace.clone(), follows);
        Ok(update(self.open.lock().entry(namespace.id).or_insert_with(new), namespace.clone()))
    }

    pub fn open_feeds(&self) -> Vec<Arc<Feed>> {
        self.open.lock().values().cloned().collect()
    }

    /// Forgets a feed that is gone, and stops its jobs.
    pub fn close(&self, id: i64) {
        let feed = self.open.lock().remove(&id);
        if let Some(feed) = feed {
            feed.jobs().close();
        }
    }

    async fn make_parts(&self, namespace: &Namespace) -> Result<Arc<unskew_sets::Namespace>> {
        let NodeResources { backend, events, sets, .. } = &*self.node;
        let follows = sets.create_namespace(&namespace.follows, Default::default()).await;
        let follows = ignoring(ErrorKind::AlreadyExists, follows);
        let posts = events.create_namespace(&namespace.posts, Default::default()).await;
        let posts = ignoring(ErrorKind::AlreadyExists, posts);
        // Whoever deleted the feed meanwhile may have looked for its parts before they existed.
        match ignoring(ErrorKind::NotFound, backend.catalog().get(&namespace.name).await)? {
            Some(entry) if entry.id == namespace.id => follows.and(posts)?,
            Some(entry) if entry.kind() == Kind::Feeds => return Err(not_found(&namespace.name)),
            _ => return self.remove_parts(namespace).await.and(Err(not_found(&namespace.name))),
        };
        sets.namespaces().fetch(&namespace.follows).await
    }

    async fn remove_parts(&self, namespace: &Namespace) -> Result<()> {
        let (follows, posts) = tokio::join!(
            self.node.sets.delete_namespace(&namespace.follows),
            self.node.events.delete_namespace(&namespace.posts)
        );
        ignoring(ErrorKind::NotFound, follows).and(ignoring(ErrorKind::NotFound, posts).map(drop))
    }
}

fn update(feed: &mut Arc<Feed>, namespace: Arc<Namespace>) -> Arc<Feed> {
    *feed = feed.with_settings(namespace);
    feed.clone()
}

impl Maintenance<Namespace> for Registry {
    const PATIENT_ROUNDS: u32 = 3;
    /// The deletions of its parts wait for the requests.
    const GRACE_PERIODS: u32 = 1;

    fn stop(&self, namespace: &Namespace) {
        self.close(namespace.id);
    }

    async fn remove_data(&self, namespace: &Namespace) -> Result<()> {
        // The parts go by name, and another node may have finished, and the name be in use again.
        if self.node.backend.catalog().list().await?.iter().all(|found| found.id != namespace.id) {
            return Ok(());
        }
        self.remove_parts(namespace).await
    }
}
