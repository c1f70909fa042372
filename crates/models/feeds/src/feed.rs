//! One feed on one node: its parts put together, and the changes that take several of them.
//!
//! The parts are made for one state of the settings, and made again when those change. What must outlast that is in
//! [`NodeResources`] if all feeds share it, and otherwise in [`FeedState`].

use std::sync::Arc;

use futures::future::BoxFuture;
use unskew_base::{Error, Result};

use crate::fan_out::{Deliverer, FanOut, Window};
use crate::follows::Follows;
use crate::graph::Graph;
use crate::jobs::{ActiveJob, DeliveryCounters, JobPermit, Jobs, Scheduler, Worker};
use crate::lossy::{Lossy, SamplerCache};
use crate::namespace::Namespace;
use crate::posts::Posts;
use crate::read::{Hydrator, Reader, Refresher};
use crate::rebuild::Rebuilder;
use crate::resources::NodeResources;
use crate::stored::{FanOutJob, FollowChange, Timeline, Work};
use crate::timelines::Timelines;
use crate::trim::Trimmer;
use crate::types::{Follow, Post, PostKey};

/// What a node holds for one feed, whatever its settings.
#[derive(Clone)]
struct FeedState {
    graph: Arc<Graph>,
    jobs: Arc<Jobs>,
    sampler: Arc<SamplerCache>,
    deliveries: Arc<DeliveryCounters>,
    window: Arc<Window>,
}

pub(crate) struct Feed {
    pub namespace: Arc<Namespace>,
    pub posts: Arc<Posts>,
    pub reader: Reader,
    follows: Follows,
    fan_out: FanOut,
    lossy: Arc<Lossy>,
    state: FeedState,
    node: Arc<NodeResources>,
}

impl Feed {
    /// `follows` is the feed's sets namespace.
    pub fn open(
        node: Arc<NodeResources>,
        namespace: Arc<Namespace>,
        follows: Arc<unskew_sets::Namespace>,
    ) -> Arc<Self> {
        let deliveries = Arc::<DeliveryCounters>::default();
        let scheduler = Arc::new(Scheduler::new(node.tasks.clone(), node.config.backlog_bytes));
        let window = Window::new(node.backend.store.is_exclusive(), node.config.window, node.readers.clone());
        let jobs = Jobs::new(node.backend.clone(), &namespace, scheduler, deliveries.clone());
        let graph = Arc::new(Graph::new(node.sets.clone(), follows));
        let state = FeedState {
            graph,
            jobs: Arc::new(jobs),
            sampler: Arc::default(),
            deliveries,
            window: Arc::new(window),
        };
        Self::assemble(node, state, namespace)
    }

    /// The same feed, with the settings of `namespace`.
    pub fn with_settings(self: &Arc<Self>, namespace: Arc<Namespace>) -> Arc<Self> {
        if namespace.settings == self.namespace.settings {
            return self.clone();
        }
        Self::assemble(self.node.clone(), self.state.clone(), namespace)
    }

    fn assemble(node: Arc<NodeResources>, state: FeedState, namespace: Arc<Namespace>) -> Arc<Self> {
        let parts = BaseParts::new(&node, &state, &namespace);
        let reader = parts.reader(&node);
        let fan_out = parts.fan_out(&node, &state);
        let BaseParts { graph, posts, lossy, .. } = parts;
        let follows = Follows { graph, lossy: lossy.clone(), stamper: node.backend.stamper.clone() };
        Arc::new(Self { namespace, posts, reader, follows, fan_out, lossy, state, node })
    }

    pub fn graph(&self) -> &Graph {
        &self.state.graph
    }

    pub fn jobs(&self) -> &Jobs {
        &self.state.jobs
    }

    pub async fn post(self: Arc<Self>, post: Post) -> Result<()> {
        let batch = self.posts.encode(&post)?;
        let account = self.graph().intern(&post.key.author).await?;
        let reference = post.key.reference(account);
        let change = async {
            self.posts.write(batch).await?;
            self.fan_out
                .deliverer
                .deliver_one(Timeline::Home(account), reference)
                .await
                .map_err(Error::uncertain)
        };
        let PostKey { time, author, id } = post.key;
        self.with_job(Work::FanOut(FanOutJob { account, author, time, id, checkpoint: 0 }), change).await
    }

    pub async fn set_follows(self: Arc<Self>, follows: Vec<Follow>, wanted: bool) -> Result<()> {
        let (edges, names) = self.graph().identify(follows, wanted).await?;
        if edges.is_empty() {
            return Ok(());
        }
        let (followers, followees) = edges.keys().map(|edge| (edge.follower, edge.followee)).unzip();
        let change = async { self.follows.change(edges, &names).await.map_err(Error::uncertain) };
        self.with_job(Work::Follows(FollowChange { followers, followees }), change).await
    }

    /// Makes a change, and sees to it that `work` is done afterwards, whatever becomes of the change or of this node.
    pub async fn with_job<T>(
        self: &Arc<Self>,
        work: Work,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let job = self.jobs().record(work).await?;
        let outcome = change.await;
        self.jobs().start(job, outcome.as_ref().err().map(|error| error.kind), self.clone()).await?;
        outcome
    }

    async fn run(&self, work: Work, job: &mut ActiveJob, permit: JobPermit<'_>) -> Result<()> {
        let size = match &work {
            Work::FanOut(post) => self.fan_out.plan(post, job.needs_repair).await?,
            Work::Follows(change) => {
                change.followers.len() as u64 * u64::from(self.namespace.settings.backfill_posts)
            }
            Work::Recount(()) => u64::MAX,
        };
        let _permit = permit.for_size(size).await;
        match work {
            _ if size == 0 => Ok(()),
            Work::FanOut(post) => self.fan_out.run(post, job).await,
            Work::Follows(change) if job.needs_repair => {
                self.fan_out.backfill(self.follows.repair(&change).await?).await
            }
            Work::Follows(change) => self.fan_out.backfill(self.follows.existing(&change).await?).await,
            Work::Recount(()) => self.lossy.recount().await,
        }
    }
}

impl Worker for Feed {
    /// Each attempt goes by the settings of its own moment.
    fn attempt<'a>(
        self: Arc<Self>,
        job: &'a mut ActiveJob,
        permit: JobPermit<'a>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let namespace = self.node.namespaces.get(&self.namespace.name).await?;
            match job.work().filter(|_| namespace.id == self.namespace.id) {
                Some(work) => self.with_settings(namespace).run(work, job, permit).await,
                None => Ok(()),
            }
        })
    }
}

/// The parts that the others are built on.
struct BaseParts {
    graph: Arc<Graph>,
    posts: Arc<Posts>,
    timelines: Arc<Timelines>,
    lossy: Arc<Lossy>,
}

impl BaseParts {
    fn new(node: &NodeResources, state: &FeedState, namespace: &Arc<Namespace>) -> Self {
        let env = &node.backend.env;
        let graph = state.graph.clone();
        let posts = Posts::new(env.clone(), node.events.clone(), namespace.clone(), node.post_reads.clone());
        let timelines =
            Arc::new(Timelines::new(node.backend.clone(), namespace.clone(), node.timeline_reads.clone()));
        let lossy = Lossy::new(env.clone(), graph.clone(), timelines.clone(), state.sampler.clone());
        Self { graph, posts: Arc::new(posts), timelines, lossy: Arc::new(lossy) }
    }

    fn fan_out(&self, node: &NodeResources, state: &FeedState) -> FanOut {
        let trimmer = Trimmer {
            env: node.backend.env.clone(),
            graph: self.graph.clone(),
            timelines: self.timelines.clone(),
            lossy: self.lossy.clone(),
            schedule: node.trims.clone(),
        };
        let deliverer = Deliverer {
            env: node.backend.env.clone(),
            timelines: self.timelines.clone(),
            lossy: self.lossy.clone(),
            trimmer,
            window: state.window.clone(),
            counters: state.deliveries.clone(),
        };
        let merge_after_followers = self.timelines.namespace().settings.merge_after_followers.into();
        FanOut { graph: self.graph.clone(), posts: self.posts.clone(), deliverer, merge_after_followers }
    }

    fn reader(&self, node: &NodeResources) -> Reader {
        let rebuilder = Rebuilder {
            backend: node.backend.clone(),
            graph: self.graph.clone(),
            posts: self.posts.clone(),
            timelines: self.timelines.clone(),
            lossy: self.lossy.clone(),
            pool: node.rebuilds.clone(),
        };
        let refresher = Refresher {
            backend: node.backend.clone(),
            timelines: self.timelines.clone(),
            process: node.process,
        };
        let profiles = self.timelines.namespace().settings.profiles.clone();
        Reader {
            env: node.backend.env.clone(),
            graph: self.graph.clone(),
            timelines: self.timelines.clone(),
            lossy: self.lossy.clone(),
            hydrator: Hydrator {
                gate: node.backend.store.gate().clone(),
                posts: self.posts.clone(),
                records: node.records.clone(),
                profiles,
            },
            rebuilder: Arc::new(rebuilder),
            refresher,
            counters: node.refreshes.clone(),
        }
    }
}
