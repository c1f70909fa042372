//! The settings of a proxy.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use unskew_base::tls::{Acceptor, Identity};
use unskew_proxy::relay::{self, Config, Sidecar, UpstreamTls};

use super::partitions::Partitions;
use crate::logs::Logs;
use crate::serve::{File, Security};
use crate::units;

/// The database's usual port.
const CQL_PORT: u16 = 9042;

#[derive(clap::Args)]
#[command(
    after_help = "A flag wins over its variable, and that over the file, where --tls-cert is tls_cert."
)]
pub struct Args {
    /// A TOML file of these settings, and of tokens
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// What that file held. It may be a pipe, so it is read only once.
    #[arg(skip)]
    pub file: File,
    #[command(flatten)]
    pub(super) relay: Relay,
    #[command(flatten)]
    pub(super) partitions: Partitions,
    #[command(flatten)]
    pub(super) security: Security,
    #[command(flatten)]
    pub(super) logs: Logs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// The proxies are the cluster that a driver sees
    Gateway,
    /// One proxy stands before each node, and drivers route by token
    Sidecar,
}

#[derive(clap::Args)]
pub(super) struct Relay {
    /// Nodes of the database, in one data centre. A gateway finds the others. A sidecar has one
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_node)]
    upstream: Vec<String>,
    /// The address to serve CQL on. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9043")]
    pub listen: SocketAddr,
    /// HOST:PORT, as drivers reach this proxy [default: the address that each has dialled]
    #[arg(long, value_name = "ADDRESS")]
    advertise: Option<String>,
    /// How the proxies are deployed
    #[arg(long, default_value = "gateway")]
    mode: Mode,
    /// The other gateways, as they advertise themselves. For sidecars, NODE_IP=HOST:PORT for each that is not at its
    /// node's address and this proxy's port
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    peers: Vec<String>,
    /// How many clients may be connected [default: 10000]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// The largest request [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_request: Option<u64>,
    #[command(flatten)]
    tls: TlsToDatabase,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Verify {
    /// A certificate must be for the node's IP address
    Full,
    /// Any certificate that the authorities signed will do
    Ca,
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS to the database (each flag turns it on)")]
struct TlsToDatabase {
    /// Use TLS to the database
    #[arg(long)]
    upstream_tls: bool,
    /// The authorities of the nodes' certificates, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    upstream_tls_ca: Option<PathBuf>,
    /// What a node's certificate must prove [default: full]
    #[arg(long, value_name = "HOW")]
    upstream_tls_verify: Option<Verify>,
    /// A certificate to show the database, in PEM. Every client of the proxy gets past the database's check with it
    #[arg(long, value_name = "FILE")]
    upstream_tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    upstream_tls_key: Option<PathBuf>,
}

impl Relay {
    pub fn config(&self, security: &unskew_server::Security) -> Result<Config> {
        ensure!(!self.upstream.is_empty(), "name the database, as in --upstream 127.0.0.1:9042");
        if let Some(node) = self.upstream.iter().find(|node| self.listens_at(node)) {
            bail!("--upstream {node} is the proxy's own address; name the database");
        }
        let upstream_tls = self.tls.config()?;
        let is_downgrade =
            upstream_tls.is_some() && security.tls.is_none() && !self.listen.ip().is_loopback();
        ensure!(
            !is_downgrade || security.insecure || security.insecure_plaintext,
            "the database has TLS, and its logins would reach the proxy without; give --tls-cert and --tls-key, or \
             --insecure-plaintext"
        );
        let usual = Config::new(self.upstream.clone());
        Ok(Config {
            advertise: self.advertise.as_deref().map(resolve).transpose().context("--advertise")?,
            mode: self.mode().context("--peers")?,
            tls: security.tls.clone().map(Acceptor::new).transpose()?.unwrap_or_default(),
            upstream_tls,
            connections: self.max_connections.map_or(usual.connections, |count| count as usize),
            request_bytes: self
                .max_request
                .map_or(usual.request_bytes, |bytes| bytes.min(256 << 20) as usize),
            ..usual
        })
    }

    /// A proxy that relays to itself opens connections until it has no more.
    fn listens_at(&self, node: &str) -> bool {
        let own = self.listen.ip();
        let is_own = |ip: IpAddr| ip == own || own.is_unspecified() && ip.is_loopback();
        let mut addresses = node.to_socket_addrs().into_iter().flatten();
        addresses.any(|address| address.port() == self.listen.port() && is_own(address.ip()))
    }

    fn mode(&self) -> Result<relay::Mode> {
        let peers = self.peers.iter().map(String::as_str);
        Ok(match self.mode {
            Mode::Gateway => relay::Mode::Gateway { peers: peers.map(resolve).collect::<Result<_>>()? },
            Mode::Sidecar => relay::Mode::Sidecar { peers: peers.map(sidecar).collect::<Result<_>>()? },
        })
    }
}

impl TlsToDatabase {
    fn config(&self) -> Result<Option<UpstreamTls>> {
        let identity = match (self.upstream_tls_cert.clone(), self.upstream_tls_key.clone()) {
            (Some(cert), Some(key)) => Some(Identity { cert, key }),
            (None, None) => None,
            _ => bail!("--upstream-tls-cert and --upstream-tls-key go together"),
        };
        let ca = self.upstream_tls_ca.clone();
        let is_on =
            self.upstream_tls || ca.is_some() || identity.is_some() || self.upstream_tls_verify.is_some();
        Ok(is_on.then_some(UpstreamTls {
            ca,
            any_name: self.upstream_tls_verify == Some(Verify::Ca),
            identity,
        }))
    }
}

fn parse_node(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        _ if text.is_empty() || text.contains('/') => Err("expected HOST:PORT"),
        None => Ok(format!("{text}:{CQL_PORT}")),
        Some((_, port)) => port.parse::<u16>().map(|_| text.into()).map_err(|_| "expected HOST:PORT"),
    }
}

/// Drivers are told IP addresses. Of several, every proxy takes the same.
fn resolve(address: &str) -> Result<SocketAddr> {
    let found = address.to_socket_addrs().with_context(|| address.to_owned())?.min();
    found
        .filter(|found| !found.ip().is_unspecified() && found.port() != 0)
        .with_context(|| format!("{address} is no address that a driver can dial"))
}

fn sidecar(peer: &str) -> Result<Sidecar> {
    let parts = peer.split_once('=').and_then(|(node, proxy)| Some((node.parse().ok()?, proxy)));
    let (node, proxy) = parts.with_context(|| format!("{peer}: a sidecar's peer is NODE_IP=HOST:PORT"))?;
    Ok(Sidecar { node, proxy: resolve(proxy)? })
}
