//! A child `unskew serve`, and the three ways to reach it: the command line, JSON and gRPC.

use std::io::{self, BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use unskew_client::v1::{ListSplitsRequest, Split, SplitState};
use unskew_client::{Builder, Client};
use unskew_store::Location;
use unskew_store::testing::unique;

use super::{Output, TIMEOUT, eventually, unskew};

pub struct Server {
    process: Process,
    pub url: String,
    pub client: Client,
    /// Where a proxy takes CQL. Its `url` is its admin address.
    pub cql: Option<String>,
    /// What it printed after its first line.
    pub stdout: Lines<BufReader<ChildStdout>>,
    log: Arc<Mutex<String>>,
}

/// It is killed when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Server {
    pub async fn start(store: &Location, options: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", store, options).await
    }

    pub async fn start_at(address: &str, store: &Location, options: &[&str]) -> Self {
        let mut command = Self::command_at(address, store);
        command.args(options);
        Self::launch(command, |client| client).await
    }

    pub fn command_at(address: &str, store: &Location) -> Command {
        let mut command = unskew();
        command.args(["serve", "--listen", address, "--store", &store.to_string()]);
        command
    }

    pub async fn launch(command: Command, client: impl FnOnce(Builder) -> Builder) -> Self {
        Self::try_launch(command, client).await.expect("the server starts")
    }

    /// Fails with the log of a server that ends without listening.
    pub async fn try_launch(
        mut command: Command,
        client: impl FnOnce(Builder) -> Builder,
    ) -> Result<Self, String> {
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let stdout = process.0.stdout.take().unwrap();
        let stderr = process.0.stderr.take().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let kept = log.clone();
        // Printed from here, the log is shown only if the test fails.
        let logger = std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                eprintln!("{line}");
                *kept.lock().unwrap() += &(line + "\n");
            }
        });
        let mut stdout = BufReader::new(stdout).lines();
        let first = tokio::task::spawn_blocking(|| match stdout.next() {
            Some(Ok(line)) if line.contains("cql://") => {
                (line.split("//").last().map(String::from), stdout.next(), stdout)
            }
            line => (None, line, stdout),
        });
        let (cql, line, stdout) = tokio::time::timeout(TIMEOUT, first).await.unwrap().unwrap();
        let Some(Ok(line)) = line else {
            logger.join().unwrap();
            return Err(log.lock().unwrap().clone());
        };
        let url = line.strip_prefix("unskew is listening on ").unwrap().to_owned();
        let client = client(Client::builder(&url).only()).connect().await.unwrap();
        Ok(Self { process, client, cql, url, stdout, log })
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    pub async fn end_with(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("the server to end", async || self.process.0.try_wait().unwrap()).await
    }

    /// A client command aimed at this server. `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = unskew();
        command.env("UNSKEW_SERVER", &self.url).args(line.split(' '));
        command
    }

    pub fn run(&self, line: &str) -> Output {
        Output::of(&mut self.command(line))
    }

    /// Creates a namespace with these flags, and returns its name.
    pub fn create(&self, flags: &str) -> String {
        let name = unique("test");
        self.run(format!("namespace create {name} {flags}").trim_end()).text();
        name
    }

    /// The status and body of the answer to a JSON call such as `Events/Read`.
    pub fn post(&self, method: &str, body: &str) -> (u16, String) {
        let request =
            agent().post(format!("{}/unskew.v1.{method}", self.url)).content_type("application/json");
        let response = request.send(body).unwrap();
        (response.status().as_u16(), io::read_to_string(response.into_body().into_reader()).unwrap())
    }

    pub fn get(&self, path: &str) -> String {
        agent().get(format!("{}{path}", self.url)).call().unwrap().into_body().read_to_string().unwrap()
    }

    #[track_caller]
    pub fn call(&self, method: &str, body: Value) -> Value {
        let (status, answer) = self.post(method, &body.to_string());
        assert_eq!(status, 200, "{method}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    pub fn write(&self, namespace: &str, events: Value) {
        self.call("Events/Write", json!({"namespace": namespace, "events": events}));
    }

    /// Waits until the namespace's one split satisfies `reached`.
    pub async fn split(&self, namespace: &str, reached: impl Fn(&Split) -> bool) -> Split {
        eventually("the split", async || {
            let request = ListSplitsRequest { namespace: namespace.into(), ..Default::default() };
            let mut splits = self.client.splits().list(request).await.unwrap().into_inner().splits;
            assert!(splits.len() <= 1, "{splits:?}");
            splits.pop().filter(&reached)
        })
        .await
    }

    pub async fn published(&self, namespace: &str) -> Split {
        self.split(namespace, |split| split.published.is_some()).await
    }

    /// Waits until the first split is in `phase`, and fails if it gets past it unseen.
    pub async fn catch_phase(&self, namespace: &str, phase: SplitState) {
        let split = self.split(namespace, |split| split.state >= phase.into()).await;
        assert_eq!(split.state(), phase, "{split:?}");
    }
}

fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(TIMEOUT)).build().new_agent()
}
