//! Publishes messages. The queue is librdkafka's own: when it is full, the new message is dropped.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use unskew_base::Result;

use super::State;
use super::client::{self, Context, Properties};
use super::threads::Threads;
use crate::{Message, json};

const POLL: Duration = Duration::from_millis(100);
const LAST_FLUSH: Duration = Duration::from_millis(400);

const PROPERTIES: Properties = &[
    ("linger.ms", "0"),
    ("queue.buffering.max.messages", "10000"),
    ("queue.buffering.max.kbytes", "16384"),
    ("message.timeout.ms", "30000"),
];

pub struct Writer {
    state: Arc<State>,
    /// Owned by the thread, because closing it blocks.
    producer: Weak<BaseProducer<Context>>,
}

impl Writer {
    pub fn start(state: &Arc<State>, threads: &Threads) -> Result<Self> {
        let producer: Arc<BaseProducer<Context>> = Arc::new(client::create(state, PROPERTIES)?);
        let writer = Self { state: state.clone(), producer: Arc::downgrade(&producer) };
        threads.spawn("kafka-writer", move |stop| {
            while !stop.is_asked() {
                producer.poll(POLL);
            }
            // Closing the producer reports what is left as undelivered.
            _ = producer.flush(LAST_FLUSH);
        })?;
        Ok(writer)
    }

    pub fn publish(&self, message: &Message) {
        let Some(producer) = self.producer.upgrade() else {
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
