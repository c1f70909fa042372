//! What `unskew proxy` shows and does about partitions: its admin address, `unskew top`, and a real driver's requests.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use futures::future::join_all;
use rustix::process::Signal;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::value::Row;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use unskew_base::tls::testing::Authority;
use unskew_client::{Client, Code, v1};
use unskew_store::Location;

use crate::dashboard::browse;
use crate::inspect::{LockedTable, PASSWORD};
use crate::manual::checkout;
use crate::support::{Output, Server, Site, eventually, unskew};

const ANY_PORT: &str = "127.0.0.1:0";

fn command(upstream: &str, blocks: &Path, [cql, admin]: [&str; 2], peers: &[&str]) -> Command {
    let mut command = unskew();
    command.args(["proxy", "--upstream", upstream, "--listen", cql, "--admin-listen", admin]);
    command.args(peers.iter().flat_map(|peer| ["--admin-peers", peer])).arg("--blocks-file").arg(blocks);
    command
}

async fn launch(command: Command) -> Server {
    Server::launch(command, |client| client).await
}

/// An address of the test's own at which nobody answers, for as long as the socket lives.
fn deaf() -> (TcpSocket, String) {
    deaf_at(ANY_PORT)
}

fn deaf_at(address: &str) -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address.parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

fn blocked_keys(proxy: &Server) -> Value {
    let listed = proxy.call("Proxy/ListBlocks", json!({}));
    listed["blocks"].as_array().into_iter().flatten().map(|block| block["key"][0].clone()).collect()
}

/// A keyspace on the real database, with one table `m`.
struct Database {
    _site: Site,
    folder: tempfile::TempDir,
    address: String,
    keyspace: String,
    direct: Session,
}

impl Database {
    async fn with_table(before: &[&str], columns: &str) -> Self {
        let site = Site::shared().await;
        drop(site.open().await);
        let Location::Cql(location) = site.location.clone() else { unreachable!() };
        let address = location.hosts[0].to_string();
        let direct = connect(&address, &location.keyspace).await;
        for statement in before.iter().copied().chain([format!("CREATE TABLE m ({columns})").as_str()]) {
            direct.query_unpaged(statement, ()).await.unwrap();
        }
        Self {
            _site: site,
            folder: tempfile::tempdir().unwrap(),
            address,
            keyspace: location.keyspace,
            direct,
        }
    }

    async fn proxy(&self, name: &str, addresses: [&str; 2], peers: &[&str]) -> Server {
        launch(command(&self.address, &self.folder.path().join(name), addresses, peers)).await
    }

    async fn through(&self, proxy: &Server) -> Session {
        connect(proxy.cql.as_ref().unwrap(), &self.keyspace).await
    }

    /// Repeats a request that has no partition until the proxy has looked up the table, however busy the database is.
    async fn until_known<T>(&self, proxy: &Server, mut request: impl AsyncFnMut() -> T) {
        eventually("the table's key", async || {
            request().await;
            let wrong = self.partition(json!(vec![""; 30]));
            let (status, _) = proxy.post("Proxy/Block", &wrong.to_string());
            proxy.call("Proxy/Unblock", wrong);
            (status == 400).then_some(())
        })
        .await;
    }

    fn partition(&self, key: Value) -> Value {
        json!({"keyspace": self.keyspace, "table": "m", "key": key})
    }
}

async fn connect(address: &str, keyspace: &str) -> Session {
    let builder = SessionBuilder::new().known_node(address).fetch_schema_metadata(false);
    builder.use_keyspace(keyspace, true).build().await.unwrap()
}

fn is_blocked<T>(outcome: Result<T, ExecutionError>) -> bool {
    matches!(outcome, Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(DbError::Invalid, message)))
        if message.contains("is blocked"))
}

#[tokio::test]
async fn the_admin_address_keeps_the_rules_for_tokens_and_loopback() {
    let (_socket, down) = deaf();
    let folder = tempfile::tempdir().unwrap();
    let blocks = folder.path().join("blocks");
    Output::of(&mut command(&down, &blocks, [ANY_PORT, "0.0.0.0:0"], &[]))
        .stderr
        .find("is beyond loopback")
        .unwrap();

    let config = folder.path().join("unskew.toml");
    let token =
        |name: &str, read| format!("[[token]]\nname = '{name}'\nsecret_env = '{name}'\nread = ['{read}']\n");
    std::fs::write(&config, token("ALL", "*") + &token("ONE", "app")).unwrap();
    let secret = |name| format!("the-secret-token-of-{name}");
    let mut locked = command(&down, &blocks, [ANY_PORT; 2], &[]);
    locked
        .arg("--config")
        .arg(config)
        .envs(["ALL", "ONE", "UNSKEW_ADMIN_TOKEN"].map(|name| (name, secret(name))));
    let proxy = Server::launch(locked, |client| client.token(secret("ALL"))).await;

    assert_eq!(
        [proxy.get("/healthz"), proxy.get("/readyz")],
        ["ok\n", "no database node answers, or it is draining\n"]
    );
    assert!(
        proxy.get("/metrics").contains("unauthenticated") && proxy.get("/").contains("<body data-proxy>")
    );
    assert_eq!(proxy.post("Proxy/Partitions", "{}").0, 401);
    let denied = Some(Code::PermissionDenied);
    for (name, expected) in [("ONE", [denied; 2]), ("ALL", [None, denied]), ("UNSKEW_ADMIN_TOKEN", [None; 2])]
    {
        let mut client = Client::builder(&proxy.url).token(secret(name)).connect().await.unwrap().proxy();
        let listed = client.partitions(v1::PartitionsRequest::default()).await.err();
        let block =
            v1::BlockPartitionRequest { keyspace: "app".into(), table: "m".into(), key: vec!["a".into()] };
        let blocked = client.block(block).await.err();
        assert_eq!([listed, blocked].map(|status| status.map(|status| status.code())), expected, "{name}");
    }
}

#[tokio::test]
async fn a_proxy_that_was_away_catches_up_and_brings_back_no_lifted_block() {
    let (_socket, down) = deaf();
    let (_reserved, second_address) = deaf();
    let folder = tempfile::tempdir().unwrap();
    let first = launch(command(&down, &folder.path().join("1"), [ANY_PORT; 2], &[&second_address])).await;
    let peers = [first.address(), &second_address];
    let start_second =
        || launch(command(&down, &folder.path().join("2"), [ANY_PORT, &second_address], &peers));
    let partition = |key| json!({"keyspace": "app", "table": "m", "key": [key]});

    let second = start_second().await;
    let answer = second.call("Proxy/Block", partition("a"));
    assert!(answer["failedPeers"].is_null() && answer["block"]["warning"].is_string(), "{answer}");
    assert_eq!(blocked_keys(&first), json!(["a"]));
    assert_eq!(second.call("Proxy/Partitions", json!({}))["proxies"], 2);
    second.end_with(Signal::KILL).await;

    assert_eq!(first.call("Proxy/Unblock", partition("a"))["wasBlocked"], true);
    assert_eq!(first.call("Proxy/Block", partition("b"))["failedPeers"][0]["address"], second_address);
    assert!(first.run("top").stderr.contains(&format!("Without {second_address}")));
    assert!(first.get("/metrics").contains("\nunskew_proxy_failing_peers 1"));
    let second = start_second().await;
    assert_eq!([blocked_keys(&first), blocked_keys(&second)], [json!(["b"]), json!(["b"])]);
    for (method, body) in
        [("Block", r#"{"keyspace": "app", "table": "m"}"#), ("Partitions", r#"{"limit": 1001}"#)]
    {
        assert_eq!(first.post(&format!("Proxy/{method}"), body).0, 400);
    }
    assert!(second.end_with(Signal::TERM).await.success());
}

#[tokio::test]
async fn one_list_of_peers_is_enough_and_a_block_names_those_that_it_missed() {
    let (_socket, down) = deaf();
    let folder = tempfile::tempdir().unwrap();
    let near = [deaf(), deaf()];
    let far = near.each_ref().map(|(_, address)| deaf_at(&address.replace("127.0.0.1", "127.0.0.2")));
    let start = |name: &str, addresses: [&str; 2]| {
        let mut command = command(&down, &folder.path().join(name), addresses, &[]);
        command.args(["--peers", &near[0].1, "--peers", &far[0].1]);
        launch(command)
    };
    let block = |proxy: &Server, key| {
        proxy.call("Proxy/Block", json!({"keyspace": "app", "table": "m", "key": [key]}))["failedPeers"]
            .take()
    };

    let first = start("1", [&near[0].1, &near[1].1]).await;
    assert_eq!(block(&first, "a")[0]["address"], far[1].1);
    let second = start("2", [&far[0].1, &far[1].1]).await;
    assert_eq!(block(&second, "b"), Value::Null);
    assert_eq!([blocked_keys(&first), blocked_keys(&second)], [json!(["a", "b"]), json!(["a", "b"])]);
    assert_eq!(second.call("Proxy/Partitions", json!({}))["proxies"], 2);

    let missed = block(&start("3", [ANY_PORT; 2]).await, "c");
    assert_eq!([&missed[0]["address"], &missed[1]["address"]], [&near[0].1[..], &far[0].1]);
    assert!(missed[0]["problem"].as_str().unwrap().contains("no fixed port"), "{missed}");
    first.run("namespace create chat").fails(1, "start `unskew serve`");
}

#[tokio::test]
async fn proxies_call_each_other_over_tls_with_the_peer_token() {
    let (_socket, down) = deaf();
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new();
    let (cert, key) = authority.issue();
    for (name, text) in [("ca", authority.pem()), ("cert", cert), ("key", key)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let token = "the-secret-token-of-the-admin";
    let locked = |name: &str, peers: &[&str]| {
        let mut command = command(&down, Path::new(name), [ANY_PORT; 2], peers);
        command.args("--tls-cert cert --tls-key key --tls-ca ca".split(' '));
        command.current_dir(&folder).env("UNSKEW_ADMIN_TOKEN", token);
        command
    };
    let start = |mut command: Command, peer_token: &str| {
        command.env("UNSKEW_PEER_TOKEN", peer_token);
        Server::launch(command, |client| client.token(token).ca_pem(authority.pem()))
    };
    let top = |proxy: &Server| {
        Output::of(proxy.command("top --ca ca").current_dir(&folder).env("UNSKEW_TOKEN", token)).stderr
    };

    let first = start(locked("1", &[]), "the-secret-token-of-the-peers").await;
    let second = start(locked("2", &[first.address()]), "the-secret-token-of-the-peers").await;
    let block =
        v1::BlockPartitionRequest { keyspace: "app".into(), table: "m".into(), key: vec!["a".into()] };
    assert_eq!(second.client.proxy().block(block).await.unwrap().into_inner().failed_peers, []);
    let listed = first.client.proxy().list_blocks(v1::ListBlocksRequest {}).await.unwrap().into_inner();
    assert_eq!(listed.blocks[0].key, ["a"]);
    assert!(top(&second).contains("on 2 proxies"));
    let mistaken = start(locked("3", &[first.address()]), "another-secret-token-of-peers").await;
    assert!(top(&mistaken).contains("Unauthenticated"));
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_sidecar_finds_the_others_once_a_client_has_connected() {
    let database = Database::with_table(&[], "room text PRIMARY KEY").await;
    let mut sidecar = command(&database.address, &database.folder.path().join("blocks"), [ANY_PORT; 2], &[]);
    sidecar.args(["--mode", "sidecar"]);
    let sidecar = launch(sidecar).await;
    let missed = || sidecar.call("Proxy/Block", database.partition(json!(["a"])))["failedPeers"].take();
    assert_eq!(missed()[0]["address"], "other sidecars");

    // The other nodes have no sidecar here, so the driver is kept from dialling them.
    let address = sidecar.cql.as_ref().unwrap();
    let only = Arc::new(AllowListHostFilter::new([address]).unwrap());
    let builder = SessionBuilder::new().known_node(address).fetch_schema_metadata(false);
    let _session = builder.host_filter(only).build().await.unwrap();
    let nodes = database.direct.get_cluster_state().get_nodes_info().len();
    assert_eq!(missed().as_array().map_or(0, Vec::len), nodes - 1);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn the_guide_s_crowd_fails_on_tombstones_only_without_the_proxy() {
    let database = Database::with_table(&[], "room text PRIMARY KEY").await;
    let proxy = database.proxy("blocks", [ANY_PORT; 2], &[]).await;
    let failures = |address: &str| {
        let mut python =
            Command::new(checkout().join("crates/serve/proxy/tests/clients/installed/python/bin/python"));
        python.arg(checkout().join("examples/python/crowd.py")).args([
            address,
            "--keyspace",
            &database.keyspace,
        ]);
        let printed = Output::of(python.args(["--callers", "5", "--seconds", "0.5"])).text();
        printed.lines().skip(1).map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(failures(&database.address), ["0", "0", "ReadFailure", "0"]);
    assert_eq!(failures(proxy.cql.as_ref().unwrap()), ["0"; 4]);

    let top = proxy.run("top --by bytes");
    let import = format!(
        "unskew import cql://{}/{}/messages --namespace messages --series room --time sent",
        database.address, database.keyspace
    );
    assert!(top.stderr.contains(&import), "{top:?}");
    assert!(top.stdout.lines().nth(1).unwrap().contains("archive"), "{top:?}");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn reads_are_shared_within_a_role_and_never_between_roles() {
    let locked = LockedTable::new().await;
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(&locked.location.hosts[0], &folder.path().join("blocks"), [ANY_PORT; 2], &[]);
    command.arg("--upstream-tls-ca").arg(locked.location.security.ca.as_ref().unwrap());
    let proxy = launch(command).await;
    let log_in = async |role: &str| {
        let builder = SessionBuilder::new().known_node(proxy.cql.as_ref().unwrap()).user(role, PASSWORD);
        builder.fetch_schema_metadata(false).build().await.unwrap()
    };
    let reader = log_in(&locked.reader).await;
    let stranger = log_in(&locked.stranger).await;
    let text = format!("SELECT id FROM {}.m WHERE room = ?", locked.location.keyspace);
    let read = reader.prepare(text).await.unwrap();
    eventually("many reads to be shared", async || {
        let callers = [&reader, &stranger].repeat(50);
        let answers =
            join_all(callers.iter().map(|session| session.execute_unpaged(&read, ("lobby",)))).await;
        for pair in answers.chunks(2) {
            assert!(pair[0].is_ok() && format!("{:?}", pair[1]).contains("Unauthorized"), "{pair:?}");
        }
        let listed = proxy.client.proxy().partitions(v1::PartitionsRequest::default()).await.unwrap();
        listed.into_inner().partitions.pop().filter(|lobby| lobby.shared_reads > 500)
    })
    .await;
    assert!(!proxy.log().contains(PASSWORD));
}

#[tokio::test]
async fn top_lists_the_hottest_keys_of_a_server() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = server.create("");
    eventually("the key to be listed", async || {
        server.call("Events/Read", json!({"namespace": namespace, "series": "lobby"}));
        server.run("top").text().contains("lobby").then_some(())
    })
    .await;
    server.run("top --by bytes").fails(1, "only by their reads or their writes");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_key_of_every_type_is_one_partition_as_a_literal_a_bound_value_and_a_text() {
    let id = "d2177dd0-eaa2-11de-a572-001b779c76e3";
    let columns = [
        ("ascii", "'a'", "a"),
        ("text", "'it''s é'", "it's é"),
        ("blob", "0xCAFE", "0xcafe"),
        ("boolean", "TRUE", "true"),
        ("tinyint", "-1", "-1"),
        ("smallint", "2", "2"),
        ("int", "007", "7"),
        ("bigint", "-4", "-4"),
        ("varint", "128", "128"),
        ("decimal", "-1.250e1", "-12.50"),
        ("float", "0.1", "0.1"),
        ("double", "-Infinity", "-Infinity"),
        ("uuid", id, id),
        ("timeuuid", id, id),
        ("inet", "'::1'", "::1"),
        ("timestamp", "'2024-01-31 13:00:00.5+0100'", "2024-01-31T12:00:00.500Z"),
        ("date", "'1969-12-31'", "1969-12-31"),
        ("time", "'12:00:00.5'", "12:00:00.5"),
        ("frozen<list<int>>", "[2, 1]", "[2, 1]"),
        ("frozen<set<int>>", "{2, -1}", "{-1, 2}"),
        ("frozen<map<text, int>>", "{'b': 1, 'a': 2}", "{'a': 2, 'b': 1}"),
        ("tuple<int, text>", "(1, 'a')", "(1, 'a')"),
        ("frozen<place>", "{zip: 1}", r#"{"city": null, "zip": 1}"#),
        ("vector<float, 2>", "[1, 2.5]", "[1.0, 2.5]"),
    ];
    let each =
        |text: &dyn Fn(usize) -> String, glue| (0..columns.len()).map(text).collect::<Vec<_>>().join(glue);
    let names = each(&|at| format!("c{at}"), ", ");
    let definition =
        format!("{}, PRIMARY KEY (({names}))", each(&|at| format!("c{at} {}", columns[at].0), ", "));
    let database = Database::with_table(&["CREATE TYPE place (city text, zip int)"], &definition).await;
    let proxy = database.proxy("blocks", [ANY_PORT; 2], &[]).await;
    let session = database.through(&proxy).await;

    database.until_known(&proxy, async || session.query_unpaged("SELECT c0 FROM m", ()).await).await;
    let insert = format!("INSERT INTO m ({names}) VALUES ({})", each(&|at| columns[at].1.into(), ", "));
    session.query_unpaged(insert.as_str(), ()).await.unwrap();
    let stored = database.direct.query_unpaged(format!("SELECT {names} FROM m"), ()).await.unwrap();
    let stored = stored.into_rows_result().unwrap().single_row::<Row>().unwrap().columns;
    let select = format!("SELECT c0 FROM m WHERE {}", each(&|at| format!("c{at} = ?"), " AND "));
    let select = session.prepare(select).await.unwrap();
    session.execute_unpaged(&select, &stored).await.unwrap();

    let listed = proxy.call("Proxy/Partitions", json!({}));
    let key = json!(columns.map(|(_, _, text)| text));
    let first = &listed["partitions"][0];
    assert_eq!(
        json!([first["key"], first["reads"], first["rows"], first["writes"]]),
        json!([key, "1", "1", "1"])
    );
    assert!(proxy.call("Proxy/Block", database.partition(key))["block"]["warning"].is_null());
    assert!(is_blocked(session.execute_unpaged(&select, &stored).await));
    assert!(is_blocked(session.query_unpaged(insert, ()).await));
    assert_eq!(proxy.post("Proxy/Block", &database.partition(json!(["a"])).to_string()).0, 400);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_crowd_shares_queries_and_sees_each_write_that_went_round_the_proxy() {
    let database = Database::with_table(&[], "room text PRIMARY KEY, version int").await;
    let write = database.direct.prepare("UPDATE m SET version = ? WHERE room = 'lobby'").await.unwrap();
    database.direct.execute_unpaged(&write, (0,)).await.unwrap();
    let proxy = database.proxy("blocks", [ANY_PORT; 2], &[]).await;
    let session = database.through(&proxy).await;
    let read = session.prepare("SELECT version FROM m WHERE room = ?").await.unwrap();

    const LAST: i32 = 100;
    let acknowledged = AtomicI32::new(0);
    let reader = async || {
        while let before @ ..LAST = acknowledged.load(SeqCst) {
            let rows = session.execute_unpaged(&read, ("lobby",)).await.unwrap().into_rows_result().unwrap();
            assert!(rows.single_row::<(i32,)>().unwrap().0 >= before);
        }
    };
    let writer = async {
        for version in 1..=LAST {
            database.direct.execute_unpaged(&write, (version,)).await.unwrap();
            acknowledged.store(version, SeqCst);
        }
    };
    tokio::join!(writer, join_all((0..100).map(|_| reader())));
    let listed =
        proxy.client.proxy().partitions(v1::PartitionsRequest::default()).await.unwrap().into_inner();
    let lobby = &listed.partitions[0];
    assert!(lobby.key == ["lobby"] && lobby.shared_reads > lobby.reads / 2, "{lobby:?}");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn figures_add_up_over_proxies_and_a_block_holds_on_all_and_after_a_restart() {
    let database =
        Database::with_table(&[], "room text, day int, at timestamp, PRIMARY KEY ((room, day), at)").await;
    let delete = |at| format!("DELETE FROM m WHERE room = 'queue' AND day = 7 AND at = {at}");
    let deletes = (0..1_100).map(delete).collect::<Vec<_>>().join(";");
    database.direct.query_unpaged(format!("BEGIN UNLOGGED BATCH {deletes} APPLY BATCH"), ()).await.unwrap();
    let (_reserved, cql) = deaf();
    let first = database.proxy("1", [&cql, ANY_PORT], &[]).await;
    let second = database.proxy("2", [ANY_PORT; 2], &[first.address()]).await;
    let sessions = [database.through(&first).await, database.through(&second).await];
    let text = "SELECT * FROM m WHERE room = ? AND day = 7";
    let read = sessions[0].prepare(text).await.unwrap();
    let without_key = async |session: &Session| session.execute_unpaged(&read, (None::<&str>,)).await;
    database.until_known(&first, async || without_key(&sessions[0]).await).await;
    // This proxy has never seen it prepared.
    database.until_known(&second, async || without_key(&sessions[1]).await).await;
    for (session, room) in [(0, "<b>lobby"), (0, "<b>lobby"), (1, "<b>lobby"), (1, "queue")] {
        sessions[session].execute_unpaged(&read, (room,)).await.unwrap();
    }

    let top = second.run("top").text();
    let lines: Vec<Vec<_>> = top.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        [lines[1][1], lines[1][2], lines[1][5], lines[2][1]],
        ["<b>lobby,", "7", "3", "queue,"],
        "{top}"
    );
    let warned = second.run("top --by tombstones --json").json();
    assert_eq!(warned["partitions"].as_array().unwrap().len(), 1);
    assert_eq!(
        warned["partitions"][0]["advice"],
        format!("unskew inspect cql://{}/{}/m", database.address, database.keyspace)
    );
    assert!(first.get("/metrics").contains("\nunskew_proxy_requests_total{kind=\"read\"} 2\n"));

    second.call("Proxy/Block", database.partition(json!(["<b>lobby", "07"])));
    browse("proxy.cjs", &[&second.url]);
    for session in &sessions {
        assert!(is_blocked(session.execute_unpaged(&read, ("<b>lobby",)).await));
    }
    first.end_with(Signal::KILL).await;
    let first = database.proxy("1", [&cql, ANY_PORT], &[]).await;
    let session = database.through(&first).await;
    database.until_known(&first, async || without_key(&session).await).await;
    assert!(is_blocked(session.execute_unpaged(&read, ("<b>lobby",)).await));
    session.execute_unpaged(&read, ("other",)).await.unwrap();
    first.call("Proxy/Unblock", database.partition(json!(["<b>lobby", "7"])));
    session.execute_unpaged(&read, ("<b>lobby",)).await.unwrap();
}
