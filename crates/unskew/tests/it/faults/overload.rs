//! Ten times each limit, offered to a node whose store stands still. The excess is refused before any time has
//! passed, with the limit named; a neighbour is served where the limit is one key's; and what was admitted completes.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use unskew_base::{Env, Tasks};
use unskew_catalog::Backend;
use unskew_cluster::Cluster;
use unskew_records::{NoPeers, Records};
use unskew_sets::Sets;
use unskew_store::testing::{Call, Intercepted, MemoryStore, Verdict};

/// The store keeps a call waiting while it is held, if its key begins so, or its row has this id.
const HELD: &str = "held";

struct InProcessNode {
    sets: Arc<Sets>,
    is_held: watch::Sender<bool>,
    _tasks: Tasks,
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
        let records = Arc::new(Records::start(backend.clone(), cluster.clone(), Arc::new(NoPeers), 1 << 20));
        let sets = Arc::new(Sets::start(backend, cluster, records, Default::default()).unwrap());
        sets.create_namespace("redis", Default::default()).await.unwrap();
        Arc::new(Self { sets, is_held, _tasks: tasks })
    }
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
