//! `unskew serve`, `namespace`, `splits`, `verify` and `demo`.

use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use serde_json::json;
use unskew_base::Env;
use unskew_client::v1::SplitState;
use unskew_events::{Batch, Events};
use unskew_store::testing::{Intercepted, Verdict};
use unskew_store::{Partition, Position, Stamp};

use crate::support::{Model, Output, Site, eventually, unskew};

#[tokio::test]
async fn a_signal_stops_the_server_after_its_queued_writes() {
    let site = Site::new().await;
    let mut server = site.serve().await;
    let namespace = server.create("");
    for (index, signal) in [Signal::TERM, Signal::INT].into_iter().enumerate() {
        let event = json!({"series": "s", "time": "2020-01-01T00:00:00Z", "id": index.to_string()});
        server.call("Events/Write", json!({"namespace": namespace, "events": [event], "queued": true}));
        assert!(server.end_with(signal).await.success());
        server = site.serve().await;
        assert_eq!(server.run(&format!("read {namespace} s --format jsonl")).json_lines().len(), index + 1);
    }
}

#[tokio::test]
async fn a_taken_port_and_an_absent_server_are_named() {
    let site = Site::new().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    let serve =
        Output::of(unskew().args(["serve", "--listen", &taken, "--store", &site.location.to_string()]));
    assert!(serve.status == Some(1) && serve.stderr.contains(&taken), "{serve:?}");

    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = deaf.local_addr().unwrap().to_string();
    Output::of(unskew().args(["read", "n", "s", "--server", &address])).fails(1, &address);
    Output::of(unskew().args(["verify", "n", "--server", &address])).fails(2, &address);
}

#[tokio::test]
async fn every_setting_of_a_namespace_has_a_flag() {
    let site = Site::new().await;
    let server = site.serve().await;
    let name = server.create(
        "--slice 2d --bucket 12h --lanes 3 --retention 30d --max-event-age 7d --max-future-skew 5m \
         --target-partition-bytes 4MiB --time-budget 250ms --split-mode shadow --split-threshold 1KiB \
         --split-strategy lanes --split-max-lanes 8 --split-live-lag 3s --split-shadow-sample 0.5 --split-purge-delay 1m \
         --tuner-mode propose",
    );
    let mut expected = json!({
        "slice": "172800s", "bucket": "43200s", "lanes": 3, "retention": "2592000s", "maxEventAge": "604800s",
        "maxFutureSkew": "300s", "targetPartitionBytes": "4194304", "timeBudget": "0.250s",
        "tuner": {"mode": "TUNER_MODE_PROPOSE"},
        "split": {
            "mode": "SPLIT_MODE_SHADOW", "thresholdBytes": "1024", "strategy": "SPLIT_STRATEGY_LANES", "maxLanes": 8,
            "liveLag": "3s", "shadowSample": 0.5, "purgeDelay": "60s",
        },
    });
    let run = |action: &str, rest: &str| server.run(format!("namespace {action} {name} {rest}").trim_end());
    assert_eq!(run("get", "--json").json()["events"], expected);
    expected["split"]["mode"] = json!("SPLIT_MODE_OFF");
    assert_eq!(run("update", "--split-mode off --json").json()["events"], expected);
    run("get", "").prints("time-budget             250ms\n");
    run("update", "--bucket 3d").fails(1, "longer than the slice");
    run("create", "").fails(1, &name);
    server
        .run("namespace list")
        .prints(&format!("{name}  events  slice 2d, bucket 12h, lanes 3, retention 30d, split-mode off"));

    run("block", "loud\x1b").prints("loud\\u{1b}");
    server.run(&format!("read {name} loud\x1b")).fails(1, "blocked");
    run("unblock", "loud\x1b").text();
    assert_eq!(server.run(&format!("read {name} loud\x1b")).text(), "");
    run("delete", "").fails(1, "add --yes");
    run("delete", "--yes").prints("Deleted");
    assert_eq!(server.run("namespace list --json").json(), json!({}));
}

#[tokio::test]
async fn a_split_is_started_paused_resumed_and_dropped() {
    let site = Site::new().await;
    let server = site.serve_at_duty("0.02").await;
    let namespace = server.create("");
    let model = Model::load(&server.client, &namespace, 5_000, 0..1_000_000_000).await;
    let steer = |action: &str| server.run(&format!("splits {action} {namespace} wide --time 1970-01-02"));
    server.run("splits").prints("No splits.");

    steer("start").prints("wide");
    steer("pause").prints("paused");
    steer("retry").text();
    server.run(&format!("splits {namespace}")).prints("paused");
    steer("resume").text();
    server.published(&namespace).await;
    model.check_blocks(&server.client).await;
    server.run("splits").prints("published");
    assert_eq!(
        server.run(&format!("splits {namespace} --json")).json()["splits"][0]["published"]["events"],
        "5000"
    );

    server.run(&format!("namespace update {namespace} --split-mode shadow --split-shadow-sample 1")).text();
    model.check(&server.client).await;
    let shadow_counts =
        async || server.run("splits").text().contains("and found 0 differences").then_some(());
    eventually("shadow counts", shadow_counts).await;

    steer("drop").text();
    assert!(server.split(&namespace, |split| split.state() == SplitState::Dropped).await.published.is_none());
    model.check(&server.client).await;
}

#[tokio::test]
async fn verify_finds_and_repairs_a_row_deleted_behind_the_servers_back() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = server.create("");
    let mut model = Model::load(&server.client, &namespace, 3_000, 0..1_000_000_000).await;
    server.run(&format!("splits start {namespace} wide")).text();
    server.published(&namespace).await;
    let verify = format!("verify {namespace}");
    server.run(&verify).prints("of 1 split: no faults.");
    server.run("verify absent").fails(2, "absent");
    server.end_with(Signal::TERM).await;

    let key = model.key(1_500);
    delete_row(&site, &namespace, Position::new(key.0, key.1.clone())).await;
    model.events.remove(&key);

    let server = site.serve().await;
    let faulty = server.run(&verify);
    assert!(faulty.status == Some(1) && faulty.stdout.contains("differs from the rows"), "{faulty:?}");
    server.run(&format!("{verify} --repair")).prints("1 fault, 1 repaired.");
    model.check(&server.client).await;
    server.run(&verify).prints("no faults");
}

/// Deletes a row of the first bucket of 1970 in the store itself. A write to another series shows the table's name.
async fn delete_row(site: &Site, namespace: &str, position: Position) {
    let store = site.open().await;
    let table = Arc::new(OnceLock::new());
    let env = Env::system();
    let seen = table.clone();
    let watched = Intercepted::new(store.clone(), move |call| {
        if let Some(table) = call.table.filter(|table| table.name.starts_with("events_")) {
            seen.get_or_init(|| table);
        }
        async { Verdict::Pass }
    });
    let events = Events::start(watched, env.clone(), Default::default()).await.unwrap();
    let mut batch = Batch::default();
    batch.push("other", 0, "", &mut Vec::new(), &[]).unwrap();
    events.write(namespace, batch, Default::default()).await.unwrap();
    events.shutdown().await;
    let row = vec![(Partition::new(Model::SERIES, 0, 0), vec![position])];
    store.delete(table.get().unwrap(), Stamp(env.now()), row).await.unwrap();
    store.close().await;
}

#[tokio::test]
async fn the_demo_shows_a_split_and_removes_its_namespace() {
    let site = Site::new().await;
    let text =
        Output::of(unskew().args(["demo", "--events", "10000", "--store", &site.location.to_string()]))
            .text();
    let steps = ["detected", "splitting:", "validating", "published", "BEFORE", "answers are identical"];
    assert!(
        steps.iter().map(|step| text.find(step).unwrap_or_else(|| panic!("no {step} in {text}"))).is_sorted(),
        "{text}"
    );
    assert_eq!(site.serve().await.run("namespace list --json").json(), json!({}));
}
