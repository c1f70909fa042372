//! A server's tokens and certificates, and the settings that it will not start with.

use std::net::SocketAddr;
use std::path::PathBuf;

use unskew_access::{Grant, Tokens};
use unskew_base::{Error, Result, Secret};
use unskew_client::link::Credentials;
use unskew_store::Location;
use unskew_tls::{Acceptor, Identity, Trust};

#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tokens: Tokens,
    /// What the nodes of a cluster show each other. By itself it locks nobody out, so that a running cluster can be given
    /// this first and its tokens afterwards.
    pub peer_token: Option<Secret>,
    /// For both listeners. With it, peers are called over TLS too.
    pub tls: Option<Identity>,
    /// The authorities of the peers' certificates. By default, those of the operating system.
    pub tls_ca: Option<PathBuf>,
    /// Listening beyond loopback with no tokens is meant.
    pub insecure: bool,
    /// The names under which browsers reach a server that has no tokens.
    pub allowed_hosts: Vec<String>,
}

impl Security {
    pub(crate) fn check(
        &self,
        store: &Location,
        listeners: impl IntoIterator<Item = SocketAddr>,
    ) -> Result<()> {
        if !self.tokens.is_empty() && self.peer_token.is_none() && matches!(store, Location::Cql(_)) {
            let problem = "is needed, since the nodes of a keyspace must be able to call each other; give \
                           --peer-token-file or UNSKEW_PEER_TOKEN";
            return Err(Error::invalid("peer token", problem));
        }
        match listeners.into_iter().find(|address| !address.ip().to_canonical().is_loopback()) {
            Some(address) if self.tokens.is_empty() && !self.insecure => Err(Error::invalid(
                address,
                "is beyond loopback, and with no tokens anyone who reaches it could read and delete everything; give \
                 UNSKEW_ADMIN_TOKEN or tokens in --config, or --insecure if that is meant",
            )),
            Some(address) if self.tls.is_none() => {
                tracing::warn!(%address, "listening beyond loopback without TLS");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn accepted_tokens(&self) -> Result<Tokens> {
        let mut tokens = self.tokens.clone();
        if let Some(secret) = &self.peer_token {
            Tokens::check_secret("peer", secret)?;
            let known = tokens.identify(Some(secret.expose().as_bytes()));
            if !known.is_ok_and(|grant| {
                grant.allows(unskew_access::Right::Admin, unskew_access::Scope::Everything)
            }) {
                tokens.add(secret.clone(), Grant::unlimited("peer"))?;
            }
        }
        Ok(tokens)
    }

    pub(crate) fn acceptor(&self) -> Result<Acceptor> {
        self.tls.clone().map_or_else(|| Ok(Acceptor::default()), Acceptor::new)
    }

    /// A node that has its store to itself calls nobody.
    pub(crate) fn peer_credentials(&self, store: &Location) -> Result<Credentials> {
        let uses_tls = self.tls.is_some() && matches!(store, Location::Cql(_));
        let trust = uses_tls.then(|| Trust::load(self.tls_ca.as_deref())).transpose()?;
        Credentials::new(self.peer_token.as_ref(), trust).map_err(|error| Error::invalid("peer token", error))
    }
}
