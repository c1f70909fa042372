//! `unskew inspect`. The doctor's crate tests what it finds; these check what it prints.

use serde_json::json;
use unskew_store::Location;

use crate::support::{Output, Site, unskew};

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_key_is_text_on_a_terminal_and_exact_in_json() {
    let site = Site::shared().await;
    let Location::Cql(location) = &site.location else { unreachable!() };
    drop(site.open().await);
    let (session, _) = unskew_store::connect_cql(location).await.unwrap();
    let table = format!("{}.m", location.keyspace);
    let create = format!("CREATE TABLE {table} (room text, id int, PRIMARY KEY (room, id))");
    session.query_unpaged(create, ()).await.unwrap();
    let room = "a\x1b[2J\n'b";
    for id in 0..2 {
        session
            .query_unpaged(format!("INSERT INTO {table} (room, id) VALUES (?, ?)"), (room, id))
            .await
            .unwrap();
    }

    let url = site.location.to_string().replacen(&location.keyspace, &table.replace('.', "/"), 1);
    Output::of(unskew().args(["inspect", &url])).prints(r"room = 'a\u{1b}[2J\n''b': 2 rows");
    let report = Output::of(unskew().args(["inspect", &url, "--json"])).json();
    assert_eq!(report["tables"][0]["partitions"][0]["key"], json!([room]), "{report}");
    Output::of(unskew().args(["doctor", "--store", &site.location.to_string()])).prints("unskew inspect");
}

#[test]
fn a_wrong_command_line_is_refused_before_any_connection() {
    Output::of(unskew().args(["inspect", "./data"])).fails(1, "cql://HOST/KEYSPACE/TABLE");
    Output::of(unskew().args(["inspect", "./data", "--duty", "0"])).fails(1, "--duty");
}
