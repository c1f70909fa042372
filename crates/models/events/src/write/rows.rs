//! Storing a batch: its slices, then the directory, then the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use unskew_base::{Error, Result};
use unskew_catalog::Backend;
use unskew_store::Row;

use super::batch::Batch;
use super::locator::{Locator, by_table};
use super::protocol::{Change, Protocol, Touched};
use super::stamps::Stamps;
use super::traces;
use crate::config::{Safeguard, Safeguards};
use crate::layout::{Bucket, Opener, SizeClass, markers};
use crate::namespace::Namespace;
use crate::sizing::{Activity, Written};

/// Stores batches, for direct and queued writes alike.
pub(crate) struct RowWriter {
    backend: Backend,
    locator: Arc<Locator>,
    opener: Opener,
    protocol: Arc<Protocol>,
    activity: Arc<Activity>,
    safeguards: Safeguards,
}

impl RowWriter {
    pub fn new(
        backend: Backend,
        locator: Arc<Locator>,
        opener: Opener,
        protocol: Arc<Protocol>,
        activity: Arc<Activity>,
        safeguards: Safeguards,
    ) -> Self {
        Self { backend, locator, opener, protocol, activity, safeguards }
    }

    /// Returns how many events of a backfill were left out because they had been deleted.
    pub(super) async fn store(
        &self,
        namespace: &Arc<Namespace>,
        batch: Batch,
        stamps: &Stamps,
        backfill: bool,
    ) -> Result<usize> {
        let mut buckets = self.prepare(namespace, batch).await.map_err(Error::not_applied)?;
        let deleted = match backfill {
            true => self.drop_deleted(&mut buckets).await.map_err(Error::not_applied)?,
            false => 0,
        };
        let touched = |rows: &[Row]| Touched::Events(rows.iter().map(|row| row.position.clone()).collect());
        let changes =
            buckets.iter().map(|(bucket, rows)| Change::new(bucket.clone(), touched(rows))).collect();
        let written = buckets.iter().map(Written::new).collect();
        let writes = by_table(buckets, |row| &row.position).map(|(table, rows)| async move {
            stamps.write(&*self.backend.store, &table, rows, backfill).await
        });
        let apply = async { Ok(join_all(writes).await.into_iter().collect::<Result<(), _>>()?) };
        self.protocol.change(changes, None, apply).await?;
        self.activity.note(namespace, written);
        Ok(deleted)
    }

    async fn prepare(&self, namespace: &Arc<Namespace>, batch: Batch) -> Result<Vec<(Bucket, Vec<Row>)>> {
        let mut buckets = Vec::new();
        for (series, rows) in batch.into_series() {
            buckets.extend(self.locator.by_bucket(namespace, &series, rows, |row| row.position.time).await?);
        }
        for (bucket, rows) in &mut buckets {
            bucket.class = SizeClass::of(rows);
        }
        self.opener.open(namespace, buckets.iter().map(|(bucket, _)| bucket).collect()).await?;
        Ok(buckets)
    }

    /// Returns how many rows it dropped. The buckets must be in the directory by now.
    async fn drop_deleted(&self, buckets: &mut Vec<(Bucket, Vec<Row>)>) -> Result<usize> {
        let rows = |buckets: &[(Bucket, Vec<Row>)]| buckets.iter().map(|(_, rows)| rows.len()).sum::<usize>();
        let before = rows(buckets);
        markers::drop_deleted(&self.backend, buckets).await?;
        if self.safeguards.keeps(Safeguard::Traces) {
            traces::drop_deleted(&self.backend, buckets).await?;
        }
        Ok(before - rows(buckets))
    }

    /// Puts the batch's buckets in the directory. Those that this node has written to before cost nothing.
    pub(super) async fn list_buckets(&self, namespace: &Arc<Namespace>, batch: &Batch) -> Result<()> {
        let mut buckets = BTreeMap::new();
        let mut last: Option<Bucket> = None;
        for (series, row) in &batch.events {
            let time = row.position.time;
            if !last
                .as_ref()
                .is_some_and(|last| last.series == *series && (last.start..last.end).contains(&time))
            {
                let bucket = self.locator.slice_at(namespace, time).await?.bucket_at(namespace, series, time);
                buckets.insert((series, bucket.start), bucket.clone());
                last = Some(bucket);
            }
        }
        self.opener.open(namespace, buckets.values().collect()).await
    }
}
