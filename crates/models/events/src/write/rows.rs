//! Storing a batch: its slices, then the directory, then the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use unskew_base::{Error, Result};
use unskew_store::{Partition, Position, Row, Table};

use super::protocol::{self, Change, Touched};
use super::stamps::Stamps;
use super::{Batch, markers, traces};
use crate::Namespace;
use crate::layout::{Bucket, SizeClass, Slice};
use crate::node::{Node, Safeguard};
use crate::sizing::{self, Written};

pub(crate) async fn write(
    node: &Node,
    namespace: &Arc<Namespace>,
    batch: Batch,
    backfill: bool,
) -> Result<()> {
    let _room = node.admission.admit_write(batch.bytes())?;
    let _permit = node.changes.acquire().await?;
    let stamp = node.backend.stamper.stamp()?;
    store(node, namespace, batch, &Stamps::One(stamp), backfill).await?;
    node.backend.stamper.outlast(stamp).await
}

pub(super) async fn store(
    node: &Node,
    namespace: &Arc<Namespace>,
    batch: Batch,
    stamps: &Stamps,
    backfill: bool,
) -> Result<()> {
    let buckets = prepare(node, namespace, batch, backfill).await.map_err(Error::not_applied)?;
    let touched = |rows: &[Row]| Touched::Events(rows.iter().map(|row| row.position.clone()).collect());
    let changes = buckets.iter().map(|(bucket, rows)| Change::new(bucket.clone(), touched(rows))).collect();
    let written = buckets.iter().map(Written::new).collect();
    let writes = by_table(buckets, |row| &row.position)
        .map(|(table, rows)| async move { stamps.write(&*node.backend.store, &table, rows, backfill).await });
    let apply = async { Ok(join_all(writes).await.into_iter().collect::<Result<(), _>>()?) };
    protocol::change(node, changes, None, apply).await?;
    node.sizing.activity.note(namespace, written, node.env().instant());
    Ok(())
}

async fn prepare(
    node: &Node,
    namespace: &Arc<Namespace>,
    batch: Batch,
    backfill: bool,
) -> Result<Vec<(Bucket, Vec<Row>)>> {
    let mut buckets = Vec::new();
    for (series, rows) in batch.into_series() {
        buckets.extend(by_bucket(node, namespace, &series, rows, |row| row.position.time).await?);
    }
    for (bucket, rows) in &mut buckets {
        bucket.class = SizeClass::of(rows);
    }
    node.directory.record(buckets.iter().map(|(bucket, _)| bucket)).await?;
    if backfill {
        markers::drop_deleted(&node.backend, &mut buckets).await?;
        if node.config.keeps(Safeguard::Traces) {
            traces::drop_deleted(&node.backend, &mut buckets).await?;
        }
    }
    Ok(buckets)
}

/// Puts the batch's buckets in the directory. Those that this node has written to before cost nothing.
pub(super) async fn list_buckets(node: &Node, namespace: &Arc<Namespace>, batch: &Batch) -> Result<()> {
    let mut buckets = BTreeMap::new();
    let mut last: Option<Bucket> = None;
    for (series, row) in &batch.events {
        let time = row.position.time;
        if !last.as_ref().is_some_and(|last| last.series == *series && (last.start..last.end).contains(&time))
        {
            let bucket = slice_at(node, namespace, time).await?.bucket_at(namespace, series, time);
            buckets.insert((series, bucket.start), bucket.clone());
            last = Some(bucket);
        }
    }
    node.directory.record(buckets.values()).await
}

/// Cuts `entries`, which are in order of time, into their buckets, and creates the slices that they need.
pub(super) async fn by_bucket<T>(
    node: &Node,
    namespace: &Arc<Namespace>,
    series: &Arc<str>,
    mut entries: Vec<T>,
    time: impl Fn(&T) -> i64,
) -> Result<Vec<(Bucket, Vec<T>)>> {
    let mut buckets = Vec::new();
    while let Some(last) = entries.last().map(&time) {
        let bucket = slice_at(node, namespace, last).await?.bucket_at(namespace, series, last);
        let inside = match entries.partition_point(|entry| time(entry) < bucket.start) {
            0 => std::mem::take(&mut entries),
            first => entries.split_off(first),
        };
        buckets.push((bucket, inside));
    }
    Ok(buckets)
}

async fn slice_at(node: &Node, namespace: &Namespace, time: i64) -> Result<Slice> {
    if let Some(slice) = node.slices.find(namespace, time).await? {
        return Ok(slice);
    }
    sizing::before_new_slice(node, namespace, time).await;
    // That can be a long wait, so `ensure` looks for the slice again.
    node.slices.ensure(&node.namespaces, namespace, time).await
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
