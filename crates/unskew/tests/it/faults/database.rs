//! The Cassandra nodes of `cargo xtask faults`, and a proxy before each.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use scylla::client::session_builder::SessionBuilder;
use tokio::net::TcpStream;
use unskew_store::{CqlLocation, Location};

use super::clock::Clock;
use super::proxy::Proxy;
use super::variable;
use crate::support::eventually;

pub const NODES: usize = 3;
/// The servers that connect through the proxies. The first meets real refusals of its connections instead.
pub const PROXIED: Range<usize> = 1..NODES;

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
    /// Without the proxies, and whether or not the nodes run.
    pub fn unproxied() -> Self {
        let parse =
            |line: &str| line.split_once(' ').map(|(at, file)| (at.parse().unwrap(), file.into())).unwrap();
        let nodes = variable::<String>("UNSKEW_TEST_NODES").lines().map(parse).collect();
        Self { nodes, proxies: Vec::new() }
    }

    pub async fn find() -> Self {
        let Self { nodes, mut proxies } = Self::unproxied();
        // The driver dials every node at the port of its first contact, so the proxies share one.
        for (node, _) in &nodes {
            await_ring(*node).await;
            let port = proxies.first().map_or(0, |first| first.address.port());
            proxies.push(Proxy::start((node.ip(), port).into(), *node).await.unwrap());
        }
        Self { nodes, proxies }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.nodes.iter().map(|(address, _)| *address).collect()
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

    /// The address and the clock of the one node whose clock can be shifted.
    pub fn shiftable(&self) -> (SocketAddr, Clock) {
        (self.nodes[NODES - 1].0, Clock(variable("UNSKEW_TEST_CLOCK")))
    }

    /// The store of `server`, which first dials these nodes.
    pub fn location(&self, server: usize, nodes: Range<usize>) -> CqlLocation {
        let Location::Cql(location) = variable("UNSKEW_TEST_STORE") else { panic!("the store is not CQL") };
        let host = |node: usize| {
            if PROXIED.contains(&server) { self.proxies[node].address } else { self.nodes[node].0 }
        };
        CqlLocation { hosts: nodes.map(|node| host(node).to_string()).collect(), ..location }
    }
}
