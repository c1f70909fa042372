//! The layer that watches partitions and protects the database from them.
//!
//! Each request takes these steps:
//!
//! 1. [`Statements`] finds its partitions. `resolve` deals with a request whose statement or table is not known yet.
//! 2. If one of them is among the [`Blocks`], it is refused. `blocked_tables` reads their tables' keys ahead of need.
//! 3. A read of one partition goes to `share` if that partition is hot, and otherwise to `limit`. All else is sent at
//!    once. A held write could reach the database after its caller has given up and written again, and would then win.
//! 4. Such a read goes to `rescue` if the database fails it for tombstones.
//! 5. The answer is counted in the [`Sketch`], and passed on.
//!
//! An ordinary request takes them all on its connection's task, and waits for nothing.

mod blocked_tables;
mod blocks;
mod key_limiter;
mod limit;
mod rescue;
mod resolve;
mod share;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::{Env, Error, Result, Tasks};

pub use self::blocks::{BlockRecord, Blocks, PartitionName};
use self::key_limiter::{KEY_SHARE, KeyLimiter};
pub use self::rescue::Rescues;
use self::share::Sharing;
use crate::partitions::{Figures, Measure, Sketch};
use crate::rescue::{Rescuer, is_tombstone_failure};
use crate::statements::{Access, Parsed, Partition, Statements};
use crate::wire::{Envelope, Opcode, Outcome, Request, Response, code};
use crate::{Call, Connection, Layer};

/// The requests that wait in the proxy, for any reason.
const MAX_HELD: usize = 65_536;
const MAX_PARTITION_READS: usize = 1_024;

#[derive(Clone, Debug)]
pub struct Config {
    /// If not, no read is shared, limited or rescued. Blocks hold either way.
    pub is_on: bool,
    /// The reads of one partition that run at once.
    pub partition_reads: usize,
    pub blocks_file: PathBuf,
}

impl Config {
    pub fn new(blocks_file: PathBuf) -> Self {
        Self { is_on: true, partition_reads: KEY_SHARE, blocks_file }
    }
}

/// Since the proxy started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Of the requests whose partitions are known. One that has several counts once.
    pub figures: Figures,
    /// Reads and writes whose partitions are not all known.
    pub unattributed: u64,
    pub rescues: Rescues,
}

pub struct Protection {
    config: Config,
    env: Env,
    statements: Arc<Statements>,
    sketch: Sketch,
    blocks: Arc<Blocks>,
    limiter: KeyLimiter,
    sharing: Sharing,
    rescuer: Rescuer,
    held: Arc<Semaphore>,
    /// Of the clients that have logged in. Some have closed since.
    connections: Mutex<Vec<Connection>>,
    totals: Mutex<Totals>,
    tasks: Tasks,
}

/// A `SELECT` of one partition.
#[derive(Clone)]
pub(crate) struct Read {
    pub statement: Arc<Parsed>,
    pub partition: Partition,
}

impl Read {
    fn of(access: &Access) -> Option<Self> {
        let (statement, partition) = access.single_read()?;
        Some(Self { statement: statement.clone(), partition: partition.clone() })
    }
}

impl Layer for Protection {
    fn call(self: Arc<Self>, call: Call) {
        let access = self.examine(&call);
        for lookup in access.missing.iter().chain(&access.stale) {
            drop(self.statements.fetch(&call.connection(), lookup));
        }
        if call.request().opcode == Opcode::PREPARE {
            call.forward_then(move |call, answer| self.prepared(call, answer));
        } else if access.missing.is_empty() {
            self.admit(call, access);
        } else {
            self.admit_unresolved(call, access);
        }
    }

    fn connected(self: Arc<Self>, connection: Connection) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.add_connection(connection).await })
    }
}

impl Protection {
    /// Fails if the file of blocks exists and cannot be read.
    pub fn new(config: Config, env: Env) -> Result<Arc<Self>> {
        if !(1..=MAX_PARTITION_READS).contains(&config.partition_reads) {
            return Err(Error::invalid("partition-reads", format!("must be 1 to {MAX_PARTITION_READS}")));
        }
        let statements = Statements::new(env.clone());
        Ok(Arc::new(Self {
            blocks: Blocks::open(config.blocks_file.clone(), statements.clone(), env.clone())?.into(),
            statements,
            sketch: Sketch::new(env.clone()),
            limiter: KeyLimiter::new(config.partition_reads),
            sharing: Sharing::default(),
            rescuer: Rescuer::new(env.clone()),
            held: Semaphore::new(MAX_HELD).into(),
            connections: Mutex::default(),
            totals: Mutex::default(),
            tasks: Tasks::default(),
            config,
            env,
        }))
    }

    pub fn is_on(&self) -> bool {
        self.config.is_on
    }

    pub fn sketch(&self) -> &Sketch {
        &self.sketch
    }

    pub fn blocks(&self) -> &Arc<Blocks> {
        &self.blocks
    }

    pub fn totals(&self) -> Totals {
        *self.totals.lock()
    }

    /// The requests that the proxy holds at this moment.
    pub fn held(&self) -> usize {
        MAX_HELD - self.held.available_permits()
    }

    fn examine(&self, call: &Call) -> Access {
        match Request::parse(call.request()) {
            Ok(request) => self.statements.examine(call.context(), &request),
            Err(_) => Access { is_partial: true, ..Access::default() },
        }
    }

    fn prepared(&self, call: Call, answer: Envelope) {
        if let Ok(Request::Prepare { text, keyspace }) = Request::parse(call.request())
            && let Ok(Response { outcome: Outcome::Prepared(prepared), .. }) = Response::parse(&answer)
        {
            self.statements.learn(prepared.id, text, keyspace.or(call.context().keyspace.as_deref()));
        }
        call.answer(answer);
    }

    fn admit(self: Arc<Self>, call: Call, access: Access) {
        if let Some(partition) = self.blocks.find(&access.partitions) {
            let kind = if access.read.is_some() { Measure::Reads } else { Measure::Writes };
            return self.refuse_blocked(vec![call], kind, partition);
        }
        match Read::of(&access).filter(|_| self.config.is_on) {
            Some(read) => match self.sharable(&call, &read) {
                Some(query) => self.share(call, read, query),
                None => self.limit(call, read),
            },
            None => self.pass(call, access),
        }
    }

    fn pass(self: Arc<Self>, call: Call, access: Access) {
        let began = self.env.instant();
        call.forward_then(move |call, answer| {
            let took = self.env.instant() - began;
            if access.missing.is_empty() {
                self.finish(call, access, answer, took);
            } else {
                self.finish_unresolved(call, answer, took);
            }
        });
    }

    fn finish(self: Arc<Self>, call: Call, access: Access, answer: Envelope, took: Duration) {
        if let Some(read) = Read::of(&access) {
            return self.deliver(vec![call], read, answer, took);
        }
        if let Ok(response) = Response::parse(&answer) {
            if let Outcome::SchemaChange { target, keyspace, name, .. } = response.outcome {
                let stale = self.forget_tables(keyspace, name.filter(|_| target == "TABLE"));
                return self.answer_once_read(call, answer, stale);
            }
            if let Some(figures) = Figures::of_answer(&response, 1, took) {
                self.count_request(&access, figures, call.request(), &answer);
            }
        }
        call.answer(answer);
    }

    /// Gives the database's answer to the callers of one read. Their requests are identical.
    fn deliver(self: Arc<Self>, calls: Vec<Call>, read: Read, answer: Envelope, took: Duration) {
        if self.config.is_on && is_tombstone_failure(&answer) {
            self.rescue(calls, read, answer, took);
        } else {
            self.answer_all(calls, &read, answer, took);
        }
    }

    fn answer_all(&self, calls: Vec<Call>, read: &Read, answer: Envelope, took: Duration) {
        let callers = calls.len();
        if let Some(figures) =
            Response::parse(&answer).ok().and_then(|it| Figures::of_answer(&it, callers, took))
        {
            let figures =
                figures.with(Measure::Reads, callers).with(Measure::Shared, callers.saturating_sub(1));
            self.count(&read.partition, figures.with(Measure::Bytes, answer.body.len() * callers));
        }
        calls.into_iter().for_each(|call| call.answer(answer.clone()));
    }

    /// Bytes, rows and time are divided among the request's partitions.
    fn count_request(&self, access: &Access, mut figures: Figures, request: &Envelope, answer: &Envelope) {
        if access.read.is_some() {
            figures = figures.with(Measure::Reads, 1).with(Measure::Bytes, answer.body.len());
        } else {
            figures = figures.with(Measure::Writes, 1).with(Measure::Bytes, request.body.len());
            figures[Measure::Rows] = 0;
        }
        let mut totals = self.totals.lock();
        totals.unattributed += u64::from(access.is_partial);
        if access.partitions.is_empty() {
            return;
        }
        totals.figures += figures;
        drop(totals);
        for measure in [Measure::Bytes, Measure::Rows, Measure::Micros] {
            figures[measure] /= access.partitions.len() as u64;
        }
        access.partitions.iter().for_each(|partition| self.sketch.add(partition, figures));
    }

    fn count(&self, partition: &Partition, figures: Figures) {
        self.totals.lock().figures += figures;
        self.sketch.add(partition, figures);
    }

    /// The message names no key, since drivers log it.
    fn refuse_blocked(&self, calls: Vec<Call>, kind: Measure, partition: &Partition) {
        self.count(partition, Figures::default().with(kind, calls.len()).with(Measure::Blocked, calls.len()));
        let id = &partition.table().id;
        let message =
            format!("This partition of {}.{} is blocked at the unskew proxy", id.keyspace, id.table);
        calls.into_iter().for_each(|call| call.refuse(code::INVALID, &message));
    }
}
