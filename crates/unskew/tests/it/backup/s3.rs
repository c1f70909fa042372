//! A backup in a bucket, on a MinIO of the test's own.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use super::{embedded, event, files};
use crate::export::contents;
use crate::manual::tools;
use crate::support::{Output, Process, eventually};

const USER: &str = "the-user";
const SECRET: &str = "the-secret-of-the-bucket";

#[tokio::test(flavor = "multi_thread")]
async fn a_bucket_takes_a_backup_and_gives_it_back() {
    let data = TempDir::new().unwrap();
    std::fs::create_dir(data.path().join("bucket")).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut minio = Command::new(tools().join("bin/minio"));
    minio.args(["server", "--quiet", "--address", &address.to_string()]).arg(data.path());
    minio.envs([
        ("MINIO_ROOT_USER", USER),
        ("MINIO_ROOT_PASSWORD", SECRET),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
    ]);
    let _minio = Process(minio.env("HOME", data.path().join(".home")).stdout(Stdio::null()).spawn().unwrap());
    eventually("MinIO", async || TcpStream::connect(address).ok()).await;

    let (server, _store) = embedded().await;
    server.run("namespace create chat").text();
    server.write("chat", json!(Vec::from_iter((0..20).map(|number| event(&format!("s{number}"), number)))));
    let run = |secret: &str, line: &str| {
        let mut command = server.command(line);
        command.envs([
            ("AWS_ACCESS_KEY_ID", USER),
            ("AWS_SECRET_ACCESS_KEY", secret),
            ("AWS_ALLOW_HTTP", "true"),
        ]);
        Output::of(
            command.env("AWS_ENDPOINT_URL_S3", format!("http://{address}")).env("no_proxy", "127.0.0.1"),
        )
    };
    run(SECRET, "backup s3://bucket/a/b --part-size 1KiB").prints("Saved 20 rows");
    let stored = data.path().join("bucket/a/b");
    assert_eq!(files(&stored), ["manifest.json", "parts"].map(|name| stored.join(name)));
    run(SECRET, "backup s3://bucket/a/b/").fails(1, "holds a finished backup");
    run(SECRET, "backup s3://bucket/a --check").fails(1, "no manifest.json");
    run(SECRET, "backup gs://bucket/a").fails(1, "s3://BUCKET/PREFIX");
    run("wrong", "restore s3://bucket/a/b").fails(1, "cannot read manifest.json");
    run(SECRET, "restore s3://bucket/a/b --as copy").text();
    assert_eq!(contents(&server, "copy"), contents(&server, "chat"));
}
