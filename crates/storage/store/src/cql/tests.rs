//! Faults between the driver and the real database, made by a proxy on loopback. The conformance suite runs this
//! when its store is CQL.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::*;
use crate::conformance::{Case, at, row, stamp};
use crate::testing::unique;
use crate::{Scan, Shape};

/// The value by which the proxy knows the requests to disturb.
const MARK: &[u8] = b"<disturb this request>";
/// A request with this value is refused unless it is at `SERIAL`.
const SERIAL_ONLY: &[u8] = b"<only a serial read>";
/// The bodies of error frames.
const TIMEOUT: &[u8] = b"\0\0\x11\0\0\x04slow\0\x06\0\0\0\0\0\0\0\x01\0\x06SIMPLE";
const UNAVAILABLE: &[u8] = b"\0\0\x10\0\0\x04down\0\x06\0\0\0\x01\0\0\0\0";
const TOMBSTONES: &[u8] = b"\0\0\x13\0\0\x18READ_TOO_MANY_TOMBSTONES\0\x06\0\0\0\0\0\0\0\x01\0\0\0\x01\0";
const CORRUPT: &[u8] = b"\0\0\x13\0\0\x0eUNKNOWN from a\0\x06\0\0\0\0\0\0\0\x01\0\0\0\x01\0";
const NO_TABLE: &[u8] = b"\0\0\x22\0\0\x16table t does not exist";
const NO_EACH_QUORUM: &[u8] = b"\0\0\x22\0\0\x39EACH_QUORUM ConsistencyLevel is only supported for writes";
const GUARDRAIL: &[u8] = b"\0\0\x22\0\0\x21Uncompressed table is not allowed";

#[derive(Clone, Copy)]
struct Disturbance {
    forward: bool,
    answer: &'static [u8],
}

const LOST_REPLY: Disturbance = Disturbance { forward: true, answer: TIMEOUT };
const LOST_REQUEST: Disturbance = Disturbance { forward: false, answer: TIMEOUT };
const DOWN: Disturbance = Disturbance { forward: false, answer: UNAVAILABLE };

type Script = Arc<Mutex<VecDeque<Disturbance>>>;

async fn frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 5];
    stream.read_exact(&mut frame).await?;
    let length = stream.read_u32().await?;
    frame.extend(length.to_be_bytes());
    stream.take(length.into()).read_to_end(&mut frame).await?;
    Ok(frame)
}

/// In an `EXECUTE`, the consistency level follows the statement's id.
fn lacks_serial(request: &[u8]) -> bool {
    let short = |at: usize| u16::from_be_bytes([request[at], request[at + 1]]);
    request.windows(SERIAL_ONLY.len()).any(|bytes| bytes == SERIAL_ONLY)
        && short(11 + usize::from(short(9))) != Consistency::Serial as u16
}

/// Passes on one request at a time, and drops the server's events, whose stream id is negative.
async fn relay(mut client: TcpStream, node: String, script: Script) -> io::Result<()> {
    let mut server = TcpStream::connect(node).await?;
    loop {
        let request = frame(&mut client).await?;
        let marked = request.windows(MARK.len()).any(|bytes| bytes == MARK);
        let disturbance =
            if marked { script.lock().pop_front() } else { lacks_serial(&request).then_some(DOWN) };
        let mut reply = Vec::new();
        if disturbance.is_none_or(|disturbance| disturbance.forward) {
            server.write_all(&request).await?;
            while reply.get(2..4) != Some(&request[2..4]) {
                reply = frame(&mut server).await?;
            }
        }
        if let Some(Disturbance { answer, .. }) = disturbance {
            let length = (answer.len() as u32).to_be_bytes();
            reply = [&[0x84, 0, request[2], request[3], 0], &length[..], answer].concat();
        }
        client.write_all(&reply).await?;
    }
}

async fn proxy(listener: TcpListener, node: String, script: Script) {
    let mut relays = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        relays.spawn(relay(client, node.clone(), Arc::clone(&script)));
    }
}

/// A store that sends every request to `proxy`, however many nodes the cluster has.
async fn open_through(proxy: SocketAddr, location: CqlLocation) -> Cql {
    let store =
        Cql::open(&CqlLocation { hosts: vec![proxy.to_string()], ..location }, &Env::system()).await.unwrap();
    let mut handle = store.link.session().unwrap().get_default_execution_profile_handle().clone();
    let routing = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::NodeAddress(proxy), None);
    handle.map_to_another_profile(handle.pointee_to_builder().load_balancing_policy(routing).build());
    store
}

/// A store behind a proxy that lives as long as the tasks, and the proxy's script.
async fn proxied(location: CqlLocation) -> (Cql, Script, JoinSet<()>) {
    // The driver dials a node at the address that the node reports, and at the port of the first contact.
    let node = tokio::net::lookup_host(&location.hosts[0]).await.unwrap().next().unwrap();
    let listener = TcpListener::bind((node.ip(), 0)).await.unwrap();
    let script = Script::default();
    let address = listener.local_addr().unwrap();
    let mut tasks = JoinSet::new();
    tasks.spawn(proxy(listener, location.hosts[0].clone(), Arc::clone(&script)));
    (open_through(address, location).await, script, tasks)
}

pub async fn replies_of_other_servers_are_understood(mut case: Case, location: CqlLocation) {
    let (store, script, _tasks) = proxied(location).await;
    case.partition = Partition::new(str::from_utf8(MARK).unwrap(), 0, 0);
    case.write(stamp(0), [row(at(1, ""), "v")]).await;
    let answer = |answer, times| script.lock().extend(vec![Disturbance { forward: false, answer }; times]);
    let store = Arc::new(store);
    let scan = || Scan::new(store.clone(), case.query());

    let Partition { key, bucket, lane } = &case.partition;
    let select = format!(
        "SELECT token(key, bucket, lane) FROM \"{}\".{} WHERE key = ? AND bucket = ? AND lane = ?",
        store.keyspace, case.rows.name
    );
    let session = store.link.session().unwrap();
    let reply = session.query_unpaged(select, (&**key, bucket, lane)).await.unwrap();
    assert_eq!(
        reply.into_rows_result().unwrap().first_row::<(i64,)>().unwrap().0,
        walk::token(&case.partition)
    );

    answer(TOMBSTONES, 1);
    let mut past = scan();
    assert!(past.next().await.is_ok() && past.met_tombstones());

    // Attempts are 7. A scan that took this for tombstones would go on, and succeed.
    answer(CORRUPT, 7);
    let failure = scan().collect().await.unwrap_err();
    let names_all = |cause: &str| cause.contains("UNKNOWN from") && cause.contains(&*case.partition.key);
    assert!(matches!(&failure, StoreError::Unavailable(cause) if names_all(cause)), "{failure}");

    answer(NO_TABLE, 1);
    assert_eq!(scan().collect().await.unwrap(), case.all().await, "a table that is being created");
    answer(NO_TABLE, 8);
    let failure = scan().collect().await.unwrap_err();
    assert!(matches!(&failure, StoreError::Unavailable(cause) if cause.contains("it exists")), "{failure}");

    answer(NO_EACH_QUORUM, 1);
    assert_eq!(store.read_everywhere(&case.query()).await.unwrap().rows, case.all().await);
    assert!(script.lock().is_empty() && store.refuses_each_quorum.load(Ordering::Relaxed));

    answer(GUARDRAIL, 1);
    let blobs = Table::new(unique("contract"), Shape::Blobs);
    let forms = definition::table(&store.keyspace, &blobs, &TableOptions::default(), &Server::Cassandra);
    let marked = forms.iter().map(|form| format!("{form} AND comment = '{}'", case.partition.key));
    store.create_first_accepted(&blobs.name, marked.collect()).await.unwrap();
    let select = "SELECT compression FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?";
    let options =
        store.ask_a_node::<(BTreeMap<String, String>,)>(select, (&store.keyspace, &*blobs.name)).await;
    store.drop_table(&blobs).await.unwrap();
    assert!(options.unwrap().unwrap().0.contains_key("class"));
}

pub async fn timeouts_and_failures_are_told_apart(case: Case, location: CqlLocation) {
    let (store, script, _tasks) = proxied(location).await;
    let disturb = |disturbances: &[Disturbance]| {
        assert!(script.lock().is_empty(), "a request went past the proxy");
        script.lock().extend(disturbances);
    };

    let place = at(0, "");
    let mut expected = None;
    for disturbances in [&[LOST_REPLY][..], &[LOST_REQUEST], &[DOWN, LOST_REQUEST, LOST_REPLY]] {
        disturb(disturbances);
        let outcome =
            store.compare_and_set(&case.registers, &case.partition, &place, expected, Some(MARK.into()));
        let outcome = outcome.await;
        let held = case.get(&place).await.map(|held| held.version);
        assert_eq!(Some(outcome), held.map(|held| Ok(Cas::Applied(held))));
        expected = held;
    }
    disturb(&[LOST_REPLY]);
    let beaten =
        store.compare_and_set(&case.registers, &case.partition, &place, None, Some(MARK.into())).await;
    assert!(matches!(beaten, Err(StoreError::Uncertain(_))), "{beaten:?}");

    let guarded = at(0, SERIAL_ONLY);
    assert_eq!(store.settle(&case.registers, &case.partition, &guarded).await, Ok(None));
    assert!(store.get(&case.registers, &case.partition, &guarded).await.is_err());

    let write = async |disturbances: &[Disturbance], values: &[&[u8]]| {
        // A success ends the outage that the last failure began.
        store.get(&case.registers, &case.partition, &place).await.unwrap();
        disturb(disturbances);
        let groups = values.iter().map(|value| (case.partition.clone(), vec![row(at(0, value), value)]));
        store.write(&case.rows, stamp(0), groups.collect()).await
    };
    assert!(matches!(write(&[DOWN; 7], &[MARK]).await, Err(StoreError::Unavailable(_))));
    // Small writes share a request and fail together. A larger one goes alone, and is stored.
    assert!(matches!(write(&[DOWN; 7], &[MARK, b"v"]).await, Err(StoreError::Unavailable(_))));
    // The outage is known, and one attempt is all.
    disturb(&[DOWN]);
    let once = store.write(&case.rows, stamp(0), vec![(case.partition.clone(), vec![row(at(0, ""), MARK)])]);
    assert!(matches!(once.await, Err(StoreError::Unavailable(_))));
    assert!(case.all().await.is_empty());
    assert!(matches!(write(&[DOWN; 7], &[MARK, &[b'v'; 2_000]]).await, Err(StoreError::Uncertain(_))));
    let first_lost = [LOST_REQUEST, DOWN, DOWN, DOWN, DOWN, DOWN, DOWN];
    assert!(matches!(write(&first_lost, &[MARK]).await, Err(StoreError::Uncertain(_))));
    assert_eq!(case.all().await.len(), 1);
    assert_eq!(write(&[LOST_REQUEST, DOWN], &[MARK]).await, Ok(()));
    assert_eq!(case.all().await.len(), 2);

    let before = store.link.env.now();
    let time = store.time(&store.clocks()[0]).await.unwrap();
    assert!(before <= *time.end() && *time.start() <= store.link.env.now());
}
