//! The buckets of a series that may hold events, so that a read never walks empty ones.
//!
//! An entry is written before its rows and carries the bucket's layout, so a reader needs nothing else. Only
//! retention removes entries, so presence can be cached. Absence never is.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use quick_cache::sync::Cache;
use unskew_base::format::Record;
use unskew_base::{Instant, Result};
use unskew_catalog::Backend;
use unskew_store::{Order, Position, Query, Reach, Row, Span, Stamp};

use super::bucket::{Bucket, SizeClass};
use crate::namespace::Namespace;
use crate::{keys, limits};

/// How long a reader goes on with an entry, whose size class may have grown.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Message)]
struct DirectoryEntry {
    #[prost(sint64, tag = "1")]
    end: i64,
    #[prost(uint32, tag = "2")]
    lanes: u32,
    #[prost(int64, tag = "3")]
    group: i64,
    #[prost(uint32, tag = "4")]
    class: u32,
    #[prost(sint64, tag = "5")]
    epoch: i64,
}

impl Record for DirectoryEntry {
    const NAME: &'static str = "directory entry";
}

pub(crate) struct Directory {
    backend: Backend,
    written: Cache<(i64, u64, u64), SizeClass>,
    /// The bucket inside which the last read of a series began. The next page is likely to begin there too.
    last_read: Cache<(i64, Arc<str>), (Instant, Bucket)>,
}

/// Some buckets of a span, in the order of the read.
pub(crate) struct Listing {
    pub buckets: Vec<Bucket>,
    pub rest: Option<Span>,
    pub queries: u32,
}

impl Directory {
    pub fn new(backend: Backend) -> Self {
        Self { backend, written: Cache::new(262_144), last_read: Cache::new(4_096) }
    }

    /// Makes sure that `buckets`, all of one namespace, are listed with at least their size class.
    pub async fn record(&self, buckets: impl Iterator<Item = &Bucket>) -> Result<()> {
        let mut new: Vec<_> =
            buckets.filter(|bucket| self.written.get(&identity(bucket)) < Some(bucket.class)).collect();
        let stamp = |bucket: &Bucket| stamp(bucket.epoch(), bucket.class);
        new.sort_by_key(|bucket| stamp(bucket));
        for alike in new.chunk_by(|a, b| stamp(a) == stamp(b)) {
            let of_series =
                |same: &[&Bucket]| (keys::directory(&same[0].series), same.iter().map(|b| row(b)).collect());
            let rows = alike.chunk_by(|a, b| a.series == b.series).map(of_series).collect();
            self.backend.store.write(&alike[0].namespace.directory, stamp(alike[0]), rows).await?;
            alike.iter().for_each(|bucket| self.written.insert(identity(bucket), bucket.class));
        }
        Ok(())
    }

    /// The next buckets that overlap `span`, about `count` of them at most.
    pub async fn list(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        span: &Span,
        order: Order,
        count: usize,
    ) -> Result<Listing> {
        let is_first = |bucket: &Bucket| match order {
            Order::Ascending => bucket.span().contains(&span.start),
            Order::Descending => bucket.span().start < span.end && span.end <= bucket.span().end,
        };
        let key = (namespace.id, series.clone());
        let now = self.backend.env.instant();
        if let Some((read, bucket)) = self.last_read.get(&key)
            && now < read + REMEMBERED_FOR
            && is_first(&bucket)
            && bucket.epoch() == namespace.epoch_at(bucket.start)
        {
            return Ok(listing(
                vec![Bucket { namespace: namespace.clone(), ..bucket }],
                span,
                order,
                true,
                0,
            ));
        }
        let found = self.query(namespace, series, span, order, count, Reach::Local).await?;
        if let Some(first) = found.buckets.first().filter(|first| is_first(first)) {
            self.last_read.insert(key, (now, first.clone()));
        }
        Ok(found)
    }

    /// Every bucket that overlaps `span`, a page at a time, oldest first.
    pub async fn page(&self, namespace: &Arc<Namespace>, series: &Arc<str>, span: &Span) -> Result<Listing> {
        self.query(namespace, series, span, Order::Ascending, 256, Reach::Local).await
    }

    /// One page of up to `count` buckets that overlap `span`, newest first, which no cache serves or keeps.
    pub async fn newest(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        span: &Span,
        count: usize,
    ) -> Result<Listing> {
        self.query(namespace, series, span, Order::Descending, count, Reach::Local).await
    }

    /// The bucket that holds `time`, if it is listed in any data centre.
    pub async fn find(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        time: i64,
    ) -> Result<Option<Bucket>> {
        let span = Span::times(time, time + 1);
        Ok(self.query(namespace, series, &span, Order::Descending, 1, Reach::Everywhere).await?.buckets.pop())
    }

    async fn query(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        span: &Span,
        order: Order,
        rows: usize,
        reach: Reach,
    ) -> Result<Listing> {
        // Entries are keyed by their start, and the first bucket may start as early as its slice.
        let mut from = namespace.slice_start(span.start.time);
        let mut queries = 0;
        loop {
            let starts = match order {
                // The commonest read of all, and the store is quicker without bounds. Early buckets are dropped below.
                Order::Descending if span.end.time >= limits::END_TIME => Span::ALL,
                _ => Span { start: Position::at(from), end: span.end.clone() },
            };
            let query = Query {
                span: starts,
                order,
                rows,
                reach,
                ..Query::new(&namespace.directory, keys::directory(series))
            };
            let mut scan = self.backend.scan(query);
            let mut buckets = Vec::new();
            while buckets.is_empty()
                && let Some(rows) = scan.next().await?
            {
                let parsed = rows.iter().filter_map(|row| parse(namespace, series, row).transpose());
                buckets = parsed.collect::<Result<_>>()?;
            }
            queries += scan.queries();
            let too_early =
                buckets.last().filter(|last| last.end <= span.start.time).map(|last| (last.start, last.end));
            let more = scan.rest().is_some();
            match (too_early, order) {
                (Some((start, end)), Order::Ascending) if more => {
                    from = span.start.time - (span.start.time - start) % (end - start);
                }
                _ => {
                    buckets.retain(|bucket| bucket.end > span.start.time);
                    return Ok(listing(buckets, span, order, more && too_early.is_none(), queries));
                }
            }
        }
    }
}

fn listing(buckets: Vec<Bucket>, span: &Span, order: Order, more: bool, queries: u32) -> Listing {
    let rest = buckets.last().filter(|_| more).map(|last| span.beyond(last.span().far(order).clone(), order));
    Listing { buckets, rest: rest.filter(|rest| !rest.is_empty()), queries }
}

/// A bucket's identity in fixed space. With 128 bits of hash, two never meet.
fn identity(bucket: &Bucket) -> (i64, u64, u64) {
    let hash = xxhash_rust::xxh3::xxh3_128_with_seed(
        bucket.series.as_bytes(),
        (bucket.namespace.id ^ bucket.epoch()) as u64,
    );
    (bucket.start, hash as u64, (hash >> 64) as u64)
}

/// The class is the stamp, so the largest one stays, whichever is written last. The epoch lifts it above the deletion
/// of the entries before it.
fn stamp(epoch: i64, class: SizeClass) -> Stamp {
    Stamp(epoch + 1 + i64::from(class.0))
}

/// An entry as a copy of the namespace holds it, and its stamp.
pub(crate) fn relocate_entry(value: &[u8], salt: i64) -> Result<(Bytes, Stamp)> {
    let entry = DirectoryEntry::from_bytes(value)?;
    Ok((
        DirectoryEntry { group: entry.group ^ salt, ..entry }.to_bytes(),
        stamp(entry.epoch, SizeClass(entry.class)),
    ))
}

fn row(bucket: &Bucket) -> Row {
    let entry = DirectoryEntry {
        end: bucket.end,
        lanes: bucket.lanes,
        group: bucket.group,
        class: bucket.class.0,
        epoch: bucket.epoch(),
    };
    Row { position: Position::at(bucket.start), value: entry.to_bytes() }
}

/// `None` for an entry of another epoch.
fn parse(namespace: &Arc<Namespace>, series: &Arc<str>, row: &Row) -> Result<Option<Bucket>> {
    let DirectoryEntry { end, lanes, group, class, epoch } = DirectoryEntry::from_bytes(&row.value)?;
    let namespace = namespace.clone();
    let series = series.clone();
    let start = row.position.time;
    let bucket = Bucket { namespace, series, start, end, lanes, group, class: SizeClass(class) };
    Ok(Some(bucket).filter(|bucket| bucket.epoch() == epoch))
}
