//! Where one scenario runs, and at what size: a folder and, on CQL, a keyspace that nothing else uses.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use unskew_store::Location;

use crate::Args;
use crate::hogs::Node;
use crate::redis::free_port;
use crate::server::{Proxy, RespServer, Server};
use crate::target::{FjallRows, Keyspace, Target};
use crate::timing::Rounds;

const WARM_UP: Duration = Duration::from_secs(5);
const SERVER_LOG: &str = "server.log";

pub struct Testbed {
    folder: TempDir,
    keyspace: Option<Keyspace>,
    pub scale: f64,
    flush_command: Option<String>,
    kafka: Option<String>,
    /// The requests a second of `soak`.
    pub rate: u32,
}

impl Testbed {
    /// Picks the names. Once [`Testbed::create`] has been tried, [`Testbed::remove`] must follow.
    pub async fn choose(args: &Args) -> Result<Testbed> {
        let (parent, keyspace) = match &args.store {
            None => (std::env::temp_dir(), None),
            Some(Location::Embedded(folder)) => (folder.clone(), None),
            Some(Location::Cql(location)) => (std::env::temp_dir(), Some(Keyspace::beside(location).await?)),
        };
        let folder = fs::create_dir_all(&parent)
            .and_then(|()| TempDir::with_prefix_in("unskew-bench-", &parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(Testbed {
            folder,
            keyspace,
            scale: args.scale,
            flush_command: args.flush_command.clone(),
            kafka: args.kafka.clone(),
            rate: args.rate,
        })
    }

    pub async fn create(&self) -> Result<()> {
        match &self.keyspace {
            Some(keyspace) => keyspace.create().await,
            None => Ok(()),
        }
    }

    pub async fn remove(self) -> Result<()> {
        if let Some(keyspace) = &self.keyspace {
            keyspace.remove().await?;
        }
        self.folder.close().context("cannot remove the benchmark's folder")
    }

    /// Starts a server on the chosen store.
    pub async fn server(&self, options: &[&str]) -> Result<Server> {
        Server::start(&self.store()?, options, self.log()?).await
    }

    /// Starts a server for hogs on the chosen store. It also speaks the Redis protocol.
    pub async fn server_under_file_limit(&self) -> Result<(Server, Node)> {
        let redis_port = free_port()?;
        let options = ["--resp-listen", &format!("127.0.0.1:{redis_port}")];
        let server = Server::start_under_file_limit(&self.store()?, &options, self.log()?).await?;
        let node = Node { address: server.address.clone(), redis_port, pid: server.pid() };
        Ok((server, node))
    }

    /// Starts a server on the embedded engine, whichever store was chosen.
    pub async fn embedded_server(&self, options: &[&str]) -> Result<Server> {
        Server::start(&Location::Embedded(self.folder()?), options, self.log()?).await
    }

    pub async fn proxy(&self, upstream: &str, listen: &str, mode: &str) -> Result<Proxy> {
        let blocks = self.folder()?.join("blocks.json");
        let options = [
            "--upstream",
            upstream,
            "--listen",
            listen,
            "--mode",
            mode,
            "--blocks-file",
            &blocks.to_string_lossy(),
        ];
        Proxy::start(&options, self.log()?).await
    }

    pub async fn restart(&self, server: Server, options: &[&str]) -> Result<Server> {
        server.restart(options, self.log()?).await
    }

    pub async fn resp_server(&self, options: &[&str]) -> Result<RespServer> {
        let port = free_port()?;
        let server = self
            .embedded_server(&[options, &["--resp-listen", &format!("127.0.0.1:{port}")]].concat())
            .await?;
        Ok(RespServer { server, port })
    }

    pub async fn restart_resp(&self, RespServer { server, port }: RespServer) -> Result<RespServer> {
        Ok(RespServer {
            server: self.restart(server, &["--resp-listen", &format!("127.0.0.1:{port}")]).await?,
            port,
        })
    }

    /// A new folder, which is removed with the site.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(TempDir::new_in(self.folder.path())?.keep())
    }

    pub fn keyspace(&self) -> Result<&Keyspace> {
        self.keyspace.as_ref().context("it needs --store cql://HOST:PORT/KEYSPACE")
    }

    /// The brokers, if any were given, with topics named after the keyspace.
    pub fn kafka(&self) -> Option<unskew_kafka::Config> {
        let topic_prefix = self.keyspace.as_ref()?.name().into();
        Some(unskew_kafka::Config { topic_prefix, ..unskew_kafka::Config::new(self.kafka.clone()?) })
    }

    /// `options`, and those that connect a server to [`Self::kafka`].
    pub fn kafka_options(&self, options: &[&str]) -> Vec<String> {
        let flags = |kafka: unskew_kafka::Config| {
            ["--kafka".into(), kafka.brokers, "--kafka-topic-prefix".into(), kafka.topic_prefix]
        };
        options.iter().map(ToString::to_string).chain(self.kafka().into_iter().flat_map(flags)).collect()
    }

    /// The baseline: a direct client of the chosen store.
    pub async fn direct(&self) -> Result<Target> {
        match &self.keyspace {
            Some(keyspace) => Ok(Target::Cql(keyspace.rows().await?.into())),
            None => self.embedded_direct(),
        }
    }

    pub fn embedded_direct(&self) -> Result<Target> {
        Ok(Target::Fjall(FjallRows::open(&self.folder()?)?))
    }

    /// Runs the flush command, if there is one.
    pub async fn flush(&self) -> Result<()> {
        let Some(command) = &self.flush_command else { return Ok(()) };
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
        let status = shell.status().await.context("cannot run the flush command")?;
        ensure!(status.success(), "the flush command {command:?} ended with {status}");
        Ok(())
    }

    /// Where both sides keep their data. On CQL that takes a flush command, and a database on this machine.
    pub async fn data_folders(&self) -> Result<Vec<PathBuf>> {
        match (&self.keyspace, &self.flush_command) {
            (None, _) => Ok(vec![self.folder.path().into()]),
            (Some(keyspace), Some(_)) => keyspace.table_folders().await,
            (Some(_), None) => Ok(Vec::new()),
        }
    }

    /// A count at this run's scale, at least 1.
    pub fn scaled(&self, full: usize) -> usize {
        (full as f64 * self.scale).ceil() as usize
    }

    pub fn scaled_time(&self, full: Duration) -> Duration {
        full.mul_f64(self.scale)
    }

    pub fn rounds(&self, timed: usize) -> Rounds {
        Rounds { warm_up: self.scaled_time(WARM_UP), timed: self.scaled(timed) }
    }

    /// Adds the end of the servers' log to an error, since the log is about to be removed.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let log = fs::read_to_string(self.folder.path().join(SERVER_LOG)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        match &lines[lines.len().saturating_sub(10)..] {
            [] => error,
            tail => anyhow!("{error:#}\nThe server's log ends:\n{}", tail.join("\n")),
        }
    }

    fn store(&self) -> Result<Location> {
        match &self.keyspace {
            Some(keyspace) => Ok(keyspace.location()),
            None => Ok(Location::Embedded(self.folder()?)),
        }
    }

    fn log(&self) -> Result<File> {
        Ok(File::options().create(true).append(true).open(self.folder.path().join(SERVER_LOG))?)
    }
}
