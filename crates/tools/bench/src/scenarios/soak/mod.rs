//! `soak`: ten minutes of reads and writes on all four kinds, on Zipf-skewed keys, at a fixed rate of arrivals.
//!
//! Every answer is checked. The most written series are found wide and split while it runs. The caches are so small
//! that they fill early, and whatever grows after that is not a cache.
//!
//! | measure | what | baseline |
//! |---|---|---|
//! | `events-p50`, `records-p99`, `sets-p99.9` and so on | a kind's served requests, from when they were due | 10, 100 and 500 ms |
//! | `errors` | requests that were not served | none |
//! | `memory-growth` | the server's median resident memory in the last fifth | in the second fifth |
//! | `splits` | the series that were split | one |

mod events;
mod feeds;
mod keys;
mod records;
mod sets;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use self::events::Events;
use self::feeds::Feeds;
use self::records::Records;
use self::sets::Sets;
use crate::arrivals::{Completed, Failures, Outcome, Schedule};
use crate::report::Report;
use crate::server::Server;
use crate::testbed::Testbed;
use crate::timing::{median, p99, quantile};

const LENGTH: Duration = Duration::from_secs(600);
const SMALL_CACHES: &[&str] =
    &["--block-cache=1MiB", "--record-cache=1MiB", "--bitmap-cache=128KiB", "--string-cache=256KiB"];
const KINDS: [&str; 4] = ["events", "records", "sets", "feeds"];
/// A name, a quantile, and its goal in seconds.
const GOALS: [(&str, f64, f64); 3] = [("p50", 0.5, 0.01), ("p99", 0.99, 0.1), ("p99.9", 0.999, 0.5)];
/// Of memory, over the whole run.
const SAMPLES: usize = 600;

#[derive(Clone, Copy)]
enum Call {
    WriteEvents,
    ReadNewest,
    ReadHistory,
    PutRecord,
    GetRecord,
    AddMembers,
    TestMembers,
    Post,
    ReadTimeline,
}

impl Call {
    /// A call, and its place in [`KINDS`].
    fn draw(rng: &mut Rng) -> (Call, usize) {
        match rng.u8(..100) {
            0..15 => (Call::WriteEvents, 0),
            15..37 => (Call::ReadNewest, 0),
            37..40 => (Call::ReadHistory, 0),
            40..45 => (Call::PutRecord, 1),
            45..70 => (Call::GetRecord, 1),
            70..75 => (Call::AddMembers, 2),
            75..90 => (Call::TestMembers, 2),
            90..92 => (Call::Post, 3),
            _ => (Call::ReadTimeline, 3),
        }
    }
}

struct Application {
    events: Arc<Events>,
    records: Arc<Records>,
    sets: Arc<Sets>,
    feeds: Feeds,
}

impl Application {
    async fn call(self: Arc<Self>, call: Call, mut rng: Rng) -> Result<()> {
        match call {
            Call::WriteEvents => self.events.write(&mut rng).await,
            Call::ReadNewest => self.events.read_newest(&mut rng).await,
            Call::ReadHistory => self.events.read_history(&mut rng).await,
            Call::PutRecord => self.records.put(&mut rng).await,
            Call::GetRecord => self.records.get(&mut rng).await,
            Call::AddMembers => self.sets.add(&mut rng).await,
            Call::TestMembers => self.sets.test(&mut rng).await,
            Call::Post => self.feeds.post().await,
            Call::ReadTimeline => self.feeds.read(&mut rng).await,
        }
    }
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(SMALL_CACHES).await?;
    report.progress("loading");
    let application = Arc::new(Application {
        events: Events::create(testbed, &server).await?,
        records: Records::create(testbed, &server).await?,
        sets: Sets::create(testbed, &server).await?,
        feeds: Feeds::create(testbed, &server).await?,
    });
    let schedule =
        Schedule { rate: testbed.rate.into(), length: testbed.scaled_time(LENGTH), most_in_flight: 4_000 };
    report.progress(&format!("{} requests a second for {:.0?}", schedule.rate, schedule.length));
    let mut log = Log::default();
    let mut rng = Rng::with_seed(1);
    let next = |_| {
        let (call, kind) = Call::draw(&mut rng);
        (kind, application.clone().call(call, rng.fork()))
    };
    let note = |ended: Completed<usize>| {
        log.sample_up_to(ended.at.div_duration_f64(schedule.length), &server, report);
        log.add(ended);
    };
    schedule.run(next, note).await?;
    log.sample_up_to(1.0, &server, report);

    log.report(report)?;
    report.memory(&server)?;
    report.rate("splits", "series", [application.events.splits().await? as f64, 1.0])?;
    log.failures.check_answers()?;
    application.feeds.check_deliveries(report).await
}

#[derive(Default)]
struct Log {
    requests: usize,
    times: [Vec<f64>; KINDS.len()],
    /// Since the last line of progress.
    recent: Vec<f64>,
    memory: Vec<Option<f64>>,
    failures: Failures,
}

impl Log {
    fn add(&mut self, ended: Completed<usize>) {
        self.requests += 1;
        if ended.outcome == Outcome::Served {
            self.times[ended.label].push(ended.seconds);
            self.recent.push(ended.seconds);
        }
        self.failures.add(ended.outcome);
    }

    /// Takes the samples that are due once this share of the run has passed, and tells of each tenth.
    fn sample_up_to(&mut self, share: f64, server: &Server, report: &Report) {
        while self.memory.len() < (share.min(1.0) * SAMPLES as f64) as usize {
            self.memory.push(server.memory_mib());
            if self.memory.len().is_multiple_of(SAMPLES / 10) {
                let line = self.summary();
                report.progress(&line);
            }
        }
    }

    fn summary(&mut self) -> String {
        let recent = std::mem::take(&mut self.recent);
        let tenth = self.memory.len() * 10 / SAMPLES;
        let mut line =
            format!("{tenth}/10: {} served, {} errors so far", recent.len(), self.failures.count());
        if !recent.is_empty() {
            line += &format!(", p50 {:.1} ms, p99 {:.1} ms", median(recent.clone()) * 1e3, p99(recent) * 1e3);
        }
        if let Some(Some(mib)) = self.memory.last() {
            line += &format!(", {mib:.1} MiB");
        }
        line
    }

    fn report(&self, report: &Report) -> Result<()> {
        self.failures.lines().for_each(|line| report.progress(&line));
        for (kind, times) in KINDS.iter().zip(&self.times).filter(|(_, times)| !times.is_empty()) {
            for (name, share, goal) in GOALS {
                report.time(&format!("{kind}-{name}"), [quantile(times.clone(), share), goal])?;
            }
        }
        report.errors("errors", self.failures.count(), self.requests)?;
        let fifth =
            |index| self.memory.chunks(SAMPLES / 5).nth(index)?.iter().copied().collect::<Option<_>>();
        report.memories("memory-growth", [4, 1].map(|index| fifth(index).map(median)))
    }
}
