//! One Cassandra node: its ports, configuration files and Java command line.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Cluster, Layout};
use crate::daemon::{Daemon, require_free};
use crate::faketime;
use crate::keystore::PASSWORD;
use crate::maven::Jars;

pub const MAX_NODES: u8 = 3;
const CQL_PORT: u16 = 9042;
const GOSSIP_PORT: u16 = 7000;

/// The JDK's internals that Cassandra calls.
const EXPORTS: &[(&str, &[&str])] = &[
    ("java.base", &["java.lang.ref", "jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch"]),
    ("java.management", &["com.sun.jmx.remote.security"]),
    ("java.management.rmi", &["com.sun.jmx.remote.internal.rmi"]),
    ("java.rmi", &["sun.rmi.registry", "sun.rmi.server"]),
    ("java.sql", &["java.sql"]),
    ("jdk.unsupported", &["sun.misc"]),
];

/// Those that it reaches by reflection.
const OPENS: &[(&str, &[&str])] = &[
    (
        "java.base",
        &["java.io", "java.lang", "java.lang.module", "java.lang.reflect", "java.nio", "sun.nio.ch"],
    ),
    ("java.base", &["java.util", "java.util.concurrent", "java.util.concurrent.atomic"]),
    ("java.base", &["jdk.internal.loader", "jdk.internal.math", "jdk.internal.module"]),
    ("java.base", &["jdk.internal.ref", "jdk.internal.reflect", "jdk.internal.util.jar"]),
    ("jdk.management", &["com.sun.management.internal"]),
];

const PROPERTIES: &[&str] = &[
    "-Dcassandra-foreground=yes",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Djdk.attach.allowAttachSelf=true",
    // A cluster on loopback need not wait as long as one on a network.
    "-Dcassandra.ring_delay_ms=5000",
    "-Dcassandra.shutdown_announce_in_ms=0",
    "-Dcassandra.skip_wait_for_gossip_to_settle=0",
    "-Dcassandra.superuser_setup_delay_ms=0",
    // By default it measures a memtable of 100,000 rows, which is a third of its start.
    "-Dcassandra.memtable_row_overhead_computation_step=100",
];

/// For nodes that start together and often, and share few cores.
const QUICK_START: &[&str] = &[
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    // The tokens are fixed, so a node need not first ask a seed whether its own is taken.
    "-Dcassandra.allow_unsafe_join=true",
];

/// Each change of the schema would flush a dozen tables, and the tests make thousands.
const NEVER_RESTARTED: &[&str] =
    &["-Dcassandra.unsafesystem=true", "-Dcassandra.test.flush_local_schema_changes=false"];

const LOGBACK: &str = r#"<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date %level [%thread] %logger{0}: %message%n</pattern></encoder>
  </appender>
  <root level="${unskew.log.level}"><appender-ref ref="console"/></root>
</configuration>
"#;

pub struct CassandraNode<'a> {
    cluster: &'a Cluster,
    /// From 1.
    number: u8,
    pub daemon: Daemon,
}

impl<'a> CassandraNode<'a> {
    pub fn new(cluster: &'a Cluster, number: u8) -> Self {
        Self { cluster, number, daemon: Daemon::new(cluster.folder().join(format!("node{number}"))) }
    }

    fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.cluster.settings.address.to_bits() + u32::from(self.number - 1))
    }

    pub fn cql(&self) -> SocketAddr {
        (self.address(), CQL_PORT).into()
    }

    /// Local JMX always binds 127.0.0.1, so the port tells nodes apart: the usual 7199 for 127.0.0.1, and on from there.
    fn jmx(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, 7198 + u16::from(self.address().octets()[3])).into()
    }

    pub fn require_ports(&self) -> Result<()> {
        [self.cql(), (self.address(), GOSSIP_PORT).into(), self.jmx()].into_iter().try_for_each(require_free)
    }

    fn is_set_apart_by(&self, layout: Layout) -> bool {
        self.cluster.layout == layout && self.number == MAX_NODES
    }

    pub fn configure(&self) -> Result<()> {
        let folder = self.daemon.folder();
        let data_centre = if self.is_set_apart_by(Layout::TwoDataCentres) { "second" } else { "first" };
        fs::create_dir_all(folder.join("triggers"))
            .and_then(|()| fs::write(folder.join("cassandra.yaml"), self.yaml()))
            .and_then(|()| {
                fs::write(folder.join("rackdc.properties"), format!("dc={data_centre}\nrack=rack\n"))
            })
            .and_then(|()| fs::write(folder.join("logback.xml"), LOGBACK))
            .with_context(|| format!("cannot write to {}", folder.display()))
    }

    pub fn start(&self, jars: &Jars) -> Result<()> {
        let folder = self.daemon.folder().display();
        let heap = &self.cluster.settings.heap;
        let mut command = self.java(jars, "INFO");
        command
            .arg(format!("-javaagent:{}", jars.find("jamm-")?.display()))
            .args([format!("-Xms{heap}"), format!("-Xmx{heap}")])
            .args(if self.cluster.scratch { QUICK_START } else { &["-XX:+UseG1GC"] })
            .args(if self.cluster.scratch && !self.cluster.mortal { NEVER_RESTARTED } else { &[] })
            .args(PROPERTIES)
            .arg(format!("-Dcassandra.config=file://{folder}/cassandra.yaml"))
            .arg(format!("-Dcassandra-rackdc.properties=file://{folder}/rackdc.properties"))
            .arg(format!("-Dcassandra.storagedir={folder}"))
            .arg(format!("-Dcassandra.triggers_dir={folder}/triggers"))
            .arg(format!("-Dcassandra.jmx.local.port={}", self.jmx().port()))
            .arg("org.apache.cassandra.service.CassandraDaemon");
        if self.is_set_apart_by(Layout::ShiftableClock) {
            fs::write(self.cluster.clock_file(), "+0\n")?;
            command.envs(faketime::variables()?).env("FAKETIME_TIMESTAMP_FILE", self.cluster.clock_file());
        }
        if !self.cluster.scratch {
            command.process_group(0);
        }
        eprintln!("Starting Cassandra on {}", self.cql());
        self.daemon.start(&mut command, self.cql())
    }

    /// A node takes requests before it has heard that the others are up. Their tokens may come later still, so whoever
    /// makes a keyspace must also wait until the driver sees every node.
    pub fn await_peers(&self, nodes: &[CassandraNode]) -> Result<()> {
        let mut peers = nodes.iter().filter(|node| node.number != self.number);
        peers.try_for_each(|peer| {
            self.daemon.await_log(&format!("/{}:{GOSSIP_PORT} is now UP", peer.address()))
        })
    }

    pub fn nodetool(&self, jars: &Jars) -> Command {
        let mut command = self.java(jars, "ERROR");
        let jmx = self.jmx();
        command.arg("org.apache.cassandra.tools.NodeTool");
        command.args(["--host", &jmx.ip().to_string(), "--port", &jmx.port().to_string()]);
        command
    }

    fn java(&self, jars: &Jars, log_level: &str) -> Command {
        let mut command = Command::new(&self.cluster.settings.java);
        for (option, modules) in [("exports", EXPORTS), ("opens", OPENS)] {
            for (module, packages) in modules {
                command
                    .args(packages.iter().map(|name| format!("--add-{option}={module}/{name}=ALL-UNNAMED")));
            }
        }
        command.arg(format!("-Dlogback.configurationFile={}/logback.xml", self.daemon.folder().display()));
        command.arg(format!("-Dunskew.log.level={log_level}")).arg("-cp").arg(jars.class_path());
        command
    }

    /// Fixed tokens, evenly spaced, let every node join at once without streaming.
    fn token(&self) -> i64 {
        i64::MIN.wrapping_add_unsigned(u64::MAX / u64::from(MAX_NODES) * u64::from(self.number - 1))
    }

    fn locks(&self) -> String {
        let keys = self.cluster.keystore().keys();
        let keys = keys.display();
        format!(
            "authenticator: PasswordAuthenticator
authorizer: CassandraAuthorizer
client_encryption_options:
  enabled: true
  optional: false
  store_type: PKCS12
  keystore: {keys}
  keystore_password: {PASSWORD}
  truststore: {keys}
  truststore_password: {PASSWORD}
"
        )
    }

    fn yaml(&self) -> String {
        let address = self.address();
        let seed = self.cluster.settings.address;
        let token = self.token();
        let locks = if self.cluster.settings.locked { self.locks() } else { String::new() };
        // A killed node would lose its last period, and with it one of the two copies that a quorum promises.
        let sync = if self.cluster.mortal { "batch" } else { "periodic\ncommitlog_sync_period: 10000ms" };
        let is_divided = self.cluster.layout == Layout::TwoDataCentres;
        let snitch = if is_divided { "GossipingPropertyFileSnitch" } else { "SimpleSnitch" };
        let more = self.cluster.settings.yaml.join("\n");
        format!(
            r#"cluster_name: unskew
listen_address: {address}
rpc_address: {address}
native_transport_port: {CQL_PORT}
storage_port: {GOSSIP_PORT}
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "{seed}:{GOSSIP_PORT}"
endpoint_snitch: {snitch}
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
num_tokens: 1
initial_token: "{token}"
auto_bootstrap: false
auto_snapshot: false
commitlog_sync: {sync}
commitlog_total_space: 1024MiB
{locks}{more}
"#
        )
    }
}
