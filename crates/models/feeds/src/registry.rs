//! A feed is three namespaces, and any node finishes making or removing them.
//!
//! The feed's own entry comes first and goes last. Whoever opens a feed creates the parts that it lacks, and an entry
//! that has long been marked as being deleted is taken over.

use std::sync::Arc;

use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Kind, Maintenance, not_found};

use crate::Namespace;
use crate::feed::{Feed, Node, State};

/// `None` for an error of the kind that is expected.
pub(crate) fn unless<T>(kind: ErrorKind, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == kind => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Node {
    pub async fn feed(self: &Arc<Self>, name: &str) -> Result<Feed> {
        self.open(self.namespaces.get(name).await?).await
    }

    pub async fn open(self: &Arc<Self>, namespace: Arc<Namespace>) -> Result<Feed> {
        let known = self.states.lock().get(&namespace.id).cloned();
        let state = match known {
            Some(state) => state,
            None => {
                let state =
                    State::new(Box::pin(self.make_parts(&namespace)).await.map_err(Error::not_applied)?);
                self.states.lock().entry(namespace.id).or_insert(Arc::new(state)).clone()
            }
        };
        Ok(Feed { node: self.clone(), namespace, state })
    }

    async fn make_parts(&self, namespace: &Namespace) -> Result<Arc<unskew_sets::Namespace>> {
        let follows = self.sets.create_namespace(&namespace.follows, Default::default()).await;
        let follows = unless(ErrorKind::AlreadyExists, follows);
        let posts = self.events.create_namespace(&namespace.posts, Default::default()).await;
        let posts = unless(ErrorKind::AlreadyExists, posts);
        // Whoever deleted the feed meanwhile may have looked for its parts before they existed.
        match unless(ErrorKind::NotFound, self.backend.catalog().get(&namespace.name).await)? {
            Some(entry) if entry.id == namespace.id => follows.and(posts)?,
            Some(entry) if entry.kind() == Kind::Feeds => return Err(not_found(&namespace.name)),
            _ => return self.remove_parts(namespace).await.and(Err(not_found(&namespace.name))),
        };
        self.sets.namespaces().fetch(&namespace.follows).await
    }

    async fn remove_parts(&self, namespace: &Namespace) -> Result<()> {
        let (follows, posts) = tokio::join!(
            self.sets.delete_namespace(&namespace.follows),
            self.events.delete_namespace(&namespace.posts)
        );
        unless(ErrorKind::NotFound, follows).and(unless(ErrorKind::NotFound, posts).map(drop))
    }

    /// Forgets a feed that is gone, and stops its jobs.
    pub fn close(&self, id: i64) {
        let state = self.states.lock().remove(&id);
        if let Some(journal) = state.and_then(|state| state.journal.lock().take()) {
            journal.closed.cancel();
        }
    }

    pub async fn tidy_forever(self: Arc<Self>) {
        self.namespaces.maintain_forever(&*self).await;
    }
}

impl Maintenance<Namespace> for Node {
    const PATIENT_ROUNDS: u32 = 3;
    /// The deletions of its parts wait for the requests.
    const GRACE_PERIODS: u32 = 1;

    fn stop(&self, namespace: &Namespace) {
        self.close(namespace.id);
    }

    async fn remove_data(&self, namespace: &Namespace) -> Result<()> {
        // The parts go by name, and another node may have finished, and the name be in use again.
        if self.backend.catalog().list().await?.iter().all(|found| found.id != namespace.id) {
            return Ok(());
        }
        self.remove_parts(namespace).await
    }
}
