//! The dashboard in headless Chromium. Each test here starts a server for one script of `crates/serve/server/dashboard/tests/browser`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::manual::{checkout, tools};
use crate::support::{Output, Process, Server, Site, eventually, unskew};

pub fn browse(script: &str, arguments: &[&str]) {
    let mut node = Command::new("node");
    node.env("NODE_PATH", tools().join("node_modules")).arg("--test-reporter=tap");
    let script = checkout().join("crates/serve/server/dashboard/tests/browser").join(script);
    let Output { status, stdout, stderr } = Output::of(node.arg(script).args(arguments));
    assert!(status == Some(0) && stdout.contains("\nok 2 - "), "{stdout}\n{stderr}");
}

#[tokio::test]
async fn every_view_shows_the_data_of_a_demo_that_is_kept() {
    let temporary = tempfile::tempdir().unwrap();
    let mut command = unskew();
    command
        .args(["demo", "--keep", "--events", "10000", "--listen", "127.0.0.2:0"])
        .env("TMPDIR", temporary.path());
    let mut demo = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.find_map(|line| Some(line.strip_prefix("The dashboard is at ")?.to_owned()));
    let url = url.expect("the demo prints the dashboard's address");
    assert!(url.starts_with("http://127.0.0.2:"), "{url}");
    browse("demo.cjs", &[&url]);

    kill_process(Pid::from_child(&demo.0), Signal::INT).unwrap();
    assert!(eventually("the demo to end", async || demo.0.try_wait().unwrap()).await.success());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn paging_awkward_text_latency_and_errors() {
    let site = Site::new().await;
    let server = site.serve().await;
    browse("behaviour.cjs", &[&server.url]);
}

#[tokio::test]
async fn what_the_person_on_call_looks_for() {
    let site = Site::new().await;
    let server = Server::start(&site.location, &["--split-duty=1", "--request-memory=8MiB"]).await;
    browse("on-call.cjs", &[&server.url, &server.pid().to_string()]);
}

#[tokio::test]
async fn signing_in() {
    let site = Site::new().await;
    let folder = tempfile::tempdir().unwrap();
    let admin = "the-token-of-the-admin";
    let reader = "the-token-of-the-reader";
    let token = |secret: &str, rights: &str| {
        let name = &secret["the-token-of-the-".len()..];
        let file = folder.path().join(secret);
        std::fs::write(&file, secret).unwrap();
        format!("[[token]]\nname = {name:?}\nsecret_file = {file:?}\n{rights}\n")
    };
    let tokens =
        token(admin, "read = ['*']\nwrite = ['*']\nadmin = ['*']") + &token(reader, "read = ['chat']");
    let config = folder.path().join("unskew.toml");
    std::fs::write(&config, tokens).unwrap();
    let mut serve = Server::command_at("127.0.0.1:0", &site.location);
    serve.arg("--config").arg(config);
    let server = Server::launch(serve, |client| client.token(admin)).await;
    browse("tokens.cjs", &[&server.url, admin, reader]);
}
