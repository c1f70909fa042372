//! The log of slow reads of events. It names the series, which no metric's label may.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use unskew_base::{Env, ErrorKind, Instant, LineLimit, Result};
use unskew_events::limits;
use unskew_proto::v1::ReadStats;

use crate::status::{code, code_name};

const LINES_A_SECOND: u32 = 10;

pub(crate) struct SlowReads {
    env: Env,
    /// Zero is off.
    limit: Duration,
    count: AtomicU64,
    lines: LineLimit,
}

/// What is being read.
#[derive(Clone)]
pub(crate) struct Subject {
    pub method: &'static str,
    pub namespace: String,
    pub series: String,
}

impl Subject {
    pub fn new(method: &'static str, namespace: &str, series: &str) -> Self {
        let bounded = |text: &str| text[..text.floor_char_boundary(limits::SERIES_BYTES)].to_owned();
        Self { method, namespace: bounded(namespace), series: bounded(series) }
    }
}

impl SlowReads {
    pub fn new(env: Env, limit: Duration) -> Self {
        Self { env, limit, count: 0.into(), lines: LineLimit::new(LINES_A_SECOND) }
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Also logs a read whose caller gave up on it.
    pub async fn watch<T>(
        &self,
        subject: &Subject,
        stats: fn(&T) -> Option<ReadStats>,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut watch = Watch { log: self, subject, began: self.env.instant(), outcome: None };
        let outcome = read.await;
        watch.outcome = Some(outcome.as_ref().map(stats).map_err(|error| error.kind));
        outcome
    }
}

struct Watch<'a> {
    log: &'a SlowReads,
    subject: &'a Subject,
    began: Instant,
    outcome: Option<Result<Option<ReadStats>, ErrorKind>>,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let log = self.log;
        let now = self.log.env.instant();
        if log.limit.is_zero() || now - self.began < log.limit {
            return;
        }
        log.count.fetch_add(1, Relaxed);
        let Some(unlogged) = log.lines.admit(now) else { return };
        let Subject { method, namespace, series } = self.subject;
        let stats = self.outcome.and_then(|outcome| outcome.ok()?);
        let outcome = match self.outcome {
            Some(Ok(_)) => "ok",
            Some(Err(kind)) => code_name(code(kind)),
            None => "cancelled",
        };
        tracing::warn!(
            target: "unskew::slow_read",
            method,
            namespace,
            series,
            millis = (now - self.began).as_millis() as u64,
            outcome,
            queries = stats.map(|stats| stats.queries),
            rows = stats.map(|stats| stats.rows),
            blocks = stats.map(|stats| stats.blocks),
            bytes = stats.map(|stats| stats.bytes),
            unlogged = (unlogged > 0).then_some(unlogged),
            "slow read"
        );
    }
}
