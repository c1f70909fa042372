//! Ten times each limit, offered to a node whose store stands still. The excess is refused before any time has
//! passed, with the limit named; a neighbour is served where the limit is one key's; and what was admitted completes.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use unskew_base::{Env, ErrorKind, Result, Tasks};
use unskew_catalog::Backend;
use unskew_cluster::Cluster;
use unskew_events::{Batch, Event, Events, PageSink, ReadRequest, Selection, limits};
use unskew_records::{NoPeers, Records};
use unskew_sets::Sets;
use unskew_store::Position;
use unskew_store::testing::{Call, Intercepted, MemoryStore, Verdict};

/// The store keeps a call waiting while it is held, if its key begins so, or its row has this id.
const HELD: &str = "held";

struct InProcessNode {
    events: Events,
    sets: Arc<Sets>,
    is_held: watch::Sender<bool>,
    _tasks: Tasks,
}

/// Counts events, and says that each takes `weight` bytes.
struct Sink {
    weight: usize,
    events: usize,
}

impl PageSink for Sink {
    fn bytes(&self) -> usize {
        self.weight * self.events
    }

    fn push(&mut self, _: &impl Event) {
        self.events += 1;
    }
}

impl InProcessNode {
    async fn start(env: Env) -> Arc<Self> {
        let tasks = Tasks::default();
        let (is_held, state) = watch::channel(false);
        let store = Intercepted::new(MemoryStore::new(&env), move |Call { partition, span, .. }| {
            let is_marked = partition.is_some_and(|partition| partition.key.starts_with(HELD))
                || span.is_some_and(|span| span.start.id == HELD);
            let mut state = state.clone();
            async move {
                let _ = state.wait_for(|is_held| !(is_marked && *is_held)).await;
                Verdict::Pass
            }
        });
        let backend = Backend::open(store, env, &tasks).await.unwrap();
        let cluster =
            Cluster::join(backend.clone(), unskew_cluster::Config::new("a:1"), &tasks).await.unwrap();
        cluster.serve().await;
        let events = Events::on(backend.clone(), Default::default()).await.unwrap();
        let records = Arc::new(Records::start(backend.clone(), cluster.clone(), Arc::new(NoPeers), 1 << 20));
        let sets = Arc::new(Sets::start(backend, cluster, records, Default::default()).unwrap());
        events.create_namespace("events", Default::default()).await.unwrap();
        sets.create_namespace("redis", Default::default()).await.unwrap();
        Arc::new(Self { events, sets, is_held, _tasks: tasks })
    }

    /// Holds the store and makes ten times as many requests as there is `room` for. Returns those admitted.
    async fn flood<F>(
        self: &Arc<Self>,
        room: usize,
        limit: &str,
        request: impl Fn(Arc<Self>, usize) -> F,
    ) -> JoinSet<Result<()>>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.is_held.send_replace(true);
        let mut requests: JoinSet<_> = (0..10 * room).map(|number| request(self.clone(), number)).collect();
        // The paused clock moves only when every task waits.
        tokio::time::sleep(Duration::from_millis(1)).await;
        while let Some(outcome) = tokio::task::unconstrained(async { requests.try_join_next() }).await {
            let refusal = outcome.unwrap().unwrap_err();
            assert!(refusal.kind == ErrorKind::Overloaded && refusal.message.contains(limit), "{refusal}");
        }
        assert_eq!(requests.len(), room, "admitted under the limit of {limit}");
        requests
    }

    async fn release(&self, admitted: JoinSet<Result<()>>) {
        self.is_held.send_replace(false);
        admitted.join_all().await.into_iter().for_each(Result::unwrap);
    }

    async fn write(&self, series: &str, time: i64, payload: &[u8]) -> Result<()> {
        let mut batch = Batch::with_capacity(1, payload.len())?;
        batch.push(series, time, "", &mut Vec::new(), payload)?;
        self.events.write("events", batch, Default::default()).await
    }

    /// The number of events on the first page.
    async fn page(&self, series: &str, is_scan: bool, weight: usize) -> Result<usize> {
        let selection = Selection { namespace: "events".into(), series: series.into(), ..Default::default() };
        let request = ReadRequest { selection, ..Default::default() };
        let mut sink = Sink { weight, events: 0 };
        let mut reader =
            if is_scan { self.events.scan(request).await? } else { self.events.read(request).await? };
        reader.next_page(&mut sink).await.map(|_| sink.events)
    }
}

#[tokio::test(start_paused = true)]
async fn reads_and_writes_of_events() {
    let node = InProcessNode::start(Env::simulated(0)).await;
    let write = |node: Arc<InProcessNode>, time| async move {
        node.write(HELD, time as i64, &vec![0; 999_000]).await
    };
    node.release(node.flood(100, "100663296 bytes of writes", write).await).await;
    let stored = node.page(HELD, false, 0).await.unwrap();
    assert!((1..=100).contains(&stored), "{stored}");

    let read = |node: Arc<InProcessNode>, number| async move {
        node.page(&format!("{HELD}{number}"), false, 0).await.map(drop)
    };
    node.release(node.flood(limits::READS_IN_FLIGHT, "4096 reads", read).await).await;
}

#[tokio::test(start_paused = true)]
async fn scans_of_many_series_and_of_one() {
    let node = InProcessNode::start(Env::simulated(0)).await;
    let each = |node: Arc<InProcessNode>, number| async move {
        node.page(&format!("{HELD}{number}"), true, 0).await.map(drop)
    };
    node.release(node.flood(limits::SCANS_IN_FLIGHT, "64 scans", each).await).await;

    let of =
        |series| move |node: Arc<InProcessNode>, _| async move { node.page(series, true, 0).await.map(drop) };
    let first = node.flood(32, "series is at its limit of 32 scans", of("held one")).await;
    let second = node.flood(16, "series is at its limit of 16 scans", of("held too")).await;
    assert_eq!(node.page("neighbour", true, 0).await, Ok(0));
    node.release(first).await;
    node.release(second).await;
}

#[tokio::test(start_paused = true)]
async fn pages_are_cut_short_while_others_hold_the_memory() {
    let node = InProcessNode::start(Env::simulated(0)).await;
    join_all((0..3).map(|time| node.write("a", time, b""))).await.into_iter().for_each(Result::unwrap);
    let get = |node: Arc<InProcessNode>, _| async move {
        let keys = vec![Position::new(0, ""), Position::new(0, HELD)];
        node.events.get("events", "a", keys, &mut Sink { weight: limits::GET_BYTES, events: 0 }).await
    };
    let admitted = node.flood(limits::PAGE_BYTES_IN_FLIGHT / limits::GET_BYTES, "bytes of pages", get).await;
    assert_eq!((node.page("a", false, 200 << 10).await, node.page("a", false, 100).await), (Ok(1), Ok(3)));
    node.release(admitted).await;
    assert_eq!(node.page("a", false, 200 << 10).await, Ok(3));
}

async fn redis(port: u16, command: String) -> String {
    let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    let mut reply = String::new();
    // A connection that is refused may be closed by now.
    let _ = stream.write_all(format!("{command}\r\n").as_bytes()).await;
    stream.read_line(&mut reply).await.unwrap();
    reply
}

#[tokio::test]
async fn redis_connections() {
    let node = InProcessNode::start(Env::system()).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut server = JoinSet::new();
    let config = unskew_resp::Config { connections: 8, ..Default::default() };
    server.spawn(unskew_resp::serve(
        listener,
        node.sets.clone(),
        Env::system(),
        config,
        std::future::pending(),
    ));

    node.is_held.send_replace(true);
    let mut clients: JoinSet<_> =
        (0..80).map(|number| redis(port, format!("SADD {HELD} {number}"))).collect();
    while clients.len() > 8 {
        assert_eq!(clients.join_next().await.unwrap().unwrap(), "-ERR max number of clients reached\r\n");
    }
    node.is_held.send_replace(false);
    assert_eq!(clients.join_all().await, [":1\r\n"; 8]);
}
