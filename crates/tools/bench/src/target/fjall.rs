//! The baseline on the embedded engine: fjall, called in this process with no thread in between.
//!
//! A key is the series, a zero byte, the inverted time and the id, so a forward walk is newest first.

use std::path::Path;

use anyhow::{Context, Result};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode};

use super::Newest;
use crate::data::{Event, Tally};

/// About the memory that a server gives to its engine and its block cache together.
const CACHE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct FjallRows {
    rows: Keyspace,
    database: Database,
}

impl FjallRows {
    pub fn open(folder: &Path) -> Result<FjallRows> {
        let database = Database::builder(folder).cache_size(CACHE_BYTES).open()?;
        Ok(FjallRows { rows: database.keyspace("rows", KeyspaceCreateOptions::default)?, database })
    }

    pub fn write(&self, series: &str, events: &[Event]) -> Result<()> {
        let mut batch = self.synced_batch(events.len());
        let mut buffer = Vec::new();
        let mut cell = Vec::new();
        for event in events {
            cell.clear();
            event.encode(&mut cell);
            batch.insert(&self.rows, key(&mut buffer, series, event.time, event.id()), &cell[..]);
        }
        Ok(batch.commit()?)
    }

    pub fn delete(&self, series: &str, events: &[Event]) -> Result<()> {
        let mut batch = self.synced_batch(events.len());
        let mut buffer = Vec::new();
        for event in events {
            batch.remove(&self.rows, key(&mut buffer, series, event.time, event.id()));
        }
        Ok(batch.commit()?)
    }

    pub fn read(&self, series: &str, newest: Newest) -> Result<Tally> {
        let mut buffer = Vec::new();
        let past_series = [series.as_bytes(), &[1]].concat();
        let first = key(&mut buffer, series, newest.end.unwrap_or(i64::MAX) - 1, "");
        let mut tally = Tally::default();
        for row in self.rows.range(first..&past_series[..]).take(newest.limit.unwrap_or(usize::MAX)) {
            let (key, cell) = row.into_inner()?;
            let (time, id) = key[past_series.len()..].split_first_chunk().context("a key is cut short")?;
            tally.visit(!i64::from_be_bytes(*time), str::from_utf8(id)?, Event::decode(&cell)?);
        }
        Ok(tally)
    }

    fn synced_batch(&self, len: usize) -> OwnedWriteBatch {
        OwnedWriteBatch::with_capacity(self.database.clone(), len).durability(Some(PersistMode::SyncData))
    }
}

/// The benchmarks' times are all after 1970, so the sign needs no care.
fn key<'a>(buffer: &'a mut Vec<u8>, series: &str, time: i64, id: &str) -> &'a [u8] {
    buffer.clear();
    for part in [series.as_bytes(), &[0], &(!time).to_be_bytes(), id.as_bytes()] {
        buffer.extend_from_slice(part);
    }
    buffer
}
