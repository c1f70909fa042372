//! What the parts of one process share, and what it holds for each feed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use unskew_base::{Result, Tasks};
use unskew_catalog::{Backend, Namespaces};
use unskew_cluster::{Cluster, Coalescer};
use unskew_events::Events;
use unskew_records::Records;
use unskew_sets::Sets;
use unskew_store::{Page, Partition, Position, Row, Stamp};

use crate::jobs::Turns;
use crate::jobs::journal::Journal;
use crate::lossy::Shares;
use crate::read::merge::ShelfRead;
use crate::rebuild::Rebuilds;
use crate::jobs::status::Counters;
use crate::trim::Trimmer;
use crate::fan_out::delivery::Window;
use crate::{Namespace, Post};

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The deliveries in flight on CQL.
    pub window: u32,
    /// The memory that one feed's unfinished jobs may take on this node. Past it, changes are refused.
    pub backlog_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { window: 256, backlog_bytes: 256 << 20 }
    }
}

pub(crate) struct Node {
    pub config: Config,
    /// Tells this process from others that open the same embedded store. 0 on a shared one.
    pub process: u64,
    pub backend: Backend,
    pub cluster: Arc<Cluster>,
    pub events: Arc<Events>,
    pub records: Arc<Records>,
    pub sets: Arc<Sets>,
    pub namespaces: Namespaces<Namespace>,
    /// By the namespace's id.
    pub states: Mutex<HashMap<i64, Arc<State>>>,
    pub turns: Turns,
    pub window: Window,
    pub trimmer: Trimmer,
    pub rebuilds: Rebuilds,
    pub counters: Counters,
    pub shelves: Coalescer<ShelfRead, Page>,
    pub posts: Coalescer<(i64, Position), Option<Post>>,
    pub tasks: Tasks,
}

/// What a node holds for one feed.
pub(crate) struct State {
    pub graph: Arc<unskew_sets::Namespace>,
    pub journal: Mutex<Option<Arc<Journal>>>,
    /// Held while a journal is being opened.
    pub opening: tokio::sync::Mutex<()>,
    pub shares: tokio::sync::Mutex<Option<Shares>>,
    pub tally: Arc<Tally>,
}

/// Deliveries to followers.
#[derive(Default)]
pub(crate) struct Tally {
    pub written: AtomicU64,
    pub skipped: AtomicU64,
}

impl State {
    pub fn new(graph: Arc<unskew_sets::Namespace>) -> Self {
        let (journal, opening, shares, tally) = Default::default();
        Self { graph, journal, opening, shares, tally }
    }
}

/// A feed on a node, with the settings of one moment.
#[derive(Clone)]
pub(crate) struct Feed {
    pub node: Arc<Node>,
    pub namespace: Arc<Namespace>,
    pub state: Arc<State>,
}

impl Feed {
    pub fn stamp(&self) -> Result<Stamp> {
        self.node.backend.stamper.stamp()
    }

    /// Writes to the table of timelines.
    pub async fn write(&self, stamp: Stamp, rows: Vec<(Partition, Vec<Row>)>) -> Result<()> {
        if rows.iter().all(|(_, rows)| rows.is_empty()) {
            return Ok(());
        }
        Ok(self.node.backend.store.write(&self.namespace.timelines, stamp, rows).await?)
    }
}

/// The outputs in order, with `at_once` of the futures running.
pub(crate) async fn gather<T>(
    futures: Vec<impl Future<Output = Result<T>>>,
    at_once: usize,
) -> Result<Vec<T>> {
    stream::iter(futures).buffered(at_once).try_collect().await
}
