//! Deleting single events, a range, or a whole series.

use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use unskew_base::{Error, Result};
use unskew_store::{Position, Span, Stamp};

use super::protocol::{self, Change, Touched};
use super::rows::{by_bucket, by_table};
use super::{markers, traces};
use crate::layout::Bucket;
use crate::node::Node;
use crate::{Namespace, keys, limits};

#[derive(Clone, Debug)]
pub enum Deletion {
    Events(Vec<Position>),
    /// `[start, end)`. One side may be open.
    Range {
        start: Option<i64>,
        end: Option<i64>,
    },
    All,
}

pub(crate) async fn delete(
    node: &Node,
    namespace: &Arc<Namespace>,
    series: Arc<str>,
    deletion: Deletion,
) -> Result<()> {
    limits::check_series("series", &series)?;
    deletion.check()?;
    let _room = node.admission.admit_write(4_096)?;
    let _permit = node.changes.acquire().await?;
    let stamp = node.backend.stamper.stamp()?;
    let now = node.env().now();
    let purge_by = now + if matches!(deletion, Deletion::All) { 0 } else { namespace.settings.purge_delay };
    let deleter = Deleter { node, namespace, series: &series, stamp, purge_by };
    match deletion {
        Deletion::Events(keys) => deleter.events(keys).await,
        Deletion::Range { start, end } => deleter.range(start, end).await,
        Deletion::All => {
            let outcome = deleter.range(None, None).await;
            node.splits.copies.forget(namespace, Some(&series));
            outcome
        }
    }?;
    node.backend.stamper.outlast(stamp).await
}

impl Deletion {
    fn check(&self) -> Result<()> {
        match *self {
            Self::Events(ref keys) if keys.is_empty() => Err(Error::invalid("events", "is empty")),
            Self::Events(ref keys) => limits::check_keys(keys, limits::BATCH_EVENTS),
            Self::Range { start: None, end: None } => {
                Err(Error::invalid("range", "is empty; give a start or an end, or delete with all: true"))
            }
            Self::Range { start: Some(start), end: Some(end) } if start >= end => {
                Err(Error::invalid("range.start", "must be before range.end"))
            }
            _ => Ok(()),
        }
    }
}

/// It deletes down to the floor: events that are expired but still stored show again if the retention grows.
struct Deleter<'a> {
    node: &'a Node,
    namespace: &'a Arc<Namespace>,
    series: &'a Arc<str>,
    stamp: Stamp,
    purge_by: i64,
}

impl Deleter<'_> {
    async fn events(&self, mut keys: Vec<Position>) -> Result<()> {
        keys.retain(|key| key.time >= self.namespace.floor);
        keys.sort();
        keys.dedup();
        let keys = self.reachable(keys).await?;
        let buckets = by_bucket(self.node, self.namespace, self.series, keys, |key| key.time);
        let buckets = buckets.await.map_err(Error::not_applied)?;
        let change = |(bucket, keys): &(Bucket, Vec<Position>)| {
            Change::new(bucket.clone(), Touched::Events(keys.clone()))
        };
        let changes = buckets.iter().map(change).collect();
        let deletes = by_table(buckets.clone(), |key| key).map(|(table, keys)| async move {
            self.node.backend.store.delete(&table, self.stamp, keys).await
        });
        let apply = async {
            // The trace comes first, so that even a delete that fails halfway leaves no tombstone without one.
            traces::record(&self.node.backend, &buckets, self.stamp).await?;
            Ok(join_all(deletes).await.into_iter().collect::<Result<(), _>>()?)
        };
        protocol::change(self.node, changes, Some(self.purge_by), apply).await
    }

    /// Leaves out the keys whose slice does not exist, and could not be opened by a write. They are in order.
    async fn reachable(&self, keys: Vec<Position>) -> Result<Vec<Position>> {
        let namespace = self.namespace;
        let now = self.node.env().now();
        let mut kept = Vec::with_capacity(keys.len());
        for of_slice in keys.chunk_by(|a, b| namespace.slice_start(a.time) == namespace.slice_start(b.time)) {
            let is_writable = of_slice.iter().any(|key| namespace.refusal_of(key.time, now).is_none());
            if is_writable || self.node.slices.find(namespace, of_slice[0].time).await?.is_some() {
                kept.extend_from_slice(of_slice);
            }
        }
        Ok(kept)
    }

    async fn range(&self, start: Option<i64>, end: Option<i64>) -> Result<()> {
        let asked =
            Span::times(start.unwrap_or(i64::MIN).max(limits::MIN_TIME), end.unwrap_or(limits::END_TIME));
        if asked.is_empty() {
            return Ok(());
        }
        // The marker reaches below the floor, since that span may be written again.
        markers::record(&self.node.backend, self.namespace, self.series, &asked, self.stamp).await?;
        let span = asked.intersect(&Span::times(self.namespace.floor, limits::END_TIME));
        let mut rest = Some(span.clone()).filter(|span| !span.is_empty());
        while let Some(unlisted) = rest {
            let listing = self
                .node
                .directory
                .page(self.namespace, self.series, &unlisted)
                .await
                .map_err(Error::uncertain)?;
            self.span_in(&listing.buckets, &span).await.map_err(Error::uncertain)?;
            rest = listing.rest;
        }
        Ok(())
    }

    async fn span_in(&self, buckets: &[Bucket], span: &Span) -> Result<()> {
        let changes =
            buckets.iter().map(|bucket| Change::new(bucket.clone(), Touched::Span(span.clone()))).collect();
        let mut deletes = Vec::new();
        for bucket in buckets {
            // The span's marker stands for the traces inside it.
            let traces = keys::traces(&bucket.series, bucket.start);
            deletes.extend(bucket.partitions().chain([traces]).map(|partition| {
                let table = bucket.rows_table();
                let span = span.intersect(&bucket.span());
                async move { self.node.backend.store.delete_span(&table, self.stamp, &partition, &span).await }
            }));
        }
        let outcomes = stream::iter(deletes).buffer_unordered(32).collect::<Vec<_>>();
        let apply = async { Ok(outcomes.await.into_iter().collect::<Result<(), _>>()?) };
        protocol::change(self.node, changes, Some(self.purge_by), apply).await
    }
}
