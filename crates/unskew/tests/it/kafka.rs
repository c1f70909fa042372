//! A server with Kafka: what it publishes, what other systems' messages do, and what a missing broker does not.

use std::time::Duration;

use serde_json::{Value, json};
use unskew_kafka::{Config, RawConsumer, RawProducer};
use unskew_store::testing::unique;

use crate::support::{Server, Site, eventually};

fn put_and_get(server: &Server, value: &str) {
    server.call("Records/Put", json!({"namespace": "r", "group": "g", "key": "k", "value": value}));
    assert_eq!(
        server.call("Records/Get", json!({"namespace": "r", "group": "g", "key": "k"}))["value"],
        value
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn detections_and_invalidations_travel_both_ways() {
    let brokers = std::env::var("UNSKEW_TEST_KAFKA")
        .expect("set UNSKEW_TEST_KAFKA, or run `cargo xtask test-cassandra`");
    let site = Site::new().await;
    let config = Config { topic_prefix: unique("test"), ..Config::new(&brokers) };
    let server =
        Server::start(&site.location, &["--kafka", &brokers, "--kafka-topic-prefix", &config.topic_prefix])
            .await;
    let stats = || server.call("Cluster/Stats", json!({}));
    eventually("the consumer", async || (stats()["kafka"]["listening"] == true).then_some(())).await;
    let [detections, invalidations] = [config.detections_topic(), config.invalidations_topic()]
        .map(|topic| RawConsumer::new(&config, &topic).unwrap());
    let next = |topic: &RawConsumer| {
        serde_json::from_slice::<Value>(&topic.receive(Duration::from_secs(120)).unwrap().unwrap()).unwrap()
    };
    let foreign = RawProducer::new(&config).unwrap();

    server.run("namespace create r --kind records").text();
    put_and_get(&server, "YQ==");
    let published = next(&invalidations);
    assert_eq!([&published["namespace"], &published["group"], &published["key"]], ["r", "g", "k"]);
    assert_eq!(stats()["cacheEntries"], "1");
    foreign
        .publish(&config.invalidations_topic(), br#"{"namespace": "r", "group": "g", "key": "k"}"#)
        .unwrap();
    eventually("the invalidation", async || stats().get("cacheEntries").is_none().then_some(())).await;

    let events: Vec<_> = (0..200).map(|id| json!({"series": "s", "time": "2024-01-01T00:00:00Z", "id": id.to_string(), "items": {"text": "x".repeat(400)}})).collect();
    let told = server.create("");
    let found = server.create("--split-threshold 64KiB");
    [&told, &found].iter().for_each(|namespace| server.write(namespace, json!(events)));
    let detection = json!({"namespace": told, "series": "s", "time": "2024-01-01T00:00:00Z"});
    foreign.publish(&config.detections_topic(), detection.to_string().as_bytes()).unwrap();
    server.published(&told).await;
    server.call("Events/Read", json!({"namespace": found, "series": "s"}));
    assert_eq!(
        [next(&detections)["namespace"].clone(), next(&detections)["namespace"].clone()],
        [told, found]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn records_keep_their_promises_with_the_broker_down() {
    let site = Site::new().await;
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let server = Server::start(&site.location, &["--kafka", &deaf.local_addr().unwrap().to_string()]).await;
    server.run("namespace create r --kind records").text();
    ["YQ==", "Yg==", "Yw=="].iter().for_each(|value| put_and_get(&server, value));
    assert!(server.end_with(rustix::process::Signal::TERM).await.success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_broker_that_wants_tls_and_a_password_gets_them() {
    let flags = std::env::var("UNSKEW_TEST_LOCKED_KAFKA").expect("run `cargo xtask test-cassandra`");
    let site = Site::new().await;
    let prefix = format!("--kafka-topic-prefix={}", unique("test"));
    let flags: Vec<_> = flags.lines().chain([&*prefix]).collect();
    let server = Server::start(&site.location, &flags).await;
    let stats = || server.call("Cluster/Stats", json!({}))["kafka"].clone();
    eventually("the consumer", async || (stats()["listening"] == true).then_some(())).await;
    server.run("namespace create r --kind records").text();
    put_and_get(&server, "YQ==");
    eventually("a delivery", async || stats().get("published").cloned()).await;
    drop(server);

    let mut wrong = Server::command_at("127.0.0.1:0", &site.location);
    wrong
        .args(flags.iter().filter(|flag| !flag.contains("password")))
        .env("UNSKEW_KAFKA_PASSWORD", "wrong-secret");
    let server = Server::launch(wrong, |client| client).await;
    eventually("the refusal", async || server.log().contains("uthentication").then_some(())).await;
    assert!(!server.log().contains("wrong-secret"));
}
