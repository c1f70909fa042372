//! Sends chunks to the server, a few at a time.
//!
//! Writes in flight together may apply in either order, so a chunk waits for every earlier one with which it shares
//! an identity. A write can always be repeated, so one that fails for a passing reason is sent again.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use tokio::sync::mpsc::Receiver;
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;
use unskew_base::Env;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::v1::{CreateNamespaceRequest, GetNamespaceRequest};
use unskew_client::{Client, Error, WriteOptions};

use super::chunk::Chunk;
use crate::output;
use crate::remote::answer;
use crate::units::count;

const IN_FLIGHT: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The pauses double, and add up to 25 s at most.
const RETRIES: u32 = 8;

pub struct Uploader {
    target: Target,
    namespace_exists: bool,
    /// Oldest first.
    in_flight: VecDeque<Flight>,
    stored: u64,
}

#[derive(Clone)]
struct Target {
    client: Client,
    namespace: String,
    options: WriteOptions,
    env: Env,
    bar: ProgressBar,
}

struct Flight {
    identities: HashSet<u64>,
    /// Gives the number of rows that it stored.
    write: AbortOnDropHandle<Result<u64>>,
}

impl Uploader {
    pub fn new(client: Client, namespace: &str, options: WriteOptions, bar: ProgressBar) -> Self {
        let target = Target { client, namespace: namespace.into(), options, env: Env::system(), bar };
        Self { target, namespace_exists: false, in_flight: VecDeque::new(), stored: 0 }
    }

    /// The rows from the top of the file that are known to be stored.
    pub fn stored(&self) -> u64 {
        self.stored
    }

    pub async fn run(&mut self, mut chunks: Receiver<Chunk>) -> Result<()> {
        while let Some(mut chunk) = chunks.recv().await {
            self.ensure_namespace().await?;
            let identities = std::mem::take(&mut chunk.identities);
            let clashes = |flight: &Flight| !flight.identities.is_disjoint(&identities);
            while self.in_flight.len() >= IN_FLIGHT || self.in_flight.iter().any(clashes) {
                self.land_oldest().await?;
            }
            let write = AbortOnDropHandle::new(tokio::spawn(self.target.clone().write(chunk)));
            self.in_flight.push_back(Flight { identities, write });
        }
        while !self.in_flight.is_empty() {
            self.land_oldest().await?;
        }
        Ok(())
    }

    /// Called no sooner than it is needed, so that a file which cannot be read leaves no namespace behind.
    pub async fn ensure_namespace(&mut self) -> Result<()> {
        if !self.namespace_exists {
            self.target.retrying(|| self.target.create_if_absent()).await?;
            self.namespace_exists = true;
        }
        Ok(())
    }

    async fn land_oldest(&mut self) -> Result<()> {
        if let Some(flight) = self.in_flight.pop_front() {
            self.stored += flight.write.await??;
            self.target.bar.set_message(count(self.stored, "row"));
        }
        Ok(())
    }
}

impl Target {
    async fn create_if_absent(&self) -> Result<(), Error> {
        let (mut namespaces, name) = (self.client.namespaces(), self.namespace.clone());
        match answer(namespaces.get(GetNamespaceRequest { name: name.clone() }).await) {
            Err(error) if error.code() == Code::NotFound => {}
            found => return found.map(drop),
        }
        let request =
            CreateNamespaceRequest { name, kind: Some(Kind::Events(Default::default())), workload: None };
        match answer(namespaces.create(request).await) {
            Err(error) if error.code() == Code::AlreadyExists => Ok(()),
            created => created.map(drop),
        }
    }

    async fn write(self, chunk: Chunk) -> Result<u64> {
        let attempt = || self.client.write_with(&self.namespace, chunk.batch.clone(), self.options);
        match self.retrying(attempt).await {
            Ok(()) => Ok(chunk.lines.len() as u64),
            Err(error) => Err(anyhow!(with_line(&error.to_string(), &chunk.lines))),
        }
    }

    async fn retrying<F: Future<Output = Result<(), Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<(), Error> {
        for retry in 0..RETRIES {
            match attempt().await {
                Err(error) if may_pass(error.code()) => {
                    let line = format!("trying again: {}", output::escape(&error.to_string()));
                    self.bar.suspend(|| output::note(line));
                    self.env.sleep(self.env.jitter(FIRST_PAUSE * (1 << retry))).await;
                }
                outcome => return outcome,
            }
        }
        attempt().await
    }
}

fn may_pass(code: Code) -> bool {
    use Code::*;
    matches!(code, Unavailable | ResourceExhausted | DeadlineExceeded | Aborted | Cancelled | Unknown)
}

/// The server names a refused event by its place in the write. The user knows it by its line.
fn with_line(message: &str, lines: &[u64]) -> String {
    let placed = || {
        let (index, problem) = message.split_once("events[")?.1.split_once(']')?;
        let line = lines.get(index.parse::<usize>().ok()?)?;
        Some(format!(
            "line {line}{}",
            problem.strip_prefix('.').map_or(problem.into(), |field| format!(", {field}"))
        ))
    };
    placed().unwrap_or_else(|| message.to_owned())
}
