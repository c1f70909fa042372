//! `overload`: one server is offered ten times what it can do, first in reads and then, restarted, in writes.
//!
//! A read is a page of 300 events of one of 500 series, and no two are identical, so none shares a query. A write is a
//! batch of 100, encoded beforehand. Both cost the server and the store far more than they cost the generator. The
//! capacity is what 32 callers get who wait for their answers.
//!
//! | measure, after `read-` or `write-` | what | baseline |
//! |---|---|---|
//! | `offered` | the requests a second that the generator started while the load lasted | ten times the capacity |
//! | `throughput` | those that were served in that time | the capacity |
//! | `refused` | the share that got `resource_exhausted` | the excess: the share not served in that time |
//! | `refusal-p99`, `served-p99` | their latency, from when they were due | 100 ms, 1 s |
//! | `errors` | requests that were sent, and neither served nor refused | none |
//! | `memory` | the server's peak | 512 MiB |

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use unskew_client::{Batch, Client, v1};

use crate::arrivals::{Completed, Failures, Outcome, Schedule};
use crate::data::Series;
use crate::report::Report;
use crate::server::{DEFAULTS, Server, own_cpu_seconds};
use crate::target::{Namespace, Newest};
use crate::testbed::Testbed;
use crate::timing::{alternate, keep_calling, p99};

const NAMESPACE: &str = "crowded";
const SERIES: usize = 500;
const PAGE: usize = 300;
const BATCH: usize = 100;
const CALLERS: usize = 32;
const FACTOR: f64 = 10.0;
const ROUND: Duration = Duration::from_secs(2);
const LENGTH: Duration = Duration::from_secs(15);
/// A server takes 4,096 streams on each, so together they carry more than the generator ever has in flight.
const CONNECTIONS: usize = 12;
const REFUSAL_GOAL: f64 = 0.1;
const SERVED_GOAL: f64 = 1.0;

enum Work {
    Read(Arc<[Series]>),
    /// They are sent again and again, and replace their events each time.
    Write(Vec<v1::WriteRequest>),
}

struct Load {
    clients: Vec<Client>,
    work: Work,
    calls: AtomicUsize,
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let mut server = testbed.server(DEFAULTS).await?;
    report.progress("loading");
    let all = Series::many(testbed.scaled(SERIES), PAGE);
    Namespace::create(&server, NAMESPACE).await?.target().load_many(&all).await?;
    testbed.flush().await?;

    let mut checked = Ok(());
    for work in [Work::Read(all.clone()), Work::Write(batches(&all))] {
        server = testbed.restart(server, DEFAULTS).await?;
        let clients = try_join_all((0..CONNECTIONS).map(|_| Client::connect_only(&server.address))).await?;
        let clients = clients.iter().map(Client::unshared).collect();
        let load = Arc::new(Load { clients, work, calls: 0.into() });
        checked = checked.and(overload(testbed, report, &server, &load).await?.check_answers());
    }
    checked
}

fn batches(all: &[Series]) -> Vec<v1::WriteRequest> {
    let request = |series: &Series, first: usize| {
        let mut batch = Batch::new();
        for flight in series.flights(first..first + BATCH) {
            batch.push(&series.name, flight.time, flight.id(), flight.items(), b"");
        }
        v1::WriteRequest { namespace: NAMESPACE.into(), events: batch.into_events(), ..Default::default() }
    };
    (0..PAGE).step_by(BATCH).flat_map(|first| all.iter().map(move |series| request(series, first))).collect()
}

impl Load {
    async fn call(self: Arc<Self>) -> Result<()> {
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        let client = self.clients[number % self.clients.len()].clone();
        match &self.work {
            Work::Read(all) => {
                let series = &all[number % all.len()];
                let newest = Newest { end: Some(series.time(PAGE) - number as i64), limit: Some(PAGE) };
                let seen = Namespace { client, name: NAMESPACE }.read(&series.name, newest).await?;
                seen.tally.check(series.whole())
            }
            Work::Write(all) => {
                let written = client.events().write(all[number % all.len()].clone()).await;
                Ok(written.map(drop).map_err(unskew_client::Error::from)?)
            }
        }
    }

    async fn capacity(self: &Arc<Self>, testbed: &Testbed) -> Result<f64> {
        let [rate] = alternate(testbed.rounds(3), [()], async |()| {
            let load = self.clone();
            let began = Instant::now();
            let calls =
                keep_calling(CALLERS, testbed.scaled_time(ROUND), move || load.clone().call()).await?;
            Ok(calls as f64 / began.elapsed().as_secs_f64())
        })
        .await?;
        Ok(rate)
    }
}

async fn overload(testbed: &Testbed, report: &Report, server: &Server, load: &Arc<Load>) -> Result<Failures> {
    // Twice what a server lets in, or more. A write in flight holds 30 KB.
    let (name, most_in_flight) = match load.work {
        Work::Read(_) => ("read", 36_000),
        Work::Write(_) => ("write", 12_000),
    };
    let capacity = load.capacity(testbed).await?;
    report.progress(&format!("the capacity is {capacity:.0} {name}s a second; offering ten times that"));
    let schedule = Schedule { rate: FACTOR * capacity, length: testbed.scaled_time(LENGTH), most_in_flight };
    let mut counts = Counts::default();
    let cpu_before = own_cpu_seconds();
    schedule.run(|_| ((), load.clone().call()), |ended| counts.add(ended, schedule.length)).await?;

    if let Some((before, after)) = cpu_before.zip(own_cpu_seconds()) {
        let used = after - before;
        let sent = counts.sent;
        report.progress(&format!("the generator used {used:.1} s of CPU for {sent} requests"));
    }
    counts.failures.lines().for_each(|line| report.progress(&line));
    counts.report(report, name, schedule)?;
    report.peak_memory(&format!("{name}-memory"), server)?;
    Ok(counts.failures)
}

#[derive(Default)]
struct Counts {
    sent: usize,
    sent_in_time: usize,
    served_in_time: usize,
    served: Vec<f64>,
    refused: Vec<f64>,
    failures: Failures,
}

impl Counts {
    fn add(&mut self, ended: Completed<()>, length: Duration) {
        self.sent += usize::from(ended.outcome != Outcome::Unsent);
        self.sent_in_time += usize::from(ended.outcome != Outcome::Unsent && ended.started <= length);
        self.served_in_time += usize::from(ended.outcome == Outcome::Served && ended.at <= length);
        match ended.outcome {
            Outcome::Served => self.served.push(ended.seconds),
            Outcome::Refused(_) => self.refused.push(ended.seconds),
            _ => {}
        }
        self.failures.add(ended.outcome);
    }

    fn report(&self, report: &Report, name: &str, schedule: Schedule) -> Result<()> {
        let measure = |what: &str| format!("{name}-{what}");
        let rate = |count: usize| count as f64 / schedule.length.as_secs_f64();
        let share = |count: usize| 100.0 * count as f64 / self.sent as f64;
        report.rate(&measure("offered"), "requests/s", [rate(self.sent_in_time), schedule.rate])?;
        report.rate(
            &measure("throughput"),
            "requests/s",
            [rate(self.served_in_time), schedule.rate / FACTOR],
        )?;
        let excess = (self.sent - self.served_in_time).max(1);
        report.rate(&measure("refused"), "%", [share(self.refused.len()), share(excess)])?;
        for (what, times, goal) in
            [("refusal-p99", &self.refused, REFUSAL_GOAL), ("served-p99", &self.served, SERVED_GOAL)]
        {
            match times.is_empty() {
                true => report.progress(&format!("{} is left out: there were none", measure(what))),
                false => report.time(&measure(what), [p99(times.clone()), goal])?,
            }
        }
        report.errors(&measure("errors"), self.sent - self.served.len() - self.refused.len(), self.sent)
    }
}
