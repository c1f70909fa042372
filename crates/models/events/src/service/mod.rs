//! The interface of the crate, and the owner of its background tasks.

use std::sync::Arc;

use futures::Stream;
use tokio::sync::broadcast;
use unskew_base::{Env, Result, Tasks};
use unskew_catalog::{STORE_VERSION_2, VALIDITY};
use unskew_store::{Position, Store, StoreError};

use crate::node::{Backend, Config, Node};
use crate::read::Paging;
use crate::split::Erased;
use crate::{
    Action, Aggregate, AggregateRequest, Batch, CacheCounts, Deletion, Detection, Namespace, PageSink,
    ReadRequest, Reader, SeriesPage, SettingsPatch, ShadowCounts, SplitPage, SplitStatus, Verification,
    WriteOptions, limits, namespace, read, sizing, split, write,
};

/// The events namespaces of a store. Dropping it stops its work as a crash would; [`Self::shutdown`] is the gentle way.
pub struct Events {
    pub(crate) node: Arc<Node>,
    pub(crate) tasks: Tasks,
}

impl Events {
    pub async fn start(store: Arc<dyn Store>, env: Env, config: Config) -> Result<Self> {
        let tasks = Tasks::default();
        Self::launch(Backend::open(store, env, &tasks).await?, config, tasks).await
    }

    /// Starts on a backend that other kinds of namespace share.
    pub async fn on(backend: Backend, config: Config) -> Result<Self> {
        Self::launch(backend, config, Tasks::default()).await
    }

    async fn launch(backend: Backend, config: Config, tasks: Tasks) -> Result<Self> {
        let node = Arc::new(Node::open(backend, config).await?);
        split::spawn(&node, &tasks);
        tasks.spawn("queued writes", write::flush_forever(node.clone()));
        tasks.spawn("retention", namespace::tend_forever(node.clone()));
        tasks.spawn("sizing", sizing::review_forever(node.clone()));
        Ok(Self { node, tasks })
    }

    /// Stores the queued writes, lets the changes in flight end, and hands unfinished splits to other nodes.
    pub async fn shutdown(&self) {
        self.node.buffer.drain().await;
        self.tasks.shutdown().await;
        split::release_leases(&self.node).await;
    }

    /// Takes no more queued writes. Fails if any are not stored yet, and names them: to end now is to lose them.
    pub fn close_queue(&self) -> Result<()> {
        self.node.buffer.close()
    }

    /// Whether the store answered a moment ago.
    pub fn is_ready(&self) -> bool {
        self.node.splits.view.filter_is_valid()
    }

    /// Ends once the store is at version 2, and a node of the first release can neither start on it nor stay ready.
    /// Such a node does both only if it can read the whole log of splits.
    pub async fn bar_first_release(&self) {
        let Node { backend, splits, .. } = &*self.node;
        while backend.store_version() < STORE_VERSION_2 || splits.view.bar_first_release().await.is_err() {
            backend.env.sleep(VALIDITY / 2).await;
        }
    }

    pub async fn create_namespace(&self, name: &str, settings: SettingsPatch) -> Result<Arc<Namespace>> {
        let node = self.node.clone();
        let name = name.to_owned();
        self.tasks.finish(async move { node.namespaces.create(&name, &settings).await }).await
    }

    pub async fn namespace(&self, name: &str) -> Result<Arc<Namespace>> {
        self.node.namespaces.fetch(name).await
    }

    pub async fn namespaces(&self) -> Result<Vec<Arc<Namespace>>> {
        self.node.namespaces.list().await
    }

    pub async fn update_namespace(&self, name: &str, settings: SettingsPatch) -> Result<Arc<Namespace>> {
        self.node.namespaces.update(name, &settings).await
    }

    pub async fn set_blocked(&self, namespace: &str, series: &str, blocked: bool) -> Result<Arc<Namespace>> {
        self.node.namespaces.set_blocked(namespace, series, blocked).await
    }

    pub async fn delete_namespace(&self, name: &str) -> Result<()> {
        let node = self.node.clone();
        let name = name.to_owned();
        self.tasks.finish(async move { namespace::delete(&node, &name).await }).await
    }

    /// Refuses while a write that is not queued would be, so that a caller need not decode one to find that out.
    pub fn check_room_to_write(&self) -> Result<()> {
        self.node.changes.check()
    }

    pub async fn write(&self, namespace: &str, batch: Batch, options: WriteOptions) -> Result<()> {
        let mut namespace = self.node.namespaces.get(namespace).await?;
        batch.check(&namespace, self.node.env().now())?;
        if batch.has_event_before(namespace.floor) {
            namespace = Box::pin(self.node.namespaces.reopen(&namespace)).await?;
            batch.check(&namespace, self.node.env().now())?;
        }
        if options.backfill {
            Box::pin(write::check_backfill(&self.node, &namespace, &batch)).await?;
        }
        if options.queued {
            if !self.is_ready() {
                let problem = "it does not answer, so no write is queued";
                return Err(StoreError::Unavailable(problem.into()).into());
            }
            return write::queue(&self.node, namespace, batch, options.backfill).await;
        }
        // A change that stopped halfway, because its caller hung up, could leave rows and blocks apart.
        let node = self.node.clone();
        self.tasks.finish(async move { write::write(&node, &namespace, batch, options.backfill).await }).await
    }

    pub async fn delete(&self, namespace: &str, series: &str, deletion: Deletion) -> Result<()> {
        let namespace = self.node.namespaces.get(namespace).await?;
        let node = self.node.clone();
        let series = series.into();
        self.tasks.finish(async move { write::delete(&node, &namespace, series, deletion).await }).await
    }

    /// Opens a read for a caller that takes one page.
    pub async fn read(&self, request: ReadRequest) -> Result<Reader> {
        Reader::open(&self.node, request, Paging::Single).await
    }

    /// Opens a read that fetches ahead, for a caller that takes every page.
    pub async fn scan(&self, request: ReadRequest) -> Result<Reader> {
        Reader::open(&self.node, request, Paging::Stream).await
    }

    /// Puts the events that exist into `sink`, in the order of `keys`.
    pub async fn get(
        &self,
        namespace: &str,
        series: &str,
        keys: Vec<Position>,
        sink: &mut impl PageSink,
    ) -> Result<()> {
        read::get(&self.node, namespace, series, keys, sink).await
    }

    pub async fn aggregate(&self, request: AggregateRequest) -> Result<Aggregate> {
        read::aggregate(&self.node, request).await
    }

    pub async fn list_series(
        &self,
        namespace: &str,
        page_size: usize,
        page_token: &str,
    ) -> Result<SeriesPage> {
        read::list_series(&self.node, namespace, page_size, page_token).await
    }

    /// Lists splits by namespace, bucket and series. An empty `namespace` or `series` stands for all.
    pub async fn list_splits(
        &self,
        namespace: &str,
        series: &str,
        page_size: usize,
        token: &str,
    ) -> Result<SplitPage> {
        split::list(&self.node, Erased::Hidden, namespace, series, page_size, token).await
    }

    /// A page of all the splits that are stored, those of deleted series too. It is for totals, and not to be shown.
    pub async fn stored_splits(&self, token: &str) -> Result<SplitPage> {
        split::list(&self.node, Erased::Shown, "", "", 0, token).await
    }

    /// Whether the series was deleted and has no event left, so that no answer may name it.
    pub async fn is_erased(&self, namespace: &str, series: &str) -> Result<bool> {
        limits::check_series("series", series)?;
        read::is_erased(&self.node, &self.node.namespaces.get(namespace).await?, &series.into()).await
    }

    /// Acts on the splits of `series` (empty: of all), or only on those whose bucket holds `time`.
    pub async fn steer(
        &self,
        action: Action,
        namespace: &str,
        series: &str,
        time: Option<i64>,
    ) -> Result<Vec<SplitStatus>> {
        split::steer(&self.node, action, namespace, series, time).await
    }

    pub async fn verify(
        &self,
        namespace: &str,
        repair: bool,
    ) -> Result<impl Stream<Item = Result<Verification>> + Send + use<>> {
        split::verify(self.node.clone(), namespace, repair).await
    }

    /// The buckets that this node's reads find in need of a split. A receiver that lags misses some.
    pub fn detections(&self) -> broadcast::Receiver<Detection> {
        self.node.splits.detector.subscribe()
    }

    /// Takes another system's word that the bucket which holds `time` is wide.
    pub async fn report_wide(&self, namespace: &str, series: &str, time: i64) -> Result<()> {
        split::report_wide(&self.node, namespace, series, time).await
    }

    pub fn block_cache_counts(&self) -> CacheCounts {
        self.node.splits.copies.cache_counts()
    }

    /// The size of the Bloom filter of split buckets.
    pub fn filter_bytes(&self) -> usize {
        self.node.splits.view.filter_bytes()
    }

    /// How many errors failed no call, by the work that met them.
    pub fn recovered_errors(&self) -> Vec<(&'static str, u64)> {
        self.node.recovered.counts()
    }

    pub fn shadow_counts(&self) -> ShadowCounts {
        self.node.splits.auditor.shadow_counts()
    }
}
