//! The database's nodes, and connections to them.
//!
//! The proxy has no login of its own. It learns of nodes from what `topology` reads on clients' connections, and it
//! asks each for its `OPTIONS` to see whether it is up. A gateway gives a client the local node that has the fewest.
//! A node that it has only heard of gets none until it has answered, since its address may be of no use from here.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use unskew_base::tls::Trust;
use unskew_base::{Env, Error, ErrorKind, Instant, Result};

use super::{Config, Mode, UpstreamTls, handshake, within};
use crate::topology::Snapshot;
use crate::transport::{Budget, Reader, SMALL, Writer};
use crate::wire::{Envelope, Opcode, Version};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// How many nodes are tried for one client.
const ATTEMPTS: usize = 4;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A client counts for its node while it holds a clone.
#[derive(Clone, Default)]
pub struct Assignment(Arc<()>);

pub struct Nodes {
    names: Vec<String>,
    tls: Option<TlsConnector>,
    shows_certificate: bool,
    is_gateway: bool,
    known: Mutex<Known>,
    env: Env,
}

#[derive(Default)]
struct Known {
    /// The addresses of the configured names, in their order.
    seeds: Vec<SocketAddr>,
    data_center: Option<Vec<u8>>,
    local: Vec<SocketAddr>,
    remote: Vec<SocketAddr>,
    /// Whether each answered when it was last tried.
    up: BTreeMap<SocketAddr, bool>,
    assignments: BTreeMap<SocketAddr, Assignment>,
    /// Decides between nodes with as many clients.
    turn: usize,
    refreshed: Option<Instant>,
}

impl Nodes {
    pub fn new(config: &Config, env: Env) -> Result<Self> {
        let is_gateway = matches!(config.mode, Mode::Gateway { .. });
        if config.upstream.is_empty() || !is_gateway && config.upstream.len() > 1 {
            return Err(Error::invalid("upstream", "a sidecar needs one node, and a gateway at least one"));
        }
        Ok(Self {
            names: config.upstream.clone(),
            tls: config.upstream_tls.as_ref().map(connector).transpose()?,
            shows_certificate: config.upstream_tls.as_ref().is_some_and(|tls| tls.identity.is_some()),
            is_gateway,
            known: Mutex::default(),
            env,
        })
    }

    /// Tries each configured node, and sees what login it asks for.
    pub async fn check(&self) -> Result<()> {
        self.resolve().await;
        let seeds = self.known.lock().seeds.clone();
        let startup = handshake::startup(Version::V4, &[("CQL_VERSION", "3.0.0")]);
        let answers = join_all(seeds.into_iter().map(|node| self.probe(node, &startup))).await;
        match answers.iter().flatten().find_map(|answer| self.objection(answer)) {
            Some(objection) => Err(Error::new(ErrorKind::FailedPrecondition, objection)),
            None => Ok(()),
        }
    }

    /// Why no client may use a node that answers `STARTUP` so.
    pub fn objection(&self, answer: &Envelope) -> Option<&'static str> {
        handshake::takes_role_from_certificate(answer, self.shows_certificate).then_some(
            "the database takes a client's role from its certificate, as MutualTlsAuthenticator does, so every \
             client would have the proxy's role",
        )
    }

    /// Never ends.
    pub async fn watch(&self) {
        loop {
            self.env.sleep(PROBE_INTERVAL).await;
            self.resolve().await;
            let nodes = self.known.lock().candidates();
            self.probe_all(nodes).await;
        }
    }

    pub async fn connect(&self) -> Option<(SocketAddr, Box<dyn Socket>, Assignment)> {
        let candidates = {
            let mut known = self.known.lock();
            known.turn += 1;
            known.candidates()
        };
        for node in candidates.into_iter().take(ATTEMPTS) {
            let assignment = self.known.lock().assignments.entry(node).or_default().clone();
            let socket = self.in_time(self.dial(node)).await;
            self.note(node, socket.as_ref().err());
            if let Ok(socket) = socket {
                return Some((node, socket, assignment));
            }
        }
        None
    }

    pub fn is_up(&self, node: SocketAddr) -> bool {
        self.known.lock().is_up(node)
    }

    pub fn spreads_clients(&self) -> bool {
        self.known.lock().local.len() > 1
    }

    pub fn any_is_up(&self) -> bool {
        let known = self.known.lock();
        known.candidates().first().is_some_and(|node| known.is_up(*node))
    }

    /// True for one caller, if the proxy has not read the topology for `age`. That caller should read it.
    pub fn claim_refresh(&self, age: Duration) -> bool {
        let now = self.env.instant();
        let mut known = self.known.lock();
        let is_due = known.refreshed.is_none_or(|at| now >= at + age);
        if is_due {
            known.refreshed = Some(now);
        }
        is_due
    }

    /// Returns once the nodes that are new have been tried.
    pub async fn learn(&self, snapshot: &Snapshot) {
        if self.is_gateway {
            let untried = self.known.lock().learn(snapshot);
            // The client that waits for this has a timeout, and `watch` tries again.
            within(&self.env, CONNECT_TIMEOUT / 4, self.probe_all(untried)).await;
        }
    }

    /// If a name cannot be resolved, the addresses stay as they were, unless there are none.
    async fn resolve(&self) {
        let found = join_all(self.names.iter().map(|name| self.in_time(lookup_host(name)))).await;
        let mut known = self.known.lock();
        if !known.seeds.is_empty() && found.iter().any(Result::is_err) {
            return;
        }
        known.seeds.clear();
        for (name, found) in self.names.iter().zip(found) {
            match found {
                Ok(addresses) => known.seeds.extend(addresses),
                Err(error) => tracing::warn!(name, %error, "the name of a database node cannot be resolved"),
            }
        }
    }

    async fn probe_all(&self, nodes: Vec<SocketAddr>) {
        let options = Envelope::new(Version::V4, Opcode::OPTIONS, Vec::new());
        join_all(nodes.into_iter().map(|node| self.probe(node, &options))).await;
    }

    async fn probe(&self, node: SocketAddr, request: &Envelope) -> Option<Envelope> {
        let exchange = async {
            let mut socket = self.dial(node).await?;
            let budget = Budget::new(SMALL);
            let mut writer = Writer::of_requests(&mut socket, budget.clone());
            writer.send(request).await?;
            writer.flush().await?;
            let answer = Reader::of_responses(socket, SMALL, budget, self.env.clone()).next().await;
            answer.map_err(|_| {
                io::Error::other("it gave no answer in CQL; it may demand TLS, or a certificate")
            })
        };
        let answer = self.in_time(exchange).await;
        self.note(node, answer.as_ref().err());
        answer.ok()
    }

    async fn dial(&self, node: SocketAddr) -> io::Result<Box<dyn Socket>> {
        let socket = TcpStream::connect(node).await?;
        socket.set_nodelay(true)?;
        keep_alive(&socket);
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(node.ip().into(), socket).await?),
            None => Box::new(socket),
        })
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        within(&self.env, CONNECT_TIMEOUT, work).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }

    fn note(&self, node: SocketAddr, failure: Option<&io::Error>) {
        let was_up = self.known.lock().up.insert(node, failure.is_none());
        match (was_up, failure) {
            (Some(false), None) => tracing::info!(%node, "a database node answers"),
            (None | Some(true), Some(error)) => {
                tracing::warn!(%node, %error, "a database node does not answer")
            }
            _ => {}
        }
    }
}

impl Known {
    fn is_up(&self, node: SocketAddr) -> bool {
        self.up.get(&node) == Some(&true)
    }

    fn clients_of(&self, node: SocketAddr) -> usize {
        self.assignments.get(&node).map_or(0, |assignment| Arc::strong_count(&assignment.0) - 1)
    }

    /// Best first. No node of another data centre is among them, where `LOCAL_QUORUM` would mean something else.
    fn candidates(&self) -> Vec<SocketAddr> {
        let (mut nodes, down): (Vec<_>, Vec<_>) = self.local.iter().partition(|node| self.is_up(**node));
        let turn = self.turn % nodes.len().max(1);
        nodes.rotate_left(turn);
        nodes.sort_by_cached_key(|node| self.clients_of(*node));
        nodes.extend(
            self.seeds.iter().filter(|seed| !self.local.contains(seed) && !self.remote.contains(seed)),
        );
        nodes.extend(down);
        nodes.sort_by_key(|node: &SocketAddr| !self.is_up(*node));
        nodes
    }

    /// Returns the nodes that were never tried.
    fn learn(&mut self, snapshot: &Snapshot) -> Vec<SocketAddr> {
        let data_center = self.data_center.get_or_insert_with(|| snapshot.local.data_center().into());
        let (local, remote): (Vec<_>, Vec<_>) =
            snapshot.nodes().partition(|node| node.data_center() == data_center);
        self.local = local.iter().map(|node| node.address).collect();
        self.local.sort();
        self.remote = remote.iter().map(|node| node.address).collect();
        self.up.retain(|node, _| self.local.contains(node) || self.seeds.contains(node));
        self.assignments.retain(|node, _| self.up.contains_key(node));
        self.local.iter().filter(|node| !self.up.contains_key(node)).copied().collect()
    }
}

/// A peer that vanishes would otherwise keep the connection on the proxy's other side open for ever.
pub fn keep_alive(socket: &TcpStream) {
    drop(SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60))));
}

fn connector(tls: &UpstreamTls) -> Result<TlsConnector> {
    let trust = Trust::load(tls.ca.as_deref())?;
    let trust = if tls.any_name { trust.whatever_the_name() } else { trust };
    trust.client_config(tls.identity.as_ref()).map(TlsConnector::from)
}
