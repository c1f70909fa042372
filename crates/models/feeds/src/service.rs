//! The interface of the crate, and the owner of its background tasks.

use std::sync::Arc;

use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, Tasks};
use unskew_catalog::{Backend, Namespaces, check_name};
use unskew_cluster::{Cluster, Coalescer};
use unskew_events::Events;
use unskew_records::Records;
use unskew_sets::Sets;

use crate::feed::Node;
use crate::stored::Work;
use crate::fan_out::delivery::Window;
use crate::{
    AccountPage, Config, Counts, Follow, Namespace, PageRequest, Post, PostKey, PostPage, Settings,
    SettingsPatch, Side, Status, TimelineCounts, limits,
};

/// The feeds of a store. Dropping it stops its work as a crash would; [`Self::shutdown`] is the gentle way.
///
/// Every change is safe to send again.
pub struct Feeds(pub(crate) Arc<Node>);

impl Drop for Feeds {
    fn drop(&mut self) {
        self.0.tasks.abort();
    }
}

impl Feeds {
    pub fn start(
        backend: Backend,
        cluster: Arc<Cluster>,
        events: Arc<Events>,
        records: Arc<Records>,
        sets: Arc<Sets>,
        config: Config,
    ) -> Self {
        let node = Arc::new(Node {
            namespaces: Namespaces::new(backend.clone()),
            states: Default::default(),
            turns: Default::default(),
            trimmer: Default::default(),
            rebuilds: Default::default(),
            counters: Default::default(),
            window: Window::new(backend.store.is_exclusive(), config.window),
            shelves: Coalescer::new(backend.env.clone(), cluster.admission().clone()),
            posts: Coalescer::new(backend.env.clone(), cluster.admission().clone()),
            tasks: Tasks::default(),
            process: if backend.store.is_exclusive() { backend.env.random() | 1 } else { 0 },
            config,
            backend,
            cluster,
            events,
            records,
            sets,
        });
        node.tasks.spawn("feed leases", node.clone().renew_forever());
        node.tasks.spawn("orphaned feed jobs", node.clone().adopt_forever());
        node.tasks.spawn("feeds namespaces", node.clone().tidy_forever());
        Self(node)
    }

    /// Lets the requests in flight end, and hands the unfinished jobs to other nodes, with their checkpoints. Call it
    /// before shutting down the services that it builds on.
    pub async fn shutdown(&self) {
        self.0.tasks.shutdown().await;
        self.0.release_journals().await;
    }

    pub fn namespaces(&self) -> &Namespaces<Namespace> {
        &self.0.namespaces
    }

    pub async fn create_namespace(&self, name: &str, settings: &SettingsPatch) -> Result<Arc<Namespace>> {
        check_name("name", name)?;
        let body = Settings::DEFAULTS.patched(settings)?.to_bytes();
        self.check_profiles(settings).await?;
        let node = self.0.clone();
        let name = name.to_owned();
        let create = async move {
            let namespace = node.namespaces.create(&name, body).await?;
            Ok(node.open(namespace).await.map_err(Error::uncertain)?.namespace)
        };
        self.0.tasks.finish(create).await
    }

    pub async fn update_namespace(&self, name: &str, patch: &SettingsPatch) -> Result<Arc<Namespace>> {
        let feed = self.0.open(self.0.namespaces.fetch(name).await?).await?;
        let patch = patch.clone();
        let before = &feed.namespace.settings;
        let after = feed.namespace.settings.patched(&patch)?;
        let needs_recount = after.lossy_after_follows < before.lossy_after_follows;
        self.check_profiles(&patch).await?;
        let update = async move {
            let change = |old: &Namespace| Ok(old.settings.patched(&patch)?.to_bytes());
            let update = feed.node.namespaces.update(&feed.namespace.name, change);
            if needs_recount { feed.with_job(Work::Recount(()), update).await } else { update.await }
        };
        self.0.tasks.finish(update).await
    }

    pub async fn delete_namespace(&self, name: &str) -> Result<()> {
        let node = self.0.clone();
        let name = name.to_owned();
        self.0.tasks.finish(async move { node.namespaces.delete_with(&name, &*node).await }).await
    }

    async fn check_profiles(&self, patch: &SettingsPatch) -> Result<()> {
        let Some(name) = patch.profiles.as_ref().filter(|name| !name.is_empty()) else { return Ok(()) };
        let found = self.0.backend.catalog().get(name).await;
        found.and_then(|entry| entry.check_kind(unskew_catalog::Kind::Records)).map_err(|error| {
            match error.kind {
                ErrorKind::NotFound | ErrorKind::FailedPrecondition => {
                    Error::invalid("feeds.profiles", error)
                }
                _ => error,
            }
        })
    }

    /// Returns once both directions show the follows. The followees' recent posts come in later.
    pub async fn follow(&self, namespace: &str, follows: Vec<Follow>) -> Result<()> {
        self.set_follows(namespace, follows, true).await
    }

    pub async fn unfollow(&self, namespace: &str, follows: Vec<Follow>) -> Result<()> {
        self.set_follows(namespace, follows, false).await
    }

    async fn set_follows(&self, namespace: &str, follows: Vec<Follow>, wanted: bool) -> Result<()> {
        Follow::check(&follows)?;
        let feed = self.0.feed(namespace).await?;
        self.0.tasks.finish(async move { feed.set_follows(follows, wanted).await }).await
    }

    /// A user's followers, or those that it follows. A `page_size` of 0 is 1,000.
    pub async fn accounts(
        &self,
        namespace: &str,
        user: &str,
        side: Side,
        page_size: usize,
        page_token: &str,
    ) -> Result<AccountPage> {
        limits::check_name("user", user)?;
        self.0.feed(namespace).await?.accounts(user, side, page_size, page_token).await
    }

    /// A page of all follows, and the token of the next, which is empty after the last.
    pub async fn export_follows(&self, namespace: &str, page_token: &str) -> Result<(Vec<Follow>, String)> {
        self.0.feed(namespace).await?.export_follows(page_token).await
    }

    pub async fn counts(&self, namespace: &str, user: &str) -> Result<Counts> {
        limits::check_name("user", user)?;
        self.0.feed(namespace).await?.counts(user).await
    }

    /// Returns once the post and its job are durable, and it shows in its author's own timeline.
    pub async fn post(&self, namespace: &str, post: Post) -> Result<()> {
        post.check()?;
        let feed = self.0.feed(namespace).await?;
        self.0.tasks.finish(async move { feed.post(post).await }).await
    }

    pub async fn delete_post(&self, namespace: &str, key: PostKey) -> Result<()> {
        key.check("")?;
        self.0.feed(namespace).await?.delete_post(key).await
    }

    /// The posts of one author. The author of `after` is not looked at.
    pub async fn posts(&self, namespace: &str, author: &str, request: PageRequest) -> Result<PostPage> {
        limits::check_name("author", author)?;
        let _reading = self.0.window.give_way();
        self.0.feed(namespace).await?.posts(author, request).await
    }

    pub async fn timeline(&self, namespace: &str, user: &str, request: PageRequest) -> Result<PostPage> {
        limits::check_name("user", user)?;
        let _reading = self.0.window.give_way();
        self.0.feed(namespace).await?.timeline(user, request).await
    }

    /// Of all feeds, on this node.
    pub fn timeline_counts(&self) -> TimelineCounts {
        self.0.counters.read()
    }

    /// The backlog of the whole cluster, that of dead nodes included.
    pub async fn status(&self, namespace: &str) -> Result<Status> {
        self.0.feed(namespace).await?.status().await
    }
}
