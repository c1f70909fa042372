//! `isolation`: the p99 of four neighbours beside each hog, against that beside the same hog held to what the node can
//! serve.
//!
//! A hog that keeps calling is held to the fewest callers that get as much done as twice as many. One that only holds
//! on to something is held to a few callers. Each is given time to take hold before the neighbours are timed.
//!
//! | measure | what |
//! |---|---|
//! | a hog's name | the neighbour with the worst ratio beside it |
//! | `neighbour-p99` | the worst of those |
//! | `neighbour-errors` | the neighbours' requests that were not served. Each counts as a minute |
//! | `generator` | the cores that hogs and neighbours used, against all |

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::arrivals::{Completed, Failures, Outcome, Schedule, TIMEOUT};
use crate::hogs::{Hog, Neighbour, Neighbours, Node, Running, Sort};
use crate::report::Report;
use crate::server::CpuMeter;
use crate::testbed::Testbed;
use crate::timing::{OwnThread, median, p99};

/// Each with its callers, and with those that it is held to unless they are found by trial.
const HOGS: [(Sort, usize, Option<usize>); 7] = [
    (Sort::PausedScans, 64, Some(4)),
    (Sort::LargeScans, 64, Some(4)),
    (Sort::Aggregates, 600, None),
    (Sort::Batches, 40, None),
    (Sort::SlowBodies, 100, Some(2)),
    (Sort::Deadlines, 25, Some(5)),
    (Sort::Connections, 1_100, Some(100)),
];
const NEIGHBOURS: [Neighbour; 4] = [Neighbour::Get, Neighbour::Contains, Neighbour::Read, Neighbour::Write];
/// The requests a second of each neighbour.
const RATE: f64 = 80.0;
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(3);
const WARM_UP: Duration = Duration::from_secs(5);
const TAKING_HOLD: Duration = Duration::from_secs(1);
const TRIAL: Duration = Duration::from_millis(1_500);
/// What twice the callers must get done, to count as more.
const GAIN: f64 = 1.1;
const POLL: Duration = Duration::from_millis(50);

struct Run<'a> {
    testbed: &'a Testbed,
    report: &'a Report,
    node: Node,
    requests: usize,
    failures: Failures,
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let (server, node) = testbed.server_under_file_limit().await?;
    report.progress("loading");
    Neighbours::prepare(&node).await?;
    let mut hogs = Vec::new();
    for (sort, ..) in HOGS {
        hogs.push(sort.prepare(&node, testbed.scale).await?);
    }
    testbed.flush().await?;

    let mut run = Run { testbed, report, node, requests: 0, failures: Failures::default() };
    run.warm_up().await?;
    let meter = CpuMeter::start();
    let mut rows = Vec::new();
    for ((sort, callers, held), hog) in HOGS.into_iter().zip(&hogs) {
        let callers = testbed.scaled(callers);
        let held = match held {
            Some(held) => testbed.scaled(held),
            None => run.fewest_callers(hog, callers).await?,
        };
        let row = run.compare(sort, hog, [callers, held]).await?;
        report.time(sort.name(), row)?;
        rows.push(row);
    }
    report.time("neighbour-p99", worst(rows))?;
    run.failures.lines().for_each(|line| report.progress(&line));
    report.errors("neighbour-errors", run.failures.count(), run.requests)?;
    report.processor("generator", &meter)?;
    report.memory(&server)?;
    run.failures.check_answers()
}

fn worst(rows: impl IntoIterator<Item = [f64; 2]>) -> [f64; 2] {
    let slowdown = |[beside_hog, baseline]: &[f64; 2]| beside_hog / baseline;
    rows.into_iter().max_by(|a, b| slowdown(a).total_cmp(&slowdown(b))).unwrap_or([f64::NAN; 2])
}

impl Run<'_> {
    async fn warm_up(&mut self) -> Result<()> {
        let timer = NeighbourTimer::connect(&self.node).await?;
        let schedule =
            Schedule { rate: 2_000.0, length: self.testbed.scaled_time(WARM_UP), most_in_flight: 16 };
        timer.run(&Running::default(), schedule).await.map(drop)
    }

    async fn fewest_callers(&self, hog: &Hog, most: usize) -> Result<usize> {
        let mut callers = 1;
        // The first trial warms the hog's path up.
        self.throughput(hog, callers).await?;
        let mut rate = self.throughput(hog, callers).await?;
        while 2 * callers < most
            && let doubled = self.throughput(hog, 2 * callers).await?
            && doubled > GAIN * rate
        {
            callers *= 2;
            rate = doubled;
        }
        Ok(callers)
    }

    async fn throughput(&self, hog: &Hog, callers: usize) -> Result<f64> {
        let running = hog.start(&self.node, callers).await?;
        let trial = self.testbed.scaled_time(TRIAL);
        // Otherwise the requests that are under way at the end would count against more callers.
        sleep(trial / 3).await;
        let before = running.outcomes().served;
        sleep(trial).await;
        let served = running.outcomes().served - before;
        self.stop(hog, running).await?;
        Ok(served as f64 / trial.as_secs_f64())
    }

    /// The sides take turns. Returns the median p99s of the neighbour who fared worst.
    async fn compare(&mut self, sort: Sort, hog: &Hog, sides: [usize; 2]) -> Result<[f64; 2]> {
        let mut rounds = [Vec::new(), Vec::new()];
        for _ in 0..self.testbed.scaled(ROUNDS) {
            for (callers, rounds) in sides.into_iter().zip(&mut rounds) {
                rounds.push(self.round(sort, hog, callers).await?);
            }
        }
        let median_of =
            |place: usize, rounds: &Vec<[f64; 4]>| median(rounds.iter().map(|p99s| p99s[place]).collect());
        let rows: [_; 4] =
            std::array::from_fn(|place| rounds.each_ref().map(|rounds| median_of(place, rounds)));
        for (neighbour, [beside_hog, baseline]) in
            NEIGHBOURS.iter().zip(rows.map(|row| row.map(|p99| p99 * 1e3)))
        {
            self.report.progress(&format!("{neighbour:?}: {beside_hog:.1} ms against {baseline:.1}"));
        }
        Ok(worst(rows))
    }

    /// Each neighbour's p99.
    async fn round(&mut self, sort: Sort, hog: &Hog, callers: usize) -> Result<[f64; 4]> {
        let timer = NeighbourTimer::connect(&self.node).await?;
        let running = hog.start(&self.node, callers).await?;
        self.let_it_take_hold(sort, &running, callers).await;
        let rate = RATE * NEIGHBOURS.len() as f64;
        let length = self.testbed.scaled_time(ROUND).max(POLL);
        let ended = timer.run(&running, Schedule { rate, length, most_in_flight: usize::MAX }).await?;
        self.report.progress(&format!("{}, {callers} callers: {}", sort.name(), running.outcomes()));
        self.stop(hog, running).await?;

        let mut times = [const { Vec::new() }; 4];
        for Completed { label, outcome, seconds, .. } in ended {
            times[label].push(if outcome == Outcome::Served { seconds } else { TIMEOUT.as_secs_f64() });
            self.requests += 1;
            self.failures.add(outcome);
        }
        Ok(times.map(p99))
    }

    /// A scan takes hold with its first page. The pause of the server is what the patient calls must outlast.
    async fn let_it_take_hold(&self, sort: Sort, running: &Running, callers: usize) {
        let began = Instant::now();
        while matches!(sort, Sort::PausedScans | Sort::LargeScans)
            && running.outcomes().total() < callers
            && began.elapsed() < TIMEOUT
        {
            sleep(POLL).await;
        }
        let time = match sort {
            Sort::Deadlines => return,
            // The server reads and discards the bodies that it refuses.
            Sort::SlowBodies => 3 * TAKING_HOLD,
            _ => TAKING_HOLD,
        };
        sleep(self.testbed.scaled_time(time)).await;
    }

    /// What a hog leaves behind must not slow the other side.
    async fn stop(&self, hog: &Hog, running: Running) -> Result<()> {
        drop(running);
        let began = Instant::now();
        loop {
            sleep(POLL).await;
            if self.node.is_done_with(hog.namespace).await? {
                return Ok(());
            }
            ensure!(began.elapsed() < TIMEOUT, "requests of {} outlived their callers", hog.namespace);
        }
    }
}

/// The neighbours on a thread of their own, where the hog's callers do not delay them.
struct NeighbourTimer {
    neighbours: Neighbours,
    thread: OwnThread,
}

impl NeighbourTimer {
    async fn connect(node: &Node) -> Result<Self> {
        let thread = OwnThread::start()?;
        let node = node.clone();
        let neighbours = thread.run(async move { Neighbours::connect(&node).await }).await?;
        Ok(Self { neighbours, thread })
    }

    /// Labelled by the neighbour's place.
    async fn run(self, hog: &Running, schedule: Schedule) -> Result<Vec<Completed<usize>>> {
        let neighbours = self.neighbours.beside(hog);
        let next = move |number: usize| {
            let place = number % NEIGHBOURS.len();
            let neighbours = neighbours.clone();
            (place, async move { neighbours.call(NEIGHBOURS[place]).await })
        };
        let timing = self.thread.run(async move {
            let mut all = Vec::new();
            schedule.run(next, |ended| all.push(ended)).await.map(|()| all)
        });
        timing.await
    }
}
