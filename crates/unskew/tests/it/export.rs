//! `unskew export`, and `unskew import` of what it wrote.

use std::path::Path;

use serde_json::{Value, json};
use unskew_store::testing::unique;

use crate::support::{Server, Site, eventually};

/// The entries of an export, in an order of their own, and the namespace's settings.
fn contents(server: &Server, namespace: &str) -> (Vec<Value>, Value) {
    let mut lines = server.run(&format!("export {namespace}")).json_lines();
    let (header, end) = (lines.remove(0), lines.pop().unwrap());
    assert_eq!(end, json!({"unskewExportRows": lines.len()}));
    (sorted(lines), header["namespace"][header["kind"].as_str().unwrap()].clone())
}

fn sorted(mut entries: Vec<Value>) -> Vec<Value> {
    entries.sort_by_cached_key(Value::to_string);
    entries
}

/// Checks that the namespace exports as `expected`, and so does a restored copy, whose name is returned.
#[track_caller]
fn round_trip(server: &Server, namespace: &str, expected: Vec<Value>) -> String {
    let (folder, copy) = (tempfile::tempdir().unwrap(), unique("copy"));
    let file = folder.path().join("all.jsonl.gz").display().to_string();
    server.run(&format!("export {namespace} --output {file}")).text();
    assert_eq!(std::fs::read(&file).unwrap()[..2], [0x1f, 0x8b]);
    server.run(&format!("import {file} --namespace {copy}")).prints("Imported");
    let original = contents(server, namespace);
    assert_eq!(original.0, sorted(expected));
    assert_eq!(contents(server, &copy), original);
    copy
}

fn csv(server: &Server, namespace: &str) -> String {
    server.run(&format!("export {namespace} --format csv")).text()
}

#[tokio::test]
async fn events_come_back_exactly_and_can_be_narrowed() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = server.create("--bucket 6h");
    let items = json!({"": "", "series": "a\r\n\u{0}é", "time": "=1+1"});
    let mut events = vec![
        json!({"series": "=s", "time": "1969-12-31T23:59:59.999999Z", "items": items, "payload": "AP8="}),
        json!({"series": "=s", "time": "2020-01-01T00:00:00.000001Z", "id": "-x"}),
    ];
    let plain = |series: String, id: u32| json!({"series": series, "time": "2020-01-01T00:00:00Z", "id": id.to_string()});
    events.extend(
        (0..2_500).map(|id| plain("wide".into(), id)).chain((0..40).map(|n| plain(format!("s{n}"), n))),
    );
    server.write(&namespace, json!(events));
    round_trip(&server, &namespace, events.clone());

    assert_eq!(
        contents(&server, &format!("{namespace} --series =s --series =s --start 2020-01-01")).0,
        events[1..2]
    );
    assert_eq!(
        csv(&server, &format!("{namespace} --series =s")),
        "series,time,id,items.,items.series,items.time,payload\n\
         '=s,1969-12-31T23:59:59.999999Z,,,\"a\r\n\0é\",'=1+1,AP8=\n\
         '=s,2020-01-01T00:00:00.000001Z,'-x,,,,\n"
    );
}

#[tokio::test]
async fn records_and_sets_come_back_with_their_bytes_and_expiry() {
    let site = Site::new().await;
    let server = site.serve().await;
    let put = |namespace: &str, record: &Value| {
        let mut request = record.clone();
        request["namespace"] = namespace.into();
        server.call("Records/Put", request);
    };
    let namespace = server.create("--kind records");
    let records = vec![json!({"key": "k", "value": ""}), json!({"group": "g", "key": "k", "value": "AP8="})];
    records.iter().for_each(|record| put(&namespace, record));
    round_trip(&server, &namespace, records.clone());
    assert!(csv(&server, &namespace).contains("\ng,k,,AP8=\n"));
    server.run(&format!("export {namespace} --series a")).fails(1, "for a namespace of events");

    let (namespace, later) = (server.create("--kind sets"), "9000-01-01T00:00:00.001Z");
    put(&namespace, &records[1]);
    let entries = json!([
        {"key": "/w==", "members": ["/g==", "", "PTE="], "expireTime": later},
        {"key": "", "value": "", "expireTime": later},
        {"key": "b2xk", "members": ["YQ=="], "expireTime": "2001-01-01T00:00:00Z"},
    ]);
    server.call("Sets/Import", json!({"namespace": namespace, "entries": entries}));
    let set = |key: String, size: u32| (key, Vec::from_iter((0..size).map(|member| member.to_string())));
    let sets = Vec::from_iter((0..70).map(|n| set(format!("k{n}"), if n == 30 { 9_000 } else { 1 })));
    let added = Vec::from_iter(sets.iter().map(|(key, members)| json!({"key": key, "members": members})));
    server.call("Sets/AddMany", json!({"namespace": namespace, "sets": added}));
    let mut expected = vec![
        records[1].clone(),
        json!({"keyBase64": "/w==", "memberBase64": "/g==", "expireTime": later}),
        json!({"keyBase64": "/w==", "member": "", "expireTime": later}),
        json!({"keyBase64": "/w==", "member": "=1", "expireTime": later}),
        json!({"key": "", "value": "", "expireTime": later}),
    ];
    for (key, members) in &sets {
        expected.extend(members.iter().map(|member| json!({"key": key, "member": member})));
    }
    round_trip(&server, &namespace, expected);
    assert!(csv(&server, &namespace).contains("\n,'=1,/w==,"));
}

#[tokio::test]
async fn a_restored_feed_delivers_its_posts_again() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = server.create("--kind feeds");
    let mut entries =
        Vec::from_iter((0..70).map(|n| json!({"follower": format!("u{n}"), "followee": "ada"})));
    server.call("Feeds/Follow", json!({"namespace": namespace, "follows": entries}));
    let post =
        json!({"author": "ada", "id": "p", "time": "2020-01-01T00:00:00.000001Z", "items": {"id": "hi"}});
    let mut request = post.clone();
    request["namespace"] = namespace.as_str().into();
    server.call("Feeds/Post", request);
    entries.push(post.clone());
    let copy = round_trip(&server, &namespace, entries);
    let timeline = || server.call("Feeds/Timeline", json!({"namespace": copy, "user": "u7"}));
    eventually("the post", async || (timeline()["posts"] == json!([post])).then_some(())).await;
    assert!(csv(&server, &namespace).starts_with("follower,followee,author,time,id,items.id\n"));
}

#[tokio::test]
async fn a_failed_export_leaves_no_file_and_a_cut_one_is_noticed() {
    let (site, folder) = (Site::new().await, tempfile::tempdir().unwrap());
    let server = site.serve().await;
    let (namespace, file) = (server.create(""), folder.path().join("all.jsonl").display().to_string());
    server.write(&namespace, json!([{"series": "s", "time": "2001-01-01T00:00:00Z"}]));
    let export = format!("export {namespace} -o {file}");
    server.run(&export).text();
    let whole = std::fs::read_to_string(&file).unwrap();
    server.run(&format!("namespace block {namespace} s")).text();
    server.run(&export).fails(1, "is blocked");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), whole);
    assert_eq!(Path::read_dir(folder.path()).unwrap().count(), 1);

    let import = |into: &str| server.run(&format!("import {file} --namespace {into}"));
    import(&server.create("--retention 30d")).prints("Left out 1 event past");
    import(&server.create("--kind sets")).fails(1, "the export is of events");
    import("other --series time --time series").fails(1, "it is an export");
    std::fs::write(&file, &whole[..whole.trim_end().rfind('\n').unwrap()]).unwrap();
    import(&unique("cut")).fails(1, "cut short");
}
