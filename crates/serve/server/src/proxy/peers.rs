//! Calls to the other proxies.
//!
//! Unless their admin addresses are listed, each is taken to be set up like this one: at the host where it serves CQL,
//! on this proxy's admin port. Where that cannot be so, nothing is dialled, and every call fails for that peer.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use prost::Message;
use unskew_base::{Error, Result};
use unskew_client::link::{Credentials, Link};
use unskew_proto::methods::FORWARDED;
use unskew_proto::v1::PeerFailure;
use unskew_proxy::Relay;

use super::ProxyAdminConfig;

const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Peers {
    Listed(Vec<Arc<Peer>>),
    Derived(Derived),
}

pub(super) struct Derived {
    relay: Arc<Relay>,
    own: OwnAddresses,
    credentials: Credentials,
    /// Each with its address for CQL.
    known: Mutex<Vec<(SocketAddr, Arc<Peer>)>>,
}

#[derive(Clone, Copy)]
struct OwnAddresses {
    cql: SocketAddr,
    /// As it was configured, so its port may be 0.
    admin: SocketAddr,
}

pub(super) struct Peer {
    address: String,
    /// Or why it cannot be called.
    link: Result<Link, String>,
    is_failing: AtomicBool,
}

/// Whether the proxy may have to call others. It then needs a peer token, if it has tokens.
pub(super) fn has_any(config: &ProxyAdminConfig, relay: &Relay) -> Result<bool> {
    let is_alone = relay.proxies().is_some_and(|all| all.iter().all(|proxy| *proxy == config.cql));
    let has_peers = !is_alone || !config.peers.is_empty();
    if has_peers && config.security.lacks_peer_token() {
        let problem = "is needed, since proxies call each other; give --peer-token-file or UNSKEW_PEER_TOKEN";
        return Err(Error::invalid("peer token", problem));
    }
    Ok(has_peers)
}

impl Peers {
    pub fn new(config: &ProxyAdminConfig, relay: &Arc<Relay>, credentials: Credentials) -> Result<Self> {
        let own = OwnAddresses { cql: config.cql, admin: config.listen };
        if config.peers.is_empty() {
            let known = Mutex::default();
            return Ok(Self::Derived(Derived { relay: relay.clone(), own, credentials, known }));
        }
        let peer = |address: &String| {
            let link =
                Link::new(address, &credentials).map_err(|error| Error::invalid("admin-peers", error))?;
            Ok(Peer::new(address.clone(), Ok(link)))
        };
        config.peers.iter().map(peer).collect::<Result<_>>().map(Self::Listed)
    }

    /// Asks all at once. None of them passes the call on.
    pub async fn ask<A: Message + Default>(
        &self,
        path: &'static str,
        request: &impl Message,
    ) -> (Vec<A>, Vec<PeerFailure>) {
        let Some(peers) = self.current() else {
            let problem = "they are found on a client's connection, and no client has connected yet; or give --admin-peers";
            return (
                Vec::new(),
                vec![PeerFailure { address: "other sidecars".into(), problem: problem.into() }],
            );
        };
        let mut answers = Vec::new();
        let mut failures = Vec::new();
        for outcome in join_all(peers.iter().map(|peer| peer.ask(path, request))).await {
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(failure) => failures.push(failure),
            }
        }
        (answers, failures)
    }

    /// Those whose last call failed.
    pub fn failing(&self) -> usize {
        self.current().iter().flatten().filter(|peer| peer.is_failing.load(Relaxed)).count()
    }

    fn current(&self) -> Option<Vec<Arc<Peer>>> {
        match self {
            Self::Listed(peers) => Some(peers.clone()),
            Self::Derived(derived) => derived.current(),
        }
    }
}

impl Derived {
    /// A peer keeps its connection for as long as the relay names it.
    fn current(&self) -> Option<Vec<Arc<Peer>>> {
        let proxies = self.relay.proxies()?;
        let mut known = self.known.lock();
        known.retain(|(cql, _)| proxies.contains(cql));
        for proxy in proxies {
            if proxy != self.own.cql && known.iter().all(|(cql, _)| *cql != proxy) {
                known.push((proxy, self.peer(proxy)));
            }
        }
        Some(known.iter().map(|(_, peer)| peer.clone()).collect())
    }

    fn peer(&self, cql: SocketAddr) -> Arc<Peer> {
        match self.own.admin_address_of(cql).map(|address| address.to_string()) {
            Ok(address) => {
                let link = Link::new(&address, &self.credentials).map_err(|error| error.to_string());
                Peer::new(address, link)
            }
            Err(reason) => {
                Peer::new(cql.to_string(), Err(format!("its admin address is not known: {reason}")))
            }
        }
    }
}

impl OwnAddresses {
    fn admin_address_of(self, peer: SocketAddr) -> Result<SocketAddr, &'static str> {
        let is_loopback = |address: SocketAddr| address.ip().to_canonical().is_loopback();
        if self.admin.port() == 0 {
            Err("this proxy's own has no fixed port; give it one, or give --admin-peers")
        } else if is_loopback(self.admin) && !is_loopback(peer) {
            Err("this proxy's own is on loopback; give every proxy an --admin-listen that the others reach")
        } else if peer.port() != self.cql.port() {
            // It may share a host with another proxy, which would then answer in its place.
            Err("it serves CQL on another port than this proxy; give --admin-peers")
        } else {
            Ok(SocketAddr::new(peer.ip(), self.admin.port()))
        }
    }
}

impl Peer {
    fn new(address: String, link: Result<Link, String>) -> Arc<Self> {
        Arc::new(Self { address, link, is_failing: false.into() })
    }

    async fn ask<A: Message + Default>(
        &self,
        path: &'static str,
        request: &impl Message,
    ) -> Result<A, PeerFailure> {
        let outcome = self.call(path, request).await;
        let was_failing = self.is_failing.swap(outcome.is_err(), Relaxed);
        outcome.map_err(|problem| {
            if !was_failing {
                tracing::warn!(peer = self.address, problem, "blocks and figures do not reach another proxy");
            }
            PeerFailure { address: self.address.clone(), problem }
        })
    }

    async fn call<A: Message + Default>(
        &self,
        path: &'static str,
        request: &impl Message,
    ) -> Result<A, String> {
        let link = self.link.as_ref().map_err(String::clone)?;
        let mut headers = HeaderMap::new();
        headers.insert(FORWARDED, HeaderValue::from_static("1"));
        match tokio::time::timeout(TIMEOUT, link.ask(path, headers, request)).await {
            Ok(Ok(answer)) => answer.map_err(|status| format!("{:?}: {}", status.code(), status.message())),
            Ok(Err(failure)) => Err(failure.cause),
            Err(_) => Err(format!("no answer in {TIMEOUT:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_admin_address_is_derived_only_for_a_peer_that_can_be_set_up_alike() {
        for (admin, peer, expected) in [
            ("0.0.0.0:7070", "192.0.2.2:9043", Some("192.0.2.2:7070")),
            ("[::]:7070", "[2001:db8::2]:9043", Some("[2001:db8::2]:7070")),
            ("127.0.0.1:7070", "127.0.0.2:9043", Some("127.0.0.2:7070")),
            ("127.0.0.1:7070", "192.0.2.2:9043", None),
            ("127.0.0.1:0", "127.0.0.2:9043", None),
            ("0.0.0.0:7070", "192.0.2.1:9044", None),
        ] {
            let own = OwnAddresses { cql: "0.0.0.0:9043".parse().unwrap(), admin: admin.parse().unwrap() };
            let derived = own.admin_address_of(peer.parse().unwrap()).map(|address| address.to_string());
            assert_eq!(derived.ok().as_deref(), expected, "{admin} {peer}");
        }
    }
}
