//! Every request's way to the cluster: a cap on those in flight, and retries with back-off.
//!
//! The driver reports only its last attempt, which would hide an earlier one that may have been applied. So it may
//! retry reads, and writes are retried here.
//!
//! Retries carry a request over a short fault, and in a long one only delay the bad news. So when a request has used
//! them all up, and no other has succeeded since it began, the database counts as down: each request gets one attempt,
//! until one succeeds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use scylla::client::session::Session;
use tokio::sync::Semaphore;
use unskew_base::{Env, Instant};

use super::fault::{Cause, Fault};
use crate::{Result, StoreError};

/// Well below the 1,024 unanswered requests at which the driver gives up a connection.
const MAX_IN_FLIGHT: usize = 512;
/// How long a request waits for a place among those in flight.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Above the servers' own timeouts, so that they answer before a request is abandoned.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// No attempt starts later than this after the first.
pub const RETRY_DEADLINE: Duration = Duration::from_secs(10);
const RETRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(25);

pub struct Link {
    pub env: Env,
    session: RwLock<Option<Arc<Session>>>,
    in_flight: Semaphore,
    outage: Outage,
}

/// The database is down while the two counts are equal.
struct Outage {
    successes: AtomicU64,
    /// What `successes` was at the start of the latest request to use up its retries.
    given_up_at: AtomicU64,
}

impl Outage {
    fn new() -> Self {
        Self { successes: 1.into(), given_up_at: 0.into() }
    }

    fn successes(&self) -> u64 {
        self.successes.load(Ordering::Relaxed)
    }

    fn is_known(&self) -> bool {
        self.given_up_at.load(Ordering::Relaxed) == self.successes()
    }

    fn backoff<'a>(&'a self, env: &'a Env) -> Backoff<'a> {
        Backoff { env, outage: self, successes: self.successes(), started: env.instant(), retries: 0 }
    }

    fn note_success(&self) {
        self.successes.fetch_add(1, Ordering::Relaxed);
    }
}

pub struct Backoff<'a> {
    env: &'a Env,
    outage: &'a Outage,
    /// When the request began.
    successes: u64,
    started: Instant,
    retries: u32,
}

impl Backoff<'_> {
    /// Pauses before another attempt, or says that there is to be none.
    pub async fn again(&mut self) -> bool {
        if self.retries == RETRIES || self.env.instant() - self.started >= RETRY_DEADLINE {
            self.outage.given_up_at.fetch_max(self.successes, Ordering::Relaxed);
            return false;
        }
        if self.outage.is_known() {
            return false;
        }
        self.env.sleep(self.env.jitter(FIRST_PAUSE * (1 << self.retries))).await;
        self.retries += 1;
        true
    }
}

impl Link {
    pub fn new(session: Session, env: Env) -> Self {
        let session = RwLock::new(Some(Arc::new(session)));
        Self { env, session, in_flight: Semaphore::new(MAX_IN_FLIGHT), outage: Outage::new() }
    }

    pub fn session(&self) -> Result<Arc<Session>> {
        self.session.read().clone().ok_or_else(|| StoreError::Unavailable("it is closed".into()))
    }

    /// The connections end with the last request that is using them.
    pub fn close(&self) {
        self.session.write().take();
    }

    pub fn backoff(&self) -> Backoff<'_> {
        self.outage.backoff(&self.env)
    }

    /// Sends a request once.
    pub async fn attempt<T, E: Into<Fault>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let Ok(Ok(_place)) = tokio::time::timeout(PATIENCE, self.in_flight.acquire()).await else {
            return Err(Fault::new(Cause::Full, format!("{MAX_IN_FLIGHT} requests are in flight")));
        };
        request.await.map_err(Into::into)
    }

    /// Sends a request that changes nothing.
    pub async fn read<T, E: Into<Fault>, F>(&self, table: &str, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.ask_a_node(table, request).await.inspect(|_| self.outage.note_success())
    }

    /// As [`Self::read`], for what one node answers alone. That does not show that a quorum is up.
    pub async fn ask_a_node<T, E: Into<Fault>, F>(&self, table: &str, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.retry(request).await.map_err(|(fault, _)| fault.into_error(table))
    }

    /// Sends a change that is safe to repeat.
    pub async fn write<T, E: Into<Fault>, F>(&self, table: &str, request: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<T, E>>,
    {
        match self.retry(request).await.inspect(|_| self.outage.note_success()) {
            Ok(_) => Ok(()),
            Err((fault, true)) => Err(StoreError::Uncertain(fault.message)),
            Err((fault, false)) => Err(fault.into_error(table)),
        }
    }

    /// A failure comes with whether any of the attempts may have written.
    async fn retry<T, E: Into<Fault>, F>(&self, request: impl Fn() -> F) -> Result<T, (Fault, bool)>
    where
        F: Future<Output = Result<T, E>>,
    {
        let (mut backoff, mut may_have_written) = (self.backoff(), false);
        loop {
            let fault = match self.attempt(request()).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            may_have_written |= fault.may_have_written();
            if !fault.is_transient() || !backoff.again().await {
                return Err((fault, may_have_written));
            }
        }
    }
}

/// The error for a reply that does not have the columns asked for.
pub fn unreadable(error: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("the database's reply cannot be understood: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn retries(mut backoff: Backoff<'_>) -> u32 {
        while backoff.again().await {}
        backoff.retries
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_retried_from_a_total_failure_until_the_next_success() {
        let (env, outage) = (Env::simulated(0), Outage::new());
        let unlucky = outage.backoff(&env);
        outage.note_success();
        assert_eq!(retries(unlucky).await, RETRIES);
        assert_eq!(retries(outage.backoff(&env)).await, RETRIES, "another request had succeeded meanwhile");
        assert_eq!(retries(outage.backoff(&env)).await, 0);
        outage.note_success();
        assert_eq!(retries(outage.backoff(&env)).await, RETRIES);
    }
}
