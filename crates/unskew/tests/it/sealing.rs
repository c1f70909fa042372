//! Sealing through the command line, and the commands that write sealed blocks: import, restore and copy.

use std::fmt::Write;
use std::path::Path;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use unskew_client::v1::SplitState;
use unskew_store::{Location, Query, Scan, Shape, Table};

use crate::support::{Model, Output, Server, Site, eventually, unskew};

const SEALS: &str = "--seal-after 1h --split-threshold 64KiB";
const COLUMNS: &str = "--series series --time time --id id";

#[tokio::test]
async fn a_bucket_is_sealed_and_unsealed_and_no_answer_changes() {
    let site = Site::new().await;
    let server = site.serve().await;
    let client = &server.client;
    let name = server.create("--seal-after 1s");
    let mut model = Model::load(client, &name, 3_000, 0..86_400_000_000).await;
    let exported = server.run(&format!("export {name}")).text();
    server.run(&format!("splits start {name} wide")).text();
    let sealed = server.split(&name, |split| split.state() == SplitState::Sealed).await;
    assert_eq!(sealed.freed_bytes, sealed.published.unwrap().bytes_before);
    server.run(&format!("splits {name}")).prints("KiB of rows given back");
    assert!(server.get("/metrics").contains(&format!("unskew_sealed_bytes {}", sealed.freed_bytes)));
    assert!(server.run(&format!("export {name}")).text().lines().skip(1).eq(exported.lines().skip(1)));
    server.run(&format!("splits verify {name}")).prints("no faults");
    server.run(&format!("splits drop {name}")).fails(1, "unskew splits unseal");

    server.run(&format!("namespace update {name} --split-mode off --seal-after 0")).prints("never");
    model.delete(client, &model.key(1_500)).await.unwrap();
    assert!(model.check(client).await > 0);
    server.run(&format!("splits unseal {name}")).prints("unsealing");
    server.split(&name, |split| split.state() == SplitState::Published).await;
    server.run(&format!("splits drop {name}")).text();
    assert_eq!(model.check(client).await, 0);
}

/// In no order: `wide` events in one bucket, one of them twice, a few in the next, and a small series.
fn unsorted_file(folder: &Path, wide: usize) -> String {
    let mut rows: Vec<_> = (0..wide).map(|number| ("wide", 1_000_000_000 + number / 3, number)).collect();
    rows.extend(
        (0..10).flat_map(|number| [("wide", 1_100_000_000, number), ("small", 1_000_000_000, number)]),
    );
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    let mut text = String::from("series,time,id,text\nwide,1000000000,0,replaced\n");
    for (series, time, id) in rows {
        writeln!(text, "{series},{time},{id},message number {id} of {series}").unwrap();
    }
    let path = folder.join("events.csv");
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn events(server: &Server, name: &str) -> Vec<String> {
    let mut lines: Vec<_> =
        server.run(&format!("export {name} --format csv")).text().lines().map(String::from).collect();
    lines.sort();
    lines
}

/// The server has stopped. Counts the rows in the table of the sealed bucket.
async fn rows_in(location: &Location, split: &Value) -> usize {
    let store = unskew_store::open(location, &unskew_base::Env::system()).await.unwrap();
    let table = Table::new(
        split["places"][0]["table"].as_str().unwrap().replacen("splits", "events", 1),
        Shape::Rows,
    );
    let mut rows = 0;
    for partition in store.partitions(&table, None, 100).await.unwrap().partitions {
        rows += Scan::new(store.clone(), Query::new(&table, partition)).collect().await.unwrap().len();
    }
    store.close().await;
    rows
}

#[track_caller]
fn only_sealed_split(server: &Server, name: &str, events: usize) -> Value {
    let splits = server.call("Splits/List", json!({"namespace": name}));
    let [split] = &splits["splits"].as_array().unwrap()[..] else { panic!("{splits}") };
    let seen = [&split["state"], &split["generation"], &split["published"]["events"]];
    assert_eq!(seen, [&json!("SPLIT_STATE_SEALED"), &json!(1), &json!(events.to_string())]);
    split.clone()
}

#[tokio::test]
async fn a_file_and_its_export_go_straight_into_blocks_and_give_what_rows_give() {
    let site = Site::new().await;
    let server = site.serve().await;
    let folder = TempDir::new().unwrap();
    let file = unsorted_file(folder.path(), 10_000);
    server.run(&format!("import {file} -n plain {COLUMNS}")).text();
    let expected = events(&server, "plain");
    let name = server.create(SEALS);
    for _ in 0..2 {
        server.run(&format!("import {file} -n {name} {COLUMNS}")).prints("10,021 rows");
        only_sealed_split(&server, &name, 10_000);
    }
    assert_eq!(events(&server, &name), expected);

    let export = folder.path().join("export.jsonl").display().to_string();
    server.run(&format!("export {name} -o {export}")).text();
    server.run(&format!("import {export} -n restored")).text();
    let split = only_sealed_split(&server, "restored", 10_000);
    assert_eq!(events(&server, "restored"), expected);
    server.end_with(Signal::TERM).await;
    // With a forward marker, if one write has opened both buckets in turn.
    assert!((10..=21).contains(&rows_in(&site.location, &split).await));
}

#[tokio::test]
async fn a_killed_import_goes_on_and_a_faulty_file_stores_nothing() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(&Location::Embedded(folder.path().join("store")), &[]).await;
    let temporary = TempDir::new().unwrap();
    let file = unsorted_file(folder.path(), 100_000);
    let name = server.create(SEALS);
    let import = |file: &str| {
        let mut command = server.command(&format!("import {file} -n {name} {COLUMNS}"));
        command.env("TMPDIR", temporary.path());
        command
    };
    let faulty = folder.path().join("faulty.csv");
    std::fs::write(&faulty, "series,time,id\nwide,1000000000,a\nwide,never,b\n").unwrap();
    Output::of(&mut import(&faulty.display().to_string())).fails(1, "line 3");
    assert_eq!(events(&server, &name).len(), 1);

    let parts = || {
        let metrics = server.get("/metrics");
        let counts = metrics.lines().filter(|line| {
            line.starts_with("unskew_request_duration_seconds_count") && line.contains("Imports/Add")
        });
        counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>()
    };
    let mut child = import(&file).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("some parts", async || (parts() >= 5).then_some(())).await;
    child.kill().unwrap();
    child.wait().unwrap();
    Output::of(&mut import(&file)).text();
    only_sealed_split(&server, &name, 100_000);
    // There are 13. Up to 4 were on their way.
    assert!((13..=17).contains(&parts()), "{}", parts());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_copy_has_its_wide_buckets_as_blocks_and_can_be_copied_again() {
    let folder = TempDir::new().unwrap();
    let site = Site::new().await;
    let [first, last] = ["first", "last"].map(|name| Location::Embedded(folder.path().join(name)));
    let server = Server::start(&first, &[]).await;
    let file = unsorted_file(folder.path(), 10_000);
    server.run("namespace create chat --lanes 2 --split-mode off").text();
    server.run(&format!("import {file} -n chat {COLUMNS} --backfill")).text();
    let event = |id: &str, text: &str| json!({"series": "wide", "time": "2001-09-09T01:46:40Z", "id": id, "items": {"text": text}});
    server.write("chat", json!([event("1", "live")]));
    let expected = events(&server, "chat");
    server.run(&format!("namespace update chat --split-mode on {SEALS}")).text();
    server.end_with(Signal::TERM).await;
    let copy = |from: &Location, to: &Location| {
        Output::of(unskew().args([
            "copy",
            "--from",
            &from.to_string(),
            "--to",
            &to.to_string(),
            "--writes-stopped",
        ]))
        .text()
    };
    copy(&first, &site.location);
    copy(&site.location, &last);

    let server = Server::start(&last, &[]).await;
    let split = only_sealed_split(&server, "chat", 10_000);
    assert_eq!(events(&server, "chat"), expected);
    server.call(
        "Events/Write",
        json!({"namespace": "chat", "backfill": true, "events": [event("1", "lost"), event("2", "fixed")]}),
    );
    let read = server
        .call("Events/Read", json!({"namespace": "chat", "series": "wide", "oldestFirst": true, "limit": 3}));
    assert_eq!([1, 2].map(|index| &read["events"][index]["items"]["text"]), ["live", "fixed"]);
    server.end_with(Signal::TERM).await;
    assert!(rows_in(&last, &split).await < 6_000, "only one range is thawed");
}
