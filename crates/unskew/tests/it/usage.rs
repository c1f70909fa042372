//! What an operator sees of disk use, and of hot writes.

use serde_json::{Value, json};
use unskew_store::Location;

use crate::support::{Site, eventually};

#[tokio::test]
async fn each_namespace_has_its_rows_its_blocks_and_what_expires_next() {
    let site = Site::new().await;
    let server = site.serve().await;
    let events = server.create("--retention 20000d --slice 10d --tuner-mode off");
    let [sets, feed] = ["sets", "feeds"].map(|kind| server.create(&format!("--kind {kind}")));
    let mut rng = fastrand::Rng::with_seed(1);
    for time in ["2001-01-01T00:00:00Z", "2024-01-01T00:00:00Z"] {
        let mut event = |id: u32| {
            let text: String = (0..1_000).map(|_| rng.alphanumeric()).collect();
            json!({"series": "s", "time": time, "id": id.to_string(), "items": {"text": text}})
        };
        server.write(&events, (0..100).map(&mut event).collect());
    }
    server.call("Splits/Start", json!({"namespace": events, "series": "s", "time": "2001-01-01T00:00:00Z"}));
    server.published(&events).await;

    let is_embedded = matches!(site.location, Location::Embedded(_));
    let report = server.run("usage --json").json();
    let of =
        |name: &str| report["namespaces"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    let tables = |name| of(name)["tables"].as_array().unwrap().len();
    assert_eq!(report["namespaces"].as_array().unwrap().len(), 3);
    assert_eq!([&events, &sets, &feed].map(|name| tables(name) >= 3), [true; 3], "{report}");
    assert!(tables(&feed) > tables(&sets) + 2);
    assert!(of(&events)["nextFreeTime"].as_str().unwrap().starts_with("2055-10-"), "{report}");
    // Cassandra counts only what it has flushed.
    if is_embedded {
        let kilobytes = |field| of(&events)[field].as_str().unwrap().parse::<u64>().unwrap() / 10_000 * 10;
        assert_eq!(["rowBytes", "blockBytes", "nextFreedBytes"].map(kilobytes), [200, 70, 170], "{report}");
    } else {
        assert!(report["method"].as_str().unwrap().starts_with("the database's files"), "{report}");
    }
    server.run(&format!("usage {events}")).prints("directory_test");
    server.run("usage").prints("The whole store takes ~");
    server.run("usage absent").fails(1, "absent");
    let line = format!(r#"unskew_namespace_disk_bytes{{namespace="{events}",part="blocks"}}"#);
    assert!(server.get("/metrics").contains(&line));
}

#[tokio::test]
async fn keys_that_are_only_written_are_among_the_hottest() {
    let site = Site::new().await;
    let server = site.serve().await;
    let [events, records, sets] =
        ["events", "records", "sets"].map(|kind| server.create(&format!("--kind {kind}")));
    let event = |id: u32| json!({"series": "written", "time": "2024-01-01T00:00:00Z", "id": id.to_string()});
    let hottest = |by: &str| {
        let keys = server.run(&format!("cluster hot-keys --json{by}")).json()["keys"].take();
        Vec::from_iter(
            keys.as_array()
                .unwrap()
                .iter()
                .map(|hot| (hot["key"].clone(), hot.get("writesPerSecond").is_some())),
        )
    };
    let expected = ["written", "record", "set", "read"].map(|key| (Value::from(key), key != "read"));
    eventually("all four keys", async || {
        server.write(&events, (0..578).map(event).collect());
        server.call("Records/Put", json!({"namespace": records, "key": "record"}));
        server.call("Sets/Add", json!({"namespace": sets, "key": "set", "members": ["m"]}));
        server.call("Events/Read", json!({"namespace": events, "series": "read"}));
        let found = hottest("");
        (found[0] == expected[0] && expected.iter().all(|key| found.contains(key))).then_some(())
    })
    .await;
    assert_eq!([" --by writes", " --by reads"].map(|by| hottest(by)[0].1), [true, false]);
    server.run("top").prints("WRITES/S");
}
