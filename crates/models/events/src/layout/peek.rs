//! Looks into many buckets with one query, to find those that have events.
//!
//! The directory cannot say: a writer caches that a bucket is listed, so a delete must leave its entry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Grid, MAX_PICKS, StoreError};

use super::bucket::Bucket;

const CONCURRENT_QUERIES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Found {
    Nothing,
    /// The time of the latest event.
    Event(i64),
    /// The store could not get past deleted rows, or the bucket has too many lanes, or may be sealed.
    Unknown,
}

/// What each bucket holds, and the number of queries. It takes few where they share their series or their start.
///
/// It sees only the first row epoch, so afterwards it asks whether a bucket `may_be_sealed`.
pub(crate) async fn latest_events(
    backend: &Backend,
    buckets: &[Bucket],
    may_be_sealed: impl Fn(&Bucket) -> bool,
) -> Result<(Vec<Found>, u32)> {
    let is_one_series = buckets.iter().all(|bucket| bucket.series == buckets[0].series);
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (index, bucket) in buckets.iter().enumerate().filter(|(_, bucket)| bucket.lanes as usize <= MAX_PICKS)
    {
        let start = (!is_one_series).then_some(bucket.start);
        alike.entry((bucket.group, bucket.lanes.max(1), start)).or_default().push((index, bucket));
    }
    let parts = alike.iter().flat_map(|((_, lanes, _), same)| same.chunks(MAX_PICKS / *lanes as usize));
    let queries: Vec<_> = parts.map(|part| peek(backend, part)).collect();
    let answers: Vec<_> = stream::iter(queries).buffer_unordered(CONCURRENT_QUERIES).try_collect().await?;
    let mut found = vec![Found::Unknown; buckets.len()];
    answers
        .iter()
        .flatten()
        .filter(|(index, _)| !may_be_sealed(&buckets[*index]))
        .for_each(|(index, answer)| found[*index] = *answer);
    Ok((found, answers.len() as u32))
}

async fn peek(backend: &Backend, part: &[(usize, &Bucket)]) -> Result<Vec<(usize, Found)>> {
    let first = part[0].1;
    let keys: BTreeSet<Arc<str>> = part.iter().map(|(_, bucket)| bucket.series.clone()).collect();
    let starts: BTreeSet<_> = part.iter().map(|(_, bucket)| bucket.start).collect();
    let grid =
        Grid { keys: Vec::from_iter(keys), buckets: Vec::from_iter(starts), lanes: 0..first.lanes as i32 };
    let times = match backend.store.peek(&first.rows_table(), &grid).await {
        // Whoever reads these buckets then knows what to do about either.
        Err(StoreError::Tombstones(_) | StoreError::MissingTable(_)) => return Ok(Vec::new()),
        times => times?,
    };
    let latest = |bucket: &Bucket| {
        let own = times
            .iter()
            .filter(|(partition, _)| partition.bucket == bucket.start && partition.key == bucket.series);
        // The row at its end is a forward marker.
        own.map(|(_, time)| *time)
            .filter(|time| *time < bucket.end)
            .max()
            .map_or(Found::Nothing, Found::Event)
    };
    Ok(part.iter().map(|(index, bucket)| (*index, latest(bucket))).collect())
}
