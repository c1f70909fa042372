//! Backups and restores that are killed, and backups under writes.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use serde_json::json;
use tempfile::TempDir;
use unskew_store::Location;

use super::{NAMES, embedded, event, files, fill};
use crate::export::contents;
use crate::support::{Server, Site, TIMEOUT};

/// Runs the command again and again, and kills it whenever `progress` has changed. Returns how often that was.
fn kill_at_each_step<T: PartialEq>(server: &Server, line: &str, progress: impl Fn() -> T) -> usize {
    let began = std::time::Instant::now();
    for kills in 0.. {
        let before = progress();
        let mut child = server.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() && progress() == before {
            assert!(began.elapsed() < TIMEOUT);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        // The last kill may have come after the last step.
        let is_done = ["holds a finished backup", "exist: chat, likes, people, home"]
            .iter()
            .any(|it| said.contains(it));
        match output.status.code() {
            None => {}
            Some(status) if status == 0 || is_done => return kills,
            Some(_) => panic!("{said}"),
        }
    }
    unreachable!()
}

#[tokio::test(flavor = "multi_thread")]
async fn both_go_on_after_a_kill_at_every_step() {
    let (source, _store) = embedded().await;
    let site = Site::new().await;
    let target = site.serve().await;
    let place = TempDir::new().unwrap();
    let folder = place.path().join("backup");
    let dir = folder.display();
    fill(&source);

    let written = || {
        ["parts", "progress"].map(|own| {
            files(&folder.join(own)).iter().filter(|file| !file.to_string_lossy().contains('#')).count()
        })
    };
    let kills = kill_at_each_step(&source, &format!("backup {dir} --part-size 50KiB --rate 50000"), written);
    assert!(kills >= 4, "{kills}");
    source.run(&format!("backup {dir} --check")).prints("13,026 rows");
    source.run(&format!("backup {dir} --compare")).text();

    let progress = || {
        let count = target.call("Namespaces/List", json!({}))["namespaces"].as_array().map(Vec::len);
        (count, target.call("Backups/GetProgress", json!({"namespace": "chat"})))
    };
    let kills = kill_at_each_step(&target, &format!("restore {dir} --rate 50000"), progress);
    assert!(kills >= 8, "{kills}");
    assert_eq!(NAMES.map(|name| contents(&target, name)), NAMES.map(|name| contents(&source, name)));
    target.run(&format!("backup {dir} --compare")).text();
    assert_eq!(progress().1, json!({}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_writes_has_all_that_was_acknowledged_before_it() {
    let site = Site::new().await;
    let server = site.serve().await;
    let second = match site.location {
        Location::Cql(_) => Some(site.serve().await),
        Location::Embedded(_) => None,
    };
    let writer = second.as_ref().unwrap_or(&server);
    let (target, _store) = embedded().await;
    let place = TempDir::new().unwrap();
    let dir = place.path().display();
    server.run("namespace create chat").text();
    server.run("namespace create likes --kind sets").text();

    let acknowledged = AtomicU32::new(0);
    let is_over = AtomicBool::new(false);
    let before = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_over.load(SeqCst)) {
                let members = [number.to_string()];
                writer.call(
                    "Sets/Add",
                    json!({"namespace": "likes", "key": format!("k{}", number % 7), "members": members}),
                );
                let events = [event(&format!("s{}", number % 7), number)];
                writer.call("Events/Write", json!({"namespace": "chat", "events": events, "queued": true}));
                acknowledged.store(number + 1, SeqCst);
            }
        });
        let began = std::time::Instant::now();
        while acknowledged.load(SeqCst) < 50 && began.elapsed() < TIMEOUT {
            std::thread::yield_now();
        }
        let before = acknowledged.load(SeqCst);
        let saved = server.run(&format!("backup {dir} --part-size 1KiB --rate 500"));
        is_over.store(true, SeqCst);
        saved.text();
        before
    });
    assert!(acknowledged.load(SeqCst) > before);

    target.run(&format!("restore {dir}")).text();
    target.run(&format!("backup {dir} --compare")).text();
    for (name, field) in [("chat", "id"), ("likes", "member")] {
        let entries = contents(&target, name).0;
        let found = BTreeSet::from_iter(
            entries.iter().filter_map(|entry| entry[field].as_str()?.parse::<u32>().ok()),
        );
        assert!((0..before).all(|number| found.contains(&number)), "{name}: {before}, {found:?}");
    }
}
