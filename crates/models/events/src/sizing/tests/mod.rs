//! Sizing through [`Events`], on simulated time.

mod histograms;
mod plans;
mod tuning;

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Env, micros};
use unskew_store::testing::MemoryStore;
use unskew_store::{Query, Row, Scan, Store};

use super::{Grid, SizingReport};
use crate::namespace::DAY;
use crate::{Batch, Config, Events, SettingsPatch, WriteOptions, keys};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
/// Long before the simulated present, at the start of a slice of any length used here.
const PAST: i64 = 18_900 * DAY;
const NAME: &str = "sized";
/// What a row adds to the payload of an event with no id and no items.
const ROW: usize = 10;

struct Fixture {
    env: Env,
    store: Arc<MemoryStore>,
    events: Events,
}

fn settings(slice: i64, bucket: i64, target: u64) -> SettingsPatch {
    let target_partition_bytes = Some(target);
    SettingsPatch { slice: Some(slice), bucket: Some(bucket), target_partition_bytes, ..Default::default() }
}

/// `count` events in each of `series` series, evenly over `length` from `from`.
fn steady(series: usize, from: i64, length: i64, count: i64) -> Vec<(usize, i64)> {
    (0..count).flat_map(|index| (0..series).map(move |one| (one, from + length / count * index))).collect()
}

async fn write(events: &Events, row_bytes: usize, all: &[(usize, i64)]) {
    let payload = vec![7; row_bytes - ROW];
    for some in all.chunks(5_000) {
        let mut batch = Batch::default();
        for (series, time) in some {
            batch.push(&format!("s{series}"), *time, "", &mut Vec::new(), &payload).unwrap();
        }
        events.write(NAME, batch, WriteOptions::default()).await.unwrap();
    }
}

impl Fixture {
    async fn empty() -> Self {
        let env = Env::simulated(5);
        let store = MemoryStore::new(&env);
        Self {
            events: Events::start(store.clone(), env.fork(), Config::default()).await.unwrap(),
            env,
            store,
        }
    }

    async fn new(settings: SettingsPatch) -> Self {
        let fixture = Self::empty().await;
        fixture.events.create_namespace(NAME, settings).await.unwrap();
        fixture
    }

    /// Another node on the same store, or on a wrapper of it.
    async fn join(&self, store: Arc<dyn Store>) -> Events {
        Events::start(store, self.env.fork(), Config::default()).await.unwrap()
    }

    /// Writes rows of 100 bytes.
    async fn write(&self, all: &[(usize, i64)]) {
        write(&self.events, 100, all).await;
    }

    async fn wait(&self, length: i64) {
        self.env.sleep(Duration::from_micros(length as u64)).await;
    }

    /// Waits for the next multiple of `step`.
    async fn align(&self, step: i64) -> i64 {
        self.wait(step - self.env.now() % step + micros(Duration::from_millis(1))).await;
        self.env.now() / step * step
    }

    async fn grid(&self) -> (i64, u32) {
        let Grid { bucket, lanes } = Grid::of(&self.events.namespace(NAME).await.unwrap().settings);
        (bucket, lanes)
    }

    async fn report(&self) -> SizingReport {
        self.events.sizing(NAME, None, 0).await.unwrap()
    }

    async fn sample(&self, time: i64) -> super::Histogram {
        self.events.sample(NAME, Some(time)).await.unwrap().slices.remove(0).histogram.unwrap()
    }

    /// The size of every partition of events, read whole, in ascending order.
    async fn true_sizes(&self) -> Vec<f64> {
        let mut sizes = Vec::new();
        for group in &self.events.namespace(NAME).await.unwrap().groups {
            let table = keys::events_table(NAME, group.id);
            for partition in self.store.partitions(&table, None, usize::MAX).await.unwrap().partitions {
                let rows =
                    Scan::new(self.store.clone(), Query::new(&table, partition)).collect().await.unwrap();
                sizes.push(rows.iter().map(Row::size).sum::<usize>() as f64);
            }
        }
        sizes.sort_by(f64::total_cmp);
        sizes
    }
}

fn percentile(ascending: &[f64], percent: usize) -> f64 {
    ascending[(ascending.len() * percent).div_ceil(100) - 1]
}

#[track_caller]
fn assert_within(factor: f64, found: f64, expected: f64) {
    assert!(
        found <= expected * factor && expected <= found * factor,
        "{found} is not within {factor}x of {expected}"
    );
}

/// `count` events at random times in `length` from `from`, over series that follow Zipf's law.
fn zipf(series: usize, skew: f64, from: i64, length: i64, count: usize) -> Vec<(usize, i64)> {
    let mut rng = fastrand::Rng::with_seed(3);
    let running = (1..=series).scan(0.0, |sum, rank| {
        *sum += (rank as f64).powf(-skew);
        Some(*sum)
    });
    let running: Vec<_> = running.collect();
    let mut event = |_| {
        let point = rng.f64() * running[series - 1];
        (running.partition_point(|sum| *sum < point), from + rng.i64(0..length))
    };
    (0..count).map(&mut event).collect()
}
