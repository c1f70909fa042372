//! What an operator may choose.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use unskew_base::access::Tokens;
use unskew_base::tls::Acceptor;

/// Hears of each command on data that has run, and of each that was refused for want of a token.
pub trait Observer: Debug + Send + Sync {
    /// `command` is in lower case. `failure` is the first word of the error.
    fn served(&self, command: &'static str, took: Duration, failure: Option<&str>);
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The sets namespace that is database 0. Database `n` is `NAME-n`.
    pub namespace: String,
    pub connections: usize,
    /// Bounds each of: one request, one transaction, and the requests that are read while replies wait.
    pub connection_bytes: usize,
    /// What all connections may buffer together, beyond a small allowance for each.
    pub total_bytes: usize,
    /// How long replies may wait while no byte moves in either direction.
    pub stall_timeout: Duration,
    pub tokens: Arc<Tokens>,
    pub tls: Acceptor,
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "redis".into(),
            connections: 10_000,
            connection_bytes: 64 << 20,
            total_bytes: 512 << 20,
            stall_timeout: Duration::from_secs(60),
            tokens: Arc::default(),
            tls: Acceptor::default(),
            observer: None,
        }
    }
}
