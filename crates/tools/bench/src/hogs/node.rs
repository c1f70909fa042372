//! The server that hogs and neighbours call, and what it tells of itself.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use unskew_client::v1::CreateNamespaceRequest;
use unskew_client::v1::create_namespace_request::Kind;

use crate::grpc::{Call, Connection};

/// The usual limit on open files.
pub const FILE_LIMIT: usize = 1_024;

/// Runs `program` with a limit on open files that it cannot raise.
pub fn under_file_limit(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -n {FILE_LIMIT} && exec "$0" "$@""#)]).arg(program);
    command
}

/// A child process that listens on loopback.
#[derive(Clone)]
pub struct Node {
    pub address: String,
    pub redis_port: u16,
    pub pid: u32,
}

impl Node {
    /// The status and the body of a path such as `/readyz`, on a new connection.
    pub async fn get(&self, path: &str) -> Result<(u16, String)> {
        let mut socket = TcpStream::connect(&self.address).await?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\nhost: localhost\r\n\r\n").as_bytes()).await?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await?;
        let parts =
            || Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.into()));
        parts().with_context(|| format!("{path} answered {answer:?}"))
    }

    /// The sum of a metric's samples of one namespace.
    pub async fn metric(&self, name: &str, namespace: &str) -> Result<f64> {
        let (_, text) = self.get("/metrics").await?;
        let label = format!("namespace=\"{namespace}\"");
        let samples =
            text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.split_once("} "));
        samples
            .filter(|(labels, _)| labels.contains(&label))
            .map(|(_, value)| Ok(value.parse::<f64>()?))
            .sum()
    }

    /// Whether no request of the namespace is left, not even one whose caller has hung up.
    pub async fn is_done_with(&self, namespace: &str) -> Result<bool> {
        Ok(self.metric("unskew_gate_requests", namespace).await? == 0.0)
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        Connection::open(&self.address).await
    }

    pub(super) async fn create(&self, name: &str, kind: Kind) -> Result<()> {
        let request = CreateNamespaceRequest { name: name.into(), kind: Some(kind), workload: None };
        self.send("Namespaces/Create", &request).await
    }

    pub(super) async fn send(&self, method: &str, request: &impl prost::Message) -> Result<()> {
        self.connect().await?.call(&Call::new(method, request)?).await.with_context(|| method.to_owned())?;
        Ok(())
    }
}
