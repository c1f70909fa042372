//! `unskew plan`, `unskew sizing`, and the Sizing service.

use serde_json::{Value, json};

use crate::support::{Output, Site, eventually, unskew};

const FIGURES: &str = "--series 1e3,1e4,1e5 --events-per-day 1e8 --event-bytes 100,200,1KiB";

fn plan(flags: &str) -> Output {
    Output::of(unskew().arg("plan").args(flags.split_whitespace()))
}

fn workload() -> Value {
    json!({
        "series": {"low": 1e3, "likely": 1e4, "high": 1e5},
        "eventsPerDay": {"likely": 1e8},
        "eventBytes": {"low": 100, "likely": 200, "high": 1024},
        "retention": {"likely": "7776000s"},
    })
}

#[tokio::test]
async fn flags_a_file_the_api_and_create_agree_on_a_plan() {
    let planned = plan(&format!("{FIGURES} --retention 90d --json")).json();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, workload().to_string()).unwrap();
    assert_eq!(Output::of(unskew().args(["plan", "--json", "--workload"]).arg(file.path())).json(), planned);
    let text = plan(FIGURES).text();
    for part in
        ["--bucket", "p99 partition", "queries per read", "need a split", "disk", "nodes", "3 replicas"]
    {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }

    let site = Site::new().await;
    let server = site.serve().await;
    assert_eq!(server.call("Sizing/Plan", json!({"workload": workload()})), planned);
    let by_api = server.call("Namespaces/Create", json!({"name": "planned", "workload": workload()}));
    let name = server.create(&format!("{FIGURES} --expected-retention 90d"));
    let by_flags = server.run(&format!("namespace get {name} --json")).json();
    assert_eq!(by_api["events"], by_flags["events"]);
    assert!(["slice", "bucket", "lanes"].iter().all(|setting| by_api["events"][setting] == planned[setting]));
    assert_eq!(by_api["events"]["retention"], "0s");
}

#[test]
fn a_bad_workload_is_refused_by_name() {
    plan("").fails(1, "--series");
    plan("--series 5").fails(1, "workload.eventsPerDay: is missing");
    for (flag, problem) in [
        ("--skew 2,1,0.5", "workload.skew: low, 2, is above high, 0.5"),
        ("--read-window 2h,1h,1m", "workload.readWindow: low, 7200s, is above high, 60s"),
        ("--reads-per-second NaN", "workload.readsPerSecond: NaN is outside the limits"),
        ("--writes-per-second -1", "workload.writesPerSecond: -1 is outside the limits"),
        ("--slice 1h --bucket 2h", "longer than the slice"),
        ("--workload absent.json", "cannot read absent.json"),
    ] {
        plan(&format!("{FIGURES} {flag}")).fails(1, problem);
    }
}

#[tokio::test]
async fn history_is_sampled_and_tuned_unasked() {
    let site = Site::new().await;
    let server = site.serve().await;
    let name = server.create("--slice 1d --bucket 60s");
    let event = |minute| {
        let time = format!("2020-01-01T{:02}:{:02}:00Z", minute / 60, minute % 60);
        json!({"series": "a\u{1b}b", "time": time, "id": "i"})
    };
    server.write(&name, (0..120).map(event).collect());
    let report = eventually("a decision", async || {
        Some(server.call("Sizing/Get", json!({"namespace": name})))
            .filter(|report| report["decisions"][0].is_object())
    });
    let report = report.await;
    assert_eq!(report["slices"][0]["histogram"]["sampledPartitions"], 120);
    assert_eq!(
        (&report["decisions"][0]["bucket"], &report["decisions"][0]["applied"]),
        (&json!("86400s"), &json!(true))
    );
    assert_eq!(server.run(&format!("namespace get {name} --json")).json()["events"]["bucket"], "86400s");

    let sizing = |flags: &str| server.run(format!("sizing {name} {flags}").trim_end());
    sizing("").prints("a\\u{1b}b (11 B)");
    sizing("--sample --time 2020-01-01T12:00:00Z").prints("applied");
    sizing("--sample --time 2021-01-01T12:00:00Z").fails(1, "no slice at that time");
    sizing("--limit 501").fails(1, "past the limit of 500");
}
