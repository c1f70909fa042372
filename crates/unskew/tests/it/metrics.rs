//! What a server tells of itself: its metrics and its log.

use std::collections::HashMap;
use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::{Server, Site, eventually};

fn scrape(server: &Server) -> HashMap<String, f64> {
    let text = server.get("/metrics");
    assert!(text.ends_with("\n# EOF\n") && !text.contains("private"), "{text}");
    let samples =
        text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(name, value)| (name.trim_start_matches("unskew_").replace('"', ""), value.parse().unwrap()))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_metrics_count_what_happened_and_the_log_names_a_slow_series() {
    let site = Site::new().await;
    let flags = ["--resp-listen=127.0.0.1:0", "--split-duty=1", "--log-format=json", "--slow-read=1us"];
    let mut server = Server::start(&site.location, &flags).await;
    let namespace = server.create("--split-threshold 64KiB");
    let series = "private\n\"series\"";
    let event = |id: u32| json!({"series": series, "time": "2024-01-01T00:00:00Z", "id": id.to_string(), "items": {"text": "x".repeat(400)}});
    server.write(&namespace, (0..200).map(event).collect());
    let read = json!({"namespace": namespace, "series": series});
    server.call("Events/Read", read.clone());
    let published = server.published(&namespace).await.published.unwrap();
    eventually("a read of blocks", async || {
        server.call("Events/Read", read.clone())["stats"].get("blocks").cloned()
    })
    .await;
    assert_eq!(server.post("Events/Scan", &read.to_string()).0, 200);
    assert_eq!(server.post("Events/Get", r#"{"namespace": "private", "series": "s"}"#).0, 404);
    assert_eq!(server.post("Events/private", "{}").0, 404);
    let address = server.stdout.next().unwrap().unwrap().replace("and on redis://", "");
    let mut redis = std::net::TcpStream::connect(address).unwrap();
    redis.write_all(b"set private v\r\nsadd private m\r\nquit\r\n").unwrap();
    redis.read_to_end(&mut Vec::new()).unwrap();

    let metrics = scrape(&server);
    for (name, expected) in [
        ("request_duration_seconds_count{protocol=json,method=Events/Write}", 1),
        ("request_duration_seconds_count{protocol=json,method=Events/Scan}", 1),
        ("request_duration_seconds_count{protocol=grpc,method=Namespaces/Create}", 1),
        ("request_duration_seconds_count{protocol=redis,method=set}", 1),
        ("request_errors_total{protocol=json,method=Events/Get,code=not_found}", 1),
        ("request_errors_total{protocol=json,method=other,code=unimplemented}", 1),
        ("request_errors_total{protocol=redis,method=sadd,code=failed_precondition}", 1),
        ("shadow_differences_total", 0),
        ("ready", 1),
    ] {
        assert_eq!(metrics.get(name), Some(&expected.into()), "{name}");
    }
    for name in [
        "store_query_duration_seconds_count{operation=write}",
        "coalescable_reads_total",
        "cache_hits_total{cache=blocks}",
        "bloom_filter_bytes",
        "slow_reads_total",
    ] {
        assert!(metrics[name] > 0.0, "{name}");
    }
    let census = eventually("the census", async || {
        Some(scrape(&server)).filter(|now| now.get("splits{state=published}") == Some(&1.0))
    })
    .await;
    let totals = [
        "split_bytes{when=before}",
        "split_bytes{when=after}",
        "splits{state=failed}",
        "fan_out_lag_seconds",
    ];
    assert_eq!(totals.map(|name| census[name] as u64), [published.bytes_before, published.bytes_after, 0, 0]);

    let rules =
        std::fs::read_to_string(crate::manual::checkout().join("examples/prometheus/alerts.yml")).unwrap();
    let text = server.get("/metrics");
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    // That of the gate is absent until a request has been refused.
    for name in words.filter(|word| word.starts_with("unskew_") && *word != "unskew_gate_refused_total") {
        assert!(text.contains(&format!("\n{name}")), "an alert asks for {name}");
    }

    let log: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let slow = log.iter().find(|line| line["message"] == "slow read").unwrap();
    assert_eq!([&slow["namespace"], &slow["series"], &slow["method"]], [&namespace, series, "Events/Read"]);
    assert_eq!(slow["rows"], 200);
}
