//! What an operator may choose.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use unskew_base::tls::{Acceptor, Identity};

#[derive(Clone, Debug)]
pub struct Config {
    /// Nodes of the database, as `HOST:PORT`. The first that answers decides the local data centre.
    pub upstream: Vec<String>,
    /// Where drivers reach this proxy. By default it is the address that each has dialled.
    pub advertise: Option<SocketAddr>,
    pub mode: Mode,
    pub tls: Acceptor,
    pub upstream_tls: Option<UpstreamTls>,
    pub connections: usize,
    /// Bounds a request's body, before and after decompression.
    pub request_bytes: usize,
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// The proxies are the cluster that a driver sees. `peers` are the addresses that they advertise.
    Gateway { peers: Vec<SocketAddr> },
    /// One proxy stands before each node. It is at the node's address and this proxy's port, unless `peers` has it.
    Sidecar { peers: Vec<Sidecar> },
}

#[derive(Clone, Copy, Debug)]
pub struct Sidecar {
    pub node: IpAddr,
    pub proxy: SocketAddr,
}

#[derive(Clone, Debug, Default)]
pub struct UpstreamTls {
    /// By default, the authorities of the operating system.
    pub ca: Option<PathBuf>,
    /// Any certificate of the authorities will do, whatever address it is for.
    pub any_name: bool,
    /// Shown to a node that asks for a certificate.
    pub identity: Option<Identity>,
}

impl Config {
    /// A lone gateway without TLS.
    pub fn new(upstream: Vec<String>) -> Self {
        Self {
            upstream,
            advertise: None,
            mode: Mode::Gateway { peers: Vec::new() },
            tls: Acceptor::default(),
            upstream_tls: None,
            connections: 10_000,
            request_bytes: 16 << 20,
        }
    }
}
