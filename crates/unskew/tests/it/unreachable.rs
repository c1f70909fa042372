//! Two real servers on one keyspace, of which one cannot be reached by the other.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use unskew_client::{Client, Condition, RecordKey, v1};

use crate::cluster::{members, settle, stats};
use crate::support::{Server, Site, eventually};

const KEY: RecordKey = RecordKey { namespace: "r", group: "", key: "k" };
/// A dead connection lasts 25 s. This is well below that, and leaves room for a busy machine.
const STALL: Duration = Duration::from_secs(12);

/// Relays connections, and holds all their bytes back while the way is cut.
async fn relay_forever(listener: TcpListener, target: SocketAddr, is_cut: watch::Receiver<bool>) {
    let mut relays = JoinSet::new();
    while let Ok((mut caller, _)) = listener.accept().await {
        let is_cut = is_cut.clone();
        relays.spawn(async move {
            let Ok(mut callee) = TcpStream::connect(target).await else { return };
            let (from_caller, to_caller) = caller.split();
            let (from_callee, to_callee) = callee.split();
            let there = pass_on(from_caller, to_callee, is_cut.clone());
            let _ = tokio::join!(there, pass_on(from_callee, to_caller, is_cut));
        });
    }
}

async fn pass_on(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut is_cut: watch::Receiver<bool>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        let _ = is_cut.wait_for(|is_cut| !is_cut).await;
        to.write_all(&buffer[..length]).await?;
    }
    to.shutdown().await
}

async fn value(client: &Client) -> Option<Vec<u8>> {
    client.get_record(KEY).await.unwrap().map(|record| record.value.to_vec())
}

async fn until_cached(server: &Server) {
    let hits = stats(server).await.cache_hits;
    eventually("the record to be cached", async || {
        value(&server.client).await;
        (stats(server).await.cache_hits > hits).then_some(())
    })
    .await;
}

/// Reads series, sets and records of both owners at once.
async fn read_all(client: &Client) {
    let names: Vec<_> = (0..16).map(|number| format!("k{number}")).collect();
    let read = async |name: &String| {
        let events = v1::ReadRequest { namespace: "e".into(), series: name.clone(), ..Default::default() };
        let set = v1::SetRequest { namespace: "s".into(), key: name.clone() };
        let many =
            v1::GetManyRecordsRequest { namespace: "one".into(), keys: names.clone(), ..Default::default() };
        let mut sets = client.sets();
        let mut records = client.records();
        let answers = tokio::join!(client.read(events), sets.count(set), records.get_many(many));
        assert!(answers.0.is_ok() && answers.1.is_ok() && answers.2.is_ok(), "{:?}", answers.0.err());
    };
    join_all(names.iter().map(read)).await;
}

async fn add_to_all(client: &Client, member: &str) {
    let add = async |number| {
        let key = format!("k{number}");
        let members = vec![member.into()];
        client.sets().add(v1::ChangeSetRequest { namespace: "s".into(), key, members }).await.unwrap();
    };
    join_all((0..16).map(add)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn a_node_whose_packets_vanish_holds_up_nothing_and_serves_nothing_old() {
    let site = Site::shared().await;
    let a = Server::start(&site.location, &["--ramp", "0s"]).await;
    for flags in ["r --owners 2", "one --owners 1", "e", "s --kind sets"] {
        a.run(&format!("namespace create {flags}")).text();
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let advertised = listener.local_addr().unwrap().to_string();
    let b = Server::start(&site.location, &["--ramp", "0s", "--advertise", &advertised]).await;
    let (cut, is_cut) = watch::channel(false);
    let mut relay = JoinSet::new();
    relay.spawn(relay_forever(listener, b.address().parse().unwrap(), is_cut));
    settle([&a, &b]).await;
    let routing = Client::connect(&a.url).await.unwrap();
    read_all(&routing).await;
    read_all(&a.client).await;
    until_cached(&b).await;

    cut.send_replace(true);
    let began = Instant::now();
    tokio::join!(read_all(&a.client), read_all(&routing));
    assert!(began.elapsed() < STALL && stats(&a).await.served_for_owner > 0);
    let forwarded = stats(&a).await.forwarded;
    for round in ["1", "2"] {
        a.client.put_record(KEY, round, Condition::None).await.unwrap();
        assert_eq!(value(&b.client).await.unwrap(), round.as_bytes());
        for client in [&a.client, &routing] {
            read_all(client).await;
            add_to_all(client, round).await;
        }
    }
    assert_eq!(stats(&a).await.forwarded, forwarded);
    assert!(members(&b).await.iter().all(|member| member.is_unreachable == member.is_self));
    assert!(b.get("/metrics").contains("unskew_unreachable_members 1"));

    cut.send_replace(false);
    until_cached(&b).await;
    eventually("calls to be forwarded again", async || {
        read_all(&a.client).await;
        (stats(&a).await.forwarded > forwarded).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn a_node_with_another_admin_token_serves_nothing_old() {
    let site = Site::shared().await;
    let start = async |token: &'static str| {
        let mut command = Server::command_at("127.0.0.1:0", &site.location);
        command.env("UNSKEW_ADMIN_TOKEN", token).args(["--ramp", "0s"]);
        let server = Server::launch(command, |client| client.token(token)).await;
        (server, token)
    };
    let (a, token) = start("the-token-of-the-first-node").await;
    crate::support::Output::of(a.command("namespace create r --owners 2").env("UNSKEW_TOKEN", token)).text();
    let (b, _) = start("the-token-of-the-second-node").await;
    until_cached(&b).await;
    a.client.put_record(KEY, "new", Condition::None).await.unwrap();
    assert_eq!(value(&b.client).await.unwrap(), b"new");
}
