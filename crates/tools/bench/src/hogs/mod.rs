//! Callers that take all they can of a node, and the neighbours who must not notice.
//!
//! The scenario `isolation` times the neighbours. The tests of the binary check what is admitted and refused.
//!
//! `sorts` has each hog's data and requests, and `habits` what its callers do with them.

mod habits;
mod neighbours;
mod node;
mod sorts;

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tonic::{Code, Status};

pub use self::neighbours::{Neighbour, Neighbours};
pub use self::node::{FILE_LIMIT, Node, under_file_limit};
pub use self::sorts::Sort;
use crate::grpc::{Call, Connection};

/// A hog whose data is loaded.
pub struct Hog {
    /// No neighbour uses it.
    pub namespace: &'static str,
    habit: Habit,
}

/// What each caller does. Where there are several calls, the callers take them in turn.
#[derive(Clone)]
enum Habit {
    /// Makes the next call as soon as it has an answer.
    Calls(Arc<[Call]>),
    /// Opens a stream on a connection of its own, and does not read it.
    PausedStream(Arc<[Call]>),
    /// Sends most of a large body on a connection of its own, and stops.
    UnfinishedBody(Call),
    /// Gives up a call while the server is paused. All callers share a connection.
    Impatient(Call),
    /// Keeps a Redis connection open.
    RedisConnection,
    /// Sends a Redis command as soon as it has the last one's reply, which is one line.
    RedisCommands(Bytes),
    /// Sends a Redis pipeline, and reads no reply.
    UnreadReplies(Bytes),
}

/// What has become of a hog's requests.
#[derive(Clone, Debug, Default)]
pub struct Outcomes {
    pub served: usize,
    pub refused: usize,
    /// The message of a refusal.
    pub refusal: String,
    /// Neither served nor refused.
    pub failed: usize,
    pub failure: String,
}

impl Outcomes {
    pub(crate) fn add<T>(&mut self, outcome: &Result<T, Status>) {
        let Err(status) = outcome else {
            self.served += 1;
            return;
        };
        let (count, message) = match status.code() {
            Code::ResourceExhausted => (&mut self.refused, &mut self.refusal),
            _ => (&mut self.failed, &mut self.failure),
        };
        *count += 1;
        if message.is_empty() {
            *message = status.message().into();
        }
    }

    pub fn total(&self) -> usize {
        self.served + self.refused + self.failed
    }
}

impl std::fmt::Display for Outcomes {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} served", self.served)?;
        [(self.refused, "refused", &self.refusal), (self.failed, "failed", &self.failure)]
            .into_iter()
            .filter(|(count, ..)| *count > 0)
            .try_for_each(|(count, sort, message)| write!(out, ", {count} {sort} ({message})"))
    }
}

/// A hog's callers. They hang up when this is dropped.
#[derive(Default)]
pub struct Running {
    callers: JoinSet<()>,
    outcomes: Arc<Mutex<Outcomes>>,
    /// That of the impatient callers, on which the neighbours are the patient ones.
    connection: Option<Connection>,
}

impl Running {
    pub fn outcomes(&self) -> Outcomes {
        self.outcomes.lock().clone()
    }
}

impl Hog {
    /// Whether its callers keep the node working. The others only hold on to something.
    pub fn keeps_calling(&self) -> bool {
        matches!(self.habit, Habit::Calls(_) | Habit::RedisCommands(_))
    }

    pub async fn start(&self, node: &Node, callers: usize) -> Result<Running> {
        let mut running = Running::default();
        self.habit.start(node, callers, &mut running).await?;
        Ok(running)
    }
}
