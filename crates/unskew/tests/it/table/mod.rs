//! `unskew import cql://...`, from tables in a real Cassandra.
//!
//! The namespace is on the embedded engine, where one costs nothing to create, except where the test is about how
//! Cassandra orders a backfill.

mod dump;
mod obstacles;

use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use scylla::client::session::Session;
use serde_json::{Value, json};
use tempfile::TempDir;
use unskew_store::Location;

use crate::support::{Output, Server, Site, eventually};

const MESSAGES: &str = "messages (channel_id bigint, bucket int, message_id bigint, author_id bigint, content text, \
                        PRIMARY KEY ((channel_id, bucket), message_id)) WITH CLUSTERING ORDER BY (message_id DESC)";
const MAPPING: &str = "--series channel_id --time message_id --id message_id --snowflake-epoch discord";

struct Move {
    server: Server,
    session: Session,
    keyspace: String,
    site: Site,
    folder: TempDir,
}

impl Move {
    async fn new(definitions: &[&str], serve_from_cassandra: bool) -> Self {
        let site = Site::shared().await;
        let folder = TempDir::new().unwrap();
        let Location::Cql(location) = site.location.clone() else { unreachable!() };
        drop(site.open().await);
        let embedded = Location::Embedded(folder.path().join("store"));
        let server = Server::start(if serve_from_cassandra { &site.location } else { &embedded }, &[]).await;
        let (session, _) = unskew_store::connect_cql(&location).await.unwrap();
        session.use_keyspace(&location.keyspace, true).await.unwrap();
        let made = Self { server, session, keyspace: location.keyspace, site, folder };
        for definition in definitions {
            made.cql(&format!("CREATE {definition}")).await;
            made.session.await_schema_agreement().await.unwrap();
        }
        made
    }

    async fn of_messages(serve_from_cassandra: bool) -> Self {
        Self::new(&[&format!("TABLE {MESSAGES}")], serve_from_cassandra).await
    }

    async fn cql(&self, text: &str) {
        self.session.query_unpaged(text, ()).await.unwrap();
    }

    /// Runs a statement for each number, in batches that must each lie in one partition.
    async fn each(&self, numbers: Range<i64>, text: &str, values: impl Fn(i64) -> (i64, i64)) {
        let statement = self.session.prepare(text).await.unwrap();
        for numbers in numbers.collect::<Vec<_>>().chunks(2_000) {
            let mut batch =
                scylla::statement::batch::Batch::new(scylla::statement::batch::BatchType::Unlogged);
            numbers.iter().for_each(|_| batch.append_statement(statement.clone()));
            self.session
                .batch(&batch, numbers.iter().map(|number| values(*number)).collect::<Vec<_>>())
                .await
                .unwrap();
        }
    }

    async fn insert(&self, channel: i64, bucket: i32, seconds: Range<i64>) {
        let text = format!(
            "INSERT INTO messages (channel_id, bucket, message_id, author_id, content) VALUES ({channel}, {bucket}, ?, ?, 'hi')"
        );
        self.each(seconds, &text, |second| (snowflake(second), second % 7)).await;
    }

    fn command(&self, table: &str, flags: &str) -> Command {
        let url =
            self.site.location.to_string().replacen(&self.keyspace, &format!("{}/{table}", self.keyspace), 1);
        let mut command = self.server.command(&format!("import {url} {flags}"));
        command.current_dir(self.folder.path());
        command
    }

    fn import(&self, flags: &str) -> Output {
        Output::of(&mut self.command("messages", format!("--namespace chat {MAPPING} {flags}").trim_end()))
    }

    fn read(&self, namespace: &str, series: &str) -> Vec<Value> {
        let request =
            json!({"namespace": namespace, "series": series, "oldestFirst": true, "pageSize": 10_000});
        self.server.call("Events/Read", request)["events"].as_array().cloned().unwrap_or_default()
    }

    fn delete(&self, channel: &str, second: i64) {
        self.server
            .call("Events/Delete", json!({"namespace": "chat", "series": channel, "events": [key(second)]}));
    }

    fn write(&self, channel: &str, second: i64, content: &str) {
        self.server.write("chat", json!([message(channel, second, content)]));
    }
}

/// The id of a message so many seconds into 2015.
fn snowflake(second: i64) -> i64 {
    (second * 1_000) << 22 | 5
}

fn key(second: i64) -> Value {
    let time = format!("2015-01-01T00:{:02}:{:02}Z", second / 60, second % 60);
    json!({"time": time, "id": format!("{:020}", snowflake(second))})
}

/// The event of a message in bucket 0, as an application would write it.
fn message(channel: &str, second: i64, content: &str) -> Value {
    let mut event = key(second);
    event["series"] = channel.into();
    event["items"] = json!({"author_id": (second % 7).to_string(), "bucket": "0", "content": content});
    event
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn messages_move_beside_dual_writes_and_a_comparison_finds_each_difference() {
    let it = Move::of_messages(true).await;
    for channel in 0..20 {
        it.insert(channel, 0, 0..40).await;
        it.insert(channel, 1, 40..50).await;
    }
    Output::of(&mut it.command("messages", "--namespace chat --series channel_id --time message_id"))
        .fails(1, "--snowflake-epoch");
    it.import("--compare").fails(1, "there is no namespace chat");

    // The import reads these rows as they were before the edit and the delete.
    it.server.run("namespace create chat").text();
    it.write("1", 3, "edited");
    it.delete("1", 4);
    let output = it.import("");
    assert_has(&output.stderr, &["differ only in bucket"]);
    assert_has(
        &output.text(),
        &["Imported 999 rows into chat", "Skipped 1 row whose event had been deleted."],
    );
    let events = it.read("chat", "1");
    assert_eq!(events.len(), 49);
    for (event, expected) in events[2..5].iter().zip([(2, "hi"), (3, "edited"), (5, "hi")]) {
        let expected = message("1", expected.0, expected.1);
        assert!(["time", "id", "items"].iter().all(|field| event[field] == expected[field]), "{event}");
    }

    it.write("1", 70, "not in the table");
    it.write("gone", 1, "nor is this series");
    let output = it.import("--compare");
    assert_eq!(output.status, Some(1));
    let different = "content is \"hi\" in the table and \"edited\" in the namespace";
    let missing = "missing: series 1, time 2015-01-01T00:00:04Z";
    assert_has(
        &output.stdout,
        &["1 missing, 1 different, 2 extra.", different, missing, "extra: series gone"],
    );

    let row = "WHERE channel_id = 1 AND bucket = 0 AND message_id =";
    it.cql(&format!("UPDATE messages SET content = 'edited' {row} {}", snowflake(3))).await;
    it.cql(&format!("DELETE FROM messages {row} {}", snowflake(4))).await;
    it.delete("1", 70);
    it.delete("gone", 1);
    it.import("--compare").prints("Compared 999 rows with 999 events.\nNo differences.");

    it.insert(2, 9, 0..1).await;
    let output = it.import("");
    assert_eq!(output.status, Some(1));
    assert_has(&output.stderr, &["another row has the same series, time and id"]);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_killed_import_resumes_inside_a_partition_and_keeps_to_its_rate() {
    let it = Move::of_messages(false).await;
    it.insert(1, 0, 0..3_000).await;
    let path = it.folder.path().join(format!("unskew-import-{}-messages-chat.json", it.keyspace));
    let saved = || {
        serde_json::from_slice::<Value>(&std::fs::read(&path).ok()?).unwrap()["state"]["tally"]["rows"]
            .as_u64()
    };

    let mut command = it.command("messages", &format!("--namespace chat {MAPPING} --rate 100"));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    eventually("a checkpoint", async || saved().filter(|rows| *rows >= 110)).await;
    child.kill().unwrap();
    let log = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_has(&log, &[" a second, "]);
    let done = saved().unwrap();
    assert!(done <= it.read("chat", "1").len() as u64 && done < 1_500, "{done}");

    let output = it.import("--omit bucket");
    assert_eq!(output.status, Some(1));
    assert_has(&output.stderr, &["another mapping"]);

    let began = Instant::now();
    let output = it.import("--rate 1500");
    assert!(began.elapsed() >= Duration::from_secs(3_000 - done) / 1_500);
    assert_has(
        &output.text().replace(',', ""),
        &[&format!("Imported {} rows", 3_000 - done), "in earlier runs"],
    );
    assert_eq!((it.read("chat", "1").len(), path.exists()), (3_000, false));
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_comparison_does_not_report_dual_writes_in_flight() {
    let it = Move::of_messages(false).await;
    it.insert(1, 0, 0..20).await;
    it.import("").text();
    let mut command = it.command("messages", &format!("--namespace chat {MAPPING} --compare"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The namespace is an edit behind the table nearly all the time.
    let began = Instant::now();
    for edit in (0..).take_while(|_| began.elapsed() < Duration::from_millis(2_500)) {
        let row = format!("channel_id = 1 AND bucket = 0 AND message_id = {}", snowflake(5));
        it.cql(&format!("UPDATE messages SET content = '{edit}' WHERE {row}")).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        it.write("1", 5, &edit.to_string());
    }
    eventually("the comparison", async || child.try_wait().unwrap()).await;
    assert_has(&String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(), &["No differences."]);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn rows_behind_more_tombstones_than_one_read_may_cross_are_copied_once() {
    let it = Move::of_messages(false).await;
    it.insert(1, 0, 0..50).await;
    it.insert(2, 0, 0..50).await;
    it.insert(1, 0, 5_000..5_050).await;
    // Each of these rows leaves two tombstones among the live ones.
    let nulls = "UPDATE messages SET author_id = null, content = null WHERE channel_id = ? AND bucket = 0 AND message_id = ?";
    it.each(0..52_000, nulls, |number| (1, snowflake(100) + number * (snowflake(4_000) / 52_000))).await;
    let output = it.import("--rate 0");
    assert_has(&output.stderr, &["in smaller parts"]);
    output.prints("Imported 150 rows");
    assert_eq!((it.read("chat", "1").len(), it.read("chat", "2").len()), (100, 50));
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn every_type_becomes_an_item_and_odd_rows_are_accounted_for() {
    let table = r#"TABLE "Mixed" ("Who""s" text, n int, at timeuuid, owner text static, raw blob, body blob, yes boolean,
        big varint, cost decimal, ratio double, day date, clock time, sent timestamp, span duration, ip inet,
        tags set<text>, scores map<int, frozen<list<float>>>, home frozen<place>, pair tuple<int, text>, nothing text,
        PRIMARY KEY (("Who""s", n), at))"#;
    let it = Move::new(&["TYPE place (city text, zip int)", table], false).await;
    let insert = r#"INSERT INTO "Mixed" ("Who""s", n"#;
    it.cql(&format!(
        "{insert}, at, owner, raw, body, yes, big, cost, ratio, day, clock, sent, span, ip, tags, scores, home, pair) \
         VALUES ('a:b', -1, d2177dd0-eaa2-11de-a572-001b779c76e3, 'me', 0x00ff, 0x6869, true, \
         -123456789012345678901234567890, 1.50, NaN, '1969-12-31', '01:02:03.5', '2024-01-31 12:00:00+0000', 1mo2d3s, \
         '::1', {{'b', 'a\"'}}, {{1: [0.5]}}, {{city: 'Oslo'}}, (1, null))"
    ))
    .await;
    // Within one microsecond, in Cassandra's order.
    let ticks = [
        "d2177dd0-eaa2-11de-8000",
        "d2177dd0-eaa2-11de-80ff",
        "d2177dd0-eaa2-11de-8000",
        "d2177dd1-eaa2-11de-8000",
    ];
    for (place, (start, end)) in ticks.iter().zip(["80", "00", "7f", "00"]).enumerate() {
        it.cql(&format!("{insert}, at, big) VALUES ('t', 0, {start}-{end}0000000000, {place})")).await;
    }
    it.cql(&format!("{insert}, owner) VALUES ('static', 0, 'alone')")).await;

    let run = |flags: &str| {
        Output::of(
            &mut it.command("Mixed", &format!("--series Who\"s,N {flags}").replace("Who\"s", "\"Who\"\"s\"")),
        )
    };
    let flags = "--namespace mixed --time at --payload body";
    assert_has(
        &run(flags).text(),
        &["Imported 5 rows", "Skipped 1 partition with static columns and no row."],
    );
    let event = &it.read("mixed", r"a\:b:-1")[0];
    assert_eq!([&event["time"], &event["payload"]], ["2009-12-17T00:26:29.805Z", "aGk="]);
    let items = json!({
        "owner": "me", "raw": "AP8=", "yes": "true", "big": "-123456789012345678901234567890", "cost": "1.50",
        "ratio": "NaN", "day": "1969-12-31", "clock": "01:02:03.500000000", "sent": "2024-01-31T12:00:00.000Z",
        "span": "1mo2d3000000000ns", "ip": "::1", "tags": r#"["a\"","b"]"#, "scores": r#"{"1":[0.5]}"#,
        "home": r#"{"city":"Oslo"}"#, "pair": "[1,null]",
    });
    assert_eq!(event["items"], items);

    let reply = it
        .session
        .query_unpaged(r#"SELECT cast(big AS text) FROM "Mixed" WHERE "Who""s" = 't' AND n = 0"#, ());
    let reply = reply.await.unwrap().into_rows_result().unwrap();
    let theirs: Vec<Value> = reply.rows::<(String,)>().unwrap().map(|row| row.unwrap().0.into()).collect();
    let ours: Vec<_> = it.read("mixed", "t:0").iter().map(|event| event["items"]["big"].clone()).collect();
    assert_eq!(ours, theirs);
    run(&format!("{flags} --compare")).prints("No differences.");

    let output = run("--namespace sent --time sent");
    assert_eq!(output.status, Some(1));
    assert_has(&output.stderr, &["error: the row (Who\"s=t, n=0, at=", "sent is null"]);
    assert_has(&run("--namespace sent --time sent --skip-bad-rows").text(), &["Skipped 4 bad rows."]);
    it.server.run("namespace create kept --retention 1d").text();
    run("--namespace kept --time at").prints("Skipped 5 rows older than the namespace's retention.");
    it.server.run("namespace create young --max-event-age 1d").text();
    let output = run("--namespace young --time at --skip-bad-rows");
    assert_has(&output.stderr, &["maxEventAge"]);
    output.prints("Skipped 5 bad rows.");
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_wide_partition_goes_into_blocks_also_after_a_kill() {
    let table = Move::of_messages(false).await;
    table.insert(1, 0, 0..1_500).await;
    table.insert(1, 1, 1_500..3_000).await;
    table.insert(2, 0, 0..10).await;
    table.server.run("namespace create chat --seal-after 1h --split-threshold 64KiB").text();
    let flags = format!("--namespace chat {MAPPING} --checkpoint place --rate 1000 --parallel 1");
    let mut child = table.command("messages", &flags).stderr(Stdio::null()).spawn().unwrap();
    let rows = || {
        let saved: Value =
            serde_json::from_slice(&std::fs::read(table.folder.path().join("place")).ok()?).ok()?;
        saved["state"]["tally"]["rows"].as_u64()
    };
    eventually("a checkpoint", async || rows().filter(|rows| *rows > 100)).await;
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(table.read("chat", "1").len(), 0);

    table.write("2", 3, "live");
    let resumed = table.import("--checkpoint place --rate 0");
    assert!(resumed.stderr.contains("resuming"), "{resumed:?}");
    resumed.prints("in earlier runs");
    let split = table.server.split("chat", |_| true).await;
    assert_eq!(
        (split.state(), split.published.unwrap().events),
        (unskew_client::v1::SplitState::Sealed, 3_000)
    );
    assert_eq!(
        (table.read("chat", "1").len(), &table.read("chat", "2")[3]),
        (3_000, &message("2", 3, "live"))
    );
    assert!(!table.folder.path().join("place.sorted").exists());
}
