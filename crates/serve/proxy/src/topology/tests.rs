//! What drivers are told, by a proxy before mock nodes. No test dials an address that is not a mock's.

use std::net::SocketAddr;
use std::sync::Arc;

use super::snapshot::{ip, octets};
use crate::PassThrough;
use crate::relay::{Config, Mode, Sidecar};
use crate::testing::*;
use crate::wire::*;

/// Nodes that know of each other, and answer each statement with their number.
async fn cluster(size: u8) -> Vec<Database> {
    let mut databases = Vec::new();
    for number in 1..=size {
        let database = Database::start().await;
        database.state.lock().local.number = number;
        database.answer_with(move |received| cell(received.request.version, &[number]));
        databases.push(database);
    }
    gossip(&databases);
    databases
}

fn gossip(databases: &[Database]) {
    let nodes: Vec<_> = databases.iter().map(|database| database.state.lock().local.clone()).collect();
    for database in databases {
        database.state.lock().peers =
            nodes.iter().filter(|node| node.address != database.address).cloned().collect();
    }
}

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

async fn proxy(database: &Database, advertise: &str, mode: Mode) -> Proxy {
    Proxy::start(
        Config { advertise: Some(address(advertise)), mode, ..database.config() },
        Arc::new(PassThrough),
    )
    .await
}

async fn gateway(database: &Database, advertise: &str, peers: &[&str]) -> Proxy {
    proxy(database, advertise, Mode::Gateway { peers: peers.iter().copied().map(address).collect() }).await
}

/// Each row as text: addresses, ports, the first byte of an id, and anything else as it is.
fn shown(answer: &Envelope) -> Vec<String> {
    let cell = |cell: &Option<Vec<u8>>| match cell.as_deref() {
        None => "null".into(),
        Some([0, 0, high, low]) => u16::from_be_bytes([*high, *low]).to_string(),
        Some(octets @ [127 | 192, _, _, _]) => ip(octets).unwrap().to_string(),
        Some(id) if id.len() == 16 => format!("#{}", id[0]),
        Some(text) => String::from_utf8_lossy(text).into_owned(),
    };
    rows_of(answer).iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(", ")).collect()
}

/// The numbers of the nodes that new clients reach.
async fn reached(proxy: &Proxy) -> Vec<u8> {
    let mut numbers = Vec::new();
    let mut clients = Vec::new();
    for _ in 0..12 {
        let mut client = proxy.client().await;
        numbers.extend(cell_of(&client.query("who").await));
        clients.push(client);
    }
    numbers.sort();
    numbers.dedup();
    numbers
}

fn node_event(kind: &str, change: &str, node: SocketAddr) -> Vec<u8> {
    let mut body = Vec::new();
    body.put_string(kind);
    body.put_string(change);
    [body, vec![4], octets(node.ip()), i32::from(node.port()).to_be_bytes().into()].concat()
}

async fn registered(proxy: &Proxy) -> Client {
    let mut client = proxy.client().await;
    client.ask(Envelope::new(Version::V4, Opcode::REGISTER, vec![0, 0])).await;
    client
}

#[tokio::test]
async fn in_system_local_only_addresses_differ() {
    let database = Database::start().await;
    let proxy = gateway(&database, "192.0.2.1:9043", &[]).await;
    for version in [Version::V4, Version::V5] {
        let mut client = Client::start(proxy.address, version, Some("lz4")).await;
        assert_eq!(
            shown(&client.query("SELECT * FROM system.local").await),
            [
                "192.0.2.1, 9043, 192.0.2.1, 192.0.2.1, east, rack of 1, #1, tokens of 1, #0, from_the_future of 1"
            ]
        );
        let aliased =
            "select RPC_ADDRESS AS a, rack AS rpc_address, toTimestamp(now()) FROM \"system\" . local";
        assert_eq!(shown(&client.query(aliased).await), ["192.0.2.1, rack of 1, *"]);
        let mut direct = Client::start(database.address, version, None).await;
        for text in ["SELECT toTimestamp(now()) FROM system.local", "SELECT count(*) FROM system.local"] {
            assert_eq!(client.query(text).await, direct.query(text).await);
        }
        client.query("USE system").await;
        assert_eq!(shown(&client.query("SELECT rpc_port FROM local").await), ["9043"]);
    }
}

#[tokio::test]
async fn a_users_table_of_the_same_name_is_left_alone() {
    let database = Database::start().await;
    database.answer_with(|_| rows(Version::V4, "app.peers", &["peer"], &[vec![Some(vec![127, 0, 0, 9])]]));
    let proxy = Proxy::before(&database).await;
    let mut client = proxy.client().await;
    client.query("USE app").await;
    for text in ["SELECT peer FROM peers", "SELECT peer FROM app.peers WHERE x = ' FROM system.peers'"] {
        assert_eq!(shown(&client.query(text).await), ["127.0.0.9"]);
    }
}

#[tokio::test]
async fn a_prepared_read_is_rewritten_and_one_prepared_elsewhere_is_turned_back() {
    let databases = cluster(2).await;
    let proxy = gateway(&databases[0], "192.0.2.1:9043", &[]).await;
    let mut client = proxy.client().await;
    let text = "SELECT rpc_address AS a FROM system.local";
    let id = Client::start(databases[0].address, Version::V4, None).await.prepare(text).await;
    let parameters = Parameters { skip_metadata: true, ..Default::default() };
    assert_eq!(code_of(&client.execute(&id, parameters).await), Some(code::UNPREPARED));
    client.prepare(text).await;
    let answer = client.execute(&id, parameters).await;
    assert_eq!(shown(&answer), ["192.0.2.1"]);
    assert!(matches!(outcome(&answer), Outcome::Rows(rows) if rows.metadata.specs.is_empty()));
}

#[tokio::test]
async fn gateways_show_the_same_cluster_whichever_node_they_ask() {
    let databases = cluster(2).await;
    let all = ["192.0.2.1:9043", "192.0.2.2:9043", "192.0.2.3:9043"];
    let mut views = Vec::new();
    for (own, database) in all.into_iter().zip(databases.iter().cycle()) {
        let proxy = gateway(database, own, &all).await;
        for _ in 0..2 {
            let mut client = proxy.client().await;
            let mut hosts = Vec::new();
            for table in ["local", "peers"] {
                let text = format!("SELECT rpc_address, data_center, host_id, tokens FROM system.{table}");
                hosts.extend(shown(&client.query(&text).await));
            }
            hosts.sort();
            views.push(hosts);
        }
    }
    assert_eq!(views[0][..2], ["192.0.2.1, east, #1, tokens of 1", "192.0.2.2, east, #2, tokens of 2"]);
    assert!(views[0].len() == 3 && !views[0][2].contains("tokens of"), "{:?}", views[0]);
    assert!(views.iter().all(|view| *view == views[0]), "{views:?}");
}

#[tokio::test]
async fn a_peer_is_found_by_its_address_and_one_at_another_port_is_only_in_peers_v2() {
    let databases = cluster(3).await;
    let proxy = gateway(&databases[0], "192.0.2.1:9043", &["192.0.2.2:9043", "192.0.2.3:9044"]).await;
    let mut client = proxy.client().await;
    let v2 = "SELECT native_address, native_port, host_id FROM system.peers_v2";
    assert_eq!(shown(&client.query(v2).await), ["192.0.2.2, 9043, #2", "192.0.2.3, 9044, #3"]);
    assert_eq!(shown(&client.query(&format!("{v2} LIMIT 1")).await), ["192.0.2.2, 9043, #2"]);
    assert!(shown(&client.query(&format!("{v2} WHERE peer = '127.0.0.1'")).await).is_empty());
    assert_eq!(
        shown(&client.query("SELECT peer, preferred_ip FROM system.peers").await),
        ["192.0.2.2, null"]
    );
    let computed = client.query("SELECT peer, now() FROM system.peers").await;
    assert!(shown(&computed).iter().all(|row| row.starts_with("192.0.2.")));

    let mut encoded = Vec::new();
    for (name, value) in [("port", 9044i32.to_be_bytes()), ("address", [192, 0, 2, 3])] {
        encoded.put_string(name);
        encoded.put_cell(Some(&value));
    }
    let parameters =
        Parameters { values: Values { count: 2, named: true, encoded: &encoded }, ..Default::default() };
    let text = &format!("{v2} WHERE peer = :address and peer_port = :port");
    let answer = client.ask(Request::Query { text, parameters }.encode(Version::V4)).await;
    assert_eq!(shown(&answer), ["192.0.2.3, 9044, #3"]);
}

#[tokio::test]
async fn sidecars_stand_for_their_nodes_in_tables_and_events() {
    let database = Database::start().await;
    let [listed, beside, clashing] = ["192.0.2.12:9042", "192.0.2.13:9042", "192.0.2.14:9043"].map(address);
    database.state.lock().peers =
        (2..).zip([listed, beside, clashing]).map(|(n, at)| MockNode::new(n, at)).collect();
    let peers = vec![Sidecar { node: listed.ip(), proxy: address("192.0.2.2:9043") }];
    let proxy = proxy(&database, "192.0.2.1:9043", Mode::Sidecar { peers }).await;
    let mut client = registered(&proxy).await;
    assert_eq!(
        shown(&client.query("SELECT * FROM system.peers_v2").await),
        [
            "192.0.2.2, 9043, 192.0.2.2, 9043, east, rack of 2, #2, tokens of 2, #0, from_the_future of 2",
            "192.0.2.13, 9043, 192.0.2.13, 9043, east, rack of 3, #3, tokens of 3, #0, from_the_future of 3"
        ]
    );
    assert_eq!(
        shown(&client.query("SELECT rpc_address, now() FROM system.peers").await)[..2],
        ["192.0.2.2, *", "192.0.2.13, *"]
    );
    assert_eq!(proxy.relay.proxies().unwrap(), ["192.0.2.2:9043", "192.0.2.13:9043"].map(address));
    database.push_event(&node_event("STATUS_CHANGE", "UP", clashing));
    for (node, shown) in
        [(listed, "192.0.2.2:9043"), (beside, "192.0.2.13:9043"), (database.address, "192.0.2.1:9043")]
    {
        database.push_event(&node_event("TOPOLOGY_CHANGE", "NEW_NODE", node));
        assert_eq!(client.receive().await.body, node_event("TOPOLOGY_CHANGE", "NEW_NODE", address(shown)));
    }

    database.state.lock().has_peers_v2 = false;
    assert_eq!(code_of(&client.query("SELECT * FROM system.peers_v2").await), Some(code::INVALID));
    assert_eq!(
        shown(&client.query("SELECT rpc_address FROM system.peers").await)[..2],
        ["192.0.2.2", "192.0.2.13"]
    );
}

#[tokio::test]
async fn a_gateway_follows_the_local_nodes_and_tells_drivers_of_none() {
    let databases = cluster(4).await;
    databases[2].state.lock().local.data_center = "west";
    gossip(&databases[..3]);
    let upstream = vec![databases[0].address.to_string(), databases[2].address.to_string()];
    let proxy = Proxy::start(Config::new(upstream), Arc::new(PassThrough)).await;
    let mut control = registered(&proxy).await;
    assert!(shown(&control.query("SELECT * FROM system.peers_v2").await).is_empty());
    assert_eq!(reached(&proxy).await, [1, 2]);

    gossip(&databases);
    eventually(async || {
        databases[0].push_event(&node_event("TOPOLOGY_CHANGE", "NEW_NODE", databases[3].address));
        reached(&proxy).await == [1, 2, 4]
    })
    .await;
    assert_eq!(cell_of(&control.query("no event came before this").await), [1]);

    databases[..2].iter().for_each(Database::stop);
    assert_eq!(control.try_receive().await, None);
    assert_eq!(reached(&proxy).await, [4]);
    databases[3].stop();
    eventually(async || !proxy.relay.is_ready()).await;
    let mut client = Client::connect(proxy.address, Version::V4).await;
    assert_eq!(code_of(&client.startup(None).await), Some(code::OVERLOADED));
}

#[tokio::test]
async fn drivers_with_one_connection_beside_their_control_connection_use_every_node() {
    let databases = cluster(2).await;
    let proxy = Proxy::before(&databases[0]).await;
    let mut drivers = Vec::new();
    let mut counts = [0; 2];
    for _ in 0..4 {
        let mut control = registered(&proxy).await;
        control.query("SELECT * FROM system.peers_v2").await;
        let mut pool = proxy.client().await;
        counts[usize::from(cell_of(&pool.query("who").await)[0]) - 1] += 1;
        drivers.push((control, pool));
    }
    assert_eq!(counts, [2, 2]);
}

#[tokio::test]
async fn a_gateway_fakes_no_schema_agreement() {
    let databases = cluster(3).await;
    let proxy = gateway(&databases[0], "192.0.2.1:9043", &["192.0.2.2:9043"]).await;
    let mut client = proxy.client().await;
    let check = "SELECT schema_version FROM system.peers";
    assert_eq!(shown(&client.query(check).await), ["#0"]);
    let change = b"\0\0\0\x05\0\x07CREATED\0\x08KEYSPACE\0\x02ks";
    databases[0].answer_with(|_| Envelope::new(Version::V4, Opcode::RESULT, &change[..]));
    databases[..2].iter().for_each(|database| database.state.lock().local.schema_version = 1);
    gossip(&databases);
    assert_eq!(shown(&client.query(check).await), ["#0"]);

    client.send_query(1, "CREATE KEYSPACE ks").await;
    assert!(waits(client.receive()).await);
    databases[2].state.lock().local.schema_version = 1;
    gossip(&databases);
    assert_eq!(client.receive().await.body, &change[..]);
    assert_eq!(shown(&client.query(check).await), ["#1"]);
}
