//! Real drivers, unchanged, through proxies before a real Cassandra of any number of nodes.

use std::net::{IpAddr, SocketAddr, TcpListener};

use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use serde_json::json;
use unskew_base::SecretSource;
use unskew_base::tls::testing::Authority;
use unskew_store::{CqlLocation, Location, Security};

use super::Proxy;
use super::clients::{Drivers, known_hosts};
use crate::support::{Server, Site};

fn location(variable: &str) -> CqlLocation {
    let url = std::env::var(variable).expect("run `cargo xtask test-cassandra`");
    let Ok(Location::Cql(location)) = url.parse() else { panic!("{url}") };
    location
}

/// Addresses with one port, as the Node.js and Rust drivers need them.
pub fn addresses(first: u8, count: usize) -> Vec<SocketAddr> {
    let ip = |last| IpAddr::from([127, 0, 0, last]);
    let port = TcpListener::bind((ip(first), 0)).unwrap().local_addr().unwrap().port();
    (first..).take(count).map(|last| SocketAddr::new(ip(last), port)).collect()
}

pub fn gateways(first: u8) -> Vec<Proxy> {
    let upstream = location("UNSKEW_TEST_STORE").hosts.join(",");
    let all: Vec<_> = addresses(first, 2).iter().map(SocketAddr::to_string).collect();
    let start = |own: &String| {
        Proxy::start(Proxy::command().args([
            "--upstream",
            &upstream,
            "--listen",
            own,
            "--peers",
            &all.join(","),
        ]))
    };
    all.iter().map(start).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn drivers_work_through_gateways() {
    Drivers::new(&gateways(60), Security::default()).run().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn drivers_work_through_sidecars() {
    let nodes = known_hosts(&direct_session().await);
    let sidecars: Vec<_> = nodes.iter().zip(addresses(62, nodes.len())).collect();
    let peers: Vec<_> = sidecars.iter().map(|(node, own)| format!("{}={own}", node.ip())).collect();
    let start = |(node, own): &(&SocketAddr, SocketAddr)| {
        let flags = format!("--mode sidecar --upstream {node} --listen {own} --peers {}", peers.join(","));
        Proxy::start(Proxy::command().args(flags.split(' ')))
    };
    Drivers::new(&sidecars.iter().map(start).collect::<Vec<_>>(), Security::default()).run().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn drivers_log_in_over_tls_and_no_password_reaches_the_log() {
    let locked = location("UNSKEW_TEST_LOCKED_STORE");
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let authority = Authority::new();
    let (cert, key) = authority.issue();
    let mut command = Proxy::command();
    command.args(["--upstream", &locked.hosts[0], "--listen", "127.0.0.1:0", "--log-level", "debug"]);
    command.arg("--upstream-tls-ca").arg(locked.security.ca.as_ref().unwrap());
    command.arg("--tls-cert").arg(file("cert", &cert)).arg("--tls-key").arg(file("key", &key));
    let proxy = [Proxy::start(&mut command)];
    let security = Security { ca: Some(file("ca", &authority.pem())), ..*locked.security };
    Drivers::new(&proxy, security.clone()).run().await;

    let wrong = Security { password: Some(SecretSource::File(file("wrong", "hunter2"))), ..security };
    let refusal = Drivers::new(&proxy, wrong).builder().build().await.err().unwrap().to_string();
    assert!(refusal.contains("password are incorrect"), "{refusal}");
    assert!(["hunter2", "large large"].iter().all(|secret| !proxy[0].log().contains(secret)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn unskew_serve_works_through_gateways() {
    let site = Site::shared().await;
    let proxies = gateways(65);
    let Location::Cql(direct) = site.location.clone() else { unreachable!() };
    let through = Location::Cql(CqlLocation { hosts: vec![proxies[0].address.to_string()], ..direct });
    let server = Server::start(&through, &[]).await;
    server.call("Namespaces/Create", json!({"name": "r", "records": {}}));
    server.call("Records/Put", json!({"namespace": "r", "key": "k", "value": "dmFsdWU="}));
    let events = server.create("");
    server.write(&events, json!([{"series": "s", "time": "2020-01-01T00:00:00Z", "id": "one"}]));
    let nodes = known_hosts(&direct_session().await).len();
    assert!(
        server.log().contains(&format!("'datacenter1': {}}}", nodes.min(3))),
        "replicas go by nodes, not gateways"
    );
    drop(server);

    for server in [Server::start(&through, &[]).await, site.serve().await] {
        assert_eq!(server.call("Records/Get", json!({"namespace": "r", "key": "k"}))["value"], "dmFsdWU=");
        server.run(&format!("read {events} s")).prints("one");
    }
}

pub async fn direct_session() -> Session {
    let hosts = location("UNSKEW_TEST_STORE").hosts;
    SessionBuilder::new().known_nodes(hosts).fetch_schema_metadata(false).build().await.unwrap()
}
