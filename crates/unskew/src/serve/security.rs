//! The settings for tokens and TLS.

use std::path::PathBuf;

use anyhow::{Result, bail};
use unskew_base::SecretSource;
use unskew_base::access::{Grant, Tokens};
use unskew_base::tls::Identity;

use super::file::File;

pub const ADMIN_TOKEN: &str = "UNSKEW_ADMIN_TOKEN";
pub const PEER_TOKEN: &str = "UNSKEW_PEER_TOKEN";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Security")]
pub struct Security {
    /// Holds a token with every right, as UNSKEW_ADMIN_TOKEN can. With any token, every request needs one
    #[arg(long, value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// Holds the token that the nodes show each other, as UNSKEW_PEER_TOKEN can [default: the admin token]
    #[arg(long, value_name = "FILE")]
    peer_token_file: Option<PathBuf>,
    /// Use TLS on every listener and to the other nodes, with this chain of certificates in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities of the other nodes' certificates, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Listen beyond loopback although there are no tokens, or no TLS
    #[arg(long)]
    insecure: bool,
    /// Take and send tokens beyond loopback without TLS, as behind a proxy that has it. Tokens are still needed
    #[arg(long)]
    insecure_plaintext: bool,
    /// A name under which a browser or a proxy reaches a server that has no tokens. There may be several
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
}

impl Security {
    pub fn config(self, file: &File) -> Result<unskew_server::Security> {
        let secret = |file, variable| {
            SecretSource::file_or(file, variable).map(|source| source.load_each()).transpose()
        };
        let admin = secret(self.admin_token_file, ADMIN_TOKEN)?;
        let peer = secret(self.peer_token_file, PEER_TOKEN)?;
        let mut tokens = Tokens::default();
        admin
            .iter()
            .flatten()
            .try_for_each(|secret| tokens.add(secret.clone(), Grant::unlimited("admin")))?;
        file.add_tokens(&mut tokens)?;
        let tls = match (self.tls_cert, self.tls_key, &self.tls_ca) {
            (Some(cert), Some(key), _) => Some(Identity { cert, key }),
            (None, None, None) => None,
            _ => bail!("TLS needs both --tls-cert and --tls-key"),
        };
        Ok(unskew_server::Security {
            tokens,
            peer_token: peer.or(admin).unwrap_or_default(),
            tls,
            tls_ca: self.tls_ca,
            insecure: self.insecure,
            insecure_plaintext: self.insecure_plaintext,
            allowed_hosts: self.allow_host,
        })
    }
}
