//! A hog of each sort, beside neighbours of every sort, through the real listeners.
//!
//! The node's gate is small, so that small hogs fill it. Nothing here depends on how fast anything is.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use unskew_bench::hogs::{
    FILE_LIMIT, Hog, Neighbour, Neighbours, Node, Outcomes, Running, Sort, under_file_limit,
};
use unskew_client::Batch;
use unskew_store::Location;

use self::Expect::{Holds, Nothing, Refused, Served, TurnedAway};
use crate::support::{Server, Site, TIMEOUT, eventually, raise_file_limit};

const SMALL_GATE: [&str; 2] = ["--request-memory=16MiB", "--store-capacity=32"];
/// What the server's peak may be above its size before the hogs. The embedded engine's own buffers take up to 142 MiB,
/// and the slow bodies alone are 600.
const GROWTH_MIB: usize = 320;
const UNFINISHED: &str = "POST /unskew.v1.Events/Write HTTP/1.1\r\nhost: localhost\r\n\
    content-type: application/json\r\ncontent-length: 2\r\n\r\n{";

/// What must become of a hog.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// It may be slowed, and gets work done.
    Served,
    /// It gets work done and is refused the rest, and the metrics name its namespace for that.
    Refused,
    /// It is admitted and holds on, and the metrics show what it holds.
    Holds,
    /// Some of it is turned away before it has named a namespace.
    TurnedAway,
    /// Only that the neighbours do not notice.
    Nothing,
}

/// Each with its scale and its callers.
const HOGS: [(Sort, f64, usize, Expect); 13] = [
    (Sort::PausedScans, 0.02, 32, Holds),
    (Sort::LargeScans, 0.02, 80, Holds),
    (Sort::Aggregates, 0.01, 300, Served),
    (Sort::Batches, 0.04, 200, Refused),
    (Sort::SlowBodies, 1.0, 40, TurnedAway),
    (Sort::Deadlines, 1.0, 25, Nothing),
    (Sort::Connections, 1.0, 1_100, TurnedAway),
    (Sort::RecordWrites, 0.2, 100, Refused),
    (Sort::RecordReads, 0.1, 20, Served),
    (Sort::SetChanges, 0.05, 120, Refused),
    (Sort::Timelines, 0.03, 30, Served),
    (Sort::RedisWrites, 0.2, 100, Refused),
    (Sort::UnreadReplies, 1.0, 20, Nothing),
];

async fn serve(store: &Location, flags: &[&str]) -> (Server, Node) {
    raise_file_limit();
    let usual = Server::command_at("127.0.0.1:0", store);
    let mut command = under_file_limit(usual.get_program());
    command.args(usual.get_args()).arg("--resp-listen=127.0.0.1:0").args(flags);
    let mut server = Server::launch(command, |client| client).await;
    let line = server.stdout.next().unwrap().unwrap();
    let redis_port = line.rsplit_once(':').unwrap().1.parse().unwrap();
    let node = Node { address: server.address().into(), redis_port, pid: server.pid() };
    (server, node)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_hog_stalls_a_neighbour() {
    let site = Site::new().await;
    let (_server, node) = serve(&site.location, &SMALL_GATE).await;
    let mut fixture = Fixture::new(node).await;
    let before = fixture.memory_mib("VmRSS:");
    // It takes 10 s to be found slow, which pass meanwhile.
    let mut slow_body = TcpStream::connect(&fixture.node.address).await.unwrap();
    slow_body.write_all(UNFINISHED.as_bytes()).await.unwrap();
    for (sort, scale, callers, expect) in HOGS {
        let began = std::time::Instant::now();
        let hog = sort.prepare(&fixture.node, scale).await.unwrap();
        let outcomes = fixture.try_beside(&hog, callers, expect).await.context(sort.name()).unwrap();
        let peak = fixture.memory_mib("VmHWM:");
        println!("{}: {outcomes}; {peak} MiB, {:.1?}", sort.name(), began.elapsed());
        assert!(peak < before + GROWTH_MIB, "{}: the server grew from {before} to {peak} MiB", sort.name());
    }
    let mut answer = String::new();
    tokio::time::timeout(TIMEOUT, slow_body.read_to_string(&mut answer)).await.unwrap().unwrap();
    assert!(answer.contains("deadline_exceeded"), "{answer}");
}

/// A node, and the neighbours who were there first.
struct Fixture {
    node: Node,
    neighbours: Neighbours,
    redis: BufReader<TcpStream>,
}

impl Fixture {
    async fn new(node: Node) -> Self {
        let neighbours = Neighbours::prepare(&node).await.unwrap();
        let redis = BufReader::new(TcpStream::connect(("127.0.0.1", node.redis_port)).await.unwrap());
        let mut fixture = Self { node, neighbours, redis };
        assert_eq!(fixture.redis("SELECT 1").await.unwrap(), "+OK");
        fixture.call_redis().await.unwrap();
        fixture
    }

    async fn try_beside(&mut self, hog: &Hog, callers: usize, expect: Expect) -> Result<Outcomes> {
        if hog.keeps_calling() {
            self.check_one_caller_is_served(hog).await?;
        }
        let running = hog.start(&self.node, callers).await?;
        self.await_hog(hog, &running, callers, expect).await?;
        for _ in 0..2 {
            self.call_neighbours(&running).await?;
        }
        let outcomes = running.outcomes();
        ensure!(outcomes.failed == 0, "{outcomes}");
        ensure!(expect != Refused || outcomes.refusal.contains("limit"), "no limit is named: {outcomes}");
        self.stop(hog, running).await;
        Ok(outcomes)
    }

    /// However far its request fans out.
    async fn check_one_caller_is_served(&self, hog: &Hog) -> Result<()> {
        let running = hog.start(&self.node, 1).await?;
        let outcomes = outcomes_when(&running, |outcomes| outcomes.total() > 0).await;
        ensure!(outcomes.served == outcomes.total(), "one caller alone: {outcomes}");
        self.stop(hog, running).await;
        Ok(())
    }

    async fn await_hog(&self, hog: &Hog, running: &Running, callers: usize, expect: Expect) -> Result<()> {
        let is_reached = |outcomes: &Outcomes| match expect {
            Served => outcomes.served > 0,
            Refused => outcomes.served > 0 && outcomes.refused > 0,
            Holds | Nothing => outcomes.total() == callers,
            TurnedAway => outcomes.refused > 0,
        };
        let outcomes = outcomes_when(running, is_reached).await;
        ensure!(outcomes.failed == 0 && (expect != Holds || outcomes.served > 0), "{outcomes}");
        let metric = match expect {
            Served | Holds => "unskew_gate_requests",
            Refused => "unskew_gate_refused_total",
            TurnedAway | Nothing => return Ok(()),
        };
        let is_named = async || (self.node.metric(metric, hog.namespace).await.unwrap() > 0.0).then_some(());
        eventually(&format!("{metric} to name {}", hog.namespace), is_named).await;
        Ok(())
    }

    async fn call_neighbours(&mut self, hog: &Running) -> Result<()> {
        let neighbours = self.neighbours.beside(hog);
        let call =
            async |neighbour| neighbours.call(neighbour).await.with_context(|| format!("{neighbour:?}"));
        let calls = try_join_all(Neighbour::ALL.map(call));
        tokio::time::timeout(TIMEOUT, calls).await.context("a neighbour got no answer")??;
        self.call_redis().await?;
        let readiness = self.node.get("/readyz").await?;
        ensure!(readiness.0 == 200, "/readyz: {readiness:?}");
        Ok(())
    }

    async fn call_redis(&mut self) -> Result<()> {
        for (command, wanted) in [("SET key value", "+OK"), ("STRLEN key", ":5")] {
            let reply = self.redis(command).await?;
            ensure!(reply == wanted, "{command}: {reply:?}");
        }
        Ok(())
    }

    async fn redis(&mut self, command: &str) -> Result<String> {
        let mut reply = String::new();
        self.redis.write_all(format!("{command}\r\n").as_bytes()).await?;
        tokio::time::timeout(TIMEOUT, self.redis.read_line(&mut reply)).await??;
        Ok(reply.trim_end().into())
    }

    /// All that the hog held comes back.
    async fn stop(&self, hog: &Hog, running: Running) {
        drop(running);
        let is_free = async || {
            let bytes = self.node.metric("unskew_gate_bytes", hog.namespace).await.unwrap();
            (bytes == 0.0 && self.node.is_done_with(hog.namespace).await.unwrap()).then_some(())
        };
        eventually(&format!("{} to hold nothing", hog.namespace), is_free).await;
    }

    fn memory_mib(&self, field: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.node.pid)).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
        kib.trim().parse::<usize>().unwrap() >> 10
    }
}

/// A failure ends the wait too.
async fn outcomes_when(running: &Running, is_reached: impl Fn(&Outcomes) -> bool) -> Outcomes {
    let probe =
        async || Some(running.outcomes()).filter(|outcomes| outcomes.failed > 0 || is_reached(outcomes));
    eventually("the hog to take hold", probe).await
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_refused_while_the_embedded_engine_still_has_files_for_a_flush() {
    const CONNECTIONS: usize = FILE_LIMIT + 76;
    let folder = tempfile::tempdir().unwrap();
    let (server, node) = serve(&Location::Embedded(folder.path().into()), &[]).await;
    let namespace = server.create("");
    let write = async |time| {
        let mut batch = Batch::new();
        batch.push("series", time, "", [], &vec![0; 999_000]);
        server.client.write(&namespace, batch).await.unwrap();
    };
    write(0).await;

    let hog = Sort::Connections.prepare(&node, 1.0).await.unwrap();
    let running = hog.start(&node, CONNECTIONS).await.unwrap();
    let outcomes = outcomes_when(&running, |outcomes| outcomes.total() == CONNECTIONS).await;
    assert!(outcomes.served >= 100 && outcomes.refused > 0 && outcomes.failed == 0, "{outcomes}");
    let before = tables(folder.path());
    for time in 1..40 {
        write(time).await;
    }
    eventually("a flush", async || (tables(folder.path()) > before).then_some(())).await;
    write(40).await;
    assert_eq!(node.get("/readyz").await.unwrap().0, 200);
}

/// The files that the engine has flushed.
fn tables(folder: &Path) -> usize {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    if folder.ends_with("tables") {
        entries.count()
    } else {
        entries.map(|entry| tables(&entry.path())).sum()
    }
}
