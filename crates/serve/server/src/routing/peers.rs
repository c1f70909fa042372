//! The connections to the other nodes, and to Kafka.

use std::collections::HashMap;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Status};
use unskew_base::{Env, Instant};
use unskew_client::link::{Credentials, Failure, Link};
use unskew_cluster::Key;
use unskew_kafka::Bus;
use unskew_proto::methods::FORWARDED;
use unskew_proto::v1;
use unskew_records::{Invalidation, Undelivered};

/// A peer's failures are logged once in this time.
const QUIET: Duration = Duration::from_secs(60);
/// A link that is not used for this long is dropped when the next is made.
const IDLE: Duration = Duration::from_secs(600);

struct Peer {
    /// There is none to an address that is unsound, or to which the peer token may not be sent.
    link: Result<Link, Failure>,
    used: Instant,
    reported: Option<Instant>,
}

pub(crate) struct Peers {
    env: Env,
    credentials: Credentials,
    known: Mutex<HashMap<String, Peer>>,
    pub bus: Option<Bus>,
}

/// The headers of a call to a peer, which then serves it itself. The call may stand for several callers, and so carries
/// the deadline of none.
pub(super) fn forwarded_headers() -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(header::TE, HeaderValue::from_static("trailers"));
    headers.insert(FORWARDED, HeaderValue::from_static("1"));
    headers
}

impl Peers {
    pub fn new(env: Env, credentials: Credentials, bus: Option<Bus>) -> Self {
        Self { env, credentials, known: Mutex::default(), bus }
    }

    pub fn link(&self, address: &str) -> Result<Link, Failure> {
        let mut known = self.known.lock();
        let now = self.env.instant();
        if let Some(peer) = known.get_mut(address) {
            peer.used = now;
            return peer.link.clone();
        }
        let link =
            Link::to_peer(address, &self.credentials).map_err(|error| Failure::unsent(error.message()));
        if let Err(Failure { cause, .. }) = &link {
            tracing::warn!(peer = address, cause, "another node cannot be called");
        }
        known.retain(|_, peer| now - peer.used < IDLE);
        known.insert(address.into(), Peer { link: link.clone(), used: now, reported: None });
        link
    }

    /// Keeps requests from a peer until it answers again.
    pub fn mark_down(&self, address: &str, cause: &str) {
        let now = self.env.instant();
        if let Some(peer) = self.known.lock().get_mut(address) {
            peer.link.iter().for_each(Link::mark_down);
            if peer.reported.is_none_or(|reported| now - reported >= QUIET) {
                peer.reported = Some(now);
                tracing::warn!(peer = address, cause, "a call to another node failed");
            }
        }
    }

    pub fn is_down(&self, address: &str) -> bool {
        self.known.lock().get(address).is_some_and(|peer| peer.link.as_ref().map_or(true, Link::is_down))
    }

    pub async fn ask<A: Message + Default>(
        &self,
        address: &str,
        path: &'static str,
        request: &impl Message,
    ) -> Result<Result<A, Status>, Failure> {
        let outcome = match self.link(address)?.ask(path, forwarded_headers(), request).await {
            Ok(Err(status)) => check_peer_token(status.code()).map(|()| Err(status)),
            outcome => outcome,
        };
        outcome.inspect_err(|failure| self.mark_down(address, &failure.cause))
    }
}

/// A peer that does not know this node's token counts as one that cannot be reached: the caller is not at fault.
pub(super) fn check_peer_token(code: Code) -> Result<(), Failure> {
    if !matches!(code, Code::Unauthenticated | Code::PermissionDenied) {
        return Ok(());
    }
    Err(Failure::unsent("it refuses this node's peer token"))
}

fn parts(key: &Key) -> [String; 3] {
    [key.namespace().into(), key.group().into(), String::from_utf8_lossy(key.name()).into()]
}

#[tonic::async_trait]
impl unskew_records::Peers for Peers {
    async fn invalidate(
        &self,
        address: &str,
        Invalidation { keys, everything }: Invalidation,
    ) -> Result<Option<u64>, Undelivered> {
        let keys = keys.iter().map(parts).map(|[namespace, group, key]| v1::invalidate_request::Key {
            namespace,
            group,
            key,
        });
        let request = v1::InvalidateRequest { keys: keys.collect(), everything };
        match self.ask(address, "/unskew.v1.Cluster/Invalidate", &request).await {
            Ok(Ok(v1::InvalidateResponse { incarnation })) => Ok(incarnation),
            _ => Err(Undelivered),
        }
    }

    fn announce(&self, key: &Key) {
        if let Some(bus) = &self.bus {
            let [namespace, group, key] = parts(key);
            bus.publish(&unskew_kafka::Message::Invalidation(unskew_kafka::Invalidation {
                namespace,
                group,
                key,
            }));
        }
    }
}
