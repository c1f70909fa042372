//! The secrets and certificates of a running process, which can be replaced.

use std::sync::Arc;

use unskew_base::Result;
use unskew_base::access::LiveTokens;
use unskew_base::tls::Acceptor;
use unskew_client::link::Credentials;

use super::Security;

#[derive(Clone)]
pub(crate) struct Reloadable {
    pub tokens: Arc<LiveTokens>,
    pub tls: Acceptor,
    /// For calls to the others of its kind.
    pub credentials: Credentials,
    has_peers: bool,
}

impl Reloadable {
    pub fn new(security: &Security, has_peers: bool) -> Result<Self> {
        Ok(Self {
            tls: security.acceptor()?,
            tokens: LiveTokens::new(security.accepted_tokens()?).into(),
            credentials: security.credentials(has_peers)?,
            has_peers,
        })
    }

    /// Changes nothing unless all of `security` is sound.
    pub fn reload(&self, security: &Security) -> Result<()> {
        let tokens = security.accepted_tokens()?;
        self.tokens.check_replacement(&tokens)?;
        let credentials = security.credentials(self.has_peers)?;
        self.tls.reload()?;
        self.tokens.replace(tokens);
        self.credentials.renew(&credentials);
        Ok(())
    }
}
