//! `hot-key`: a crowd keeps reading one series' newest 50 events.
//!
//! - `throughput`: the reads a second of 1,000 callers who use one Rust client, against direct CQL.
//! - `unshared`: the same where each read is a request of its own, as from 1,000 processes.
//! - `queries`: the queries that Cassandra counted for those, against one a read.
//! - `neighbour-p99`: reads of other series, while the hot one is offered 1.5 times what direct CQL served above.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::data::Series;
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::site::Site;
use crate::target::{Namespace, Newest, Target};
use crate::timing::{Rounds, alternate, keep_calling, p99, seconds};

const CALLERS: usize = 1_000;
const EVENTS: usize = 150;
const PAGE: usize = 50;
const NEIGHBOURS: usize = 500;
const ROUND: Duration = Duration::from_secs(3);
/// The baseline needs this long to reach its speed on a Cassandra that has just started.
const WARM_UP: Duration = Duration::from_secs(20);
/// Between the neighbour's reads.
const PAUSE: Duration = Duration::from_millis(2);

pub async fn run(site: &Site, report: &Report) -> Result<()> {
    let (keyspace, server) = (site.keyspace()?, site.server(DEFAULTS).await?);
    let namespace = Namespace::create(&server, "chat").await?;
    let (unskew, direct) = (namespace.target(), site.direct().await?);
    let unshared = Namespace { client: namespace.client.unshared(), ..namespace }.target();
    report.progress("loading");
    let (hot, others) = (Series::new("hot", 1, EVENTS), Series::many(site.scaled(NEIGHBOURS), EVENTS));
    for target in [&unskew, &direct] {
        target.load(&hot).await?;
        target.load_many(&others).await?;
    }
    site.flush().await?;

    report.progress("reading one series");
    let (round, mut reads, mut queries) = (site.scaled_time(ROUND), 0, 0);
    let rates = alternate(
        Rounds { warm_up: site.scaled_time(WARM_UP), ..site.rounds(3) },
        [&unskew, &direct, &unshared],
        async |target| {
            let (before, began) = (keyspace.queries(|table| table != "direct").await?, Instant::now());
            let (caller, hot) = (target.clone(), hot.clone());
            let done = keep_calling(CALLERS, round, move || newest(caller.clone(), hot.clone())).await?;
            let rate = done as f64 / began.elapsed().as_secs_f64();
            if std::ptr::eq(target, &unshared) {
                (reads, queries) =
                    (reads + done, queries + keyspace.queries(|table| table != "direct").await? - before);
            }
            Ok(rate)
        },
    );
    let rates = rates.await?;
    report.cost("queries", "queries", [queries as f64, reads as f64])?;
    report.rate("throughput", "reads/s", [rates[0], rates[1]])?;
    report.rate("unshared", "reads/s", [rates[2], rates[1]])?;

    report.progress("reading its neighbours");
    // A neighbour is another application, with a connection of its own on either side.
    let sides = [
        (&unskew, &Namespace { client: server.connect().await?, ..namespace }.target()),
        (&direct, &site.direct_again().await?),
    ];
    let latencies = alternate(site.rounds(3), sides, async |(crowd, neighbour)| {
        let offered = tokio::spawn(offer(crowd.clone(), hot.clone(), 1.5 * rates[1], round));
        let mut times = Vec::new();
        while !offered.is_finished() || times.is_empty() {
            times.push(seconds(newest(neighbour.clone(), others[times.len() % others.len()].clone())).await?);
            tokio::time::sleep(PAUSE).await;
        }
        offered.await?.map(|()| p99(times))
    });
    report.time("neighbour-p99", latencies.await?)?;
    report.memory(&server)
}

async fn newest(target: Target, series: Series) -> Result<()> {
    target
        .read(&series.name, Newest { end: None, limit: Some(PAGE) })
        .await?
        .check(series.tally(EVENTS - PAGE..EVENTS))
}

/// Starts reads at a fixed rate, as far as the limit on those in flight allows. A refusal is a failure.
async fn offer(target: Target, hot: Series, rate: f64, length: Duration) -> Result<()> {
    let (room, began, mut reads, mut started) =
        (Arc::new(Semaphore::new(CALLERS)), Instant::now(), JoinSet::new(), 0);
    while began.elapsed() < length {
        if f64::from(started) > rate * began.elapsed().as_secs_f64() {
            tokio::time::sleep(Duration::from_millis(1)).await;
            continue;
        }
        let (place, read) = (room.clone().acquire_owned().await?, newest(target.clone(), hot.clone()));
        reads.spawn(async move { read.await.map(|()| drop(place)) });
        started += 1;
    }
    reads.join_all().await.into_iter().collect()
}
