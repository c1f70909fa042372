//! What a client is connected with: a token, the authorities that it trusts, and whether it follows the cluster.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use http::HeaderValue;
use tonic::Code;
use unskew_base::Secret;
use unskew_base::tls::Trust;

use crate::members::Members;
use crate::{Client, Error, Result, Transport};

/// Made by [`Client::builder`].
#[derive(Clone, Debug)]
pub struct Builder {
    url: String,
    token: Option<Secret>,
    ca_pem: Option<Vec<u8>>,
    follows: bool,
    allows_plaintext: bool,
}

/// What every connection of one client, or of one node to its peers, has in common. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub(crate) authorization: Arc<ArcSwapOption<HeaderValue>>,
    /// With it, connections use TLS.
    pub(crate) trust: Option<Trust>,
    /// Whether the token may cross a network without TLS.
    allows_plaintext: bool,
}

impl Credentials {
    pub fn new(token: Option<&Secret>, trust: Option<Trust>, allows_plaintext: bool) -> Result<Self> {
        let header = |token: &Secret| {
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose()))
                .map_err(|_| Error::new(Code::InvalidArgument, "the token has a control character"))?;
            value.set_sensitive(true);
            Ok::<_, Error>(value)
        };
        let authorization = ArcSwapOption::from_pointee(token.map(header).transpose()?).into();
        Ok(Self { authorization, trust, allows_plaintext })
    }

    /// Has every link use the token and the authorities of `new`, where both have them.
    pub fn renew(&self, new: &Self) {
        if let (true, Some(token)) = (self.authorization.load().is_some(), new.authorization.load_full()) {
            self.authorization.store(Some(token));
        }
        if let Some((trust, new)) = self.trust.as_ref().zip(new.trust.as_ref()) {
            trust.renew(new);
        }
    }

    /// Refuses a host on the way to which the token could be read.
    pub(crate) fn check_host(&self, host: &str) -> Result<()> {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.to_canonical().is_loopback());
        if self.authorization.load().is_none() || self.trust.is_some() || is_loopback || self.allows_plaintext
        {
            return Ok(());
        }
        let problem = format!(
            "{host} is beyond loopback, and without TLS anyone on the way could read the token; use https://, or the \
             option insecure-plaintext if that is meant"
        );
        Err(Error::new(Code::InvalidArgument, problem))
    }
}

impl Builder {
    pub(crate) fn new(url: &str) -> Self {
        Self { url: url.into(), token: None, ca_pem: None, follows: true, allows_plaintext: false }
    }

    /// Sends this token with every request. Beyond loopback that takes TLS, or [`Self::insecure_plaintext`].
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Secret::new(token)), ..self }
    }

    /// Lets the token cross a network without TLS, where anyone on the way can read it.
    pub fn insecure_plaintext(self) -> Self {
        Self { allows_plaintext: true, ..self }
    }

    /// Uses TLS, and trusts these certificates in place of the operating system's.
    pub fn ca_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_pem: Some(pem.into()), ..self }
    }

    /// Sends everything to the one address, as for a proxy or a tunnel.
    pub fn only(self) -> Self {
        Self { follows: false, ..self }
    }

    pub async fn connect(self) -> Result<Client> {
        let trust = match &self.ca_pem {
            Some(pem) => Some(Trust::from_pem(pem)),
            None => self.url.starts_with("https://").then(|| Trust::load(None)),
        };
        let trust = trust.transpose().map_err(|error| Error::new(Code::InvalidArgument, error.message))?;
        let credentials = Credentials::new(self.token.as_ref(), trust, self.allows_plaintext)?;
        let members = Members::learn(&self.url, credentials, self.follows).await?;
        Ok(Client { transport: Transport(members), sharing: Some(Arc::default()) })
    }
}
