//! The processes under test: the Cassandra nodes of `cargo xtask faults`, three servers, and the proxies between.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::str::FromStr;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use rustix::process::{Pid, Signal, kill_process};
use scylla::client::session_builder::SessionBuilder;
use tokio::net::TcpStream;
use unskew_store::{CqlLocation, Location};

use super::proxy::Proxy;
use crate::support::{Server, eventually};

pub const NODES: usize = 3;
const OPTIONS: &[&str] = &["--ramp", "2s", "--split-duty", "0.5", "--slow-read", "0"];

pub fn variable<T: FromStr>(name: &str) -> T {
    let value = std::env::var(name).ok().and_then(|text| text.parse().ok());
    value.unwrap_or_else(|| panic!("{name} is unset or wrong; run this test by `cargo xtask faults`"))
}

/// A node hears that its peers are up before it hears of their tokens, and until then a driver leaves them out.
async fn await_ring(node: SocketAddr) {
    eventually("a Cassandra node to know the whole ring", async || {
        let session = SessionBuilder::new().known_node_addr(node).build().await.ok()?;
        (session.get_cluster_state().get_nodes_info().len() == NODES).then_some(())
    })
    .await;
}

pub struct Database {
    /// Each node's address, and the file with its process id.
    nodes: Vec<(SocketAddr, PathBuf)>,
    pub proxies: Vec<Proxy>,
}

impl Database {
    pub async fn find() -> Self {
        let parse =
            |line: &str| line.split_once(' ').map(|(at, file)| (at.parse().unwrap(), file.into())).unwrap();
        let nodes: Vec<(SocketAddr, _)> =
            variable::<String>("UNSKEW_TEST_NODES").lines().map(parse).collect();
        // The driver dials every node at the port of its first contact, so the proxies share one.
        let mut proxies: Vec<Proxy> = Vec::new();
        for (node, _) in &nodes {
            await_ring(*node).await;
            let port = proxies.first().map_or(0, |first| first.address.port());
            proxies.push(Proxy::start((node.ip(), port).into(), *node).await.unwrap());
        }
        Self { nodes, proxies }
    }

    pub fn signal(&self, node: usize, signal: Signal) {
        let pid = std::fs::read_to_string(&self.nodes[node].1).unwrap().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
    }

    pub async fn kill(&self, node: usize) {
        self.signal(node, Signal::KILL);
        eventually("the node to end", async || TcpStream::connect(self.nodes[node].0).await.err()).await;
    }

    /// Starts the killed nodes, and returns when they all listen.
    pub async fn revive(&self) {
        let line = variable::<String>("UNSKEW_TEST_REVIVE");
        let mut words = line.lines();
        let mut command = tokio::process::Command::new(words.next().unwrap());
        let output = command.args(words).stdin(Stdio::null()).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The first server connects directly, and the others through the proxies.
    fn location(&self, server: usize) -> Location {
        let Location::Cql(location) = variable("UNSKEW_TEST_STORE") else { panic!("the store is not CQL") };
        let host = |node: usize| if server == 0 { self.nodes[node].0 } else { self.proxies[node].address };
        Location::Cql(CqlLocation {
            hosts: (0..NODES).map(|node| host(node).to_string()).collect(),
            ..location
        })
    }

    pub async fn serve(&self, server: usize, address: &str) -> Server {
        Server::start_at(address, &self.location(server), OPTIONS).await
    }

    /// Three servers on a keyspace that has these namespaces, and a proxy before each.
    pub async fn serve_three(&self, namespaces: &[String]) -> (Vec<Server>, Vec<Arc<Proxy>>) {
        let mut servers = vec![self.serve(0, "127.0.0.1:0").await];
        for flags in namespaces {
            servers[0].run(&format!("namespace create {flags}")).text();
        }
        servers.extend(join_all((1..NODES).map(|server| self.serve(server, "127.0.0.1:0"))).await);
        let front =
            |server: &Server| Proxy::start(([127, 0, 0, 1], 0).into(), server.address().parse().unwrap());
        let fronts = try_join_all(servers.iter().map(front)).await.unwrap();
        (servers, fronts.into_iter().map(Arc::new).collect())
    }
}
