//! `hot-key`: a crowd keeps reading one series' newest 50 events.
//!
//! - `throughput`: the reads a second of 1,000 callers who use one Rust client, against direct CQL.
//! - `queries`: the queries that Cassandra counted for those, against one a read.
//! - `unshared` and `unshared-queries`: the same where each read is a request of its own, as from 1,000 processes.
//! - `neighbour-p99`: reads of other series, while the hot one is offered 1.5 times what direct CQL served above.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use unskew_client::Client;
use unskew_store::CqlLocation;

use crate::data::Series;
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::{Keyspace, Namespace, Newest, Target};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, keep_calling, p99, seconds};

const NAMESPACE: &str = "chat";
const CALLERS: usize = 1_000;
pub const EVENTS: usize = 150;
const PAGE: usize = 50;
const NEIGHBOURS: usize = 500;
const ROUND: Duration = Duration::from_secs(3);
/// The baseline needs this long to reach its speed on a Cassandra that has just started.
pub const WARM_UP: Duration = Duration::from_secs(20);
/// Between the neighbour's reads.
const PAUSE: Duration = Duration::from_millis(2);

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let keyspace = testbed.keyspace()?;
    let server = testbed.server(DEFAULTS).await?;
    let namespace = Namespace::create(&server, NAMESPACE).await?;
    let unskew = namespace.target();
    let direct = testbed.direct().await?;
    let unshared = Namespace { client: namespace.client.unshared(), ..namespace }.target();
    report.progress("loading");
    let crowd = Crowd::new(testbed, NEIGHBOURS);
    for target in [&unskew, &direct] {
        crowd.load(target).await?;
    }
    testbed.flush().await?;

    report.progress("reading one series");
    let (rates, counts) = crowd.read(testbed, [&unskew, &direct, &unshared]).await?;
    report.cost("unshared-queries", "queries", counts[2])?;
    report.rate("unshared", "reads/s", [rates[2], rates[1]])?;
    report.cost("queries", "queries", counts[0])?;
    report.rate("throughput", "reads/s", [rates[0], rates[1]])?;

    report.progress("reading its neighbours");
    let sides =
        [(&unskew, Route::Unskew(server.address.clone())), (&direct, Route::Cql(keyspace.location.clone()))];
    report.time("neighbour-p99", crowd.neighbour_p99(testbed, sides, 1.5 * rates[1]).await?)?;
    report.memory(&server)
}

/// One series that everyone reads, and others beside it.
pub struct Crowd {
    hot: Series,
    pub others: Arc<[Series]>,
}

/// Where the neighbour connects.
#[derive(Clone)]
pub enum Route {
    Unskew(String),
    Cql(CqlLocation),
}

impl Crowd {
    pub fn new(testbed: &Testbed, others: usize) -> Self {
        Self { hot: Series::new("hot", 1, EVENTS), others: Series::many(testbed.scaled(others), EVENTS) }
    }

    pub async fn load(&self, target: &Target) -> Result<()> {
        target.load(&self.hot).await?;
        target.load_many(&self.others).await
    }

    /// Each side's reads a second, and its queries beside its reads.
    pub async fn read<const N: usize>(
        &self,
        testbed: &Testbed,
        sides: [&Target; N],
    ) -> Result<([f64; N], [[f64; 2]; N])> {
        let keyspace = testbed.keyspace()?;
        let round = testbed.scaled_time(ROUND);
        let mut counts = [[0.0; 2]; N];
        let rounds = Rounds { warm_up: testbed.scaled_time(WARM_UP), ..testbed.rounds(3) };
        let rates = alternate(rounds, std::array::from_fn(|side| side), async |side: usize| {
            let before = keyspace.queries(|_| true).await?;
            let began = Instant::now();
            let caller = sides[side].clone();
            let hot = self.hot.clone();
            let reads =
                keep_calling(CALLERS, round, move || newest(caller.clone(), hot.clone())).await? as f64;
            let rate = reads / began.elapsed().as_secs_f64();
            counts[side] = [
                counts[side][0] + (keyspace.queries(|_| true).await? - before) as f64,
                counts[side][1] + reads,
            ];
            Ok(rate)
        });
        Ok((rates.await?, counts))
    }

    /// While the hot series is offered `rate` reads a second.
    pub async fn neighbour_p99(
        &self,
        testbed: &Testbed,
        sides: [(&Target, Route); 2],
        rate: f64,
    ) -> Result<[f64; 2]> {
        alternate(testbed.rounds(3), [0, 1], async |side: usize| {
            let (target, route) = sides[side].clone();
            let others = self.others.clone();
            let (ready, is_ready) = oneshot::channel();
            let (stop, stopped) = oneshot::channel::<()>();
            let neighbour = tokio::task::spawn_blocking(move || neighbour(route, &others, ready, stopped));
            if is_ready.await.is_ok() {
                offer(target, &self.hot, rate, testbed.scaled_time(ROUND)).await?;
            }
            drop(stop);
            neighbour.await?
        })
        .await
    }
}

/// Another application, with a thread and connections of its own. It returns the p99 of its reads from when it is
/// `ready` until it is `stopped`.
#[tokio::main(flavor = "current_thread")]
async fn neighbour(
    route: Route,
    others: &[Series],
    ready: oneshot::Sender<()>,
    mut stopped: oneshot::Receiver<()>,
) -> Result<f64> {
    let target = match route {
        Route::Unskew(address) => {
            Namespace { client: Client::connect(&address).await?, name: NAMESPACE }.target()
        }
        Route::Cql(store) => Target::Cql(Keyspace::connect(store).await?.rows().await?.into()),
    };
    let mut times = Vec::new();
    let _ = ready.send(());
    while times.is_empty() || stopped.try_recv() == Err(TryRecvError::Empty) {
        times.push(seconds(newest(target.clone(), others[times.len() % others.len()].clone())).await?);
        tokio::time::sleep(PAUSE).await;
    }
    Ok(p99(times))
}

async fn newest(target: Target, series: Series) -> Result<()> {
    target
        .read(&series.name, Newest { end: None, limit: Some(PAGE) })
        .await?
        .check(series.tally(EVENTS - PAGE..EVENTS))
}

/// Starts reads at a fixed rate, as far as the limit on those in flight allows. A refusal is a failure.
async fn offer(target: &Target, hot: &Series, rate: f64, length: Duration) -> Result<()> {
    let room = Arc::new(Semaphore::new(CALLERS));
    let began = Instant::now();
    let mut reads = JoinSet::new();
    let mut started = 0;
    while began.elapsed() < length {
        if f64::from(started) > rate * began.elapsed().as_secs_f64() {
            tokio::time::sleep(Duration::from_millis(1)).await;
            continue;
        }
        let place = room.clone().acquire_owned().await?;
        let read = newest(target.clone(), hot.clone());
        reads.spawn(async move { read.await.map(|()| drop(place)) });
        started += 1;
    }
    reads.join_all().await.into_iter().collect()
}
