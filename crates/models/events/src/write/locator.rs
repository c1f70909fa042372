//! Finds the bucket, the table and the partition of what a change touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use unskew_base::Result;
use unskew_store::{Partition, Position, Table};

use crate::layout::{Bucket, Slice, Slices};
use crate::namespace::Namespace;
use crate::sizing::Activity;

pub(crate) struct Locator {
    slices: Arc<Slices>,
    activity: Arc<Activity>,
}

impl Locator {
    pub fn new(slices: Arc<Slices>, activity: Arc<Activity>) -> Self {
        Self { slices, activity }
    }

    /// Cuts `entries`, which are in order of time, into their buckets, and creates the slices that they need.
    pub async fn by_bucket<T>(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        mut entries: Vec<T>,
        time: impl Fn(&T) -> i64,
    ) -> Result<Vec<(Bucket, Vec<T>)>> {
        let mut buckets = Vec::new();
        while let Some(last) = entries.last().map(&time) {
            let bucket = self.slice_at(namespace, last).await?.bucket_at(namespace, series, last);
            let inside = match entries.partition_point(|entry| time(entry) < bucket.start) {
                0 => std::mem::take(&mut entries),
                first => entries.split_off(first),
            };
            buckets.push((bucket, inside));
        }
        Ok(buckets)
    }

    /// The slice that holds `time`, which is created if need be.
    pub async fn slice_at(&self, namespace: &Namespace, time: i64) -> Result<Slice> {
        if let Some(slice) = self.slices.find(namespace, time).await? {
            return Ok(slice);
        }
        self.activity.before_new_slice(namespace, time).await;
        // That can be a long wait, so `ensure` looks for the slice again.
        self.slices.ensure(namespace, time).await
    }

    pub async fn has_slice(&self, namespace: &Namespace, time: i64) -> Result<bool> {
        Ok(self.slices.find(namespace, time).await?.is_some())
    }
}

type Partitioned<T> = Vec<(Partition, Vec<T>)>;

pub(super) fn by_table<T>(
    buckets: Vec<(Bucket, Vec<T>)>,
    position: impl Fn(&T) -> &Position + Copy,
) -> impl Iterator<Item = (Table, Partitioned<T>)> {
    let mut tables = BTreeMap::new();
    for (bucket, entries) in buckets {
        let table = tables.entry(bucket.group).or_insert_with(|| (bucket.rows_table(), Vec::new()));
        table.1.extend(bucket.by_lane(entries, position));
    }
    tables.into_values()
}
