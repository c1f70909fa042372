//! A slice's layout is fixed once, by compare-and-set, from the settings of that moment. Whoever loses the race
//! takes the winner's, so a node with old settings can never put a row where others would not look.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prost::Message;
use quick_cache::sync::Cache;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_2, VALIDITY};
use unskew_store::Span;

use super::bucket::{Bucket, SizeClass};
use super::tables;
use crate::keys;
use crate::namespace::{Body, Namespace, Namespaces, Settings, retention_changed};

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Slice {
    #[prost(sint64, tag = "1")]
    pub start: i64,
    #[prost(sint64, tag = "2")]
    pub end: i64,
    /// The width of its buckets. The last one ends with the slice.
    #[prost(int64, tag = "3")]
    pub bucket: i64,
    #[prost(uint32, tag = "4")]
    pub lanes: u32,
    #[prost(int64, tag = "5")]
    pub group: i64,
    /// The layout revision of the settings that it took.
    #[prost(uint64, tag = "6")]
    pub revision: u64,
    /// Every delete in it leaves a trace, because it was created under store version 2 or later.
    #[prost(bool, tag = "7")]
    pub traced: bool,
    #[prost(sint64, tag = "8")]
    pub epoch: i64,
}

impl Record for Slice {
    const NAME: &'static str = "slice";
}

impl Slice {
    /// The bucket of `series` that holds `time`.
    pub fn bucket_at(&self, namespace: &Arc<Namespace>, series: &Arc<str>, time: i64) -> Bucket {
        let start = time - (time - self.start) % self.bucket;
        Bucket {
            namespace: namespace.clone(),
            series: series.clone(),
            start,
            end: self.end.min(start + self.bucket),
            lanes: self.lanes,
            group: self.group,
            class: SizeClass::default(),
            row_epoch: 0,
        }
    }
}

pub(crate) struct Slices {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    known: Cache<(i64, i64, i64), Slice>,
    /// By a namespace's id. It creates one slice at a time, because each changes the namespace's register.
    creating: Mutex<BTreeMap<i64, Weak<CreationLock>>>,
}

type CreationLock = tokio::sync::Mutex<()>;

impl Slices {
    pub fn new(backend: Backend, namespaces: Arc<Namespaces>) -> Self {
        Self { backend, namespaces, known: Cache::new(65_536), creating: Mutex::default() }
    }

    /// The slice that holds `time`, if anything was ever written to it.
    pub async fn find(&self, namespace: &Namespace, time: i64) -> Result<Option<Slice>> {
        let key = cache_key(namespace, time);
        if let Some(slice) = self.known.get(&key) {
            return Ok(Some(slice));
        }
        let found = self.backend.registers.get::<Slice>(&keys::slice(key.0, key.1)).await?;
        Ok(found.filter(|slice| slice.epoch == key.2).inspect(|slice| self.known.insert(key, *slice)))
    }

    /// The newest `limit` slices that start before `before` and have not expired, newest first.
    pub async fn newest(
        &self,
        namespace: &Namespace,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<Slice>> {
        let first = namespace.slice_start(namespace.oldest_kept(self.backend.env.now()));
        let span = Span::times(first, before.unwrap_or(i64::MAX));
        let slices = self.backend.registers.last::<Slice>(keys::slices(namespace.id), span, limit).await?;
        Ok(slices.into_iter().map(|(_, slice)| slice).collect())
    }

    /// The slice that holds `time`. Its tables exist.
    pub async fn ensure(&self, namespace: &Namespace, time: i64) -> Result<Slice> {
        if let Some(slice) = self.find(namespace, time).await? {
            return Ok(slice);
        }
        let lock = self.creation_lock(namespace);
        let _guard = lock.lock().await;
        let start = namespace.slice_start(time);
        if let Some(slice) = self.known.get(&cache_key(namespace, start)) {
            return Ok(slice);
        }
        // Writers of other series wait for it too, so it does not queue behind those of this one.
        let work = self.backend.store.gate().current().for_key(namespace.id as u64);
        let slice = Box::pin(work.run(self.create(namespace, start))).await?;
        self.known.insert(cache_key(namespace, start), slice);
        Ok(slice)
    }

    fn creation_lock(&self, namespace: &Namespace) -> Arc<CreationLock> {
        let mut locks = self.creating.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&namespace.id).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(namespace.id, Arc::downgrade(&lock));
        lock
    }

    async fn create(&self, namespace: &Namespace, start: i64) -> Result<Slice> {
        let end = start + namespace.settings.slice;
        let now = self.backend.env.now();
        let new_id = (self.backend.env.random() >> 1) as i64;
        let epoch = namespace.epoch_at(start);
        let assign = |body: &mut Body| match body.floor {
            Some(floor) if start < floor => {
                Err(Error::invalid("time", "has expired under the namespace's retention"))
            }
            _ if body.epoch_at(start) != epoch => Err(retention_changed()),
            _ => Ok(tables::assign(body, start, now, new_id)),
        };
        let (namespace, group) = self.namespaces.change(&namespace.name, Some(namespace.id), assign).await?;
        self.namespaces.ensure_table(&namespace, &namespace.directory, None).await?;
        self.namespaces
            .ensure_table(&namespace, &keys::events_table(&namespace.name, group), Some(group))
            .await?;
        let Settings { bucket, lanes, layout_revision: revision, .. } = namespace.settings;
        let traced = self.backend.store_version() >= STORE_VERSION_2;
        let mine = Slice { start, end, bucket, lanes, group, revision, traced, epoch };
        // A node that still has the floor would not read what is written here.
        if epoch != 0 && now < epoch + 2 * micros(VALIDITY) {
            self.backend.outlast_caches(1).await;
        }
        self.register(&namespace, mine).await
    }

    async fn register(&self, namespace: &Namespace, mine: Slice) -> Result<Slice> {
        let key = keys::slice(namespace.id, mine.start);
        let keep_first = |slice: &mut Option<Slice>| {
            slice.take_if(|slice| slice.epoch < mine.epoch);
            Some(*slice.get_or_insert(mine))
                .filter(|slice| slice.epoch == mine.epoch)
                .ok_or_else(retention_changed)
        };
        let (_, slice) = self.backend.registers.update(&key, keep_first).await?;
        // The first release deleted registers by range, with a tombstone that hides the writes of the next hour.
        if mine.epoch != 0 && self.backend.registers.get::<Slice>(&key).await?.is_none() {
            let problem =
                "an older unskew dropped this span of time, and it can be written an hour after that";
            return Err(Error::new(ErrorKind::Unavailable, problem));
        }
        Ok(slice)
    }
}

/// The namespace's id, and the start and the epoch of the slice that holds `time`.
fn cache_key(namespace: &Namespace, time: i64) -> (i64, i64, i64) {
    (namespace.id, namespace.slice_start(time), namespace.epoch_at(time))
}
