//! Series that take ten events at a time, at the present time, and are read at their newest end and in their past.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use unskew_base::Env;
use unskew_client::time;
use unskew_client::v1::{EventsSettings, ListSplitsRequest, ReadRequest, SplitSettings};

use super::keys::{Ledger, zipf};
use crate::data::{Event, Tally};
use crate::server::Server;
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::in_parallel;

const SERIES: usize = 1_000;
const BATCH: usize = 10;
const NEWEST_PAGE: usize = 50;
const HISTORY_PAGE: usize = 500;
/// At the default rate, the busiest series passes it within a minute, and ten to twenty do by the end.
const SPLIT_BYTES: usize = 512 << 10;
const LIVE_LAG: Duration = Duration::from_secs(30);

pub struct Events {
    namespace: Namespace,
    env: Env,
    series: Vec<Mutex<Written>>,
}

#[derive(Default)]
struct Written {
    ledger: Ledger,
    /// Of each write's first event. The others follow a microsecond apart.
    times: Vec<i64>,
}

impl Written {
    fn event(&self, series: usize, number: usize) -> Event {
        Event::flight(series as u64, number, self.times[number / BATCH] + (number % BATCH) as i64)
    }
}

impl Events {
    pub async fn create(testbed: &Testbed, server: &Server) -> Result<Arc<Self>> {
        let split = Some(SplitSettings {
            threshold_bytes: Some(testbed.scaled(SPLIT_BYTES) as u64),
            live_lag: Some(time::duration(Duration::from_secs(testbed.scaled_time(LIVE_LAG).as_secs()))),
            ..Default::default()
        });
        let settings = EventsSettings { split, ..Default::default() };
        let events = Arc::new(Self {
            namespace: Namespace::create_with(server, "activity", settings).await?,
            env: Env::system(),
            series: (0..testbed.scaled(SERIES)).map(|_| Mutex::default()).collect(),
        });
        let shared = events.clone();
        in_parallel(16, events.series.len(), move |series| {
            let events = shared.clone();
            async move { events.write_to(series).await }
        })
        .await?;
        Ok(events)
    }

    pub async fn write(&self, rng: &mut Rng) -> Result<()> {
        self.write_to(zipf(rng, self.series.len())).await
    }

    async fn write_to(&self, series: usize) -> Result<()> {
        let (write, flights) = {
            let mut written = self.series[series].lock();
            let free_from = written.times.last().map_or(0, |last| last + BATCH as i64);
            written.times.push(self.env.now().max(free_from));
            let write = written.ledger.begin();
            (write, Vec::from_iter((0..BATCH).map(|index| written.event(series, write * BATCH + index))))
        };
        self.namespace.write(&series.to_string(), &flights).await?;
        self.series[series].lock().ledger.acknowledge(write);
        Ok(())
    }

    pub async fn read_newest(&self, rng: &mut Rng) -> Result<()> {
        let series = zipf(rng, self.series.len());
        let settled = self.series[series].lock().ledger.settled() * BATCH;
        self.read(series, settled, false, NEWEST_PAGE).await
    }

    pub async fn read_history(&self, rng: &mut Rng) -> Result<()> {
        let series = zipf(rng, self.series.len());
        let settled = self.series[series].lock().ledger.settled() * BATCH;
        self.read(series, rng.usize(1..=settled), true, HISTORY_PAGE).await
    }

    /// The oldest `known` events must all be there. Unless the read `ends_there`, newer ones may come before them.
    async fn read(&self, series: usize, known: usize, ends_there: bool, page: usize) -> Result<()> {
        let end = self.series[series].lock().event(series, known - 1).time + 1;
        let mut request = ReadRequest {
            end: ends_there.then(|| time::timestamp(end)),
            page_size: page as u32,
            limit: page as u64,
            ..self.namespace.request(&series.to_string())
        };
        let mut older = Tally::default();
        let mut newer = 0;
        loop {
            let answer = self.namespace.client.read(request.clone()).await?;
            let mut events = answer.events();
            while let Some(event) = events.next()? {
                match event.time() < end {
                    true => older.visit(event.time(), event.id(), event.items()),
                    false => newer += 1,
                }
            }
            request.page_token = answer.next_page_token().into();
            if request.page_token.is_empty() || older.events + newer >= page {
                break;
            }
        }
        ensure!(newer == 0 || !ends_there, "a read of events went past its end");
        let first = known.saturating_sub(page.saturating_sub(newer));
        let written = self.series[series].lock();
        older.check((first..known).map(|number| written.event(series, number).tally()).sum())
    }

    /// How many buckets have a published split.
    pub async fn splits(&self) -> Result<usize> {
        let request = ListSplitsRequest {
            namespace: self.namespace.name.into(),
            page_size: 10_000,
            ..Default::default()
        };
        let splits = self.namespace.client.splits().list(request).await?.into_inner().splits;
        Ok(splits.iter().filter(|split| split.published.is_some()).count())
    }
}
