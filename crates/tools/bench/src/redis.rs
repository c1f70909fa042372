//! A child `redis-server` as the baseline, and the two tools that drive it and unskew alike.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::server::Process;

/// Killed when this is dropped.
pub struct Redis {
    _process: Process,
    pub port: u16,
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

impl Redis {
    /// With `is_synced`, it syncs its log before each reply, as unskew does. Otherwise it stores nothing.
    pub async fn start(folder: &Path, is_synced: bool) -> Result<Self> {
        let port = free_port()?;
        let child = Command::new("redis-server")
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--save",
                "",
                "--appendfsync",
                "always",
            ])
            .args([
                "--appendonly",
                if is_synced { "yes" } else { "no" },
                "--auto-aof-rewrite-percentage",
                "0",
            ])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        let redis = Self {
            _process: Process(child.context("cannot start redis-server, which is the baseline")?),
            port,
        };
        for _ in 0..500 {
            if Connection::open(port).await.is_ok() {
                return Ok(redis);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        bail!("redis-server did not listen on port {port}")
    }
}

/// For commands whose reply is one line.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The reply, without the character that gives its type.
    pub async fn call(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
        let mut reply = String::new();
        self.0.write_all(&encode(words)?).await?;
        self.0.read_line(&mut reply).await?;
        Ok(reply
            .trim_end()
            .strip_prefix([':', '+', '$'])
            .with_context(|| format!("the server answered {reply:?}"))?
            .into())
    }

    /// Sends commands that each answer `OK` as one transaction, in one write.
    pub async fn transact(&mut self, commands: &[[String; 3]]) -> Result<()> {
        let mut request = encode(["MULTI"])?;
        for command in commands {
            request.extend(encode(command)?);
        }
        request.extend(encode(["EXEC"])?);
        self.0.write_all(&request).await?;
        let mut line = String::new();
        for _ in 0..2 * commands.len() + 2 {
            line.clear();
            self.0.read_line(&mut line).await?;
            ensure!(line.starts_with(['+', '*']) && line != "*-1\r\n", "the server answered {line:?}");
        }
        Ok(())
    }

    pub async fn expect(
        &mut self,
        words: impl IntoIterator<Item = impl AsRef<str>>,
        wanted: impl ToString,
    ) -> Result<()> {
        let reply = self.call(words).await?;
        let wanted = wanted.to_string();
        ensure!(reply == wanted, "the server answered {reply:?}, and not {wanted:?}");
        Ok(())
    }
}

pub fn encode(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    let mut count = 0;
    for word in words {
        write!(body, "${}\r\n{}\r\n", word.as_ref().len(), word.as_ref())?;
        count += 1;
    }
    Ok([format!("*{count}\r\n").as_bytes(), &body].concat())
}

/// Requests a second by `redis-benchmark`, with its default of 50 clients that do not pipeline.
pub async fn benchmark(port: u16, requests: usize, keyspace: usize, command: &[&str]) -> Result<f64> {
    let numbers = [port.into(), requests, keyspace].map(|number| number.to_string());
    let mut tool = tokio::process::Command::new("redis-benchmark");
    tool.args(["-h", "127.0.0.1", "-p", &numbers[0], "-n", &numbers[1], "-r", &numbers[2], "--csv"])
        .args(command);
    let output =
        tool.stdin(Stdio::null()).kill_on_drop(true).output().await.context("cannot run redis-benchmark")?;
    // It ends at the first reply that is an error.
    ensure!(
        output.status.success(),
        "redis-benchmark failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.lines().last().and_then(|line| line.split("\",\"").nth(1)?.parse().ok());
    rate.with_context(|| format!("redis-benchmark printed {text:?}"))
}
