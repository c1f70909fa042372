//! What `unskew import` makes of a file's rows: their times and ids, the summary, and `--dry-run`.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};
use unskew_store::testing::unique;

use crate::support::{Output, Server, Site, unskew};

fn piped(mut command: Command, contents: &str) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents.as_bytes()).unwrap();
    file.rewind().unwrap();
    Output::of(command.stdin(file))
}

fn import(server: &Server, flags: &str, contents: &str) -> Output {
    piped(server.command(&format!("import - {flags}")), contents)
}

fn dry_run(flags: &str, contents: &str) -> Output {
    let mut command = unskew();
    command.args("import - -n any --dry-run".split(' ').chain(flags.split(' ')));
    piped(command, contents)
}

fn read(server: &Server, namespace: &str, series: &str) -> Vec<Value> {
    server.run(&format!("read {namespace} {series} --format jsonl")).json_lines()
}

#[tokio::test]
async fn the_tail_of_a_log_is_imported_again_after_one_more_line() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("tail");
    let mut log =
        Vec::from_iter((0..1_001).map(|n| format!("{}\n", json!({"host": "a", "ts": 1_700_000_000 + n}))));
    log[501] = log[500].clone();
    for tail in [&log[..1_000], &log[1..]] {
        import(&server, &format!("-n {namespace} --series host --time ts"), &tail.concat())
            .prints("Imported 1,000 rows");
    }
    assert_eq!(read(&server, &namespace, "a").len(), 1_001);
}

#[tokio::test]
async fn a_time_that_a_later_row_may_put_in_doubt_is_not_stored_before_it() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("unit");
    let flags = format!("-n {namespace} --series s --time t");
    let early = format!("s,t\n{}", "a,-86400000\n".repeat(4_100));
    for (last, cause) in [("a,1700000000000", "one unit, so pass --time-unit"), ("a,soon", "is not a time")] {
        import(&server, &flags, &format!("{early}{last}")).fails(1, cause);
    }
    let issue = "s,t\nb,1700000000000\nb,94694400000\nb,-86400000";
    import(&server, &format!("{flags} --skip-bad-rows"), issue).fails(1, "line 3");
    import(&server, &flags, "s,t\na,45000.5").fails(1, "spreadsheet");
    server.run(&format!("namespace get {namespace}")).fails(1, &namespace);

    import(&server, &format!("{flags} --time-unit ms"), issue)
        .prints("from 1969-12-31T00:00:00Z to 2023-11-14");
    import(&server, &flags, &early).prints("Imported 4,100 rows");
    assert_eq!(read(&server, &namespace, "a").len(), 4_100);
}

#[tokio::test]
async fn the_summary_counts_rows_that_were_replaced_or_had_been_deleted() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("summary");
    let flags = format!("-n {namespace} --series s --time t --id id");
    let file = "s,t,id,v\na,2024-01-01,x,1\na,2024-01-01,x,2\nb,2024-01-01,x,3\na,2024-01-01,x,4\n";
    let summary = import(&server, &flags, file).text();
    assert!(summary.starts_with("Imported 2 of 4 rows") && summary.contains("Replaced 2 rows"), "{summary}");
    assert_eq!(read(&server, &namespace, "a")[0]["items"]["v"], "4");

    let export = server.run(&format!("export {namespace}")).text();
    server.call("Events/Delete", json!({"namespace": namespace, "series": "a", "all": true}));
    let again = format!("{file}c,2024-01-01,x,5\nc,2024-01-01,x,6\n");
    let summary = import(&server, &format!("{flags} --backfill"), &again).text();
    for part in ["Imported 2 of 6 rows", "Replaced 3 rows", "Skipped 1 event that had been deleted"] {
        assert!(summary.contains(part), "{summary}");
    }
    assert_eq!(read(&server, &namespace, "c")[0]["items"]["v"], "6");
    import(&server, &format!("-n {namespace} --backfill"), &export).prints("Imported 1 of 2 rows");
    assert!(read(&server, &namespace, "a").is_empty());
}

#[tokio::test]
async fn a_dry_run_shows_what_the_import_then_stores_and_creates_nothing() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("dry");
    let file = "channel_id,bucket,message_id,content\n7,0,1175928401216356352,hi\n";
    let flags = format!("-n {namespace} --series channel_id,bucket --time message_id --payload content");
    let refusal = import(&server, &flags, file);
    assert!(refusal.stderr.contains("--snowflake-epoch"), "{refusal:?}");
    refusal.fails(1, "--time-unit");
    let flags = format!("{flags} --snowflake-epoch discord");
    import(&server, &format!("{flags} --time-unit ms"), file).fails(1, "only one of");
    import(&server, &format!("{flags} --omit bukcet"), file).fails(1, "no column \"bukcet\"");

    let shown = import(&server, &format!("{flags} --dry-run"), file).json();
    assert_eq!([&shown["series"], &shown["time"]], ["7:0", "2023-11-19T22:39:38.543Z"]);
    assert_eq!(shown["items"], json!({"message_id": "1175928401216356352"}));
    server.run(&format!("namespace get {namespace}")).fails(1, &namespace);

    import(&server, &flags, file).prints("Imported 1 row");
    let export = server.run(&format!("export {namespace}"));
    let restored = import(&server, &format!("-n {namespace}2 --dry-run"), &export.stdout).json();
    assert_eq!([&export.json_lines()[1], &restored], [&shown; 2]);
    server.run(&format!("namespace get {namespace}2")).fails(1, &namespace);
}

#[test]
fn a_dry_run_needs_no_server_and_reads_no_further_than_it_must() {
    let file = format!("a,b\n{}x,\n", "ada,1700000000\n".repeat(10));
    assert_eq!(dry_run("--series a --time b", &file).json_lines().len(), 10);
    let sets = dry_run("--key a --member b --key-prefix by: --reverse of:", &file).json_lines();
    assert_eq!(
        sets[8..],
        [json!({"key": "by:ada", "member": "1700000000"}), json!({"key": "of:1700000000", "member": "ada"})]
    );
    let follows = dry_run("--follower a --followee b", &file).json_lines();
    assert_eq!(follows[9..], [json!({"follower": "ada", "followee": "1700000000"})]);
    let late = format!("a,b\n{}ada,1700000000000\n", "ada,5\n".repeat(20));
    dry_run("--series a --time b", &late).fails(1, "line 22");
}

#[test]
fn a_name_with_a_comma_comes_before_a_list() {
    for (file, series) in [
        ("a,b,t\n1,2,5", "1:2"),
        ("a,b,\"a,b\",t\n1,2,3,5", "3"),
        ("a,b;t\n3;5", "3"),
        (r#"{"a":1,"b":2,"t":5,"c":"a,b"}"#, "1:2"),
        (r#"{"a":1,"b":2,"t":5,"a,b":3}"#, "3"),
    ] {
        assert_eq!(dry_run("--series a,b --time t", file).json()["series"], series, "{file}");
    }
}

#[test]
fn a_payload_and_what_is_omitted_may_lie_anywhere_in_json() {
    let file = r#"{"u":{"id":1,"mail":"x","pets":[{"a":1,"b":null}]},"t":{"$date":-86400000},"m":{"body":[1]}}
        {"u":{"id":2},"t":{"_seconds":5,"_nanoseconds":0},"s":"{\"a\":1}","u.mail":"y"}"#;
    let flags = "--series u.id --time t --payload m.body --omit m,u.mail,u.pets.0.b,s.a";
    let [first, second] = &dry_run(flags, file).json_lines()[..] else { panic!("expected two events") };
    assert_eq!([&first["time"], &first["payload"]], ["1969-12-31T00:00:00Z", "WzFd"]);
    assert_eq!(first["items"], json!({"u": r#"{"id":1,"pets":[{"a":1}]}"#}));
    assert_eq!([&second["time"], &second["payload"]], [&json!("1970-01-01T00:00:05Z"), &Value::Null]);
    assert_eq!(second["items"], json!({"u": r#"{"id":2}"#, "s": r#"{"a":1}"#}));
}
