//! A child `unskew serve` or `unskew proxy`, so that the server's memory and threads are its own, as in production.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;
use unskew_client::{Client, v1};
use unskew_store::Location;

use crate::hogs::under_file_limit;

pub const DEFAULTS: &[&str] = &[];
/// Every block is fetched from the store, and splits are not throttled.
pub const UNCACHED: &[&str] = &["--block-cache", "0", "--split-duty", "1"];
/// For scenarios in which a split is only preparation.
pub const UNTHROTTLED: &[&str] = &["--split-duty", "1"];

const READY: &str = "unskew is listening on http://";
/// A node that has joined others caches only after this long.
const SETTLING: Duration = Duration::from_secs(4);
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A running server, killed when this is dropped.
pub struct Server {
    process: Process,
    /// It sends everything to this server.
    pub client: Client,
    pub address: String,
    pub store: Location,
}

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Its data is about to be removed, so there is nothing to shut down gracefully.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    /// Runs this program again by `command`, until it has printed its first line.
    async fn start(mut command: Command, arguments: &[&str], log: File) -> Result<(Self, String)> {
        // The operator's own settings are not meant for this server.
        let is_setting = |name: &std::ffi::OsStr| {
            name.to_str().is_some_and(|name| name.starts_with("UNSKEW_") && !name.ends_with("PASSWORD"))
        };
        let child = command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_setting(name)))
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn();
        let process = Process(child.context("cannot start a server")?);
        // The pipe stays open, so that the child can print more.
        let stdout =
            process.0.stdout.as_ref().context("the server has no output")?.as_fd().try_clone_to_owned()?;
        let stdout = ChildStdout::from_std(stdout.into())?;
        let line = tokio::time::timeout(START_TIMEOUT, BufReader::new(stdout).lines().next_line())
            .await
            .with_context(|| format!("the server was not ready within {START_TIMEOUT:?}"))??
            .context("the server stopped before it was ready")?;
        Ok((process, line))
    }

    fn status_mib(&self, field: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
        Some(kib.trim().parse::<f64>().ok()? / 1024.0)
    }
}

fn this_program() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}

/// A running `unskew proxy`, killed when this is dropped.
pub struct Proxy {
    process: Process,
    pub address: String,
}

impl Proxy {
    pub async fn start(options: &[&str], log: File) -> Result<Proxy> {
        let (process, line) = Process::start(
            this_program()?,
            &[&["proxy", "--admin-listen", "127.0.0.1:0"], options].concat(),
            log,
        )
        .await?;
        let (_, address) =
            line.split_once("cql://").with_context(|| format!("the proxy printed {line:?}"))?;
        Ok(Proxy { process, address: address.into() })
    }

    /// A driver fills its pool in the background. Each client takes two of the proxy's descriptors.
    pub async fn until_it_has(&self, clients: usize) -> Result<()> {
        let descriptors = format!("/proc/{}/fd", self.process.0.id());
        let filled = async {
            while std::fs::read_dir(&descriptors).is_ok_and(|open| open.count() < 2 * clients) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let filled = tokio::time::timeout(START_TIMEOUT, filled).await;
        filled.with_context(|| format!("the driver did not open {clients} connections"))
    }

    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.process.status_mib("VmHWM:")
    }
}

impl Server {
    pub async fn start(store: &Location, options: &[&str], log: File) -> Result<Server> {
        Self::start_at(this_program()?, "127.0.0.1:0", store, options, log).await
    }

    pub async fn start_under_file_limit(store: &Location, options: &[&str], log: File) -> Result<Server> {
        Self::start_at(under_file_limit(std::env::current_exe()?), "127.0.0.1:0", store, options, log).await
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Stops it gently, and starts another at its address.
    pub async fn restart(mut self, options: &[&str], log: File) -> Result<Server> {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM)?;
        while self.process.0.try_wait()?.is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Self::start_at(this_program()?, &self.address, &self.store, options, log).await
    }

    async fn start_at(
        command: Command,
        address: &str,
        store: &Location,
        options: &[&str],
        log: File,
    ) -> Result<Server> {
        let store_flag = format!("--store={store}");
        let (process, line) =
            Process::start(command, &[&["serve", "--listen", address, &store_flag], options].concat(), log)
                .await?;
        let url = line.strip_prefix(READY).with_context(|| format!("the server printed {line:?}"))?;
        Ok(Server {
            client: Client::connect_only(url).await?,
            process,
            address: url.into(),
            store: store.clone(),
        })
    }

    /// A client that routes, once the cluster has this many members at their full weights and has settled.
    pub async fn connect_to_cluster(&self, members: usize) -> Result<Client> {
        let is_whole = |member: &&v1::Member| member.routing_weight == member.weight;
        for _ in 0..300 {
            let known = self.client.cluster().members(v1::ListMembersRequest {}).await?.into_inner().members;
            if known.iter().filter(is_whole).count() == members {
                tokio::time::sleep(SETTLING).await;
                return Ok(Client::connect(&self.address).await?);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("the cluster did not come to {members} members")
    }

    pub async fn create(&self, name: &str, kind: v1::create_namespace_request::Kind) -> Result<()> {
        let request = v1::CreateNamespaceRequest { name: name.into(), kind: Some(kind), workload: None };
        self.client.namespaces().create(request).await?;
        Ok(())
    }

    pub async fn stats(&self) -> Result<v1::NodeStats> {
        Ok(self.client.cluster().stats(v1::NodeStatsRequest {}).await?.into_inner())
    }

    /// The most memory that it has had resident. `None` where there is no Linux `/proc`.
    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.process.status_mib("VmHWM:")
    }

    /// What it has resident now.
    pub fn memory_mib(&self) -> Option<f64> {
        self.process.status_mib("VmRSS:")
    }
}

/// The processor time that the benchmark itself uses, without its servers.
pub struct CpuMeter {
    began: Instant,
    before: Option<f64>,
}

impl CpuMeter {
    pub fn start() -> Self {
        Self { began: Instant::now(), before: own_cpu_seconds() }
    }

    /// On average since the start. `None` where there is no Linux `/proc`.
    pub fn cores(&self) -> Option<f64> {
        Some((own_cpu_seconds()? - self.before?) / self.began.elapsed().as_secs_f64())
    }
}

fn own_cpu_seconds() -> Option<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_A_SECOND)).sum()
}

/// A server on the embedded engine that also speaks the Redis protocol.
pub struct RespServer {
    pub server: Server,
    pub port: u16,
}

impl RespServer {
    pub fn folder(&self) -> Result<&Path> {
        let Location::Embedded(folder) = &self.server.store else {
            anyhow::bail!("the store is not a folder")
        };
        Ok(folder)
    }
}
