//! The bus without a broker and, in the ignored tests, on the one that `UNSKEW_TEST_KAFKA` names.

#![cfg(feature = "broker")]
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use unskew_base::Env;
use unskew_kafka::{Bus, Config, Counts, Detection, Invalidation, Message, RawConsumer, RawProducer};

/// Only turns a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(60);

fn fresh_topics() -> Config {
    let brokers = std::env::var("UNSKEW_TEST_KAFKA").expect("UNSKEW_TEST_KAFKA names a broker as host:port");
    Config { topic_prefix: format!("test-{:x}", Env::system().random()), ..Config::new(brokers) }
}

fn until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < TIMEOUT, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}

struct TestBus {
    bus: Bus,
    inbox: Receiver<Message>,
}

impl TestBus {
    fn start(config: &Config) -> Self {
        let (sender, inbox) = channel();
        Self { bus: Bus::start(config.clone(), Env::system(), move |m| _ = sender.send(m)).unwrap(), inbox }
    }

    fn listening(config: &Config) -> Self {
        let node = Self::start(config);
        until(|| node.bus.is_listening());
        node
    }

    fn next(&self) -> Message {
        self.inbox.recv_timeout(TIMEOUT).unwrap()
    }
}

fn stale(key: &str) -> Message {
    Message::Invalidation(Invalidation { namespace: "n".into(), group: String::new(), key: key.into() })
}

fn stale_json(key: &str) -> Vec<u8> {
    json!({"namespace": "n", "key": key}).to_string().into_bytes()
}

#[tokio::test]
async fn with_no_broker_answering_everything_returns_and_drops_are_counted() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let TestBus { bus, .. } = TestBus::start(&Config::new(silent.local_addr().unwrap().to_string()));
    (0..10_050).for_each(|_| bus.publish(&stale("k")));
    assert!(bus.counts().dropped >= 50 && !bus.is_listening());
    bus.shutdown().await;
    until(|| bus.counts().dropped == 10_050);
    bus.publish(&stale("late"));
    until(|| bus.counts() == Counts { dropped: 10_051, ..Counts::default() });
}

#[test]
fn a_wrong_option_is_named_and_its_value_is_not() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for key in ["no.such.option", "security.protocol", "linger.ms"] {
        let config = Config {
            properties: vec![(key.into(), "hunter2".into())],
            ..Config::new(silent.local_addr().unwrap().to_string())
        };
        let error = Bus::start(config, Env::system(), |_| ()).unwrap_err().message;
        assert!(error.contains(key) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn every_node_gets_every_message_but_its_own() {
    let config = fresh_topics();
    let [a, b, c] = [(); 3].map(|()| TestBus::start(&config));
    let wide =
        Message::Detection(Detection { namespace: "n".into(), series: "s".into(), time: 7, reason: None });
    for message in [wide, stale("from a")] {
        a.bus.publish(&message);
        assert_eq!([b.next(), c.next()], [message.clone(), message]);
    }
    b.bus.publish(&stale("from b"));
    assert_eq!(a.next(), stale("from b"));
    a.bus.shutdown().await;
    assert_eq!(a.bus.counts(), Counts { published: 2, received: 1, ..Counts::default() });
}

#[test]
#[ignore = "needs Kafka"]
fn a_node_reads_from_its_start_on() {
    let config = fresh_topics();
    let _creator = TestBus::listening(&config);
    let topic = config.invalidations_topic();
    let foreign = RawProducer::new(&config).unwrap();
    foreign.publish(&topic, &stale_json("before")).unwrap();
    let stamped = Env::system().now();
    until(|| Env::system().now() > stamped + 1_000);
    let node = TestBus::start(&config);
    foreign.publish(&topic, &stale_json("after")).unwrap();
    assert_eq!(node.next(), stale("after"));
}

#[test]
#[ignore = "needs Kafka"]
fn another_system_reads_our_json() {
    let config = fresh_topics();
    let node = TestBus::listening(&config);
    node.bus.publish(&stale("k"));
    let foreign = RawConsumer::new(&config, &config.invalidations_topic()).unwrap();
    let seen: Value = serde_json::from_slice(&foreign.receive(TIMEOUT).unwrap().unwrap()).unwrap();
    assert_eq!(
        seen,
        json!({"version": 1, "origin": seen["origin"], "namespace": "n", "group": "", "key": "k"})
    );
}

#[test]
#[ignore = "needs Kafka"]
fn bad_messages_are_skipped_and_reading_goes_on() {
    let config = fresh_topics();
    let node = TestBus::listening(&config);
    let foreign = RawProducer::new(&config).unwrap();
    let oversized = stale_json(&"k".repeat(100_000));
    let good = stale_json("good");
    for payload in [&b""[..], b"\xff\n", br#"{"version":2,"namespace":"n","key":"k"}"#, &oversized, &good] {
        foreign.publish(&config.invalidations_topic(), payload).unwrap();
    }
    assert_eq!(node.next(), stale("good"));
    assert_eq!(node.bus.counts(), Counts { received: 1, skipped: 4, ..Counts::default() });
}

#[test]
#[ignore = "needs Kafka"]
fn every_compression_is_read() {
    let config = fresh_topics();
    let node = TestBus::listening(&config);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // A batch that would not shrink is sent plain.
        let key = codec.repeat(500);
        let properties = vec![("compression.type".into(), codec.into())];
        let foreign = RawProducer::new(&Config { properties, ..config.clone() }).unwrap();
        foreign.publish(&config.invalidations_topic(), &stale_json(&key)).unwrap();
        assert_eq!(node.next(), stale(&key));
    }
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn a_partition_added_later_is_read_from_its_beginning() {
    let config = fresh_topics();
    let node = TestBus::listening(&config);
    let topic = config.invalidations_topic();
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", &config.brokers);
    let admin: AdminClient<_> = settings.create().unwrap();
    let grown = admin.create_partitions([&NewPartitions::new(&topic, 2)], &AdminOptions::new()).await;
    assert_eq!(grown.unwrap(), [Ok(topic.clone())]);
    let producer: BaseProducer = settings.create().unwrap();
    until(|| {
        producer.client().fetch_metadata(Some(&topic), TIMEOUT).unwrap().topics()[0].partitions().len() == 2
    });
    producer.send(BaseRecord::<(), _>::to(&topic).partition(1).payload(&stale_json("new"))).unwrap();
    assert_eq!(node.next(), stale("new"));
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn nodes_go_on_after_their_topics_are_wiped() {
    let config = fresh_topics();
    let [a, b] = [(); 2].map(|()| TestBus::listening(&config));
    for _ in 0..3 {
        a.bus.publish(&stale("before"));
        assert_eq!(b.next(), stale("before"));
    }
    let admin: AdminClient<_> =
        ClientConfig::new().set("bootstrap.servers", &config.brokers).create().unwrap();
    let topics = [&*config.detections_topic(), &*config.invalidations_topic()];
    let deleted = admin.delete_topics(&topics, &AdminOptions::new()).await.unwrap();
    assert!(deleted.iter().all(Result::is_ok), "{deleted:?}");
    until(|| a.bus.counts().restarts > 0 && a.bus.is_listening());
    // A message may be lost while the producer is being replaced.
    until(|| {
        a.bus.publish(&stale("after"));
        b.inbox.recv_timeout(Duration::from_secs(1)) == Ok(stale("after"))
    });
}
