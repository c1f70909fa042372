//! Sets through the command line and JSON, and after a crash.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Output, Server, Site};

fn sorted(answer: &Value) -> Vec<&str> {
    let mut members: Vec<_> =
        answer["members"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    members.sort_unstable();
    members
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_of_pairs_becomes_sets_both_ways_that_outlast_a_crash() {
    let site = Site::new().await;
    let folder = tempfile::tempdir().unwrap();
    let server = site.serve().await;
    let file = folder.path().join("likes.csv");
    let crowd: String = (0..1_500).map(|user| format!("u{user},hit\n")).collect();
    std::fs::write(&file, format!("user,post\nada,p1\nada,p2\nbo,p2\nbo,p3\nada,p1\n{crowd}cy,\n")).unwrap();
    let import =
        format!("import {} -n likes --key user --member post --key-prefix by: --reverse of:", file.display());
    server.run(&import).fails(1, "line 1507, column \"post\": is empty (1,505 rows stored so far");
    server.run(&format!("{import} --skip-bad-rows")).prints("Skipped 1 bad row");
    server.run(&format!("import {} -n likes", file.display())).fails(1, "name the columns");
    let ids = server.call("Sets/Intern", json!({"namespace": "likes", "strings": ["p2", "new"]}));
    server.end_with(Signal::KILL).await;

    let server = site.serve().await;
    let call = |method: &str, mut request: Value| {
        request["namespace"] = "likes".into();
        server.call(&format!("Sets/{method}"), request)
    };
    assert_eq!(call("Lookup", json!({"strings": ["p2", "new"]})), ids);
    assert_eq!(call("Resolve", ids)["strings"], json!(["p2", "new"]));
    assert_eq!(sorted(&call("Members", json!({"key": "of:p2"}))), ["ada", "bo"]);
    let both = json!({"keys": ["by:ada", "by:bo"]});
    assert_eq!(sorted(&call("Intersect", both.clone())), ["p2"]);
    assert_eq!(sorted(&call("Difference", both)), ["p1"]);
    assert_eq!(call("Union", json!({"keys": ["of:hit", "of:p2"], "storeAs": "all"}))["count"], "1502");
    assert_eq!(call("Remove", json!({"key": "all", "members": ["ada", "nobody"]}))["removed"], "1");
    assert_eq!(
        call("Contains", json!({"key": "all", "members": ["ada", "bo"]}))["contains"],
        json!([false, true])
    );

    let first = call("Members", json!({"key": "all"}));
    let second = call("Members", json!({"key": "all", "pageToken": first["nextPageToken"]}));
    assert_eq!(
        (sorted(&first).len(), sorted(&second).len(), second.get("nextPageToken")),
        (1_000, 501, None)
    );
    assert_eq!(call("Delete", json!({"key": "all"}))["deleted"], true);
    assert_eq!(call("Count", json!({"key": "all"})).get("count"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn redis_clients_and_the_api_see_the_same_keys() {
    let site = Site::new().await;
    let mut server =
        Server::start(&site.location, &["--resp-listen", "127.0.0.1:0", "--resp-namespace", "shared"]).await;
    let url = server.stdout.next().unwrap().unwrap().strip_prefix("and on ").unwrap().to_owned();
    let redis = |line: &str| {
        Output::of(std::process::Command::new("redis-cli").args(["-u", &url]).args(line.split(' '))).text()
    };
    assert_eq!([redis("SADD s a b"), redis("SET k hi")], ["2\n", "OK\n"]);
    server.call("Sets/Add", json!({"namespace": "shared", "key": "s", "members": ["c"]}));
    assert_eq!(server.call("Records/Get", json!({"namespace": "shared", "key": "k"}))["value"], "aGk=");
    server.call("Records/Put", json!({"namespace": "shared", "key": "k", "value": "eW8="}));
    assert_eq!([redis("SCARD s"), redis("GET k")], ["3\n", "yo\n"]);
    assert!(
        server
            .post("Records/Put", &json!({"namespace": "shared", "key": "s"}).to_string())
            .1
            .contains("holds a set")
    );
    assert!(server.end_with(Signal::TERM).await.success());
}
