//! Fetches the events that a page of the table should have become.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_client::time::timestamp;
use unskew_client::v1::{EventKey, ReadRequest};
use unskew_events::limits;

use crate::migrate::Migration;
use crate::migrate::mapping::{Content, Event, Key};

pub const CONCURRENT_CALLS: usize = 4;
/// So many events fit an answer, whatever their size.
const GET_KEYS: usize = limits::GET_BYTES / limits::EVENT_BYTES;
/// Fewer keys are cheaper to get one by one.
const SHORTEST_RUN: usize = 4;

/// Contents, by the hash of their event's identity.
pub type Fetched = HashMap<u64, Content>;

impl Migration<'_> {
    /// Every event that exists of `keys`.
    pub(super) async fn get(&self, mut keys: Vec<&Key>) -> Result<Fetched> {
        keys.sort_by_key(|key| &key.series);
        let calls = keys.chunk_by(|a, b| a.series == b.series).flat_map(|run| run.chunks(GET_KEYS));
        gather(calls.map(|keys| self.target.get(keys))).await
    }

    /// The cheap way to most of them: the rows of a partition are usually neighbours in their series.
    pub(super) async fn read_runs(&self, keys: &[&Key]) -> Result<Fetched> {
        let runs = keys.chunk_by(|a, b| a.series == b.series).filter(|run| run.len() >= SHORTEST_RUN);
        gather(runs.map(|run| self.read_run(run))).await
    }

    async fn read_run(&self, run: &[&Key]) -> Result<Vec<Event>> {
        let key = |(time, id): (i64, &String)| EventKey { time: Some(timestamp(time)), id: id.clone() };
        let places = run.iter().map(|key| (key.time, &key.id));
        // Both bounds are exclusive, so the first and the last event are left to `get`.
        let request = ReadRequest {
            series: run[0].series.clone(),
            after: places.clone().min().map(key),
            before: places.max().map(key),
            page_size: 2 * run.len() as u32,
            ..Default::default()
        };
        let (mut events, _) = self.target.read(request).await?;
        let wanted: HashSet<_> = run.iter().map(|key| key.hash()).collect();
        events.retain(|event| wanted.contains(&event.key.hash()));
        Ok(events)
    }
}

async fn gather(calls: impl Iterator<Item = impl Future<Output = Result<Vec<Event>>>>) -> Result<Fetched> {
    let events = stream::iter(calls).buffer_unordered(CONCURRENT_CALLS).try_concat().await?;
    Ok(events.into_iter().map(|event| (event.key.hash(), event.content)).collect())
}
