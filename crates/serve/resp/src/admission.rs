//! Passes commands through the node's gate: one, a group or a transaction at a time.
//!
//! A read that the caches answer takes nothing that is scarce, and costs less than its admission would. So a small read
//! is admitted only once it has had to wait. Its first query is then on its way, in the flow of its connection.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use unskew_base::Result;
use unskew_base::gate::{Class, Flow, Work};

use crate::commands::Command;
use crate::parse::weight;
use crate::server::Server;

/// A read with more arguments, or more members in its reply, is a large one.
const SMALL_READ: usize = 1_000;
/// For a small read, and for a change to begin. A Redis client cannot name one.
const DEADLINE: Duration = Duration::from_secs(30);

/// Commands that run together go by their first key.
pub fn admit<'a>(
    server: &Server,
    database: usize,
    commands: impl IntoIterator<Item = &'a Command>,
) -> Result<Work> {
    let mut writes = false;
    let mut walks = false;
    let mut arguments = 0;
    let mut bytes = 0;
    let mut first_key = None;
    for command in commands {
        writes |= command.spec.writes();
        walks |= command.spec.walks;
        arguments += command.arguments.len() - 1;
        bytes += weight(&command.arguments);
        first_key = first_key.or_else(|| command.keys().next());
    }
    let class = match writes {
        true => Class::Write,
        false if walks || arguments > SMALL_READ => Class::LargeRead,
        false => Class::SmallRead,
    };
    let namespace = &server.databases[database];
    let key = first_key.map_or(0, |key| unskew_rendezvous::key_hash(namespace.as_bytes(), key));
    let deadline = (class != Class::LargeRead && !walks).then(|| server.env.instant() + DEADLINE);
    server.sets.gate().admit(Flow { class, namespace, key }, bytes, deadline)
}

/// That of one connection.
pub struct Admission {
    connection: u64,
    /// The flow of its small reads, and their database.
    reads: Option<(usize, Work)>,
}

impl Admission {
    pub fn new(connection: u64) -> Self {
        Self { connection, reads: None }
    }

    pub async fn run<F: Future>(
        &mut self,
        server: &Server,
        database: usize,
        command: &Command,
        mut running: Pin<&mut F>,
    ) -> Result<F::Output> {
        if !command.spec.writes() && !command.spec.walks && !command.takes_steps() {
            let first_poll = self.reads(server, database).run(async { futures::poll!(running.as_mut()) });
            if let Poll::Ready(answer) = first_poll.await {
                return Ok(answer);
            }
        }
        Ok(admit(server, database, [command])?.run(running).await)
    }

    /// For the pages of a reply, whose command was admitted and has run.
    pub fn of_reply(&mut self, server: &Server, database: usize, members: u64) -> Work {
        if members <= SMALL_READ as u64 {
            self.reads(server, database)
        } else {
            self.work(server, database, Class::LargeRead)
        }
    }

    fn reads(&mut self, server: &Server, database: usize) -> Work {
        match &self.reads {
            Some((of, work)) if *of == database => work.clone(),
            _ => self.reads.insert((database, self.work(server, database, Class::SmallRead))).1.clone(),
        }
    }

    fn work(&self, server: &Server, database: usize, class: Class) -> Work {
        server.sets.gate().work(Flow { class, namespace: &server.databases[database], key: self.connection })
    }
}
