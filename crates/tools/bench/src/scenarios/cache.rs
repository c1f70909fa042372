//! `cache`: three nodes and two owners; 100,000 records of 1 KB, of which 500 take 90% of three million reads.
//!
//! The hot records have a namespace, and so a table, of their own, for Cassandra to count their queries apart.
//!
//! - `hot-queries`: those queries, from cold caches, against one a read.
//! - `throughput`: reads a second over the whole run, against direct CQL, which does a tenth as many in between.
//! - `unshared`: the same afterwards, where each read is a request of its own, as from 1,000 processes.
//! - `hit-rate`: of the last tenth of the reads, against the 97% that is promised.
//! - `restart-hit-rate`: of a restarted node's hot reads in its first second, against 95%.
//! - `invalidation-p99`: with `--kafka`, from a foreign message until every owner has dropped the record, against 200 ms.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use unskew_client::v1::{self, create_namespace_request::Kind};
use unskew_client::{Client, Condition, RecordKey};

use crate::report::Report;
use crate::server::Server;
use crate::target::CqlRecords;
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, keep_calling, seconds};

const RECORDS: usize = 100_000;
const HOT: usize = 500;
const READS: usize = 3_000_000;
const VALUE_BYTES: usize = 1_000;
const CALLERS: usize = 1_000;
/// Separate applications, which prefer different owners.
const CLIENTS: usize = 2;
const PARTS: usize = 10;

#[derive(Clone, Copy)]
struct Population {
    hot: usize,
    all: usize,
}

impl Population {
    /// The record of a read, which is the same on both sides.
    fn of_read(self, read: usize) -> usize {
        let mut rng = Rng::with_seed(read as u64);
        if rng.u8(..10) < 9 { rng.usize(..self.hot) } else { rng.usize(self.hot..self.all) }
    }

    fn namespace(self, record: usize) -> &'static str {
        if record < self.hot { "hot" } else { "cold" }
    }
}

fn value(record: usize) -> Vec<u8> {
    let mut value = vec![0; VALUE_BYTES];
    Rng::with_seed(record as u64).fill(&mut value);
    value
}

fn check(record: usize, found: Option<&[u8]>) -> Result<()> {
    ensure!(found == Some(&value(record)), "record {record} was read wrong");
    Ok(())
}

async fn read(client: &Client, population: Population, record: usize) -> Result<()> {
    let key = RecordKey { namespace: population.namespace(record), group: "", key: &record.to_string() };
    check(record, client.get_record(key).await?.as_ref().map(|found| &found.value[..]))
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let population = Population { hot: testbed.scaled(HOT), all: testbed.scaled(RECORDS) };
    let options = testbed.kafka_options(&["--ramp", "0"]);
    let options: Vec<_> = options.iter().map(String::as_str).collect();
    let mut servers = Vec::new();
    for _ in 0..3 {
        servers.push(testbed.server(&options).await?);
    }
    let direct = Arc::new(testbed.keyspace()?.records().await?);
    report.progress("loading");
    load(&servers[0], &direct, population).await?;
    testbed.flush().await?;
    let mut clients = Vec::new();
    for server in servers.iter().take(CLIENTS) {
        clients.push(server.connect_to_cluster(3).await?);
    }

    report.progress("reading");
    read_all(testbed, report, &servers, (clients.clone().into(), direct), population).await?;
    if let Some(kafka) = testbed.kafka() {
        report.progress("invalidating through Kafka");
        report.cost(
            "invalidation-p99",
            "ms",
            [1e3 * invalidation_p99(testbed, kafka, &servers, population).await?, 200.0],
        )?;
    }
    report.progress("restarting a node");
    let restarted = testbed.restart(servers.pop().context("there is no server")?, &options).await?;
    // Straight to the node, which serves the keys that it owns by now and sends the rest on.
    let client = restarted.client.clone();
    let reads = std::sync::atomic::AtomicUsize::new(0);
    keep_calling(CALLERS / 32, Duration::from_secs(1), move || {
        let client = client.clone();
        let record = reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % population.hot;
        async move { read(&client, population, record).await }
    })
    .await?;
    report.rate("restart-hit-rate", "%", [hit_rate([0, 0], counts(&[restarted]).await?), 95.0])
}

async fn load(server: &Server, direct: &Arc<CqlRecords>, population: Population) -> Result<()> {
    for name in ["hot", "cold"] {
        server
            .create(name, Kind::Records(v1::RecordsSettings { owners: Some(2), ..Default::default() }))
            .await?;
    }
    let client = server.connect_to_cluster(3).await?;
    let direct = direct.clone();
    let put = move |record: usize| {
        let client = client.clone();
        let direct = direct.clone();
        async move {
            let key =
                RecordKey { namespace: population.namespace(record), group: "", key: &record.to_string() };
            client.put_record(key, value(record), Condition::None).await?;
            direct.put(key.key, &value(record)).await
        }
    };
    in_parallel(128, population.all, put).await.map(drop)
}

async fn read_all(
    testbed: &Testbed,
    report: &Report,
    servers: &[Server],
    (clients, direct): (Arc<[Client]>, Arc<CqlRecords>),
    population: Population,
) -> Result<()> {
    let keyspace = testbed.keyspace()?;
    let part = testbed.scaled(READS / PARTS);
    let directly = async |first: usize, reads: usize| {
        let direct = direct.clone();
        let get = move |read| {
            let direct = direct.clone();
            let record = population.of_read(first + read);
            async move { direct.get(&record.to_string(), |found| check(record, found)).await }
        };
        seconds(in_parallel(CALLERS, reads, get)).await
    };
    directly(0, part).await?;
    let is_hot = |table: &str| table.starts_with("records_hot_");
    let queries_before = keyspace.queries(is_hot).await?;
    let mut times = [0.0; 2];
    let mut before_last = [0, 0];
    for first in (0..PARTS).map(|number| number * part) {
        before_last = counts(servers).await?;
        times[0] += through(clients.clone(), population, first..first + part).await?;
        times[1] += directly(first, part.div_ceil(10)).await?;
    }
    let hot_reads = (0..PARTS * part).filter(|read| population.of_read(*read) < population.hot).count();
    report.cost(
        "hot-queries",
        "queries",
        [(keyspace.queries(is_hot).await? - queries_before) as f64, hot_reads as f64],
    )?;
    report.rate(
        "throughput",
        "reads/s",
        [(PARTS * part) as f64 / times[0], (PARTS * part.div_ceil(10)) as f64 / times[1]],
    )?;
    report.rate("hit-rate", "%", [hit_rate(before_last, counts(servers).await?), 97.0])?;

    let unshared: Arc<[_]> = clients.iter().map(Client::unshared).collect();
    let reads = part.div_ceil(5);
    let mut end = PARTS * part;
    let rates = alternate(testbed.rounds(3), [true, false], async |is_unskew| {
        end += reads;
        let time = match is_unskew {
            true => through(unshared.clone(), population, end - reads..end).await?,
            false => directly(end - reads, reads).await?,
        };
        Ok(reads as f64 / time)
    });
    report.rate("unshared", "reads/s", rates.await?)
}

/// The seconds that these reads take.
async fn through(clients: Arc<[Client]>, population: Population, reads: Range<usize>) -> Result<f64> {
    let first = reads.start;
    let get = move |number: usize| {
        let client = clients[number % CLIENTS].clone();
        async move { read(&client, population, population.of_read(first + number)).await }
    };
    seconds(in_parallel(CALLERS, reads.len(), get)).await
}

/// The hits and the misses of all these servers.
async fn counts(servers: &[Server]) -> Result<[u64; 2]> {
    let mut sum = [0, 0];
    for server in servers {
        let stats = server.stats().await?;
        sum = [sum[0] + stats.cache_hits, sum[1] + stats.cache_misses];
    }
    Ok(sum)
}

fn hit_rate(before: [u64; 2], after: [u64; 2]) -> f64 {
    let [hits, misses] = [0, 1].map(|at| (after[at] - before[at]) as f64);
    100.0 * hits / (hits + misses)
}

/// Changes records behind the nodes' backs, as another system would, and then says so through Kafka.
async fn invalidation_p99(
    testbed: &Testbed,
    kafka: unskew_kafka::Config,
    servers: &[Server],
    population: Population,
) -> Result<f64> {
    let bus = unskew_kafka::Bus::start(kafka, unskew_base::Env::system(), |_| {})?;
    let table = testbed.keyspace()?.foreign_writer("records_cold_").await?;
    let mut times = Vec::new();
    for record in (population.hot..population.all).take(testbed.scaled(500)) {
        let key = RecordKey { namespace: "cold", group: "", key: &record.to_string() };
        let is_anywhere = async || {
            let answers =
                futures::future::try_join_all(servers.iter().map(|server| server.client.get_record(key)))
                    .await?;
            anyhow::Ok(answers.iter().any(Option::is_some))
        };
        is_anywhere().await?;
        table.delete(key.key).await?;
        ensure!(is_anywhere().await?, "record {record} was not cached");
        let invalidation = unskew_kafka::Invalidation {
            namespace: "cold".into(),
            group: String::new(),
            key: key.key.into(),
        };
        let taken_effect = async {
            bus.publish(&unskew_kafka::Message::Invalidation(invalidation));
            while is_anywhere().await? {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Ok(())
        };
        times.push(
            tokio::time::timeout(Duration::from_secs(30), seconds(taken_effect))
                .await
                .context("no invalidation arrived")??,
        );
    }
    bus.shutdown().await;
    Ok(crate::timing::p99(times))
}
