//! A disk that takes no more: changes fail and say why, reads go on, and a restart with room has lost nothing.

use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use super::changes::{Answer, Change, ServerUnderTest};
use super::ledger::{Ledger, check_and_go_on};
use crate::support::{SmallDisk, eventually};

/// The limit must come after the first start, which sets the journal's length to far more.
const LIMITED: [&str; 4] = ["sh", "-c", r#"trap '' XFSZ; ulimit -f 256; exec "$@""#, "sh"];

/// The status and body of the answer to a queued write of one event.
fn queue(node: &ServerUnderTest, bytes: usize) -> (u16, String) {
    let event =
        json!({"series": "queued", "time": "2024-01-01T00:00:00Z", "items": {"text": "a".repeat(bytes)}});
    let request = json!({"namespace": "events", "events": [event], "queued": true});
    node.server.post("Events/Write", &request.to_string())
}

/// Adds names until the disk is full, checks what the server then does, and stops it.
async fn run_out_of_room(node: ServerUnderTest, ledgers: &mut [Ledger], cause: &str) {
    let caller = &node.caller;
    assert_eq!(caller.get("/readyz").0, 200);
    let mut answers = (0..5_000).map(|turn| ledgers[turn % ledgers.len()].change(caller, Change::Add));
    let first = answers.find(|answer| *answer != Answer::Acknowledged).expect("the disk never filled");
    assert!(format!("{first:?}").contains(cause), "{first:?}");
    for ledger in ledgers {
        for change in [Change::Add, Change::Remove] {
            let answer = ledger.change(caller, change);
            assert!(format!("{answer:?}").contains(cause), "{:?} {change:?}: {answer:?}", ledger.kind);
        }
        ledger.check(caller);
    }
    let (status, why) = queue(&node, 1);
    assert!(status != 200 && why.contains(cause), "{status} {why}");
    let (status, why) = caller.get("/readyz");
    assert!(status == 503 && why.contains("the disk failed"), "{status} {why}");
    assert_eq!(caller.get("/healthz").0, 200);
    let log = node.server.log();
    assert!(log.contains(cause) && !log.contains("panicked"));
    assert!(node.server.end_with(Signal::TERM).await.success());
}

async fn restart_with_room(folder: &Path, ledgers: &mut [Ledger]) {
    let node = ServerUnderTest::start(folder, &[]).await;
    assert_eq!(node.caller.get("/readyz").0, 200);
    check_and_go_on(ledgers, &node.caller);
}

async fn reach_the_limit_on_file_size() {
    let folder = tempfile::tempdir().unwrap();
    let mut ledgers = Ledger::begin(&ServerUnderTest::create(folder.path(), &[]).await.caller);
    run_out_of_room(ServerUnderTest::start(folder.path(), &LIMITED).await, &mut ledgers, "File too large")
        .await;
    restart_with_room(folder.path(), &mut ledgers).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_on_file_size_fails_changes_and_loses_nothing() {
    reach_the_limit_on_file_size().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_fails_changes_and_loses_nothing() {
    let Some(disk) = SmallDisk::mount(8) else {
        eprintln!("no tmpfs can be mounted, so a limit on file size stands in for it");
        return reach_the_limit_on_file_size().await;
    };
    let folder = disk.path.join("store");
    let node = ServerUnderTest::create(&folder, &[]).await;
    let mut ledgers = Ledger::begin(&node.caller);
    disk.fill(64 << 10);
    run_out_of_room(node, &mut ledgers, "No space left on device").await;

    let still_full = ServerUnderTest::start(&folder, &[]).await;
    ledgers.iter().for_each(|ledger| ledger.check(&still_full.caller));
    drop(still_full);
    disk.make_room();
    restart_with_room(&folder, &mut ledgers).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shutdown_that_loses_a_queued_write_fails() {
    let folder = tempfile::tempdir().unwrap();
    drop(ServerUnderTest::create(folder.path(), &[]).await);
    let node = ServerUnderTest::start(folder.path(), &LIMITED).await;
    eventually("the disk to fill", async || (queue(&node, 50_000).0 != 200).then_some(())).await;
    assert_eq!(node.server.end_with(Signal::TERM).await.code(), Some(1));
}
