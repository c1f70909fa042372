//! The errors that events get over without failing a call: a read turns to the rows, background work tries again.
//!
//! Each is counted. A store that is down fails every read, so each kind is logged only now and then.

use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::{Env, Error, Instant};

const LOG_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Of a split's register, a section, a copy or the amendments.
    ReadSplit,
    PollQueue,
    Lease,
    Audit,
    TrimLog,
    Sample,
}

/// By [`Work`]: its label in the metrics, and what the log says.
const WORKS: [(&str, &str); 6] = [
    ("read_split", "could not read a part of a split; the rows are used, where it is not sealed"),
    ("poll_queue", "could not read the queue of splits; will try again"),
    ("lease", "could not renew or release a lease; it may expire"),
    ("audit", "could not compare a copy with its rows, or repeat a slow read"),
    ("trim_log", "could not trim the log of splits; will try again"),
    ("sample", "could not sample a slice; will try again"),
];

pub(crate) struct Recovered {
    env: Env,
    tallies: [Mutex<Tally>; WORKS.len()],
}

#[derive(Default)]
struct Tally {
    count: u64,
    logged: Option<Instant>,
}

impl Recovered {
    pub fn new(env: Env) -> Self {
        Self { env, tallies: Default::default() }
    }

    /// `namespace` is `None` for work that serves them all.
    pub fn note(&self, work: Work, namespace: Option<&str>, error: &Error) {
        let now = self.env.instant();
        let mut tally = self.tallies[work as usize].lock();
        tally.count += 1;
        if tally.logged.is_none_or(|logged| now >= logged + LOG_EVERY) {
            tally.logged = Some(now);
            tracing::warn!(namespace, %error, total = tally.count, "{}", WORKS[work as usize].1);
        }
    }

    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        WORKS.iter().zip(&self.tallies).map(|((label, _), tally)| (*label, tally.lock().count)).collect()
    }
}
