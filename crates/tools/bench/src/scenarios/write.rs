//! `write`: acknowledged events a second. Both sides encode the events while they are timed.
//!
//! | measure | what | baseline |
//! |---|---|---|
//! | `batches` | batches of 100 a series, from 16 callers | a direct client of the chosen store |
//! | `embedded` | synced batches of 1,000, from 4 callers, always on the embedded engine | fjall used directly |

use std::sync::Arc;

use anyhow::Result;

use crate::data::{Event, START, Tally};
use crate::report::Report;
use crate::server::{DEFAULTS, Server};
use crate::target::{Namespace, Newest, Target};
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, seconds};

/// Enough that every run, of either side, meets its share of the database's flushes.
const EVENTS_A_RUN: usize = 300_000;
/// Few enough that the read does not get a bucket split while writes are timed.
const READ_BACK: usize = 1000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    report.progress("writing");
    let server = testbed.server(DEFAULTS).await?;
    let load = Load { batch: 100, callers: 16, series: 200 };
    report.rate("batches", "events/s", compare(testbed, &server, testbed.direct().await?, load).await?)?;
    report.memory(&server)?;
    drop(server);

    let server = testbed.embedded_server(DEFAULTS).await?;
    let load = Load { batch: 1000, callers: 4, series: 20 };
    report.rate("embedded", "events/s", compare(testbed, &server, testbed.embedded_direct()?, load).await?)
}

async fn compare(testbed: &Testbed, server: &Server, direct: Target, load: Load) -> Result<[f64; 2]> {
    let unskew = Namespace::create(server, "write").await?.target();
    let events = testbed.scaled(EVENTS_A_RUN);
    let mut start = START;
    alternate(testbed.rounds(5), [&unskew, &direct], async |target| {
        start += 1_000_000;
        load.rate(target, start, events).await
    })
    .await
}

/// Callers that each write one batch at a time, to the series in turn.
#[derive(Clone, Copy)]
pub struct Load {
    pub batch: usize,
    pub callers: usize,
    pub series: usize,
}

impl Load {
    pub fn series_name(self, batch_number: usize) -> String {
        format!("series-{}", batch_number % self.series)
    }

    /// Writes about `events` new events, a microsecond apart from `start` on, and returns how many a second.
    /// Then it reads back the newest events of the first series.
    pub async fn rate(self, target: &Target, start: i64, events: usize) -> Result<f64> {
        let flight = |number| Event::flight(start.cast_unsigned(), number, start + number as i64);
        let batch = |number| (number * self.batch..(number + 1) * self.batch).map(flight).collect();
        let batches: Arc<[Vec<Event>]> = (0..events.div_ceil(self.batch)).map(batch).collect();

        let shared = (target.clone(), batches.clone());
        let writes = in_parallel(self.callers, batches.len(), move |number| {
            let (target, batches) = shared.clone();
            async move { target.write(&self.series_name(number), &batches[number]).await }
        });
        let elapsed = seconds(writes).await?;

        let newest_first = batches.iter().step_by(self.series).rev().flat_map(|batch| batch.iter().rev());
        let expected: Tally = newest_first.take(READ_BACK).map(Event::tally).sum();
        target
            .read(&self.series_name(0), Newest { end: None, limit: Some(expected.events) })
            .await?
            .check(expected)?;
        Ok((batches.len() * self.batch) as f64 / elapsed)
    }
}
