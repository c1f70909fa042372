//! `overload`: one server is offered ten times what it can do, first in reads and then, restarted, in writes.
//!
//! A read is a page of 300 events of one of 500 series, and no two in flight are identical, so none shares a query. A
//! write is a batch of 100. The capacity is the most that 32 or 128 callers get who wait for their answers, before the
//! overload or after it. The generator has one thread, and starts what is due every few milliseconds.
//!
//! | measure | what | baseline |
//! |---|---|---|
//! | `reads`, `writes` | those served a second while the load lasted. A short page counts as a part | the capacity |
//! | `refusal-p99` | the worse of the two below | 100 ms |
//!
//! | after `read-` or `write-` | what | baseline |
//! |---|---|---|
//! | `offered` | the requests a second that the generator started | ten times the capacity |
//! | `refusal-p99`, `served-p99` | from when a request was handed to its connection until its answer was read | 100 ms, 1 s |
//! | `errors` | requests that were neither served nor refused | none |
//! | `generator` | the cores that the generator used | all |
//! | `memory` | the server's peak | 512 MiB |

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use unskew_client::{Batch, time, v1};

use crate::arrivals::TIMEOUT;
use crate::data::Series;
use crate::grpc::{Call, Connection, decode};
use crate::hogs::Outcomes;
use crate::report::Report;
use crate::server::{CpuMeter, DEFAULTS, Server};
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::{OwnThread, keep_calling, median, p99};

const NAMESPACE: &str = "crowded";
const SERIES: usize = 500;
const PAGE: usize = 300;
const BATCH: usize = 100;
const CALLERS: [usize; 2] = [32, 128];
const FACTOR: f64 = 10.0;
const WARM_UP: Duration = Duration::from_secs(6);
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(1);
const LENGTH: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(4);
/// A server takes 4,096 streams on each, so together they carry more than the generator ever has in flight.
const CONNECTIONS: usize = 12;
const MOST_IN_FLIGHT: usize = 36_000;
/// The requests that may wait for their connections to write them. Beyond that the generator falls behind.
const MOST_UNWRITTEN: usize = 256;
const REFUSAL_GOAL: f64 = 0.1;
const SERVED_GOAL: f64 = 1.0;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let mut server = testbed.server(DEFAULTS).await?;
    report.progress("loading");
    let all = Series::many(testbed.scaled(SERIES), PAGE);
    Namespace::create(&server, NAMESPACE).await?.target().load_many(&all).await?;
    testbed.flush().await?;

    let mut refusals = Vec::new();
    for (kind, calls) in [(Kind::Read, reads(&all)?), (Kind::Write, writes(&all)?)] {
        server = testbed.restart(server, DEFAULTS).await?;
        refusals.extend(overload(testbed, report, &server, kind, calls).await?);
    }
    match refusals.into_iter().reduce(f64::max) {
        Some(worst) => report.time("refusal-p99", [worst, REFUSAL_GOAL]),
        None => {
            report.progress("refusal-p99 is left out: nothing was refused");
            Ok(())
        }
    }
}

fn reads(all: &[Series]) -> Result<Vec<Call>> {
    let read = |(number, series): (usize, &Series)| v1::ReadRequest {
        namespace: NAMESPACE.into(),
        series: series.name.to_string(),
        end: Some(time::timestamp(series.time(PAGE) - number as i64)),
        page_size: PAGE as u32,
        limit: PAGE as u64,
        ..Default::default()
    };
    let distinct = all.iter().cycle().take(100 * all.len()).enumerate();
    distinct.map(|numbered| Call::new("Events/Read", &read(numbered))).collect()
}

/// They are sent again and again, and replace their events each time.
fn writes(all: &[Series]) -> Result<Vec<Call>> {
    let write = |series: &Series, first: usize| {
        let mut batch = Batch::new();
        for flight in series.events(first..first + BATCH) {
            batch.push(&series.name, flight.time, flight.id(), flight.items(), b"");
        }
        let events = batch.into_events();
        Call::new(
            "Events/Write",
            &v1::WriteRequest { namespace: NAMESPACE.into(), events, ..Default::default() },
        )
    };
    (0..PAGE).step_by(BATCH).flat_map(|first| all.iter().map(move |series| write(series, first))).collect()
}

/// Returns the p99 of the refusals, if there were any.
async fn overload(
    testbed: &Testbed,
    report: &Report,
    server: &Server,
    kind: Kind,
    calls: Vec<Call>,
) -> Result<Option<f64>> {
    let name = kind.name();
    let thread = OwnThread::start()?;
    let load = thread.run(Load::connect(server.address.clone(), kind, calls)).await?;
    thread.run(load.clone().throughput(CALLERS[0], testbed.scaled_time(WARM_UP))).await?;
    let before = capacity(testbed, &thread, &load).await?;
    report.progress(&format!("the capacity is {before:.0} {name}s a second; offering ten times that"));

    let length = testbed.scaled_time(LENGTH);
    let meter = CpuMeter::start();
    let counts = thread.run(load.clone().flood(FACTOR * before, length)).await?;
    report.processor(&format!("{name}-generator"), &meter)?;
    report.progress(&counts.outcomes.to_string());
    let after = capacity(testbed, &thread, &load).await?;
    report.progress(&format!("the capacity afterwards is {after:.0}"));

    let capacity = before.max(after);
    let rate = |count: f64| count / length.as_secs_f64();
    report.rate(&format!("{name}s"), "requests/s", [rate(counts.served_in_time), capacity])?;
    report.rate(
        &format!("{name}-offered"),
        "requests/s",
        [rate(counts.started as f64), FACTOR * capacity],
    )?;
    let [refusal, served] =
        [counts.refused, counts.served].map(|times| (!times.is_empty()).then(|| p99(times)));
    for (what, time, goal) in [("refusal", refusal, REFUSAL_GOAL), ("served", served, SERVED_GOAL)] {
        time.map(|time| report.time(&format!("{name}-{what}-p99"), [time, goal])).transpose()?;
    }
    let answered = counts.outcomes.served + counts.outcomes.refused;
    report.errors(&format!("{name}-errors"), counts.started - answered, counts.started)?;
    report.peak_memory(&format!("{name}-memory"), server)?;
    Ok(refusal)
}

async fn capacity(testbed: &Testbed, thread: &OwnThread, load: &Arc<Load>) -> Result<f64> {
    let mut best = 0.0_f64;
    for callers in CALLERS {
        let mut rates = Vec::new();
        for _ in 0..testbed.scaled(ROUNDS) {
            rates.push(thread.run(load.clone().throughput(callers, testbed.scaled_time(ROUND))).await?);
        }
        best = best.max(median(rates));
    }
    Ok(best)
}

#[derive(Clone, Copy)]
enum Kind {
    Read,
    Write,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    /// How much of its request an answer serves. The events are counted, and stay encoded.
    fn share(self, answer: &Bytes) -> Result<f64> {
        let Self::Read = self else { return Ok(1.0) };
        let page: v1::ReadResponse = decode(answer)?;
        let events = page.events.len();
        ensure!(
            events == PAGE || !page.next_page_token.is_empty(),
            "a read returned {events} events, not {PAGE}"
        );
        Ok(events as f64 / PAGE as f64)
    }
}

struct Load {
    connections: Vec<Connection>,
    kind: Kind,
    calls: Vec<Call>,
    next: AtomicUsize,
}

#[derive(Default)]
struct Counts {
    started: usize,
    served_in_time: f64,
    served: Vec<f64>,
    refused: Vec<f64>,
    outcomes: Outcomes,
}

impl Load {
    async fn connect(address: String, kind: Kind, calls: Vec<Call>) -> Result<Arc<Self>> {
        let connections = try_join_all((0..CONNECTIONS).map(|_| Connection::open(&address))).await?;
        Ok(Arc::new(Self { connections, kind, calls, next: 0.into() }))
    }

    /// A connection takes several calls in a row, and writes them at once.
    fn next(&self) -> (&Connection, &Call) {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        (&self.connections[number / 16 % CONNECTIONS], &self.calls[number % self.calls.len()])
    }

    async fn throughput(self: Arc<Self>, callers: usize, length: Duration) -> Result<f64> {
        let began = Instant::now();
        let call = move || {
            let load = self.clone();
            async move {
                let (connection, call) = load.next();
                load.kind.share(&connection.call(call).await?).map(drop)
            }
        };
        Ok(keep_calling(callers, length, call).await? as f64 / began.elapsed().as_secs_f64())
    }

    async fn flood(self: Arc<Self>, rate: f64, length: Duration) -> Result<Counts> {
        let began = Instant::now();
        let counts = Arc::new(Mutex::new(Counts::default()));
        let unwritten = Arc::new(Semaphore::new(MOST_UNWRITTEN));
        let mut running = JoinSet::new();
        let mut started = 0;
        while began.elapsed() < length {
            while let Some(ended) = running.try_join_next() {
                ended??;
            }
            while started as f64 <= rate * began.elapsed().as_secs_f64()
                && running.len() < MOST_IN_FLIGHT
                && let Ok(place) = unwritten.clone().try_acquire_owned()
            {
                running.spawn(self.clone().request(place, began + length, counts.clone()));
                started += 1;
            }
            tokio::time::sleep(TICK).await;
        }
        // What has no answer by then counts among the errors.
        let deadline = tokio::time::Instant::now() + TIMEOUT;
        while let Ok(Some(ended)) = tokio::time::timeout_at(deadline, running.join_next()).await {
            ended??;
        }
        Ok(Counts { started, ..std::mem::take(&mut *counts.lock()) })
    }

    async fn request(
        self: Arc<Self>,
        place: OwnedSemaphorePermit,
        end: Instant,
        counts: Arc<Mutex<Counts>>,
    ) -> Result<()> {
        let (connection, call) = self.next();
        let began = Instant::now();
        let outcome = connection.call_holding(call, place).await;
        let seconds = began.elapsed().as_secs_f64();
        let mut counts = counts.lock();
        counts.outcomes.add(&outcome);
        match outcome {
            Ok(answer) => {
                let share = self.kind.share(&answer)?;
                counts.served.push(seconds);
                counts.served_in_time += if Instant::now() <= end { share } else { 0.0 };
            }
            Err(status) if status.code() == tonic::Code::ResourceExhausted => counts.refused.push(seconds),
            Err(_) => {}
        }
        Ok(())
    }
}
