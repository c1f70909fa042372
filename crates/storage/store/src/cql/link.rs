//! Every request's way to the cluster: its turn at the gate, and retries with back-off.
//!
//! The driver reports only its last attempt, which would hide an earlier one that may have been applied. So it may
//! retry reads, and writes are retried here.
//!
//! Retries carry a request over a short fault, and in a long one only delay the bad news. So when a request has used
//! them all up, and no other has succeeded since it began, the database counts as down: each request gets one attempt,
//! until one succeeds.
//!
//! A coordinator takes some 20 s to learn that its replicas are dead, and until then waits out its timeout for each
//! request. The driver sees their connections break at once. So while it reaches no more than half of the nodes and
//! nothing succeeds, a request is not waited for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use scylla::client::session::Session;
use unskew_base::gate::Gate;
use unskew_base::{Backoff, Env, Retries};

use super::connect::data_centres;
use super::fault::{Cause, Fault};
use super::topology::{self, UnusedNodes};
use crate::{Result, StoreError, cost};

/// Above the servers' own timeouts, so that they answer before a request is abandoned.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// No attempt starts once the earlier ones and their pauses have taken this long. Waits at the gate do not count.
pub const RETRY_DEADLINE: Duration = Duration::from_secs(10);
/// How long a request waits in vain before it counts the nodes.
const SILENCE: Duration = Duration::from_millis(500);
/// The list of nodes is looked at again after so many answers.
const TOPOLOGY_EVERY: u64 = 256;
const RETRIES: usize = 6;
const BACKOFF: Backoff = Backoff::starting_at(Duration::from_millis(25)).retries(RETRIES);

pub struct Link {
    pub env: Env,
    /// The local data centre.
    pub dc: String,
    pub gate: Arc<Gate>,
    session: RwLock<Option<Arc<Session>>>,
    outage: Outage,
    most_connected: AtomicUsize,
    unused: Arc<UnusedNodes>,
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

    fn backoff<'a>(&'a self, env: &'a Env) -> RequestBackoff<'a> {
        let retries = BACKOFF.start(env);
        RequestBackoff { env, outage: self, successes: self.successes(), spent: Duration::ZERO, retries }
    }

    /// Returns the count before it.
    fn note_success(&self) -> u64 {
        self.successes.fetch_add(1, Ordering::Relaxed)
    }

    /// Ends when, after a silence, too few nodes are connected. The database then counts as down.
    async fn lost_majority(&self, env: &Env, count: impl Fn() -> Nodes) -> Nodes {
        loop {
            let successes = self.successes();
            env.sleep(SILENCE).await;
            if self.successes() == successes
                && let nodes = count()
                && 2 * nodes.connected <= nodes.all
            {
                self.given_up_at.fetch_max(successes, Ordering::Relaxed);
                return nodes;
            }
        }
    }
}

/// Those of the local data centre that own tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Nodes {
    connected: usize,
    /// The most that were ever connected at once. Behind a port forward, say, the others never are.
    all: usize,
}

/// The retries of one request, which end early at a deadline or in a known outage.
pub struct RequestBackoff<'a> {
    env: &'a Env,
    outage: &'a Outage,
    /// When the request began.
    successes: u64,
    spent: Duration,
    retries: Retries<'a>,
}

impl RequestBackoff<'_> {
    /// After an attempt that `took` so long, pauses before another, or says that there is to be none.
    pub async fn again(&mut self, took: Duration) -> bool {
        self.spent += took;
        if self.retries.are_used_up() || self.spent >= RETRY_DEADLINE {
            self.outage.given_up_at.fetch_max(self.successes, Ordering::Relaxed);
            return false;
        }
        let paused = self.env.instant();
        let goes_on = !self.outage.is_known() && self.retries.wait().await;
        self.spent += self.env.instant() - paused;
        goes_on
    }
}

impl Link {
    pub fn new(session: Session, dc: String, env: Env, unused: Arc<UnusedNodes>) -> Self {
        let session = RwLock::new(Some(Arc::new(session)));
        let gate = Arc::default();
        let link = Self { env, dc, gate, session, outage: Outage::new(), most_connected: 0.into(), unused };
        link.count_nodes();
        link.follow_topology();
        link
    }

    fn follow_topology(&self) {
        let Ok(session) = self.session() else { return };
        let nodes = data_centres(&session).get(&self.dc).copied().unwrap_or(0);
        self.gate.set_default_capacity(topology::capacity(nodes));
        self.unused.update(&session.get_cluster_state(), &self.dc);
    }

    /// The driver would otherwise do so within a minute.
    pub async fn disconnect_unused(&self) -> Result<()> {
        if !self.unused.is_empty() {
            drop(tokio::time::timeout(REQUEST_TIMEOUT, self.session()?.refresh_metadata()).await);
        }
        Ok(())
    }

    pub fn session(&self) -> Result<Arc<Session>> {
        self.session.read().clone().ok_or_else(|| StoreError::Unavailable("it is closed".into()))
    }

    /// The connections end with the last request that is using them.
    pub fn close(&self) {
        self.session.write().take();
    }

    pub fn backoff(&self) -> RequestBackoff<'_> {
        self.outage.backoff(&self.env)
    }

    /// Sends a request once.
    pub async fn attempt<T, E: Into<Fault>>(
        &self,
        cost: usize,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let sent = async {
            let began = self.env.instant();
            let reply = tokio::select! {
                biased;
                reply = request => reply.map_err(Into::into),
                Nodes { connected, all } = self.outage.lost_majority(&self.env, || self.count_nodes()) => Err(Fault::new(
                    Cause::Unknown,
                    format!("no answer came, and {connected} of the database's {all} nodes can be reached"),
                )),
            };
            reply.map_err(|fault: Fault| Fault { took: self.env.instant() - began, ..fault })
        };
        self.gate.query(cost, sent).await.map_err(|late| Fault::new(Cause::Late, late))?
    }

    /// Says that a quorum has answered a request sent by [`Self::attempt`].
    pub fn note_success(&self) {
        if self.outage.note_success().is_multiple_of(TOPOLOGY_EVERY) {
            self.follow_topology();
        }
    }

    pub fn reaches_most_nodes(&self) -> bool {
        let Nodes { connected, all } = self.count_nodes();
        2 * connected > all
    }

    fn count_nodes(&self) -> Nodes {
        let Ok(cluster) = self.session().map(|session| session.get_cluster_state()) else {
            return Nodes::default();
        };
        let owners = cluster.replica_locator().unique_nodes_in_global_ring();
        let local = owners.iter().filter(|node| node.datacenter.as_ref() == Some(&self.dc));
        let connected = local.clone().filter(|node| node.is_connected()).count();
        let most = self.most_connected.fetch_max(connected, Ordering::Relaxed).max(connected);
        Nodes { connected, all: most.min(local.count()) }
    }

    /// Sends a request that changes nothing.
    pub async fn read<T, E: Into<Fault>, F>(
        &self,
        table: &str,
        rows: usize,
        request: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
    {
        let reply = self.retry(cost::read(rows), request).await.map_err(|(fault, _)| fault.into_error(table));
        reply.inspect(|_| self.note_success())
    }

    /// As [`Self::read`], for what one node answers alone. That does not show that a quorum is up.
    pub async fn ask_a_node<T, E: Into<Fault>, F>(&self, table: &str, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.retry(1, request).await.map_err(|(fault, _)| fault.into_error(table))
    }

    /// Sends a change that is safe to repeat.
    pub async fn write<T, E: Into<Fault>, F>(
        &self,
        table: &str,
        cost: usize,
        request: impl Fn() -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<T, E>>,
    {
        match self.retry(cost, request).await.inspect(|_| self.note_success()) {
            Ok(_) => Ok(()),
            Err((fault, true)) => Err(StoreError::Uncertain(fault.message)),
            Err((fault, false)) => Err(fault.into_error(table)),
        }
    }

    /// A failure comes with whether any of the attempts may have written.
    async fn retry<T, E: Into<Fault>, F>(
        &self,
        cost: usize,
        request: impl Fn() -> F,
    ) -> Result<T, (Fault, bool)>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut backoff = self.backoff();
        let mut may_have_written = false;
        loop {
            let fault = match self.attempt(cost, request()).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            may_have_written |= fault.may_have_written();
            if !fault.is_transient() || !backoff.again(fault.took).await {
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

    async fn retries(mut backoff: RequestBackoff<'_>) -> usize {
        let mut retries = 0;
        while backoff.again(Duration::ZERO).await {
            retries += 1;
        }
        retries
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_retried_from_a_total_failure_until_the_next_success() {
        let env = Env::simulated(0);
        let outage = Outage::new();
        let unlucky = outage.backoff(&env);
        outage.note_success();
        assert_eq!(retries(unlucky).await, RETRIES);
        assert_eq!(retries(outage.backoff(&env)).await, RETRIES, "another request had succeeded meanwhile");
        assert_eq!(retries(outage.backoff(&env)).await, 0);
        outage.note_success();
        assert_eq!(retries(outage.backoff(&env)).await, RETRIES);
    }

    #[tokio::test(start_paused = true)]
    async fn only_time_at_the_database_uses_up_the_retries() {
        let env = Env::simulated(0);
        let outage = Outage::new();
        let mut backoff = outage.backoff(&env);
        env.sleep(3 * RETRY_DEADLINE).await;
        assert!(backoff.again(RETRY_DEADLINE / 2).await && !outage.is_known());
        assert!(!backoff.again(RETRY_DEADLINE / 2).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_given_up_only_where_most_nodes_are_lost_and_nothing_succeeds() {
        let env = Env::simulated(0);
        let outage = Outage::new();
        let wait = |connected| {
            tokio::time::timeout(
                10 * SILENCE,
                outage.lost_majority(&env, move || Nodes { connected, all: 3 }),
            )
        };
        assert!(wait(2).await.is_err());
        let others_succeed = async {
            for _ in 0..40 {
                outage.note_success();
                env.sleep(SILENCE / 3).await;
            }
        };
        assert!(tokio::join!(wait(1), others_succeed).0.is_err() && !outage.is_known());
        assert_eq!(wait(1).await, Ok(Nodes { connected: 1, all: 3 }));
        assert_eq!(retries(outage.backoff(&env)).await, 0);
    }
}
