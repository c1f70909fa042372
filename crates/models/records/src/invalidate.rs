//! Telling the other nodes that a record has changed.
//!
//! A write waits for each process that may have the record cached, until one of three things is so:
//!
//! - That very process has answered. Whatever else listens at its address does not count.
//! - It has left the view, by when its lease has ended.
//! - It could not be reached, and the mark that this node then put on it in the store is in force. Later writes do not
//!   wait for it, and the mark is lifted when it answers again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashSet;
use futures::future::{join_all, try_join_all};
use unskew_base::gate::Class;
use unskew_base::{Error, ErrorKind, Result};
use unskew_cluster::{Holder, Key, KeyQueue, Reply};

use crate::Namespace;
use crate::service::RecordsNode;

const ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);
/// A mark costs the holder its cache, which one broken connection should not.
const BEFORE_MARKING: Duration = Duration::from_millis(150);
/// Longer than a silent member stays in the view, or a mark takes. It runs out only where this node has no heartbeat.
const LOCK_WAIT: Duration = Duration::from_secs(7);
/// Past this many keys for one peer, it is told to forget everything.
const MAX_KEYS: usize = 4_096;
/// A change whose outcome is unknown may still land, and is settled and told of again after this long.
const ECHO: Duration = Duration::from_secs(5);
const MAX_ECHOES: usize = 16_384;

#[derive(Clone, Debug, Default)]
pub struct Invalidation {
    pub keys: Vec<Key>,
    pub everything: bool,
}

impl Invalidation {
    fn of(keys: Vec<Key>) -> Self {
        let keys = HashSet::from_iter(keys);
        let everything = keys.len() > MAX_KEYS;
        Self { keys: keys.into_iter().filter(|_| !everything).collect(), everything }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undelivered;

/// The way to the other nodes.
#[async_trait]
pub trait Peers: Send + Sync + 'static {
    /// Has the node at `address` call [`Records::invalidate`](crate::Records::invalidate), and returns the incarnation
    /// that it names in its answer.
    async fn invalidate(&self, address: &str, invalidation: Invalidation)
    -> Result<Option<u64>, Undelivered>;

    /// Tells whoever else listens that the record may have changed. It does not wait.
    fn announce(&self, key: &Key);
}

/// For a process that has no way to other nodes but the store.
pub struct NoPeers;

#[async_trait]
impl Peers for NoPeers {
    async fn invalidate(&self, _: &str, _: Invalidation) -> Result<Option<u64>, Undelivered> {
        Err(Undelivered)
    }

    fn announce(&self, _: &Key) {}
}

/// A key for one peer, and the write that waits.
pub(crate) type PendingInvalidation = (Key, Reply<()>);

impl RecordsNode {
    pub async fn invalidate_everywhere(
        self: &Arc<Self>,
        namespace: &Arc<Namespace>,
        key: &Key,
        echo: bool,
    ) -> Result<()> {
        self.peers.announce(key);
        if self.backend.store.is_exclusive() || namespace.is_of_sets {
            return Ok(());
        }
        let told = self.tell_holders(key).await.map_err(Error::uncertain);
        if echo || told.is_err() {
            self.echo_later(namespace, key);
        }
        told
    }

    fn echo_later(self: &Arc<Self>, namespace: &Arc<Namespace>, key: &Key) {
        let count = |uncertain_writes| (uncertain_writes < MAX_ECHOES).then_some(uncertain_writes + 1);
        if self.uncertain_writes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_ok() {
            let echo = self.clone().echo(namespace.clone(), key.clone());
            self.tasks.spawn("repeated invalidation", self.work(Class::Background, key).run(echo));
        }
    }

    /// Goes on until the store has decided the change, and the holders have been told after that.
    async fn echo(self: Arc<Self>, namespace: Arc<Namespace>, key: Key) {
        loop {
            self.backend.env.sleep(ECHO).await;
            let settled = self.fetch_settled(&namespace, &key).await;
            match self.tell_holders(&key).await.and(settled) {
                Err(error) if may_pass(&error) => {}
                _ => break,
            }
        }
        self.uncertain_writes.fetch_sub(1, Ordering::Relaxed);
    }

    async fn tell_holders(self: &Arc<Self>, key: &Key) -> Result<()> {
        self.invalidate_here(key);
        // Both are looked up after the change, or a node that has just begun to cache could be missed.
        let namespace = self.namespaces.get(key.namespace()).await?;
        let owners = namespace.settings.owners_to_tell(self.has_new_settings(&namespace));
        let mut answers = Vec::new();
        for holder in self.cluster.holders(key.route(), owners).await? {
            let (reply, answer) = Reply::channel();
            if let Some(line) = self.outboxes.push(holder, (key.clone(), reply))? {
                self.tasks.spawn_to_end("invalidations", self.clone().deliver(line));
            }
            answers.push(answer);
        }
        try_join_all(answers).await.map(drop)
    }

    /// A hot entry is filled again at once.
    pub fn invalidate_here(self: &Arc<Self>, key: &Key) {
        if self.cache.invalidate(key)
            && let Some(namespace) = self.namespaces.peek(key.namespace())
        {
            self.fill(&namespace, key);
        }
    }

    async fn deliver(self: Arc<Self>, mut line: KeyQueue<Holder, PendingInvalidation>) {
        while !line.end() {
            let (keys, replies): (Vec<_>, Vec<_>) = line.take().into_iter().unzip();
            let told = self.tell(line.key(), Invalidation::of(keys)).await;
            let outcomes = told.map(|()| vec![Ok(()); replies.len()]);
            Reply::send_all(replies.into_iter(), outcomes);
        }
    }

    async fn tell(&self, holder: &Holder, invalidation: Invalidation) -> Result<()> {
        let send_until_taken = async {
            let began = self.backend.env.instant();
            while !self.reaches(holder, invalidation.clone()).await {
                if self.backend.env.instant() >= began + BEFORE_MARKING {
                    self.cluster.mark(holder);
                }
                self.backend.env.sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            () = self.cluster.wait_out(holder) => Ok(()),
            () = send_until_taken => Ok(()),
            () = self.backend.env.sleep(LOCK_WAIT) => {
                let problem = format!("{} may have the record cached, and could not be told", holder.address);
                Err(Error::new(ErrorKind::Unavailable, problem))
            }
        }
    }

    async fn reaches(&self, holder: &Holder, invalidation: Invalidation) -> bool {
        let answer =
            tokio::time::timeout(ATTEMPT, self.peers.invalidate(&holder.address, invalidation)).await;
        matches!(answer, Ok(Ok(incarnation)) if holder.gave(incarnation))
    }

    pub async fn lift_marks_forever(self: Arc<Self>) {
        while !self.backend.store.is_exclusive() {
            self.backend.env.sleep(ATTEMPT).await;
            let marked = self.cluster.marked();
            join_all(marked.iter().map(|holder| self.try_to_lift(holder))).await;
        }
    }

    async fn try_to_lift(self: &Arc<Self>, holder: &Holder) {
        if self.reaches(holder, Invalidation::default()).await {
            tracing::info!(peer = &*holder.address, "another node can be reached again");
            self.cluster.unmark(holder);
        }
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Overloaded | ErrorKind::Uncertain)
}
