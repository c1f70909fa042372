//! A server's tokens and certificates, and the settings that it will not start with.

use std::net::SocketAddr;
use std::path::PathBuf;

use unskew_base::access::{Grant, Tokens};
use unskew_base::tls::{Acceptor, Identity, Trust};
use unskew_base::{Error, Result, Secret};
use unskew_client::link::Credentials;
use unskew_store::Location;

#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tokens: Tokens,
    /// What the nodes of a cluster show each other. By itself it locks nobody out, so that a running cluster can be given
    /// this first and its tokens afterwards. A node shows the first of its secrets, and takes each.
    pub peer_token: Vec<Secret>,
    /// For both listeners. With it, peers are called over TLS too.
    pub tls: Option<Identity>,
    /// The authorities of the peers' certificates. By default, those of the operating system.
    pub tls_ca: Option<PathBuf>,
    /// Listening beyond loopback with no tokens, or with no TLS, is meant.
    pub insecure: bool,
    /// Tokens are meant to cross the network without TLS. Unlike `insecure`, it still asks for tokens.
    pub insecure_plaintext: bool,
    /// The names under which browsers reach a server that has no tokens.
    pub allowed_hosts: Vec<String>,
}

impl Security {
    pub(crate) fn check(
        &self,
        store: &Location,
        listeners: impl IntoIterator<Item = SocketAddr>,
    ) -> Result<()> {
        if self.lacks_peer_token() && matches!(store, Location::Cql(_)) {
            let problem = "is needed, since the nodes of a keyspace must be able to call each other; give \
                           --peer-token-file or UNSKEW_PEER_TOKEN";
            return Err(Error::invalid("peer token", problem));
        }
        self.check_listeners(listeners)
    }

    pub(crate) fn lacks_peer_token(&self) -> bool {
        !self.tokens.is_empty() && self.peer_token.is_empty()
    }

    pub(crate) fn check_listeners(&self, listeners: impl IntoIterator<Item = SocketAddr>) -> Result<()> {
        match listeners.into_iter().find(|address| !address.ip().to_canonical().is_loopback()) {
            Some(address) if self.tokens.is_empty() && !self.insecure => Err(Error::invalid(
                address,
                "is beyond loopback, and with no tokens anyone who reaches it could read and delete everything; give \
                 UNSKEW_ADMIN_TOKEN or tokens in --config, or --insecure if that is meant",
            )),
            Some(address) if self.tls.is_none() && !self.allows_plaintext() => Err(Error::invalid(
                address,
                "is beyond loopback, and without TLS anyone on the way could read the tokens; give --tls-cert and \
                 --tls-key, or --insecure-plaintext if that is meant",
            )),
            Some(address) if self.tls.is_none() => {
                tracing::warn!(%address, "listening beyond loopback without TLS");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn allows_plaintext(&self) -> bool {
        self.insecure || self.insecure_plaintext
    }

    pub(super) fn accepted_tokens(&self) -> Result<Tokens> {
        let mut tokens = self.tokens.clone();
        for secret in &self.peer_token {
            Tokens::check_secret("peer", secret)?;
            let known = tokens.identify(Some(secret.expose().as_bytes()));
            if !known.is_ok_and(|pass| super::has_every_right(&pass.grant)) {
                tokens.add(secret.clone(), Grant::unlimited("peer"))?;
            }
        }
        Ok(tokens)
    }

    pub(crate) fn acceptor(&self) -> Result<Acceptor> {
        self.tls.clone().map_or_else(|| Ok(Acceptor::default()), Acceptor::new)
    }

    pub(crate) fn credentials(&self, has_peers: bool) -> Result<Credentials> {
        let uses_tls = self.tls.is_some() && has_peers;
        let trust = uses_tls.then(|| Trust::load(self.tls_ca.as_deref())).transpose()?;
        Credentials::new(self.peer_token.first(), trust, self.allows_plaintext())
            .map_err(|error| Error::invalid("peer token", error))
    }
}

#[cfg(test)]
mod tests {
    use unskew_client::link::Link;

    use super::*;

    fn locked() -> Security {
        let secret = Secret::new("admin-secret-0123456789");
        let mut tokens = Tokens::default();
        tokens.add(secret.clone(), Grant::unlimited("admin")).unwrap();
        Security { tokens, peer_token: vec![secret], ..Security::default() }
    }

    #[test]
    fn beyond_loopback_tokens_and_tls_are_each_waived_only_by_name() {
        let tls = Some(Identity { cert: "cert.pem".into(), key: "key.pem".into() });
        for (security, refusal) in [
            (locked(), Some("--insecure-plaintext")),
            (Security { tls, ..locked() }, None),
            (Security { insecure_plaintext: true, ..locked() }, None),
            (Security { insecure: true, ..locked() }, None),
            (Security { insecure_plaintext: true, ..Security::default() }, Some("with no tokens")),
        ] {
            let check = |listeners: [&str; 2]| {
                security.check(&Location::Embedded("data".into()), listeners.map(|at| at.parse().unwrap()))
            };
            assert_eq!(check(["127.0.0.1:1", "[::1]:2"]), Ok(()));
            match (check(["127.0.0.1:1", "0.0.0.0:2"]), refusal) {
                (Err(error), Some(part)) => assert!(error.message.contains(part), "{error}"),
                (outcome, _) => assert_eq!((outcome, refusal), (Ok(()), None)),
            }
        }
    }

    /// A link connects only when it is used, so nothing is sent.
    #[tokio::test]
    async fn the_peer_token_goes_without_tls_only_to_loopback() {
        let links = |security: Security| {
            let credentials = security.credentials(false).unwrap();
            ["127.0.0.2:1", "[::1]:1", "LOCALHOST:1", "0.0.0.0:1", "localhost.invalid:1"]
                .map(|address| Link::new(address, &credentials).is_ok())
        };
        assert_eq!(links(locked()), [true, true, true, false, false]);
        assert_eq!(links(Security { insecure_plaintext: true, ..locked() }), [true; 5]);
        assert_eq!(links(Security::default()), [true; 5]);
    }
}
