//! Lets a test or a benchmark play another system: raw bytes in and out of a topic. Every call blocks.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use unskew_base::{Error, ErrorKind, Result};

use super::{client, reader};
use crate::Config;

const LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(1);

pub struct RawProducer(Mutex<BaseProducer<Receipt>>);

impl RawProducer {
    pub fn new(config: &Config) -> Result<Self> {
        let settings = client::settings(config, &[("linger.ms", "0"), ("message.timeout.ms", "30000")]);
        let producer = settings.create_with_context(Receipt::default());
        Ok(Self(Mutex::new(producer.map_err(|error| client::refusal(config, error))?)))
    }

    /// Returns when a broker has acknowledged the message, and fails after 30 seconds.
    pub fn publish(&self, topic: &str, payload: &[u8]) -> Result<()> {
        let producer = self.0.lock();
        producer.send(BaseRecord::<(), _>::to(topic).payload(payload)).map_err(|(error, _)| failed(error))?;
        loop {
            producer.poll(POLL);
            if let Some(outcome) = producer.context().0.lock().take() {
                return outcome;
            }
        }
    }
}

/// The fate of the one message in flight.
#[derive(Default)]
struct Receipt(Mutex<Option<Result<()>>>);

impl ClientContext for Receipt {}

impl ProducerContext for Receipt {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        *self.0.lock() =
            Some(result.as_ref().map(drop).map_err(|(error, _)| failed(error.clone()).uncertain()));
    }
}

pub struct RawConsumer(BaseConsumer);

impl RawConsumer {
    /// Reads a topic that exists, from its beginning.
    pub fn new(config: &Config, topic: &str) -> Result<Self> {
        let consumer = client::settings(config, reader::PROPERTIES).create();
        let consumer: BaseConsumer = consumer.map_err(|error| client::refusal(config, error))?;
        let metadata = consumer.fetch_metadata(Some(topic), LIMIT).map_err(failed)?;
        let mut list = TopicPartitionList::new();
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            list.add_partition_offset(topic, partition.id(), Offset::Beginning).map_err(failed)?;
        }
        if list.count() == 0 {
            return Err(failed(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition)));
        }
        consumer.assign(&list).map_err(failed)?;
        Ok(Self(consumer))
    }

    /// The next message's bytes, or `None` if none comes within `wait`.
    pub fn receive(&self, wait: Duration) -> Result<Option<Vec<u8>>> {
        let message = self.0.poll(wait).transpose().map_err(failed)?;
        Ok(message.map(|message| message.payload().unwrap_or_default().to_vec()))
    }
}

fn failed(error: KafkaError) -> Error {
    Error::new(ErrorKind::Unavailable, format!("Kafka: {error}"))
}
