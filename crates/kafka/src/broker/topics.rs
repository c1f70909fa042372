//! Keeps the consumer assigned to every partition of both topics, and creates a topic that is absent.
//!
//! "The end" is a poor place to start: it is resolved at some later moment, and whatever comes before that moment is
//! lost. So a partition found at the first look starts at a numbered offset, that of its first message stamped after
//! our start. A partition that appears later is read from its beginning.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::State;
use super::client::{self, Context};
use super::threads::{Stop, Threads};
use super::warning::Warning;

/// A shutdown waits for the request in flight.
const REQUEST_LIMIT: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const BROKERS_DEFAULT: i32 = -1;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Topic {
    name: String,
    /// The partitions at the first look, which may hold messages older than our start.
    old: Option<Vec<i32>>,
    assigned: HashSet<i32>,
}

pub struct Watcher {
    state: Arc<State>,
    consumer: Arc<BaseConsumer<Context>>,
    /// In milliseconds, as Kafka stamps messages.
    started: i64,
    /// Kept only while a topic is absent.
    admin: Option<AdminClient<Context>>,
    warning: Warning,
}

impl Watcher {
    pub fn start(
        state: &Arc<State>,
        threads: &Threads,
        consumer: Arc<BaseConsumer<Context>>,
    ) -> unskew_base::Result<()> {
        let started = state.env.now() / 1_000;
        let watcher =
            Self { state: state.clone(), consumer, started, admin: None, warning: Warning::default() };
        threads.spawn("kafka-topics", |stop| watcher.run(stop))
    }

    fn run(mut self, stop: &Stop) {
        let names = [self.state.config.detections_topic(), self.state.config.invalidations_topic()];
        let mut topics = names.map(|name| Topic { name, ..Topic::default() });
        let mut pause = FIRST_RETRY;
        while !stop.is_asked() {
            if topics.each_mut().map(|topic| !stop.is_asked() && self.look(topic, stop)) == [true; 2] {
                self.settle();
                pause = BETWEEN_LOOKS;
            }
            stop.pause(self.state.env.jitter(pause));
            pause = BETWEEN_LOOKS.min(pause * 2);
        }
    }

    fn settle(&mut self) {
        if !self.state.listening.swap(true, Relaxed) {
            tracing::info!(topic_prefix = self.state.config.topic_prefix, "listening to Kafka");
        }
        self.admin = None;
    }

    /// Whether the topic exists, with all its partitions assigned.
    fn look(&mut self, topic: &mut Topic, stop: &Stop) -> bool {
        self.follow(topic, stop).unwrap_or_else(|error| {
            self.warning.raise(&self.state.env, format_args!("cannot follow topic {}: {error}", topic.name));
            false
        })
    }

    fn follow(&mut self, topic: &mut Topic, stop: &Stop) -> Outcome<bool> {
        let partitions = self.partitions(&topic.name)?;
        let old = topic.old.get_or_insert_with(|| partitions.clone());
        if partitions.is_empty() {
            return self.create(&topic.name).map(|()| false);
        }
        // One partition without a leader must not keep the others from being read.
        let mut outcome = Ok(true);
        for partition in partitions {
            if topic.assigned.contains(&partition) || stop.is_asked() {
                continue;
            }
            match self.assign(&topic.name, partition, old.contains(&partition)) {
                Ok(()) => _ = topic.assigned.insert(partition),
                Err(error) => outcome = Err(error.into()),
            }
        }
        outcome
    }

    /// Empty if the topic is absent.
    fn partitions(&self, name: &str) -> Outcome<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(name), REQUEST_LIMIT)?;
        let topic = metadata.topics().first().ok_or("the broker's answer leaves it out")?;
        match topic.error().map(RDKafkaErrorCode::from) {
            None => Ok(topic.partitions().iter().map(|partition| partition.id()).collect()),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(Vec::new()),
            Some(code) => Err(code.into()),
        }
    }

    fn assign(&self, name: &str, partition: i32, is_old: bool) -> KafkaResult<()> {
        let offset = if is_old { self.offset_at_start(name, partition)? } else { Offset::Beginning };
        self.consumer.incremental_assign(&position(name, partition, offset)?)
    }

    /// The end is asked for first, so that a message which arrives between the two requests is not passed over.
    fn offset_at_start(&self, name: &str, partition: i32) -> KafkaResult<Offset> {
        let (_, end) = self.consumer.fetch_watermarks(name, partition, REQUEST_LIMIT)?;
        let time = position(name, partition, Offset::Offset(self.started))?;
        let found = self.consumer.offsets_for_times(time, REQUEST_LIMIT)?;
        Ok(Offset::Offset(match found.find_partition(name, partition).map(|found| found.offset()) {
            Some(Offset::Offset(first)) => first.min(end),
            _ => end,
        }))
    }

    fn create(&mut self, name: &str) -> Outcome<()> {
        let admin = match &self.admin {
            Some(admin) => admin,
            None => self.admin.insert(client::create(&self.state, &[])?),
        };
        let topic = NewTopic::new(name, BROKERS_DEFAULT, TopicReplication::Fixed(BROKERS_DEFAULT));
        let options = AdminOptions::new().request_timeout(Some(REQUEST_LIMIT));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        match runtime.block_on(admin.create_topics([&topic], &options))?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                Err(format!("it is absent, and creating it failed: {code}").into())
            }
            _ => Ok(()),
        }
    }
}

fn position(name: &str, partition: i32, offset: Offset) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(name, partition, offset).map(|()| list)
}
