//! Redis commands and transactions, through all servers at once, judged by a plain model.
//!
//! They go in rounds, each on keys of its own, which keeps the search for an order short.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use unskew_fuzz::keyspace::{Command, Reply, Transaction, is_atomic};

use super::{Caller, TIMEOUT, retry_until_done};
use crate::faults::history::Outcome;

pub const FLAGS: &str = "redis --kind sets";
const STEPS_IN_A_ROUND: u64 = 5;

pub struct Rounds {
    addresses: Vec<SocketAddr>,
    steps: AtomicU64,
    /// A transaction that did not happen has lost its commands.
    histories: Mutex<BTreeMap<u64, Vec<Transaction>>>,
    wrong_answers: Mutex<Vec<String>>,
}

impl Rounds {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, steps: 0.into(), histories: Mutex::default(), wrong_answers: Mutex::default() }
    }

    /// The changes that have succeeded.
    pub fn successes(&self) -> usize {
        let is_success = |transaction: &&Transaction| {
            transaction.end.is_some() && transaction.op.0.iter().any(|command| !command.is_read())
        };
        self.histories.lock().unwrap().values().flatten().filter(is_success).count()
    }

    pub fn violations(&self) -> Vec<String> {
        let mut violations = self.wrong_answers.lock().unwrap().clone();
        for (round, history) in self.histories.lock().unwrap().iter() {
            let matters = |Transaction { end, op: (commands, _), .. }: &&Transaction| {
                end.is_some() || commands.iter().any(|command| !command.is_read())
            };
            let history: Vec<_> = history.iter().filter(matters).cloned().collect();
            if !is_atomic(&history) {
                violations.push(format!("Redis round {round} is not linearizable: {history:?}"));
            }
        }
        violations
    }
}

pub async fn step(caller: &mut Caller) {
    let rounds = &caller.work.redis;
    let round = rounds.steps.fetch_add(1, Ordering::Relaxed) / STEPS_IN_A_ROUND;
    let plans: Vec<_> =
        rounds.addresses.iter().map(|at| (*at, Command::random_transaction(&mut caller.rng))).collect();
    join_all(plans.into_iter().map(|(address, commands)| record(caller, address, round, commands))).await;
}

pub async fn read_all(caller: &Caller) {
    let redis = &caller.work.redis;
    let rounds: Vec<_> = redis.histories.lock().unwrap().keys().copied().collect();
    for round in rounds {
        let all = || vec![Command::GetBoth, Command::Members(0), Command::Members(1)];
        retry_until_done("a read of Redis keys", async || {
            record(caller, redis.addresses[caller.server], round, all()).await
        })
        .await;
    }
}

/// Its outcome counts as unknown until the answer has come. Tells whether it succeeded.
async fn record(caller: &Caller, address: SocketAddr, round: u64, commands: Vec<Command>) -> bool {
    let redis = &caller.work.redis;
    let now = || caller.work.journal.now().as_micros() as u64;
    let Ok(Ok(stream)) = timeout(TIMEOUT, TcpStream::connect(address)).await else { return false };
    let index = {
        let mut histories = redis.histories.lock().unwrap();
        let history = histories.entry(round).or_default();
        history.push(Transaction { start: now(), end: None, op: (commands.clone(), None) });
        history.len() - 1
    };
    let outcome = timeout(TIMEOUT, transact(stream, &format!("r{round}:"), &commands)).await;
    let mut histories = redis.histories.lock().unwrap();
    let transaction = &mut histories.entry(round).or_default()[index];
    match outcome {
        Ok(Ok(replies)) => (transaction.end, transaction.op.1) = (Some(now()), Some(replies)),
        Ok(Err(Outcome::DidNotHappen(_))) => transaction.op.0.clear(),
        Ok(Err(Outcome::Wrong(answer))) => {
            redis.wrong_answers.lock().unwrap().push(format!("{commands:?}: {answer}"))
        }
        _ => {}
    }
    transaction.end.is_some()
}

async fn transact(stream: TcpStream, prefix: &str, commands: &[Command]) -> Result<Vec<Reply>, Outcome> {
    let mut stream = BufReader::new(stream);
    let lines: String = commands.iter().map(|command| command.line(prefix) + "\r\n").collect();
    let is_multi = commands.len() > 1;
    let request = if is_multi { format!("multi\r\n{lines}exec\r\n") } else { lines };
    stream
        .write_all(request.as_bytes())
        .await
        .map_err(|error| Outcome::MayHaveHappened(error.to_string()))?;
    if is_multi {
        // `OK`, each `QUEUED`, and the start of the list.
        for _ in 0..commands.len() + 2 {
            line(&mut stream).await?;
        }
    }
    let mut replies = Vec::new();
    for command in commands {
        let mut numbers = reply(&mut stream).await.map_err(|outcome| match outcome {
            // The transaction has committed, and the members of a set could not be looked up.
            Outcome::DidNotHappen(cause) if is_multi => Outcome::MayHaveHappened(cause),
            outcome => outcome,
        })?;
        if matches!(command, Command::Members(_) | Command::Union) {
            numbers.sort_unstable();
        }
        replies.push(if command.has_reply() { numbers } else { Vec::new() });
    }
    Ok(replies)
}

async fn reply(stream: &mut BufReader<TcpStream>) -> Result<Reply, Outcome> {
    let mut numbers = Vec::new();
    let mut left = 1;
    while left > 0 {
        left -= 1;
        let first = line(stream).await?;
        let number = |text: &str| text.parse::<u64>().map_err(|_| Outcome::Wrong(text.into()));
        match first.split_at(1) {
            ("*", count) => left += number(count)?,
            ("$", "-1") => numbers.push(0),
            ("$", _) => numbers.push(number(&line(stream).await?)?),
            (":", text) => numbers.push(number(text)?),
            _ => {}
        }
    }
    Ok(numbers)
}

async fn line(stream: &mut BufReader<TcpStream>) -> Result<String, Outcome> {
    let mut line = String::new();
    let read = stream.read_line(&mut line).await;
    let Some(line) = line.strip_suffix("\r\n").filter(|_| read.is_ok()).map(String::from) else {
        return Err(Outcome::MayHaveHappened("the connection broke off".into()));
    };
    match line.split(' ').next().unwrap_or_default() {
        "-UNCERTAIN" => Err(Outcome::MayHaveHappened(line)),
        "-REFUSED" => Err(Outcome::DidNotHappen(line)),
        "-ERR" if line.contains("the disk failed") => Err(Outcome::DidNotHappen(line)),
        code if code.starts_with('-') => Err(Outcome::Wrong(line)),
        _ => Ok(line),
    }
}
