//! The log of the buckets that have a generation, from which every node feeds its Bloom filter.
//!
//! Entries are numbered without gaps, and each is inserted by compare-and-set. From store version 2 on they hold no
//! series' name, and the log is trimmed: what still matters of its beginning is appended again, the `LogStart` moves
//! past the old entries, and they are removed. So the entries from the start on always name every bucket.
//!
//! A reader that has fallen behind the start always meets a gap, because each segment keeps a later entry or a stub. It
//! then goes on from the start. A writer that has fallen behind may fill a removed place, so it checks afterwards.

#[cfg(test)]
mod tests;
mod trim;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

use bytes::Bytes;
use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Backend, Registers, STORE_VERSION_2};
use unskew_store::{Query, Span};

use crate::keys::{self, LOG_SEGMENT};
use crate::layout::Bucket;

pub(crate) use self::trim::trim_forever;
#[cfg(test)]
pub(crate) use self::trim::trim_log;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(super) struct LoggedBucket {
    #[prost(int64, tag = "1")]
    namespace_id: i64,
    #[prost(sint64, tag = "2")]
    bucket_start: i64,
    #[prost(fixed64, tag = "3")]
    pub hash: u64,
}

#[derive(Clone, PartialEq, Message)]
struct LogEntry {
    #[prost(message, repeated, tag = "1")]
    buckets: Vec<LoggedBucket>,
}

impl Record for LogEntry {
    const NAME: &'static str = "split log entry";
    const VERSION: u8 = 2;
}

/// The entry that nodes of store version 1 read.
#[derive(Clone, PartialEq, Message)]
struct NamedLogEntry {
    #[prost(int64, tag = "1")]
    namespace_id: i64,
    #[prost(string, tag = "2")]
    series: String,
    #[prost(sint64, tag = "3")]
    bucket_start: i64,
}

impl Record for NamedLogEntry {
    const NAME: &'static str = LogEntry::NAME;
}

#[derive(Clone, Copy, PartialEq, Message)]
struct LogStart {
    /// The number of the first entry.
    #[prost(int64, tag = "1")]
    first: i64,
    /// The entries before this one are removed.
    #[prost(int64, tag = "2")]
    removed: i64,
    /// When a node last set out to trim.
    #[prost(sint64, tag = "3")]
    checked: i64,
}

impl Record for LogStart {
    const NAME: &'static str = "start of the split log";
}

/// A place in the log. Its methods hand each bucket that they pass to `visit`, and say whether its entry has a name.
pub(crate) struct Log {
    backend: Backend,
    /// Every bucket that was logged before this entry has been visited, or is logged again after it.
    cursor: AtomicI64,
    /// Whether it has passed an entry that the first release refuses. Trimming always leaves one.
    has_later_format: AtomicBool,
}

impl Log {
    pub async fn open(backend: Backend) -> Result<Self> {
        let cursor = start(&backend).await?.first.into();
        Ok(Self { backend, cursor, has_later_format: false.into() })
    }

    /// The number of the first entry that has not been read.
    fn position(&self) -> i64 {
        self.cursor.load(SeqCst)
    }

    /// Reads to the end, and returns the number of the entry to come.
    pub(super) async fn read(&self, visit: &mut impl FnMut(LoggedBucket, bool)) -> Result<i64> {
        loop {
            if let Some(end) = self.read_segment(visit).await? {
                return Ok(end);
            }
        }
    }

    /// `None` where the log goes on in another place.
    async fn read_segment(&self, visit: &mut impl FnMut(LoggedBucket, bool)) -> Result<Option<i64>> {
        let mut next = self.position();
        let query = Query::new(&Registers::table(), keys::log_entry(next).partition);
        let mut scan = self.backend.scan(Query { span: Span::times(next, i64::MAX), ..query });
        while let Some(rows) = scan.next().await? {
            for row in rows {
                if row.position.time != next {
                    return self.skip_gap(next).await.map(|()| None);
                }
                visit_entry(&row.value, visit)?;
                self.has_later_format.fetch_or(row.value.first() == Some(&LogEntry::VERSION), SeqCst);
                next += 1;
                self.cursor.fetch_max(next, SeqCst);
                if next % LOG_SEGMENT == 0 {
                    return Ok(None);
                }
            }
        }
        Ok(Some(next))
    }

    async fn skip_gap(&self, missing: i64) -> Result<()> {
        let first = start(&self.backend).await?.first;
        if first <= missing {
            return Err(Error::new(ErrorKind::Unavailable, format!("the split log lacks entry {missing}")));
        }
        self.cursor.fetch_max(first, SeqCst);
        Ok(())
    }

    pub(super) async fn append(
        &self,
        bucket: &Bucket,
        visit: &mut impl FnMut(LoggedBucket, bool),
    ) -> Result<()> {
        let namespace_id = bucket.namespace.id;
        let bucket_start = bucket.start;
        if self.backend.store_version() < STORE_VERSION_2 {
            let series = bucket.series.to_string();
            return self.append_entry(&NamedLogEntry { namespace_id, series, bucket_start }, visit).await;
        }
        let buckets = vec![LoggedBucket { namespace_id, bucket_start, hash: bucket.hash() }];
        self.append_entry(&LogEntry { buckets }, visit).await
    }

    /// Sees to it that the log has an entry which the first release refuses. The store must be at version 2.
    pub(super) async fn bar_first_release(&self, visit: &mut impl FnMut(LoggedBucket, bool)) -> Result<()> {
        self.read(visit).await?;
        if self.has_later_format.load(SeqCst) {
            return Ok(());
        }
        self.append_entry(&LogEntry::default(), visit).await
    }

    async fn append_entry(
        &self,
        entry: &impl Record,
        visit: &mut impl FnMut(LoggedBucket, bool),
    ) -> Result<()> {
        loop {
            let next = self.read(visit).await?;
            if self.backend.registers.insert(&keys::log_entry(next), entry).await?
                && start(&self.backend).await?.first <= next
            {
                return Ok(());
            }
        }
    }
}

async fn start(backend: &Backend) -> Result<LogStart> {
    Ok(backend.registers.get(&keys::log_start()).await?.unwrap_or_default())
}

fn visit_entry(value: &Bytes, visit: &mut impl FnMut(LoggedBucket, bool)) -> Result<()> {
    if value.first() == Some(&NamedLogEntry::VERSION) {
        let NamedLogEntry { namespace_id, series, bucket_start } = NamedLogEntry::from_bytes(value)?;
        let hash = keys::bucket_hash(namespace_id, &series, bucket_start);
        visit(LoggedBucket { namespace_id, bucket_start, hash }, true);
    } else {
        LogEntry::from_bytes(value)?.buckets.into_iter().for_each(|bucket| visit(bucket, false));
    }
    Ok(())
}
