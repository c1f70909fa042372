//! Consumes the assigned partitions, and hands others' well-formed messages to the callback.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::Message as _;
use rdkafka::consumer::BaseConsumer;
use rdkafka::message::BorrowedMessage;
use unskew_base::Result;

use super::State;
use super::client::{self, Context, Properties};
use super::threads::Threads;
use super::warning::Warning;
use crate::Message;
use crate::json::{self, Kind};

/// Bounds the time to notice a shutdown. A message ends the wait at once.
const POLL: Duration = Duration::from_millis(100);

pub const PROPERTIES: Properties = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // When our offset is gone, repeating messages is harmless and passing over them is not.
    ("auto.offset.reset", "earliest"),
    // Other requests, and fetches of a new partition, wait behind an idle fetch.
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "50"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
];

/// The consumer that is read. The watcher of the topics replaces it.
pub type Current = Arc<Mutex<Arc<BaseConsumer<Context>>>>;

/// Returns the consumer, which has no partitions yet.
pub fn start(
    state: &Arc<State>,
    threads: &Threads,
    on_message: impl Fn(Message) + Send + 'static,
) -> Result<Current> {
    let consumer = Current::new(Mutex::new(Arc::new(client::create(state, PROPERTIES)?)));
    let current = consumer.clone();
    let detections = state.config.detections_topic();
    let reader = Reader { state: state.clone(), detections, on_message, warning: Warning::default() };
    threads.spawn("kafka-reader", move |stop| {
        while !stop.is_asked() {
            let polled = current.lock().clone();
            // The context logs errors, and librdkafka or the watcher recovers from them.
            if let Some(Ok(raw)) = polled.poll(POLL) {
                reader.read(&raw);
            }
        }
    })?;
    Ok(consumer)
}

struct Reader<F> {
    state: Arc<State>,
    detections: String,
    on_message: F,
    warning: Warning,
}

impl<F: Fn(Message)> Reader<F> {
    fn read(&self, raw: &BorrowedMessage<'_>) {
        let topic = raw.topic();
        let partition = raw.partition();
        let offset = raw.offset();
        let kind = if topic == self.detections { Kind::Detection } else { Kind::Invalidation };
        match json::decode(kind, raw.payload().unwrap_or_default()) {
            Ok((_, Some(origin))) if origin == self.state.origin => {}
            Ok((message, _)) => self.deliver(message),
            Err(fault) => {
                self.state.skipped.fetch_add(1, Relaxed);
                let text =
                    format_args!("skipped offset {offset} in partition {partition} of {topic}: {fault}");
                self.warning.raise(&self.state.env, text);
            }
        }
    }

    fn deliver(&self, message: Message) {
        self.state.received.fetch_add(1, Relaxed);
        if catch_unwind(AssertUnwindSafe(|| (self.on_message)(message))).is_err() {
            tracing::error!("the handler of a Kafka message panicked");
        }
    }
}
