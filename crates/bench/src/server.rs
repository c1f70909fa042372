//! A child `unskew serve`, so that the server's memory and threads are its own, as in production.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use unskew_client::Client;
use unskew_store::Location;

pub const DEFAULTS: &[&str] = &[];
/// Every block is fetched from the store, and splits are not throttled.
pub const UNCACHED: &[&str] = &["--block-cache", "0", "--split-duty", "1"];
/// For scenarios in which a split is only preparation.
pub const UNTHROTTLED: &[&str] = &["--split-duty", "1"];

const READY: &str = "unskew is listening on ";
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A running server, killed when this is dropped.
pub struct Server {
    process: Process,
    pub client: Client,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Its data is about to be removed, so there is nothing to shut down gracefully.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Server {
    pub async fn start(store: &Location, options: &[&str], log: File) -> Result<Server> {
        let child = Command::new(std::env::current_exe()?)
            .args(["serve", "--listen", "127.0.0.1:0", &format!("--store={store}")])
            .args(options)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn();
        let mut process = Process(child.context("cannot start a server")?);
        let stdout = ChildStdout::from_std(process.0.stdout.take().context("the server has no output")?)?;
        let line = tokio::time::timeout(START_TIMEOUT, BufReader::new(stdout).lines().next_line())
            .await
            .with_context(|| format!("the server was not ready within {START_TIMEOUT:?}"))??
            .context("the server stopped before it was ready")?;
        let url = line.strip_prefix(READY).with_context(|| format!("the server printed {line:?}"))?;
        Ok(Server { client: Client::connect(url).await?, process })
    }

    /// The most memory that it has had resident. `None` where there is no Linux `/proc`.
    pub fn peak_memory_mib(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
        Some(kib.trim().parse::<f64>().ok()? / 1024.0)
    }
}
