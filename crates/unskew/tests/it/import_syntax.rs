//! `unskew import` on files as other tools write them. The readers' own tests have the many cases.

use serde_json::{Value, json};
use unskew_store::testing::unique;

use crate::support::{Output, Server, Site};

fn import(server: &Server, name: &str, contents: impl AsRef<[u8]>, flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    Output::of(server.command(&format!("import {flags}")).arg(path))
}

fn items(server: &Server, namespace: &str, series: &str) -> Vec<Value> {
    let events = server.run(&format!("read {namespace} {series} --format jsonl")).json_lines();
    events.iter().map(|event| event["items"].clone()).collect()
}

#[tokio::test]
async fn a_csv_file_is_read_rightly_or_stops_the_import() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("csv");
    let flags = format!("-n {namespace} --series s --time t --skip-bad-rows");
    for name in ["a.csv", "a.jsonl"] {
        import(&server, name, "", &flags).prints("Imported 0 rows");
    }

    let dump = "s,t,v\r\ndump,2024-01-01,\\\"C:\\\\\\\\tmp\\\"\r\n";
    import(&server, "a.csv", dump, &flags).fails(1, "--escape backslash");
    import(&server, "a.csv", dump, &format!("{flags} --escape backslash")).prints("Imported 1 row");
    assert_eq!(items(&server, &namespace, "dump"), [json!({"v": "\"C:\\tmp\""})]);

    for second in ["s,t,free,host", "kind,at,free,host"] {
        let joined = format!("s,t,host,idle\ntwo,2024-01-01,h1,9\n{second}\ntwo,2024-01-02,4096,h1\n");
        import(&server, "a.csv", joined, &flags).fails(1, "line 3: a second header");
        assert_eq!(items(&server, &namespace, "two"), [json!({"host": "h1", "idle": "9"})]);
    }

    let russian = b"s,t,v\nru,2024-01-01,\xcf\xf0\xe8\xe2\xe5\xf2 \xec\xe8\xf0\n";
    import(&server, "a.csv", russian, &flags).fails(1, "--encoding windows-1251");
    import(&server, "a.csv", russian, &format!("{flags} --encoding windows-1251")).prints("Imported 1 row");
    assert_eq!(items(&server, &namespace, "ru"), [json!({"v": "Привет мир"})]);
}

#[tokio::test]
async fn a_csv_export_is_safe_for_spreadsheets_and_imports_as_it_was() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = server.create("");
    let copy = unique("copy");
    let original = json!({"to": "@ada", "quoted": "'@ada", "text": " \\\"a\r\n"});
    server.write(
        &namespace,
        json!([{"series": "@ada", "time": "2024-01-01T00:00:00Z", "id": "@1", "items": original}]),
    );
    let file = server.run(&format!("export {namespace} --format csv")).text();
    assert!(!file.contains(",@") && !file.contains("\n@"), "{file}");
    import(&server, "a.csv", file, &format!("-n {copy} --series series --time time --id id")).text();
    assert_eq!(items(&server, &copy, "@ada"), [original]);
}

#[tokio::test]
async fn every_flag_that_names_a_column_takes_a_path() {
    let site = Site::new().await;
    let server = site.serve().await;
    let file =
        r#"{"log": [{"user": {"id": 1}, "commit": {"at": "2017-09-01", "record": {"subject": "b"}}}]}"#;
    let run =
        |namespace: &str, flags: &str| import(&server, "a.json", file, &format!("-n {namespace} {flags}"));
    let events = unique("events");
    run(&events, "--series user --time commit.at").fails(1, "--rows \"log\"");
    run(&events, "--rows log --series user --time commit.at").fails(1, "such as \"user.id\"");
    run(&events, "--rows log --series user.id --time commit.at --id commit.record.subject --payload user --omit commit.record").text();
    let event = &server.run(&format!("read {events} 1 --format jsonl")).json_lines()[0];
    assert_eq!([&event["time"], &event["id"]], ["2017-09-01T00:00:00Z", "b"]);
    assert_eq!(event["payload"], "eyJpZCI6IDF9");
    assert_eq!(event["items"], json!({"commit": r#"{"at":"2017-09-01"}"#}));

    let sets = unique("sets");
    run(&sets, "--rows log --key user.id --member commit.record.subject").text();
    assert_eq!(server.call("Sets/Count", json!({"namespace": sets, "key": "1"}))["count"], "1");
    let feed = unique("feed");
    run(&feed, "--rows log --follower user.id --followee commit.record.subject").text();
    server.run(&format!("export {feed}")).prints(r#"{"follower":"1","followee":"b"}"#);
}
