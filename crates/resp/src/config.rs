//! What an operator may choose.

use std::time::Duration;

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
    pub patience: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "redis".into(),
            connections: 10_000,
            connection_bytes: 64 << 20,
            total_bytes: 512 << 20,
            patience: Duration::from_secs(60),
        }
    }
}
