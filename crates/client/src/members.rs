//! What the client knows of the cluster. A task asks a node for it once a second.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tonic::Code;
use unskew_proto::methods::{Subject, Target};
use unskew_proto::v1::{ListMembersRequest, ListMembersResponse, MemberState};

use crate::link::{Credentials, Failure, Link};
use crate::{Error, Result};

const REFRESH: Duration = Duration::from_secs(1);
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// How long a node is passed over after it could not be reached.
const SHUNNED: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Node {
    pub address: String,
    pub link: Link,
    pub hash: u64,
    shunned_until: Mutex<Option<Instant>>,
}

impl Node {
    fn new(address: &str, credentials: &Credentials) -> Result<Arc<Self>> {
        let hash = unskew_rendezvous::node_hash(address);
        Ok(Arc::new(Self {
            address: address.into(),
            link: Link::new(address, credentials)?,
            hash,
            shunned_until: None.into(),
        }))
    }

    pub fn shun(&self) {
        *self.shunned_until.lock() = Some(Instant::now() + SHUNNED);
    }

    fn is_shunned(&self) -> bool {
        self.shunned_until.lock().is_some_and(|until| Instant::now() < until)
    }

    async fn members(&self, patience: Duration) -> Result<ListMembersResponse> {
        let unreachable =
            |cause| Error::new(Code::Unavailable, format!("cannot connect to {}: {cause}", self.address));
        let asked = self.link.ask("/unskew.v1.Cluster/Members", Default::default(), &ListMembersRequest {});
        let answer = tokio::time::timeout(patience, asked)
            .await
            .map_err(|_| unreachable("it does not answer".into()))?;
        let explain =
            |Failure { was_refused, cause, .. }| match was_refused || self.address.starts_with("https://") {
                true => cause,
                false => format!("{cause} (a server with TLS needs https://)"),
            };
        Ok(answer.map_err(|failure| unreachable(explain(failure)))??)
    }
}

#[derive(Debug, Default)]
struct Map {
    /// Those that answer, with their routing weights.
    nodes: Vec<(Arc<Node>, f64)>,
    record_owners: BTreeMap<String, u32>,
    widened: HashSet<u64>,
}

#[derive(Debug)]
pub(crate) struct Members {
    /// What the user gave. It may be a load balancer, or the only way in.
    seed: Arc<Node>,
    credentials: Credentials,
    map: ArcSwap<Map>,
    changes: watch::Sender<()>,
    /// Makes different clients prefer different owners of a record.
    salt: u64,
    turn: AtomicUsize,
}

impl Members {
    /// Unless it is to `follow` the cluster, it knows the one node alone.
    pub async fn learn(url: &str, credentials: Credentials, follow: bool) -> Result<Arc<Self>> {
        use std::hash::BuildHasher;
        let salt = std::hash::RandomState::new().hash_one(url);
        let members = Arc::new(Self {
            seed: Node::new(url, &credentials)?,
            credentials,
            map: ArcSwap::default(),
            changes: watch::Sender::new(()),
            salt,
            turn: 0.into(),
        });
        let first = members.seed.members(FIRST_ANSWER).await?;
        if follow {
            members.adopt(first);
            tokio::spawn(follow_forever(Arc::downgrade(&members)));
        }
        Ok(members)
    }

    fn adopt(&self, ListMembersResponse { mut members, record_owners, widened }: ListMembersResponse) {
        let (old, home) = (
            self.map.load(),
            members.iter().find(|member| member.is_self).map(|own| own.data_centre.clone()),
        );
        // A node that is alone is the one that was given, whatever address it believes it has.
        let is_plain = members.len() == 1 && old.nodes.is_empty();
        members.retain(|member| {
            !is_plain && Some(&member.data_centre) == home.as_ref() && member.state() != MemberState::Late
        });
        let node = |address: &str| {
            let known = old.nodes.iter().find(|(node, _)| node.address == address);
            known.map(|(node, _)| node.clone()).or_else(|| Node::new(address, &self.credentials).ok())
        };
        let nodes = members
            .iter()
            .filter_map(|member| Some((node(&member.address)?, member.routing_weight)))
            .collect();
        self.map.store(Arc::new(Map { nodes, record_owners, widened: widened.into_iter().collect() }));
        self.changes.send_replace(());
    }

    /// The address that the user gave, unless it has been `tried`.
    pub fn seed(&self, tried: &[Arc<Node>]) -> Option<Arc<Node>> {
        is_new(&self.seed, tried).then(|| self.seed.clone())
    }

    /// The best node for a request that has not been `tried`, if one is left.
    pub fn choose(
        &self,
        subject: Subject,
        target: Option<&Target>,
        tried: &[Arc<Node>],
    ) -> Option<Arc<Node>> {
        let map = self.map.load();
        let is_new = |node: &Arc<Node>| is_new(node, tried);
        if map.nodes.is_empty() {
            return self.seed(tried);
        }
        let turn = || self.turn.fetch_add(1, Ordering::Relaxed);
        // A request with no key goes to the nodes in proportion to their weights.
        let route = target.map_or_else(|| self.salt ^ turn() as u64, Target::route);
        let (usual, is_wide) = match (subject, target) {
            (Subject::Record | Subject::Group, Some(target)) => (
                map.record_owners.get(target.namespace).map_or(1, |owners| *owners as usize),
                map.widened.contains(&route),
            ),
            _ => (1, false),
        };
        let usable = map.nodes.iter().filter(|(node, _)| is_new(node) && !node.is_shunned());
        let owners =
            unskew_rendezvous::owners(route, usual << usize::from(is_wide), usable, |(node, weight)| {
                (node.hash, *weight)
            });
        // Keeping to one owner spares the others' caches, until the key is too hot for one.
        let pick = if is_wide { turn() } else { (route ^ self.salt) as usize };
        let owner = pick.checked_rem(owners.len()).map(|at| &owners[at].0);
        let mut others = [&self.seed]
            .into_iter()
            .chain(map.nodes.iter().map(|(node, _)| node))
            .filter(|node| is_new(node));
        owner.or_else(|| others.clone().find(|node| !node.is_shunned())).or_else(|| others.next()).cloned()
    }

    /// Whether the cluster says that `node` answers. A seed that is no member may still be the way to those that are.
    pub fn has(&self, node: &Node) -> bool {
        let address = node.address.rsplit("://").next().unwrap_or_default();
        self.map.load().nodes.iter().any(|(other, _)| other.address == address)
    }

    /// Ends when the cluster no longer has `node`.
    pub async fn lose(&self, node: &Node) {
        let _ = self.changes.subscribe().wait_for(|()| !self.has(node)).await;
    }

    async fn refresh(&self) {
        let mut tried = Vec::new();
        while let Some(node) = self.choose(Subject::Nothing, None, &tried) {
            match node.members(REFRESH).await {
                Ok(members) => return self.adopt(members),
                Err(_) => node.shun(),
            }
            tried.push(node);
        }
    }
}

fn is_new(node: &Arc<Node>, tried: &[Arc<Node>]) -> bool {
    !tried.iter().any(|other| Arc::ptr_eq(node, other))
}

async fn follow_forever(members: Weak<Members>) {
    loop {
        tokio::time::sleep(REFRESH).await;
        let Some(members) = members.upgrade() else { return };
        members.refresh().await;
    }
}
