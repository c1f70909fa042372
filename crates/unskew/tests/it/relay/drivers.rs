//! Real drivers, unchanged, through proxies before a real Cassandra of any number of nodes.
//!
//! Each does the same work, and says which hosts it knows. Those must be the proxies, so none goes round them.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use futures::TryStreamExt;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::frame::Compression;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::{Consistency, Statement};
use scylla::value::Row;
use serde_json::json;
use unskew_base::SecretSource;
use unskew_base::tls::testing::Authority;
use unskew_store::testing::unique;
use unskew_store::{CqlLocation, Location, Security};

use super::Proxy;
use crate::support::{Output, Server, Site};

fn location(variable: &str) -> CqlLocation {
    let url = std::env::var(variable).expect("run `cargo xtask test-cassandra`");
    let Ok(Location::Cql(location)) = url.parse() else { panic!("{url}") };
    location
}

/// Addresses with one port, as the Node.js and Rust drivers need them.
fn addresses(first: u8, count: usize) -> Vec<SocketAddr> {
    let ip = |last| IpAddr::from([127, 0, 0, last]);
    let port = TcpListener::bind((ip(first), 0)).unwrap().local_addr().unwrap().port();
    (first..).take(count).map(|last| SocketAddr::new(ip(last), port)).collect()
}

fn gateways(first: u8) -> Vec<Proxy> {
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

async fn direct_session() -> Session {
    let hosts = location("UNSKEW_TEST_STORE").hosts;
    SessionBuilder::new().known_nodes(hosts).fetch_schema_metadata(false).build().await.unwrap()
}

fn known_hosts(session: &Session) -> Vec<SocketAddr> {
    let state = session.get_cluster_state();
    let hosts =
        state.get_nodes_info().iter().map(|node| SocketAddr::new(node.address.ip(), node.address.port()));
    let mut hosts: Vec<_> = hosts.collect();
    hosts.sort();
    hosts
}

struct Drivers {
    proxies: Vec<SocketAddr>,
    security: Security,
    keyspace: String,
    folder: PathBuf,
}

impl Drivers {
    fn new(proxies: &[Proxy], security: Security) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../serve/proxy/tests/clients");
        assert!(folder.join("installed/done").exists(), "run tools/install first");
        let proxies = proxies.iter().map(|proxy| proxy.address).collect();
        Self { proxies, security, keyspace: unique("drivers"), folder }
    }

    fn builder(&self) -> SessionBuilder {
        let builder =
            SessionBuilder::new().known_node_addr(self.proxies[0]).keyspaces_to_fetch([&self.keyspace]);
        self.security.apply(builder).unwrap()
    }

    async fn run(&self) {
        let session = self.builder().compression(Some(Compression::Lz4)).build().await.unwrap();
        let keyspace = &self.keyspace;
        for statement in [
            format!(
                "CREATE KEYSPACE {keyspace} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"
            ),
            format!("CREATE TABLE {keyspace}.m (room text, id int, body text, PRIMARY KEY (room, id))"),
        ] {
            session.query_unpaged(statement, ()).await.unwrap();
        }
        self.rust(&session).await;
        self.rust(&self.builder().compression(Some(Compression::Snappy)).build().await.unwrap()).await;
        self.script(Command::new(self.folder.join("installed/python/bin/python")), "python_driver.py");
        let mut node = Command::new("node");
        node.env("NODE_PATH", self.folder.join("installed/node_modules"));
        self.script(node, "node_driver.cjs");
        let mut java = Command::new(std::env::var_os("CASSANDRA_JAVA").unwrap_or("java".into()));
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"])
            .arg(self.folder.join("installed/jars/*"));
        self.script(java, "JavaDriver.java");
        self.cqlsh();
        session.query_unpaged(format!("DROP KEYSPACE {keyspace}"), ()).await.unwrap();
    }

    async fn rust(&self, session: &Session) {
        let room = unique("rust");
        session.use_keyspace(&self.keyspace, false).await.unwrap();
        let insert = session.prepare("INSERT INTO m (room, id, body) VALUES (?, ?, ?)").await.unwrap();
        let batch = Batch::new_with_statements(BatchType::Logged, vec![insert.into(); 25]);
        session.batch(&batch, (0..25).map(|id| (&room, id, "x")).collect::<Vec<_>>()).await.unwrap();
        session.batch(&Batch::default(), Vec::<()>::new()).await.unwrap();
        let mut select = Statement::new("SELECT id FROM m WHERE room = ?").with_page_size(10);
        select.set_consistency(Consistency::Quorum);
        let pages = session.query_iter(select, (&room,)).await.unwrap().rows_stream::<(i32,)>().unwrap();
        assert!(pages.try_collect::<Vec<_>>().await.unwrap().into_iter().map(|(id,)| id).eq(0..25));
        for applied in [true, false] {
            let claim =
                session.query_unpaged("INSERT INTO m (room, id) VALUES (?, 100) IF NOT EXISTS", (&room,));
            let row: Row = claim.await.unwrap().into_rows_result().unwrap().first_row().unwrap();
            assert_eq!(row.columns[0].as_ref().unwrap().as_boolean(), Some(applied));
        }
        assert_eq!(known_hosts(session), self.proxies);
    }

    /// The CA's file, the user and the password's file.
    fn secrets(&self) -> Option<(&Path, &str, &Path)> {
        let Some(SecretSource::File(password)) = &self.security.password else { return None };
        Some((self.security.ca.as_ref()?, self.security.user.as_ref()?, password))
    }

    fn host_and_port(&self) -> [String; 2] {
        [self.proxies[0].ip().to_string(), self.proxies[0].port().to_string()]
    }

    fn script(&self, mut command: Command, name: &str) {
        command.arg(self.folder.join(name)).args(self.host_and_port()).arg(&self.keyspace);
        if let Some((ca, user, password)) = self.secrets() {
            command.arg(ca).arg(user).arg(password);
        }
        let proxies: Vec<_> = self.proxies.iter().map(SocketAddr::to_string).collect();
        assert_eq!(Output::of(&mut command).text().trim(), proxies.join(" "), "{name}");
    }

    fn cqlsh(&self) {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(self.folder.join("installed/python/bin/cqlsh"));
        command.env("HOME", home.path()).args(self.host_and_port()).args(["--keyspace", &self.keyspace]);
        if let Some((ca, user, password)) = self.secrets() {
            let password = std::fs::read_to_string(password).unwrap();
            command.env("SSL_CERTFILE", ca).args([
                "--ssl",
                "--username",
                user,
                "--password",
                password.trim(),
            ]);
        }
        let statements = "DESCRIBE TABLE m; SELECT rpc_address FROM system.local; \
                          TRACING ON; SELECT count(*) FROM m WHERE room = 'node';";
        let printed = Output::of(command.args(["--connect-timeout=60", "--execute", statements])).text();
        for part in ["PRIMARY KEY (room, id)", &self.proxies[0].ip().to_string(), " 26\n", "Request complete"]
        {
            assert!(printed.contains(part), "{part:?} is not in:\n{printed}");
        }
    }
}
