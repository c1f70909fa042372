//! Takes out of the log the names of series, and the buckets that have expired or whose namespace is deleted.
//!
//! Each step can be repeated, and two nodes may trim at once. The hourly claim only spares the others the work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_2};
use unskew_store::Span;

use super::{Log, LogEntry, LogStart, LoggedBucket, start};
use crate::keys::{self, LOG_SEGMENT};
use crate::recovered::{Recovered, Work};
use crate::split::registry::Split;

/// Far longer than a splitter's lease, so that an older node that was appending at the move has lost its own.
const TICK: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_secs(3_600);
const BUCKETS_IN_AN_ENTRY: usize = 256;
/// More entries than this, beyond those that the buckets need, are worth packing.
const LOOSE_ENTRIES: usize = 1_000;

pub(crate) async fn trim_forever(backend: Backend, recovered: Arc<Recovered>) {
    loop {
        let may_trim = backend.store_version() >= STORE_VERSION_2;
        backend.env.sleep(TICK).await;
        if may_trim && let Err(error) = trim_if_due(&backend).await {
            recovered.note(Work::TrimLog, None, &error);
        }
    }
}

async fn trim_if_due(backend: &Backend) -> Result<()> {
    let now = backend.env.now();
    let claim = |start: &mut LogStart| {
        let is_due = (now - start.checked).abs() >= micros(INTERVAL);
        if is_due {
            start.checked = now;
        }
        is_due
    };
    if change_start(backend, claim).await? { trim_log(backend).await } else { Ok(()) }
}

/// Rewrites the log if it holds names, has over [`LOOSE_ENTRIES`] spare entries, or over a quarter of its buckets
/// are gone. The store must be at version 2.
pub(crate) async fn trim_log(backend: &Backend) -> Result<()> {
    let log = Log::open(backend.clone()).await?;
    let first = log.position();
    let mut buckets = BTreeSet::new();
    let mut has_names = false;
    let mut collect = |bucket, is_named| {
        buckets.insert(bucket);
        has_names |= is_named;
    };
    let end = log.read(&mut collect).await?;
    let kept = still_registered(backend, &buckets).await?;
    let is_loose = (end - first) as usize > kept.len() / BUCKETS_IN_AN_ENTRY + LOOSE_ENTRIES;
    if has_names || is_loose || 4 * (buckets.len() - kept.len()) > buckets.len() {
        replace(backend, &log, first..end, &kept).await?;
    }
    remove_old_entries(backend).await
}

/// Appends `kept`, which stand for the entries `old`, and moves the start past those.
async fn replace(
    backend: &Backend,
    log: &Log,
    old: std::ops::Range<i64>,
    kept: &[LoggedBucket],
) -> Result<()> {
    // Even with nothing to keep, an entry must follow the gap.
    for buckets in kept.chunks(BUCKETS_IN_AN_ENTRY).chain(kept.is_empty().then_some(kept)) {
        log.append_entry(&LogEntry { buckets: buckets.to_vec() }, &mut |_, _| {}).await?;
    }
    for segment in old.start / LOG_SEGMENT..old.end / LOG_SEGMENT {
        backend.registers.insert(&keys::log_stub(segment), &LogEntry::default()).await?;
    }
    change_start(backend, |start| start.first = start.first.max(old.end)).await
}

/// A bucket is registered before it is logged, so one that is older than every register of its namespace is gone.
async fn still_registered(backend: &Backend, buckets: &BTreeSet<LoggedBucket>) -> Result<Vec<LoggedBucket>> {
    let mut oldest: BTreeMap<_, _> = buckets.iter().map(|bucket| (bucket.namespace_id, i64::MAX)).collect();
    for (namespace_id, oldest) in &mut oldest {
        for lane in 0..keys::REGISTRY_LANES {
            let first =
                backend.registers.list::<Split>(keys::registry(*namespace_id, lane), Span::ALL, 1).await?;
            *oldest = first.iter().map(|(at, _)| at.time).fold(*oldest, i64::min);
        }
    }
    Ok(buckets.iter().filter(|bucket| bucket.bucket_start >= oldest[&bucket.namespace_id]).copied().collect())
}

async fn remove_old_entries(backend: &Backend) -> Result<()> {
    let LogStart { first, removed, .. } = start(backend).await?;
    if removed >= first {
        return Ok(());
    }
    for segment in removed / LOG_SEGMENT..=(first - 1) / LOG_SEGMENT {
        let partition = keys::log_stub(segment).partition;
        backend.registers.discard(&backend.stamper, &partition, &Span::times(0, first)).await?;
    }
    change_start(backend, |start| start.removed = start.removed.max(first)).await
}

async fn change_start<T>(backend: &Backend, change: impl Fn(&mut LogStart) -> T) -> Result<T> {
    let change = |start: &mut Option<LogStart>| Ok(change(start.get_or_insert_default()));
    Ok(backend.registers.update(&keys::log_start(), change).await?.1)
}
