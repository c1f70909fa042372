//! The link to real brokers, through librdkafka.
//!
//! Every node must see every message, so nodes share no consumer group and commit no offsets: each assigns itself
//! all partitions. librdkafka's calls block, so three threads make them. [`writer`] collects acknowledgements,
//! [`reader`] hands messages to the callback, and [`topics`] finds partitions for the reader, which therefore never
//! waits behind a slow request for metadata. When [`progress`] finds that reading has stopped, both clients are made anew.

mod client;
pub mod foreign;
mod progress;
mod reader;
mod threads;
mod topics;
mod warning;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use unskew_base::{Env, Result};

use self::threads::Threads;
use self::topics::Watcher;
use self::writer::Writer;
use crate::{Config, Counts, Message};

/// What the threads share.
struct State {
    config: Config,
    env: Env,
    /// Marks this process's messages.
    origin: String,
    listening: AtomicBool,
    published: AtomicU64,
    received: AtomicU64,
    dropped: AtomicU64,
    skipped: AtomicU64,
    restarts: AtomicU64,
}

impl State {
    fn new(config: Config, env: Env) -> Self {
        let origin = format!("unskew-{:016x}", env.random());
        let [published, received, dropped, skipped, restarts] = Default::default();
        Self {
            config,
            env,
            origin,
            listening: AtomicBool::new(false),
            published,
            received,
            dropped,
            skipped,
            restarts,
        }
    }
}

pub struct Link {
    state: Arc<State>,
    writer: Writer,
    threads: Threads,
}

impl Link {
    pub fn start(config: Config, env: Env, on_message: impl Fn(Message) + Send + 'static) -> Result<Self> {
        let state = Arc::new(State::new(config, env));
        let threads = Threads::default();
        let writer = Writer::start(&state, &threads)?;
        let consumer = reader::start(&state, &threads, on_message)?;
        Watcher::start(&state, &threads, consumer)?;
        Ok(Self { state, writer, threads })
    }

    pub fn publish(&self, message: &Message) {
        self.writer.publish(message);
    }

    pub fn is_listening(&self) -> bool {
        self.state.listening.load(Relaxed)
    }

    pub fn counts(&self) -> Counts {
        let State { published, received, dropped, skipped, restarts, .. } = &*self.state;
        let [published, received, dropped, skipped, restarts] =
            [published, received, dropped, skipped, restarts].map(|count| count.load(Relaxed));
        Counts { published, received, dropped, skipped, restarts }
    }

    pub async fn shutdown(&self) {
        self.threads.shutdown().await;
    }
}
