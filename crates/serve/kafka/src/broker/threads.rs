//! The owner of the threads that call librdkafka: it starts them, shows their panics, stops them and waits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use unskew_base::{Error, ErrorKind, Result};

/// librdkafka cannot interrupt a name lookup. A thread held by one is left to end by itself.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Stop {
    asked: Mutex<bool>,
    changed: Condvar,
}

impl Stop {
    pub fn is_asked(&self) -> bool {
        *self.asked.lock()
    }

    /// Sleeps, but not past a request to stop.
    pub fn pause(&self, duration: Duration) {
        self.changed.wait_while_for(&mut self.asked.lock(), |asked| !*asked, duration);
    }

    fn ask(&self) {
        *self.asked.lock() = true;
        self.changed.notify_all();
    }
}

#[derive(Default)]
pub struct Threads {
    stop: Arc<Stop>,
    /// Each running thread holds a receiver.
    running: watch::Sender<()>,
}

impl Threads {
    pub fn spawn(&self, name: &'static str, work: impl FnOnce(&Stop) + Send + 'static) -> Result<()> {
        let stop = self.stop.clone();
        let running = self.running.subscribe();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| work(&stop))).is_err() {
                tracing::error!(thread = name, "a background thread panicked");
            }
            drop(running);
        });
        spawned
            .map(drop)
            .map_err(|error| Error::new(ErrorKind::Internal, format!("cannot start {name}: {error}")))
    }

    pub async fn shutdown(&self) {
        self.stop.ask();
        if tokio::time::timeout(SHUTDOWN_LIMIT, self.running.closed()).await.is_err() {
            tracing::warn!("the Kafka client is slow to stop; going on without it");
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.ask();
    }
}
