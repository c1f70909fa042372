//! `unskew import`.

use std::fs::File;

use serde_json::{Value, json};
use unskew_store::testing::unique;

use crate::support::{Output, Server, Site};

fn import(server: &Server, name: &str, contents: impl AsRef<[u8]>, flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    Output::of(server.command(&format!("import --series film --time at {flags}")).arg(path))
}

fn read(server: &Server, namespace: &str, series: &str) -> Vec<Value> {
    server.run(&format!("read {namespace} {series} --format jsonl")).json_lines()
}

#[tokio::test]
async fn one_table_in_three_formats_imported_twice_is_stored_once() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("import");
    let csv = "film,at,score,note\n007,1365029107,7.50,\"good, \"\"long\"\"\"\n008,2013-04-04,1,\n008,2013-04-04,1,\n";
    let tsv = "\u{feff}Film\tAT\tscore\tnote\r\n007\t2013-04-03 22:45:07\t7.50\tgood, \"long\"\r\n\t\t\t\r\n\
               008\t1365033600000\t1\t\r\n008\t2013-04-04T02:00+02:00\t1\t";
    let jsonl = r#"{"film": "007", "at": 1365029107, "score": 7.50, "note": "good, \"long\"", "absent": null}
        {"at": "2013-04-04", "film": "008", "score": 1, "note": ""}
        {"at": "2013-04-04", "film": "008", "score": "1", "note": ""}"#;
    for (name, contents) in [("a.csv", csv), ("a.TSV", tsv), ("a.jsonl", jsonl)].repeat(2) {
        import(&server, name, contents, &format!("--namespace {namespace}")).prints("Imported 3 rows");
        let [event] = &read(&server, &namespace, "007")[..] else { panic!("{name} added an event") };
        assert_eq!(event["time"], "2013-04-03T22:45:07Z");
        assert_eq!(event["items"], json!({"note": "good, \"long\"", "score": "7.50"}));
        assert_eq!(read(&server, &namespace, "008").len(), 2, "{name}");
    }
}

#[tokio::test]
async fn the_last_row_of_an_identity_wins_and_a_backfill_loses() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("import");
    let flags = format!("--namespace {namespace} --id user");
    let rows: Vec<_> = (0..20_000).map(|row| format!("a,5,{},{row}\n", row % 1_000)).collect();
    import(&server, "a.csv", format!("film,at,user,row\n{}", rows.concat()), &flags).prints("20,000 rows");

    import(&server, "a.csv", "film,at,user,row\na,5,7,old\nb,5,7,old", &format!("{flags} --backfill"))
        .prints("2 rows");
    assert_eq!(read(&server, &namespace, "b").len(), 1);
    let events = read(&server, &namespace, "a");
    assert_eq!(events.len(), 1_000);
    for event in events {
        let user: u32 = event["id"].as_str().unwrap().parse().unwrap();
        assert_eq!(event["items"]["row"], (19_000 + user).to_string());
    }
}

#[tokio::test]
async fn a_bad_row_is_named_and_can_be_skipped_or_corrected() {
    let site = Site::new().await;
    let server = site.serve().await;
    let namespace = unique("import");
    let flags = format!("--namespace {namespace}");
    import(&server, "a.csv", "movie,at\na,1\n", &flags)
        .fails(1, r#"no column "film"; the columns are "movie", "at""#);
    import(&server, "a.csv", "film,at\na,1\n", &format!("{flags} --compare")).fails(1, "for tables");
    server.run(&format!("namespace get {namespace}")).fails(1, &namespace);

    let file = "film,at\na,1700000001\n\na,01/02/2024\na,1700000003\n";
    import(&server, "a.csv", file, &flags).fails(1, r#"line 4, column "at": "01/02/2024" may have the day"#);
    assert_eq!(read(&server, &namespace, "a").len(), 1);
    let skipping = import(&server, "a.csv", file, &format!("{flags} --skip-bad-rows"));
    assert!(skipping.stderr.starts_with("skipped line 4, column \"at\""), "{skipping:?}");
    skipping.prints("Skipped 1 bad row.");

    let corrected = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&corrected, file.replace("01/02/2024", "1700000002")).unwrap();
    let mut piped = server.command(&format!("import - --series film --time at {flags}"));
    Output::of(piped.stdin(File::open(&corrected).unwrap())).prints("Imported 3 rows");
    assert_eq!(read(&server, &namespace, "a").len(), 3);

    let flags = format!("--namespace {}", server.create("--max-future-skew 1h"));
    import(&server, "a.csv", "film,at\na,1\na,9000-01-01\n", &flags)
        .fails(1, "line 3, time: is further ahead");
}

#[tokio::test]
async fn a_file_from_a_european_spreadsheet_gives_the_events_of_a_clean_one() {
    let site = Site::new().await;
    let server = site.serve().await;
    let clean = unique("clean");
    let saved = unique("saved");
    import(&server, "a.csv", "film,at,note\na,2024-04-03T10:00:00Z,\"café\n€\"\n", &format!("-n {clean}"))
        .text();
    let file = b"Ratings;;\r\n;;\r\nFILM;AT;NOTE\r\n\r\na;03.04.2024 05:00;\"caf\xe9\n\x80\"\r\n";
    let done = import(&server, "a.txt", file, &format!("-n {saved} --date-order dmy --time-zone -05:00"));
    for note in ["begins on line 3", "Windows-1252", "lower case"] {
        assert!(done.stderr.contains(note), "{done:?}");
    }
    done.prints("Imported 1 row");
    assert_eq!(read(&server, &saved, "a"), read(&server, &clean, "a"));
}

#[tokio::test]
async fn an_edge_list_needs_no_header() {
    let site = Site::new().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = site.serve().await;
    let namespace = unique("edges");
    std::fs::write(&file, "# Directed graph\n1 2\n3 2\n").unwrap();
    let import = format!("import {} -n {namespace} --key 2 --member 1", file.path().display());
    server.run(&import).fails(1, "--no-header");
    server.run(&format!("{import} --no-header")).prints("Imported 2 rows");
    assert_eq!(server.call("Sets/Count", json!({"namespace": namespace, "key": "2"}))["count"], "2");
}
