//! What the tests share: a store of their own, servers and commands as child processes, and a model of a series.

mod command;
mod disk;
pub mod keys;
mod model;
mod server;
mod site;

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use command::{Output, unskew};
pub use disk::SmallDisk;
pub use model::{Content, Key, Model, Seen, content};
pub use server::{Process, Server};
pub use site::Site;

/// Only a hung test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(180);

/// For a test whose own sockets are more than the usual soft limit.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
