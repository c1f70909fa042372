//! What all feeds of a node share: the services below, and what is counted for them all.

use std::sync::Arc;

use unskew_base::Tasks;
use unskew_catalog::{Backend, Namespaces};
use unskew_cluster::Coalescer;
use unskew_events::Events;
use unskew_records::Records;
use unskew_sets::Sets;
use unskew_store::Page;

use crate::fan_out::Readers;
use crate::namespace::Namespace;
use crate::posts::PostReads;
use crate::read::RefreshCounters;
use crate::rebuild::RebuildPool;
use crate::timelines::QueryKey;
use crate::trim::TrimSchedule;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// One feed's deliveries in flight on CQL.
    pub window: u32,
    /// The memory that one feed's unfinished jobs may take on this node. Past it, changes are refused.
    pub backlog_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { window: 256, backlog_bytes: 256 << 20 }
    }
}

/// The parts of a feed are handed pieces of it, never the whole.
pub(crate) struct NodeResources {
    pub backend: Backend,
    pub namespaces: Namespaces<Namespace>,
    pub events: Arc<Events>,
    pub sets: Arc<Sets>,
    pub tasks: Arc<Tasks>,
    pub config: Config,
    pub readers: Arc<Readers>,
    pub rebuilds: Arc<RebuildPool>,
    pub refreshes: Arc<RefreshCounters>,
    pub records: Arc<Records>,
    pub trims: Arc<TrimSchedule>,
    pub timeline_reads: Arc<Coalescer<QueryKey, Page>>,
    pub post_reads: Arc<PostReads>,
    /// Tells this process from others that open the same embedded store. 0 on a shared one.
    pub process: u64,
}

impl NodeResources {
    pub fn new(
        backend: Backend,
        events: Arc<Events>,
        records: Arc<Records>,
        sets: Arc<Sets>,
        config: Config,
    ) -> Self {
        let tasks = Arc::new(Tasks::default());
        let is_embedded = backend.store.is_exclusive();
        Self {
            namespaces: Namespaces::new(backend.clone()),
            config,
            readers: Arc::default(),
            rebuilds: Arc::new(RebuildPool::new(tasks.clone())),
            refreshes: Arc::default(),
            trims: Arc::default(),
            timeline_reads: Arc::new(Coalescer::new(backend.env.clone())),
            post_reads: Arc::new(Coalescer::new(backend.env.clone())),
            process: if is_embedded { backend.env.random() | 1 } else { 0 },
            backend,
            events,
            records,
            sets,
            tasks,
        }
    }
}
