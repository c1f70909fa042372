//! Calls to the other proxies.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use http::{HeaderMap, HeaderValue};
use prost::Message;
use unskew_base::{Error, Result};
use unskew_client::link::Link;
use unskew_proto::methods::FORWARDED;
use unskew_proto::v1::PeerFailure;

use crate::Security;

const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Peers(Vec<Peer>);

struct Peer {
    address: String,
    link: Link,
    is_failing: AtomicBool,
}

impl Peers {
    pub fn new(addresses: Vec<String>, security: &Security) -> Result<Self> {
        let credentials = security.credentials(!addresses.is_empty())?;
        let peer = |address: String| {
            let link =
                Link::new(&address, &credentials).map_err(|error| Error::invalid("admin-peers", error))?;
            Ok(Peer { address, link, is_failing: false.into() })
        };
        addresses.into_iter().map(peer).collect::<Result<_>>().map(Self)
    }

    /// Asks all at once. None of them passes the call on.
    pub async fn ask<A: Message + Default>(
        &self,
        path: &'static str,
        request: &impl Message,
    ) -> (Vec<A>, Vec<PeerFailure>) {
        let mut answers = Vec::new();
        let mut failures = Vec::new();
        for outcome in join_all(self.0.iter().map(|peer| peer.ask(path, request))).await {
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(failure) => failures.push(failure),
            }
        }
        (answers, failures)
    }

    /// Those whose last call failed.
    pub fn failing(&self) -> usize {
        self.0.iter().filter(|peer| peer.is_failing.load(Relaxed)).count()
    }
}

impl Peer {
    async fn ask<A: Message + Default>(
        &self,
        path: &'static str,
        request: &impl Message,
    ) -> Result<A, PeerFailure> {
        let mut headers = HeaderMap::new();
        headers.insert(FORWARDED, HeaderValue::from_static("1"));
        let outcome = match tokio::time::timeout(TIMEOUT, self.link.ask(path, headers, request)).await {
            Ok(Ok(answer)) => answer.map_err(|status| format!("{:?}: {}", status.code(), status.message())),
            Ok(Err(failure)) => Err(failure.cause),
            Err(_) => Err(format!("no answer in {TIMEOUT:?}")),
        };
        let was_failing = self.is_failing.swap(outcome.is_err(), Relaxed);
        outcome.map_err(|problem| {
            if !was_failing {
                tracing::warn!(peer = self.address, problem, "a call to another proxy failed");
            }
            PeerFailure { address: self.address.clone(), problem }
        })
    }
}
