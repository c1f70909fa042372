//! Keeps the consumer assigned to every partition of both topics, and creates a topic that is absent.
//!
//! "The end" is a poor place to start: it is resolved at some later moment, and whatever comes before that moment is
//! lost. So a partition found at the first check starts at a numbered offset, that of its first message stamped after
//! our start. A partition that appears later is read from its beginning.
//!
//! A consumer whose topic was wiped, or that has stopped reading, is replaced by one that starts in the same way.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use unskew_base::Backoff;

use super::State;
use super::client::{self, Context};
use super::progress::{Fault, OffsetSnapshot, Offsets, Progress};
use super::reader::{self, Current};
use super::threads::{Stop, Threads};
use super::warning::Warning;

/// A shutdown waits for the request in flight.
const REQUEST_LIMIT: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Until the topics have been found whole.
const RETRY: Backoff = Backoff::starting_at(Duration::from_millis(50)).up_to(CHECK_INTERVAL);
const BROKERS_DEFAULT: i32 = -1;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Topic {
    name: String,
    /// The partitions at the first check, which may hold messages older than our start.
    old: Option<Vec<i32>>,
    /// Each with the offset that it was to start at.
    assigned: BTreeMap<i32, i64>,
    /// Those that had a leader at the last check.
    led: Vec<i32>,
}

pub struct Watcher {
    state: Arc<State>,
    current: Current,
    consumer: Arc<BaseConsumer<Context>>,
    progress: Progress,
    /// From when on this consumer reads. In milliseconds, as Kafka stamps messages.
    started: i64,
    /// Kept only while a topic is absent.
    admin: Option<AdminClient<Context>>,
    warning: Warning,
}

impl Watcher {
    pub fn start(state: &Arc<State>, threads: &Threads, current: Current) -> unskew_base::Result<()> {
        let started = state.env.now() / 1_000;
        let consumer = current.lock().clone();
        let watcher = Self {
            state: state.clone(),
            current,
            consumer,
            progress: Progress::since(started),
            started,
            admin: None,
            warning: Warning::default(),
        };
        threads.spawn("kafka-topics", |stop| watcher.run(stop))
    }

    fn run(mut self, stop: &Stop) {
        while let Err(fault) = self.watch(stop) {
            self.state.listening.store(false, Relaxed);
            tracing::warn!("{fault}; connecting to Kafka anew");
            while let Err(error) = self.restart() {
                self.warning.raise(&self.state.env, format_args!("cannot connect to Kafka anew: {error}"));
                stop.pause(CHECK_INTERVAL);
                if stop.is_asked() {
                    return;
                }
            }
        }
    }

    /// Replaces the consumer with one that goes on from the time up to which everything has been read.
    fn restart(&mut self) -> unskew_base::Result<()> {
        self.consumer = Arc::new(client::create(&self.state, reader::PROPERTIES)?);
        let old = std::mem::replace(&mut *self.current.lock(), self.consumer.clone());
        self.started = self.progress.read_until;
        self.progress = Progress::since(self.started);
        self.admin = None;
        self.state.restarts.fetch_add(1, Relaxed);
        // Closing it blocks, so that is not done under the lock.
        drop(old);
        Ok(())
    }

    /// Ends when it is told to stop, or the consumer is of no more use.
    fn watch(&mut self, stop: &Stop) -> Result<(), Fault> {
        let names = [self.state.config.detections_topic(), self.state.config.invalidations_topic()];
        let mut topics = names.map(|name| Topic { name, ..Topic::default() });
        let mut failures = Some(0_u32);
        while !stop.is_asked() {
            let time = self.state.env.now() / 1_000;
            let mut is_whole = true;
            for topic in &mut topics {
                is_whole &= !stop.is_asked() && self.check(topic, stop)?;
            }
            if is_whole {
                self.settle();
                failures = None;
                let snapshot = self.offsets(&topics, stop);
                self.progress.observe(time, snapshot)?;
            }
            let env = &self.state.env;
            stop.pause(
                failures.map_or_else(|| env.jitter(CHECK_INTERVAL), |count| RETRY.pause_after(env, count)),
            );
            failures = failures.map(|count| count.saturating_add(1));
        }
        Ok(())
    }

    fn settle(&mut self) {
        if !self.state.listening.swap(true, Relaxed) {
            tracing::info!(topic_prefix = self.state.config.topic_prefix, "listening to Kafka");
        }
        self.admin = None;
    }

    /// Whether the topic exists, with all its partitions assigned.
    fn check(&mut self, topic: &mut Topic, stop: &Stop) -> Result<bool, Fault> {
        self.follow(topic, stop).or_else(|error| {
            if let Some(fault) = error.downcast_ref::<Fault>() {
                return Err(*fault);
            }
            self.warning.raise(&self.state.env, format_args!("cannot follow topic {}: {error}", topic.name));
            Ok(false)
        })
    }

    fn follow(&mut self, topic: &mut Topic, stop: &Stop) -> Outcome<bool> {
        let leaders = self.leaders(&topic.name)?;
        if topic.assigned.keys().any(|partition| !leaders.contains_key(partition)) {
            return Err(Fault::Wiped.into());
        }
        topic.led =
            leaders.iter().filter(|(_, leader)| **leader >= 0).map(|(partition, _)| *partition).collect();
        let old = topic.old.get_or_insert_with(|| leaders.keys().copied().collect());
        if leaders.is_empty() {
            return self.create(&topic.name).map(|()| false);
        }
        // One partition without a leader must not keep the others from being read.
        let mut outcome = Ok(true);
        for partition in leaders.into_keys() {
            if topic.assigned.contains_key(&partition) || stop.is_asked() {
                continue;
            }
            match self.assign(&topic.name, partition, old.contains(&partition)) {
                Ok(start) => _ = topic.assigned.insert(partition, start),
                Err(error) => outcome = Err(error.into()),
            }
        }
        outcome
    }

    /// Each partition's leader, which is negative where there is none. Empty if the topic is absent.
    fn leaders(&self, name: &str) -> Outcome<BTreeMap<i32, i32>> {
        let metadata = self.consumer.fetch_metadata(Some(name), REQUEST_LIMIT)?;
        let topic = metadata.topics().first().ok_or("the broker's answer leaves it out")?;
        match topic.error().map(RDKafkaErrorCode::from) {
            None => {
                Ok(topic.partitions().iter().map(|partition| (partition.id(), partition.leader())).collect())
            }
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(BTreeMap::new()),
            Some(code) => Err(code.into()),
        }
    }

    /// The consumer's positions are taken first, so that none is past its end unless the log has shrunk.
    fn offsets(&self, topics: &[Topic], stop: &Stop) -> OffsetSnapshot {
        let positions = self.consumer.position().unwrap_or_default();
        let of = |topic: &Topic, partition: i32| {
            let (first, end) = self.consumer.fetch_watermarks(&topic.name, partition, REQUEST_LIMIT).ok()?;
            let next = match positions.find_partition(&topic.name, partition).map(|found| found.offset()) {
                Some(Offset::Offset(next)) => next,
                _ => *topic.assigned.get(&partition)?,
            };
            Some(Offsets { next: next.max(first), end })
        };
        let partitions =
            topics.iter().flat_map(|topic| topic.led.iter().map(move |partition| (topic, *partition)));
        partitions
            .take_while(|_| !stop.is_asked())
            .map(|(topic, partition)| ((topic.name.clone(), partition), of(topic, partition)))
            .collect()
    }

    /// Returns the offset that it starts at, or 0 for the beginning.
    fn assign(&self, name: &str, partition: i32, is_old: bool) -> KafkaResult<i64> {
        let start = is_old.then(|| self.offset_at_start(name, partition)).transpose()?;
        let offset = start.map_or(Offset::Beginning, Offset::Offset);
        self.consumer.incremental_assign(&position(name, partition, offset)?)?;
        Ok(start.unwrap_or_default())
    }

    /// The end is asked for first, so that a message which arrives between the two requests is not passed over.
    fn offset_at_start(&self, name: &str, partition: i32) -> KafkaResult<i64> {
        let (_, end) = self.consumer.fetch_watermarks(name, partition, REQUEST_LIMIT)?;
        let time = position(name, partition, Offset::Offset(self.started))?;
        let found = self.consumer.offsets_for_times(time, REQUEST_LIMIT)?;
        Ok(match found.find_partition(name, partition).map(|found| found.offset()) {
            Some(Offset::Offset(first)) => first.min(end),
            _ => end,
        })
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
