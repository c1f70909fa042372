//! Publishes messages. The queue is librdkafka's own: when it is full, the new message is dropped.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use unskew_base::Result;

use super::State;
use super::client::{self, Context, Properties};
use super::threads::{Stop, Threads};
use crate::{Message, json};

const POLL: Duration = Duration::from_millis(100);
const LAST_FLUSH: Duration = Duration::from_millis(400);

const PROPERTIES: Properties = &[
    ("linger.ms", "0"),
    ("queue.buffering.max.messages", "10000"),
    ("queue.buffering.max.kbytes", "16384"),
    ("message.timeout.ms", "30000"),
];

type Current = Arc<Mutex<Weak<BaseProducer<Context>>>>;

pub struct Writer {
    state: Arc<State>,
    /// Owned by the thread, because closing it blocks.
    producer: Current,
}

impl Writer {
    pub fn start(state: &Arc<State>, threads: &Threads) -> Result<Self> {
        let producer: Arc<BaseProducer<Context>> = Arc::new(client::create(state, PROPERTIES)?);
        let current = Current::new(Mutex::new(Arc::downgrade(&producer)));
        let writer = Self { state: state.clone(), producer: current.clone() };
        let state = state.clone();
        threads.spawn("kafka-writer", move |stop| run(&state, &current, producer, stop))?;
        Ok(writer)
    }

    pub fn publish(&self, message: &Message) {
        let producer = self.producer.lock().upgrade();
        let Some(producer) = producer else {
            self.state.dropped.fetch_add(1, Relaxed);
            return;
        };
        let topic = match message {
            Message::Detection(_) => self.state.config.detections_topic(),
            Message::Invalidation(_) => self.state.config.invalidations_topic(),
        };
        match json::encode(message, &self.state.origin) {
            Ok(bytes) => {
                if let Err((error, _)) = producer.send(BaseRecord::<(), _>::to(&topic).payload(&bytes)) {
                    producer.context().count_drop(error);
                }
            }
            Err(fault) => producer.context().count_drop(fault),
        }
    }
}

/// Collects acknowledgements, and replaces the producer after a restart: its metadata is as stale as the consumer's.
fn run(state: &Arc<State>, current: &Current, mut producer: Arc<BaseProducer<Context>>, stop: &Stop) {
    let mut restarts = 0;
    while !stop.is_asked() {
        producer.poll(POLL);
        let latest = state.restarts.load(Relaxed);
        if latest == restarts {
            continue;
        }
        restarts = latest;
        match client::create(state, PROPERTIES) {
            Ok(new) => {
                let old = std::mem::replace(&mut producer, Arc::new(new));
                *current.lock() = Arc::downgrade(&producer);
                _ = old.flush(LAST_FLUSH);
            }
            Err(error) => tracing::warn!(%error, "could not replace the producer for Kafka"),
        }
    }
    // Closing a producer reports what is left as undelivered.
    _ = producer.flush(LAST_FLUSH);
}
