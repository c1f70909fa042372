//! A node's connection to Kafka, as its callers see it.

use std::fmt;

use unskew_base::{Env, Result};

#[cfg(not(feature = "broker"))]
use crate::absent::Link;
#[cfg(feature = "broker")]
use crate::broker::Link;
use crate::{Config, Message};

/// Messages, and restarts, since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Acknowledged by a broker.
    pub published: u64,
    /// Handed to the callback. A node's own messages are not.
    pub received: u64,
    /// Given to `publish` and never acknowledged: the queue was full, time ran out, or they could not be written.
    pub dropped: u64,
    /// Consumed, but malformed, oversized or of another version.
    pub skipped: u64,
    /// How often the clients were made anew, because a topic was wiped or reading had stopped.
    pub restarts: u64,
}

/// Dropping it stops its threads, without waiting for them.
pub struct Bus(Link);

impl Bus {
    /// Returns at once, whether or not a broker answers. Only a wrong `config` or a build without Kafka fails.
    ///
    /// `on_message` gets what others publish from now on. It runs on a thread outside the async runtime, one message
    /// at a time, and should be quick.
    pub fn start(
        config: Config,
        env: Env,
        on_message: impl Fn(Message) + Send + Sync + 'static,
    ) -> Result<Self> {
        config.check()?;
        Link::start(config, env, on_message).map(Self)
    }

    /// Queues the message, or counts it as dropped. Never waits.
    pub fn publish(&self, message: &Message) {
        self.0.publish(message);
    }

    /// True from when both topics are consumed from a fixed offset. It stays true while a broker is away, because
    /// reading resumes where it stopped. It is false again during a restart.
    pub fn is_listening(&self) -> bool {
        self.0.is_listening()
    }

    pub fn counts(&self) -> Counts {
        self.0.counts()
    }

    /// Gives queued messages half a second to leave, and stops. Takes at most two seconds.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus")
            .field("listening", &self.is_listening())
            .field("counts", &self.counts())
            .finish()
    }
}
