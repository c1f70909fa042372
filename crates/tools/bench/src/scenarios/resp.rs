//! `resp`: `redis-benchmark -r 1000000` on the embedded engine, with the keys loaded first, against Redis.
//!
//! Redis holds everything in memory, so unskew gets caches that can too. Redis syncs its log before each reply.
//!
//! - `get` and `sismember` read a million keys, and a set of a million.
//! - `sadd` adds those members to a new set, and `sadd-new` adds strings that the server has never seen.
//! - `multi` has 50 clients send transactions of five `SET`s.
//! - `multi-cql` sends those to a server on Cassandra, where one was chosen, against five commands one at a time.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use crate::redis::{Connection, Redis, benchmark, free_port};
use crate::report::Report;
use crate::testbed::Testbed;
use crate::timing::alternate;

const KEYS: usize = 1_000_000;
const BATCH: usize = 5_000;
const READS: usize = 200_000;
const WRITES: usize = 60_000;
const CLIENTS: usize = 50;
/// For each client.
const TRANSACTIONS: usize = 400;
const CQL_TRANSACTIONS: usize = 20;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let redis = Redis::start(&testbed.folder()?, true).await?;
    let server = testbed.resp_server(&["--record-cache", "512MiB", "--string-cache", "256MiB"]).await?;
    let ports = [server.port, redis.port];
    let keys = testbed.scaled(KEYS);
    report.progress("loading");
    for port in ports {
        let mut connection = Connection::open(port).await?;
        for first in (0..keys).step_by(BATCH) {
            let numbers = first..keys.min(first + BATCH);
            let pairs = numbers.clone().flat_map(|number| [format!("key:{number:012}"), "value".into()]);
            connection.expect(["MSET".into()].into_iter().chain(pairs), "OK").await?;
            let members = numbers.clone().map(|number| format!("member:{number:012}"));
            connection
                .expect(["SADD".into(), "set".into()].into_iter().chain(members), numbers.len())
                .await?;
        }
        connection.expect(["SISMEMBER", "set", "member:000000000000"], 1).await?;
        connection.expect(["STRLEN", "key:000000000000"], 5).await?;
    }

    report.progress("reading");
    let reads = [
        ("get", &["GET", "key:__rand_int__"][..]),
        ("sismember", &["SISMEMBER", "set", "member:__rand_int__"]),
    ];
    for (measure, command) in reads {
        let rates = alternate(testbed.rounds(5), ports, async |port| {
            benchmark(port, testbed.scaled(READS), keys, command).await
        });
        report.rate(measure, "requests/s", rates.await?)?;
    }

    report.progress("writing");
    let mut round = 0;
    for (measure, is_new) in [("sadd", false), ("sadd-new", true)] {
        let rates = alternate(testbed.rounds(5), ports, async |port| {
            round += 1;
            let key = format!("set-{round}");
            let requests = testbed.scaled(WRITES);
            let member =
                if is_new { format!("new-{round}:__rand_int__") } else { "member:__rand_int__".into() };
            let rate = benchmark(port, requests, keys, &["SADD", &key, &member]).await?;
            let added: usize = Connection::open(port).await?.call(["SCARD", &key]).await?.parse()?;
            ensure!(added > requests * 8 / 10, "only {added} of {requests} members were added");
            Ok(rate)
        });
        report.rate(measure, "requests/s", rates.await?)?;
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let rates = alternate(testbed.rounds(5), ports, async |port| {
        set_five(port, testbed.scaled(TRANSACTIONS), keys, true, &mut rng).await
    });
    report.rate("multi", "transactions/s", rates.await?)?;
    drop((redis, server));
    if testbed.keyspace().is_ok() { on_cql(testbed, report, keys).await } else { Ok(()) }
}

async fn on_cql(testbed: &Testbed, report: &Report, keys: usize) -> Result<()> {
    let port = free_port()?;
    let _server = testbed.server(&["--resp-listen", &format!("127.0.0.1:{port}")]).await?;
    Connection::open(port).await?.expect(["SET", "first", "value"], "OK").await?;
    let mut rng = fastrand::Rng::with_seed(2);
    let rates = alternate(testbed.rounds(5), [true, false], async |is_atomic| {
        set_five(port, testbed.scaled(CQL_TRANSACTIONS), keys, is_atomic, &mut rng).await
    });
    report.rate("multi-cql", "transactions/s", rates.await?)
}

/// How often a second the clients set five keys, as a transaction or one at a time. Each does so `count` times.
async fn set_five(
    port: u16,
    count: usize,
    keys: usize,
    is_atomic: bool,
    rng: &mut fastrand::Rng,
) -> Result<f64> {
    let connections = try_join_all((0..CLIENTS).map(|_| Connection::open(port))).await?;
    let client = async |mut connection: Connection, mut rng: fastrand::Rng| {
        for _ in 0..count {
            let sets =
                [(); 5].map(|()| ["SET".into(), format!("key:{:012}", rng.usize(..keys)), "value".into()]);
            if is_atomic {
                connection.transact(&sets).await?;
                continue;
            }
            for set in sets {
                connection.expect(set, "OK").await?;
            }
        }
        anyhow::Ok(())
    };
    let began = Instant::now();
    try_join_all(connections.into_iter().map(|connection| client(connection, rng.fork()))).await?;
    Ok((CLIENTS * count) as f64 / began.elapsed().as_secs_f64())
}
