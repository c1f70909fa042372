//! `unskew backup` and `unskew restore`.

mod kills;
mod s3;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use unskew_store::Location;

use crate::export::contents;
use crate::support::{Output, Server, Site, eventually, unskew};

/// In the order of a restore.
const NAMES: [&str; 4] = ["chat", "likes", "people", "home"];

fn event(series: &str, number: u32) -> Value {
    json!({"series": series, "time": "2020-01-01T00:00:00Z", "id": format!("{number:05}"), "items": {"n": "é\n"}})
}

/// A namespace of each kind, with all that a backup must keep.
fn fill(server: &Server) {
    let split = json!({"sealAfter": "86400s", "thresholdBytes": 65_536});
    for (name, kind, settings) in [
        ("chat", "events", json!({"bucket": "21600s", "split": split})),
        ("likes", "sets", json!({})),
        ("people", "records", json!({"owners": 2})),
        ("home", "feeds", json!({"profiles": "people"})),
    ] {
        server.call("Namespaces/Create", json!({"name": name, kind: settings}));
    }
    let narrow = (0..20).map(|number| event(&format!("s{number}"), number));
    server.write("chat", (0..3_000).map(|number| event("wide", number)).chain(narrow).collect());
    server.call("Namespaces/Update", json!({"name": "chat", "events": {"maxEventAge": "3600s"}}));
    server.run("namespace block chat s7").text();
    let members = Vec::from_iter((0..5_000).map(|member| member.to_string()));
    server.call("Sets/Add", json!({"namespace": "likes", "key": "large", "members": members}));
    let expiring = json!([{"key": "/w==", "value": "AP8=", "expireTime": "9000-01-01T00:00:00Z"}]);
    server.call("Sets/Import", json!({"namespace": "likes", "entries": expiring}));
    server.call("Records/Put", json!({"namespace": "people", "key": "ada", "value": "AP8="}));
    server.call(
        "Feeds/Follow",
        json!({"namespace": "home", "follows": [{"follower": "bo", "followee": "ada"}]}),
    );
    server.call(
        "Feeds/Post",
        json!({"namespace": "home", "author": "ada", "id": "1", "time": "2020-01-01T00:00:00Z"}),
    );
}

/// A server on the embedded engine, whatever the tests run on.
async fn embedded() -> (Server, TempDir) {
    let folder = TempDir::new().unwrap();
    (Server::start(&Location::Embedded(folder.path().into()), &[]).await, folder)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files =
        Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    files.sort();
    files
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_comes_back_on_either_engine_and_differences_are_named() {
    let site = Site::new().await;
    let server = site.serve().await;
    let (other, folder) = embedded().await;
    let place = TempDir::new().unwrap();
    let [there, back] = ["there", "back"].map(|name| place.path().join(name).display().to_string());
    fill(&other);
    let original = NAMES.map(|name| contents(&other, name));

    other.run(&format!("backup {there} --part-size 10KiB")).prints("Saved 13,026 rows of 4 namespaces");
    assert_eq!(fs::metadata(format!("{there}/parts")).unwrap().permissions().mode() & 0o777, 0o700);
    other.run(&format!("backup {there}")).fails(1, "holds a finished backup");
    server.run(&format!("restore {there} -n home")).fails(1, "restore that too");
    server.run(&format!("restore {there}")).prints("Restored 13,026 rows");
    assert_eq!(NAMES.map(|name| contents(&server, name)), original);
    assert!(server.post("Events/Read", r#"{"namespace": "chat", "series": "s7"}"#).1.contains("is blocked"));
    server.run("splits list chat").prints("sealed");
    let timeline = || server.call("Feeds/Timeline", json!({"namespace": "home", "user": "bo"}));
    eventually("the post", async || timeline().get("profiles").cloned()).await;
    server.run(&format!("backup {there} --compare")).prints("home: the same");
    server.run(&format!("backup {back}")).text();

    other.call("Events/Delete", json!({"namespace": "chat", "series": "s1", "all": true}));
    other.call("Events/Delete", json!({"namespace": "chat", "series": "wide", "events": [{"time": "2020-01-01T00:00:00Z", "id": "00001"}]}));
    other.call("Records/Put", json!({"namespace": "people", "key": "cy"}));
    other.run("namespace update people --owners 3").text();
    let Output { status, stdout, .. } = other.run(&format!("backup {back} --compare"));
    let expected = r#"chat: at least 2 keys are not the same; the backup has 3,020 rows, and the server 3,018
chat: only in the backup: the series "s1"
chat: different: the series "wide"
likes: the same
people: its settings differ
people: at least 1 key is not the same; the backup has 1 row, and the server 2
people: only on the server: the record "cy"
home: the same
"#;
    assert_eq!((status, &*stdout), (Some(1), expected));

    other.run(&format!("restore {back}")).fails(1, "these namespaces exist: chat, likes, people, home");
    other.run(&format!("restore {back} --replace")).fails(1, "--yes");
    other.run(&format!("restore {back} --as beside")).fails(1, "--as is for one");
    other.run(&format!("restore {back} -n people --as beside")).text();
    assert_eq!(contents(&other, "beside"), original[2]);
    other.run(&format!("restore {back} --replace --yes")).text();
    assert_eq!(NAMES.map(|name| contents(&other, name)), original);
    drop((other, folder));
}

#[tokio::test]
async fn the_first_format_is_restored_and_any_damage_to_it_is_refused_before_a_change() {
    let (server, _store) = embedded().await;
    let place = TempDir::new().unwrap();
    let folder = place.path().join("backup");
    let fixture = format!("{}/tests/fixtures/backup-1", env!("CARGO_MANIFEST_DIR"));
    Output::of(std::process::Command::new("cp").args(["-r", &fixture]).arg(&folder)).text();
    let check = || Output::of(unskew().arg("backup").arg(&folder).arg("--check"));
    let restore = format!("restore {}", folder.display());
    check().prints("The backup is whole: 12 rows of 4 namespaces");

    let manifest = folder.join("manifest.json");
    let last = files(&folder.join("parts")).pop().unwrap();
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    fn replaced(bytes: Vec<u8>, old: &str, new: &str) -> Option<Vec<u8>> {
        Some(String::from_utf8(bytes).unwrap().replacen(old, new, 1).into())
    }
    let damages: [(_, Damage, _); 7] = [
        (&manifest, |_| None, "one that was not finished"),
        (&manifest, |bytes| Some(bytes[..bytes.len() / 2].into()), "is damaged"),
        (&manifest, |bytes| replaced(bytes, "chat", "chit"), "its checksum is wrong"),
        (&manifest, |bytes| replaced(bytes, r#""unskewBackup":1"#, r#""unskewBackup":2"#), "version 2"),
        (&last, |_| None, "is missing"),
        (&last, |bytes| Some(bytes[1..].into()), "bytes, and had"),
        (&last, |bytes| Some(bytes.into_iter().rev().collect()), "wrong checksum"),
    ];
    for (file, damage, cause) in damages {
        let whole = fs::read(file).unwrap();
        damage(whole.clone()).map_or_else(|| fs::remove_file(file), |bytes| fs::write(file, bytes)).unwrap();
        check().fails(1, cause);
        server.run(&format!("backup {}", folder.display())).fails(1, "a place of its own");
        server.run(&restore).fails(1, cause);
        fs::write(file, whole).unwrap();
    }
    assert_eq!(server.call("Namespaces/List", json!({})), json!({}));
    server.run(&restore).prints("Restored 12 rows");
    server.run(&format!("backup {} --compare", folder.display())).text();
    assert_eq!(server.call("Records/Get", json!({"namespace": "people", "key": "ada"}))["value"], "AP8=");
}
