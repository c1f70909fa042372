//! Rows that expire, rows whose events were deleted, and rows behind tombstones.

use super::*;

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_dry_run_a_ttl_and_a_deleted_series_each_say_what_becomes_of_the_rows() {
    let table = "TABLE t (k int, at timestamp, cost decimal, m map<text, int>, PRIMARY KEY (k, at))";
    let it = Move::new(&[table], false).await;
    let run = |flags: &str| Output::of(&mut it.command("t", &format!("--series k --time at {flags}")));
    for at in [1_000, 2_000] {
        it.cql(&format!("INSERT INTO t (k, at, cost, m) VALUES (1, {at}, 1.50E+3, {{'a': 1, 'é': 2}})"))
            .await;
    }
    let mut event = json!({
        "series": "1", "time": "1970-01-01T00:00:01Z", "id": "00000000000000001000",
        "items": {"cost": "1.50E+3", "m": r#"{"a":1,"é":2}"#},
    });
    assert_eq!(run("-n n --dry-run").json_lines()[0], event);
    it.server.run("namespace get n").fails(1, "does not exist");

    run("-n n").prints("Imported 2 rows");
    event["items"] = json!({"cost": "1500", "m": r#"{"\u00e9": 2, "a": 1}"#});
    it.server.write("n", json!([event]));
    run("-n n --compare").prints("No differences.");
    let sizing = it.server.run("sizing n").text();
    assert!(!sizing.contains(" - "), "{sizing}");

    it.server.call("Events/Delete", json!({"namespace": "n", "series": "1", "all": true}));
    assert_has(&run("-n n").text(), &["Imported 0 rows", "Skipped 2 rows whose event had been deleted."]);

    it.cql("INSERT INTO t (k, at, m) VALUES (2, toTimestamp(now()), {'a': 1}) USING TTL 2592000").await;
    let output = run("-n brief");
    assert_eq!(output.status, Some(1));
    assert_has(&output.stderr, &["the row (k=2, ", "--retention 30d to match"]);
    it.server.run("namespace create brief --retention 30d").text();
    run("-n brief").prints("Imported 1 row ");
    run("-n kept --ignore-ttl").prints("Imported 3 rows");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn tombstones_are_passed_within_a_text_or_their_partition_is_named() {
    let it =
        Move::new(&["TABLE t (k text, c ascii, at timestamp, s set<int>, PRIMARY KEY (k, c))"], false).await;
    for (k, c) in [("many", "a"), ("many", "b"), ("stuck", "a"), ("stuck", "c"), ("well", "a")] {
        it.cql(&format!("INSERT INTO t (k, c, at) VALUES ('{k}', '{c}', 0)")).await;
    }
    for (k, c, tombstones) in [("many", "aa", 50_001), ("many", "ab", 50_001), ("stuck", "b", 100_001)] {
        let update = format!("UPDATE t SET s = s - ? WHERE k = '{k}' AND c = '{c}'");
        it.session.query_unpaged(update, (Vec::from_iter(0..tombstones),)).await.unwrap();
    }
    let output = Output::of(&mut it.command("t", "-n n --series k --time at"));
    assert_eq!(output.status, Some(1));
    assert_has(&output.stderr, &["the partition (k=many) has too many tombstones", "reads of 1 partition"]);
    assert_has(&output.stdout, &["Imported 4 rows", "unread: the rest of the partition (k=stuck)"]);
    assert_eq!(["many", "stuck", "well"].map(|series| it.read("n", series).len()), [2, 1, 1]);
}
