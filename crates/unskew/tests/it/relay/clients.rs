//! The real clients. Each does the same work, and says which hosts it uses. Those must be the proxies.
//!
//! A script then stays. For each line that it is given, it writes that line and reads it back with statements that it
//! prepared at its start, and prints its hosts again or why it failed. gocql needs Go, so only `cargo xtask drivers`
//! has it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::TryStreamExt;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::ExecutionError;
use scylla::frame::Compression;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};
use scylla::value::Row;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use unskew_base::SecretSource;
use unskew_store::Security;
use unskew_store::testing::unique;

use super::Proxy;
use crate::support::{Output, eventually};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(300);
const FAILED: &str = "failed: ";

pub fn known_hosts(session: &Session) -> Vec<SocketAddr> {
    let state = session.get_cluster_state();
    let hosts =
        state.get_nodes_info().iter().map(|node| SocketAddr::new(node.address.ip(), node.address.port()));
    let mut hosts: Vec<_> = hosts.collect();
    hosts.sort();
    hosts
}

pub struct Drivers {
    proxies: Vec<SocketAddr>,
    security: Security,
    keyspace: String,
    replicas: usize,
    folder: PathBuf,
}

impl Drivers {
    pub fn new(proxies: &[Proxy], security: Security) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../serve/proxy/tests/clients");
        assert!(folder.join("installed/done").exists(), "run tools/install first");
        let proxies = proxies.iter().map(|proxy| proxy.address).collect();
        Self { proxies, security, keyspace: unique("drivers"), replicas: 1, folder }
    }

    pub fn with_replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    pub fn builder(&self) -> SessionBuilder {
        let builder =
            SessionBuilder::new().known_node_addr(self.proxies[0]).keyspaces_to_fetch([&self.keyspace]);
        self.security.apply(builder).unwrap()
    }

    pub async fn run(&self) {
        self.start().await;
        let session = self.builder().build().await.unwrap();
        session.query_unpaged(format!("DROP KEYSPACE {}", self.keyspace), ()).await.unwrap();
    }

    pub async fn start(&self) -> Running {
        let session = self.builder().compression(Some(Compression::Lz4)).build().await.unwrap();
        let Self { keyspace, replicas, .. } = self;
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        for statement in [
            format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}"),
            format!("CREATE TABLE {keyspace}.m (room text, id int, body text, PRIMARY KEY (room, id))"),
        ] {
            session.query_unpaged(statement, ()).await.unwrap();
        }
        self.rust(&session).await;
        self.rust(&self.builder().compression(Some(Compression::Snappy)).build().await.unwrap()).await;
        let mut clients = vec![("Rust", Client::Rust(RustClient::new(session).await.into()))];
        for (name, command) in self.scripts() {
            let mut script = self.script(command);
            assert_eq!(script.next_line().await, joined(&self.proxies), "{name}");
            clients.push((name, Client::Script(script.into())));
        }
        self.cqlsh();
        Running(clients)
    }

    fn scripts(&self) -> Vec<(&'static str, Command)> {
        let path = |name| self.folder.join(name);
        let mut python = Command::new(path("installed/python/bin/python"));
        python.arg(path("python_driver.py"));
        let mut node = Command::new("node");
        node.env("NODE_PATH", path("installed/node_modules")).arg(path("node_driver.cjs"));
        let mut java = Command::new(std::env::var_os("CASSANDRA_JAVA").unwrap_or("java".into()));
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
        java.args([path("installed/jars/*"), path("JavaDriver.java")]);
        let gocql = std::env::var_os("UNSKEW_TEST_GOCQL").map(|program| ("gocql", Command::new(program)));
        [("Python", python), ("Node.js", node), ("Java", java)].into_iter().chain(gocql).collect()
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

    fn script(&self, mut command: Command) -> Script {
        command.args(self.host_and_port()).arg(&self.keyspace);
        if let Some((ca, user, password)) = self.secrets() {
            command.arg(ca).arg(user).arg(password);
        }
        Script::start(command)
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

/// Clients that have done their work, and are still connected.
pub struct Running(Vec<(&'static str, Client)>);

impl Running {
    /// Waits until each works again, with at least `count` hosts.
    pub async fn go_on(&mut self, proxies: &[Proxy], count: usize) {
        let is_proxy = |host: &str| proxies.iter().any(|proxy| proxy.address.to_string() == host);
        for (name, client) in &mut self.0 {
            let works = async || {
                let said = client.write_and_read(&unique("body")).await;
                let hosts: Vec<_> = said.split_whitespace().filter(|_| !said.starts_with(FAILED)).collect();
                assert!(hosts.iter().copied().all(is_proxy), "{name} goes round the proxies: {said}");
                if hosts.len() < count {
                    eprintln!("{name}: {said}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                (hosts.len() >= count).then_some(())
            };
            eventually(name, works).await;
        }
    }
}

enum Client {
    Rust(Box<RustClient>),
    Script(Box<Script>),
}

impl Client {
    async fn write_and_read(&mut self, body: &str) -> String {
        match self {
            Self::Rust(client) => {
                client.write_and_read(body).await.unwrap_or_else(|error| format!("{FAILED}{error}"))
            }
            Self::Script(script) => script.ask(body).await,
        }
    }
}

struct RustClient {
    session: Session,
    insert: PreparedStatement,
    select: PreparedStatement,
}

impl RustClient {
    async fn new(session: Session) -> Self {
        let insert = session.prepare("INSERT INTO m (room, id, body) VALUES (?, 0, ?)").await.unwrap();
        let select = session.prepare("SELECT body AS rust FROM m WHERE room = ?").await.unwrap();
        Self { session, insert, select }
    }

    async fn write_and_read(&self, body: &str) -> Result<String, ExecutionError> {
        for room in (0..12).map(|number| format!("rust again {number}")) {
            self.session.execute_unpaged(&self.insert, (&room, body)).await?;
            let rows = self.session.execute_unpaged(&self.select, (&room,)).await?;
            assert_eq!(rows.into_rows_result().unwrap().single_row::<(&str,)>().unwrap(), (body,));
        }
        Ok(joined(&known_hosts(&self.session)))
    }
}

struct Script {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    errors: NamedTempFile,
}

impl Script {
    fn start(command: Command) -> Self {
        let errors = NamedTempFile::new().unwrap();
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output, errors }
    }

    async fn ask(&mut self, line: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
        self.next_line().await
    }

    async fn next_line(&mut self) -> String {
        match tokio::time::timeout(SCRIPT_TIMEOUT, self.output.next_line()).await {
            Ok(Ok(Some(line))) => line,
            _ => panic!("a client says nothing:\n{}", std::fs::read_to_string(&self.errors).unwrap()),
        }
    }
}

fn joined(hosts: &[SocketAddr]) -> String {
    hosts.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(" ")
}
