//! What an operator may choose.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use unskew_base::access::LiveTokens;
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
    /// Each connection takes one. The process's other ports share them.
    pub slots: Arc<Semaphore>,
    /// Bounds each of: one request, one transaction, and the requests that are read while replies wait.
    pub connection_bytes: usize,
    /// How long replies may wait while no byte moves in either direction, and a large request for its next part.
    pub stall_timeout: Duration,
    pub tokens: Arc<LiveTokens>,
    pub tls: Acceptor,
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "redis".into(),
            connections: 10_000,
            slots: Semaphore::new(Semaphore::MAX_PERMITS).into(),
            connection_bytes: 64 << 20,
            stall_timeout: Duration::from_secs(60),
            tokens: Arc::default(),
            tls: Acceptor::default(),
            observer: None,
        }
    }
}
