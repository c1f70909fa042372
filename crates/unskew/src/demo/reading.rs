//! Timed reads of the whole wide series, with a digest of every byte that they return.

use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use unskew_client::Client;
use unskew_client::v1::ReadRequest;
use xxhash_rust::xxh3::Xxh3;

use super::workload::WIDE_SERIES;

pub const ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    pub events: u64,
    pub digest: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub answer: Answer,
    pub took: Duration,
    /// What the server fetched.
    pub rows: u64,
    pub blocks: u64,
    pub bytes: u64,
}

impl Reading {
    /// The median of a few reads, which must agree.
    pub async fn median(client: &Client, namespace: &str) -> Result<Self> {
        let mut readings = Vec::new();
        for _ in 0..ROUNDS {
            readings.push(Self::once(client, namespace).await?);
        }
        ensure!(readings.iter().all(|reading| reading.answer == readings[0].answer), "repeated reads differ");
        readings.sort_by_key(|reading| reading.took);
        Ok(readings[ROUNDS / 2])
    }

    pub async fn once(client: &Client, namespace: &str) -> Result<Self> {
        let began = Instant::now();
        let mut reading = Self::default();
        let mut digest = Xxh3::new();
        let mut bytes = Vec::new();
        let request =
            ReadRequest { namespace: namespace.into(), series: WIDE_SERIES.into(), ..Default::default() };
        let mut scan = client.scan(request).await?;
        while let Some(page) = scan.next().await? {
            let mut events = page.events();
            while let Some(event) = events.next()? {
                // One call of the hash for each event is far cheaper than one for each field. No text holds 0xff.
                bytes.clear();
                event.items().for_each(|(key, value)| {
                    for text in [key, value] {
                        bytes.extend_from_slice(text.as_bytes());
                        bytes.push(0xff);
                    }
                });
                (event.time(), event.id(), &bytes, event.payload()).hash(&mut digest);
            }
            reading.answer.events += page.len() as u64;
            reading.rows += u64::from(page.stats().rows);
            reading.blocks += u64::from(page.stats().blocks);
            reading.bytes += page.stats().bytes;
        }
        reading.answer.digest = digest.finish();
        Ok(Self { took: began.elapsed(), ..reading })
    }
}
