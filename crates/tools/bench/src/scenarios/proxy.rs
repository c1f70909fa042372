//! `proxy`: the same driver and the same table, through `unskew proxy` and directly.
//!
//! - `passthrough`: requests a second with no hot key. Half read a series' newest 10 rows, and half write one row.
//! - `sidecars`: the same with a proxy before each node, where there are several nodes on this machine.
//! - `queries`, `hot-throughput` and `neighbour-p99`: as in `hot-key`.
//! - `proxy-memory`: the gateway's peak, after 1,000 connections have also asked for ten million different partitions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{TryStreamExt, stream};

use super::hot_key::{Crowd, EVENTS, Route, WARM_UP};
use crate::data::Series;
use crate::redis::free_port;
use crate::report::Report;
use crate::server::Proxy;
use crate::target::{Keyspace, Target};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, keep_calling};

const SERIES: usize = 2_000;
const CALLERS: usize = 64;
const PAGE: usize = 10;
const ROUND: Duration = Duration::from_secs(3);
const CONNECTIONS: usize = 1_000;
const KEYS: usize = 10_000_000;
const KEYS_IN_A_READ: usize = 100;
const MEMORY_GOAL_MIB: f64 = 256.0;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let keyspace = testbed.keyspace()?;
    ensure!(!keyspace.location.security.tls, "it needs a database without TLS");
    let direct = testbed.direct().await?;
    report.progress("loading");
    let crowd = Crowd::new(testbed, SERIES);
    crowd.load(&direct).await?;
    testbed.flush().await?;

    let gateway = testbed.proxy(&keyspace.location.hosts.join(","), "127.0.0.1:0", "gateway").await?;
    // As many connections as the baseline has, so that every node coordinates.
    let through = keyspace.through(&gateway.address, keyspace.nodes().len()).await?;
    let proxied = Target::Cql(through.rows().await?.into());
    report.progress("reading and writing many series");
    report.rate("passthrough", "requests/s", ordinary(testbed, [&proxied, &direct], &crowd.others).await?)?;
    sidecars(testbed, report, keyspace, &direct, &crowd.others).await?;

    report.progress("reading one series");
    let (rates, counts) = crowd.read(testbed, [&proxied, &direct]).await?;
    report.cost("queries", "queries", counts[0])?;
    report.rate("hot-throughput", "reads/s", rates)?;

    report.progress("reading its neighbours");
    let sides =
        [(&proxied, Route::Cql(through.location.clone())), (&direct, Route::Cql(keyspace.location.clone()))];
    report.time("neighbour-p99", crowd.neighbour_p99(testbed, sides, 1.5 * rates[1]).await?)?;

    report.progress("naming many partitions");
    name_many(testbed, keyspace, &gateway).await?;
    report.memories("proxy-memory", [gateway.peak_memory_mib(), Some(MEMORY_GOAL_MIB)])
}

async fn name_many(testbed: &Testbed, keyspace: &Keyspace, gateway: &Proxy) -> Result<()> {
    let connections = testbed.scaled(CONNECTIONS);
    let through = keyspace.through(&gateway.address, connections).await?;
    gateway.until_it_has(connections).await?;
    let rows = through.rows().await?;
    let keys = |first| (first..first + KEYS_IN_A_READ).map(|key| format!("user-{key}")).collect();
    stream::iter((0..testbed.scaled(KEYS)).step_by(KEYS_IN_A_READ).map(Ok))
        .try_for_each_concurrent(connections, |first| rows.read_nothing_of(keys(first)))
        .await
}

async fn sidecars(
    testbed: &Testbed,
    report: &Report,
    keyspace: &Keyspace,
    direct: &Target,
    all: &Arc<[Series]>,
) -> Result<()> {
    let nodes = keyspace.nodes();
    if nodes.len() == 1 || !nodes.iter().all(|node| node.ip().is_loopback()) {
        return Ok(());
    }
    let port = free_port()?;
    let mut sidecars = Vec::new();
    for node in nodes {
        let beside = std::net::SocketAddr::new(node.ip(), port);
        sidecars.push(testbed.proxy(&node.to_string(), &beside.to_string(), "sidecar").await?);
    }
    let proxied = Target::Cql(keyspace.through(&sidecars[0].address, 1).await?.rows().await?.into());
    report.rate("sidecars", "requests/s", ordinary(testbed, [&proxied, direct], all).await?)
}

async fn ordinary(testbed: &Testbed, sides: [&Target; 2], all: &Arc<[Series]>) -> Result<[f64; 2]> {
    let rounds = Rounds { warm_up: testbed.scaled_time(WARM_UP), ..testbed.rounds(5) };
    alternate(rounds, sides, async |side: &Target| {
        let target = side.clone();
        let all = all.clone();
        let calls = AtomicUsize::new(0);
        let call = move || {
            let number = calls.fetch_add(1, Ordering::Relaxed);
            read_or_write(target.clone(), all[number / 2 % all.len()].clone(), number.is_multiple_of(2))
        };
        let began = Instant::now();
        let calls = keep_calling(CALLERS, testbed.scaled_time(ROUND), call).await?;
        Ok(calls as f64 / began.elapsed().as_secs_f64())
    })
    .await
}

/// A write replaces the oldest row with itself.
async fn read_or_write(target: Target, series: Series, reads: bool) -> Result<()> {
    match reads {
        true => target.page(&series, EVENTS - PAGE..EVENTS).await,
        false => target.write(&series.name, &series.events(0..1)).await,
    }
}
