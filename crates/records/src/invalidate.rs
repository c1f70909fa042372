//! Telling the other nodes that a record has changed.
//!
//! A write waits until each holder has answered or has left the view, by when its lease has ended and it trusts its
//! cache no more. So a frozen node delays the writes of its keys by a few seconds, and never serves an old value. The
//! write does not wait for a holder that refuses the connection, or that beats and yet cannot be reached. Its keys
//! are then sent again and again, and meanwhile the TTL is the bound.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashSet;
use tokio::sync::oneshot;
use unskew_base::{Error, Result};
use unskew_cluster::{Key, Line};

use crate::Namespace;
use crate::service::Node;

const ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);
/// Longer than a silent member stays in the view.
const PATIENCE: Duration = Duration::from_secs(7);
/// Past this many keys for one peer, it is told to forget everything.
const MAX_OWED: usize = 4_096;
/// A change whose outcome is unknown may still land, and is told of again after this long.
const ECHO: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Invalidation {
    pub keys: Vec<Key>,
    pub everything: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// Nothing listens at the address.
    Refused,
    Failed,
}

/// The way to the other nodes.
#[async_trait]
pub trait Peers: Send + Sync + 'static {
    /// Has the node at `address` call [`Records::invalidate`](crate::Records::invalidate).
    async fn invalidate(&self, address: &str, invalidation: Invalidation) -> Result<(), Undelivered>;

    /// Tells whoever else listens that the record may have changed. It does not wait.
    fn announce(&self, key: &Key);
}

/// For a process that has no way to other nodes, and tells them nothing.
pub struct NoPeers;

#[async_trait]
impl Peers for NoPeers {
    async fn invalidate(&self, _: &str, _: Invalidation) -> Result<(), Undelivered> {
        Ok(())
    }

    fn announce(&self, _: &Key) {}
}

/// A key for one peer. Dropping the sender lets its write go on.
pub(crate) type Notice = (Key, oneshot::Sender<()>);

impl Node {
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
        if (echo || told.is_err())
            && let Ok(place) = self.echoes.clone().try_acquire_owned()
        {
            let (node, key) = (self.clone(), key.clone());
            self.tasks.spawn("repeated invalidation", async move {
                node.backend.env.sleep(ECHO).await;
                let _ = (node.tell_holders(&key).await, place);
            });
        }
        told
    }

    async fn tell_holders(self: &Arc<Self>, key: &Key) -> Result<()> {
        self.invalidate_here(key);
        // Both are looked up after the change, or a node that has just begun to cache could be missed.
        let owners =
            self.namespaces.get(key.namespace()).await?.settings.owners_to_tell(self.backend.env.now());
        let mut answers = Vec::new();
        for address in self.cluster.holders(key.route(), owners).await? {
            let (told, answer) = oneshot::channel();
            if let Some(line) = self.outboxes.push(address, (key.clone(), told))? {
                self.tasks.spawn_to_end("invalidations", self.clone().deliver(line));
            }
            answers.push(answer);
        }
        futures::future::join_all(answers).await;
        Ok(())
    }

    /// A hot entry is filled again at once.
    pub fn invalidate_here(self: &Arc<Self>, key: &Key) {
        if self.cache.invalidate(key)
            && let Some(namespace) = self.namespaces.peek(key.namespace())
        {
            self.fill(&namespace, key);
        }
    }

    async fn deliver(self: Arc<Self>, mut line: Line<Arc<str>, Notice>) {
        let (env, address) = (&self.backend.env, line.key().clone());
        let (mut owed, mut waiting, mut failing_since) = (Owed::default(), Vec::new(), None);
        while !owed.is_empty() || !line.end() {
            for (key, told) in line.take() {
                owed.add(key);
                waiting.push(told);
            }
            let began = env.instant();
            let outcome = tokio::select! {
                sent = tokio::time::timeout(ATTEMPT, self.peers.invalidate(&address, owed.message())) => {
                    sent.unwrap_or(Err(Undelivered::Failed))
                }
                () = self.cluster.wait_for(|view| view.member(&address).is_none()) => Ok(()),
            };
            let is_hopeless = outcome == Err(Undelivered::Refused)
                || *failing_since.get_or_insert(began) + PATIENCE < env.instant();
            if outcome.is_ok() || is_hopeless {
                waiting.clear();
            }
            if outcome.is_ok() || (is_hopeless && self.cluster.state() == unskew_cluster::State::Draining) {
                (owed, failing_since) = (Owed::default(), None);
            } else {
                env.sleep(PAUSE).await;
            }
        }
    }
}

#[derive(Default)]
struct Owed {
    keys: HashSet<Key>,
    everything: bool,
}

impl Owed {
    fn add(&mut self, key: Key) {
        self.everything |= self.keys.len() >= MAX_OWED;
        if !self.everything {
            self.keys.insert(key);
        }
    }

    fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn message(&self) -> Invalidation {
        let keys = self.keys.iter().filter(|_| !self.everything).cloned().collect();
        Invalidation { keys, everything: self.everything }
    }
}
