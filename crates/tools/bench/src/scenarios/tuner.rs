//! `tuner`: a namespace that began with 60-second buckets, and whose history is loaded a slice at a time.
//!
//! `range-read` is the median time to read a day of a series with one event a minute, from a slice that the tuner
//! laid out, against a day from the first slice. Nothing asks the tuner to act.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unskew_client::time::{duration, timestamp};
use unskew_client::v1::{EventsSettings, GetSizingRequest, ReadRequest};

use crate::data::{Event, START, Tally};
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::{Namespace, ReadStats};
use crate::testbed::Testbed;
use crate::timing::{alternate, median_seconds};

const SERIES: usize = 20;
const SLICE_DAYS: usize = 5;
const SLICES: usize = 3;
const MINUTES_A_DAY: usize = 1_440;
const MINUTE: i64 = 60_000_000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(DEFAULTS).await?;
    let slice = Some(duration(Duration::from_secs(SLICE_DAYS as u64 * 86_400)));
    let bucket = Some(duration(Duration::from_secs(60)));
    let settings = EventsSettings { slice, bucket, ..Default::default() };
    let namespace = Namespace::create_with(&server, "tuner", settings).await?;
    report.progress("loading");
    let series = testbed.scaled(SERIES);
    for day in 0..SLICES * SLICE_DAYS {
        for number in 0..series {
            namespace.write(&name(number), &flights(number, day)).await?;
        }
    }
    report.progress(&format!("the last slice has buckets of {} days", tuned_days(&namespace).await?));
    testbed.flush().await?;

    report.progress("reading");
    let mut turn = 0;
    let times = alternate(testbed.rounds(7), [SLICES - 1, 0], async |slice| {
        turn += 1;
        let number = turn / 2 % series;
        let day = slice * SLICE_DAYS + turn / 2 % SLICE_DAYS;
        let expected = flights(number, day).iter().map(Event::tally).sum::<Tally>();
        median_seconds(testbed.scaled(10), async || read_day(&namespace, number, day).await?.check(expected))
            .await
    });
    report.time("range-read", times.await?)
}

fn name(number: usize) -> String {
    format!("sensor-{number}")
}

fn time(minute: usize) -> i64 {
    START + minute as i64 * MINUTE
}

fn flights(number: usize, day: usize) -> Vec<Event> {
    let minutes = day * MINUTES_A_DAY..(day + 1) * MINUTES_A_DAY;
    minutes.map(|minute| Event::flight(number as u64, minute, time(minute))).collect()
}

async fn tuned_days(namespace: &Namespace) -> Result<i64> {
    let request = GetSizingRequest { namespace: namespace.name.into(), ..Default::default() };
    let slices = namespace.client.sizing().get(request).await?.into_inner().slices;
    let seconds =
        slices.first().and_then(|newest| newest.bucket).context("the namespace has no slice")?.seconds;
    ensure!(seconds >= 86_400, "the tuner left the last slice with buckets of {seconds} s");
    Ok(seconds / 86_400)
}

async fn read_day(namespace: &Namespace, number: usize, day: usize) -> Result<Tally> {
    let [start, end] = [day, day + 1].map(|day| Some(timestamp(time(day * MINUTES_A_DAY))));
    let mut request = ReadRequest { start, end, page_size: 2_000, ..namespace.request(&name(number)) };
    let mut seen = ReadStats::default();
    loop {
        let page = namespace.client.read(request.clone()).await?;
        seen.visit(&page)?;
        if page.next_page_token().is_empty() {
            return Ok(seen.tally);
        }
        request.page_token = page.next_page_token().into();
    }
}
