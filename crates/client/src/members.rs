//! What the client knows of the cluster. A task asks a node for it once a second.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tonic::Code;
use unskew_proto::methods::{Subject, Target};
use unskew_proto::v1::{ListMembersRequest, ListMembersResponse, MemberState};

use crate::link::{Credentials, Failure, Link};
use crate::{Error, Result};

const REFRESH: Duration = Duration::from_secs(1);
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct RemoteNode {
    pub address: String,
    pub link: Link,
    pub hash: u64,
}

impl RemoteNode {
    fn new(address: &str, credentials: &Credentials) -> Result<Arc<Self>> {
        let hash = unskew_rendezvous::node_hash(address);
        Ok(Arc::new(Self { address: address.into(), link: Link::new(address, credentials)?, hash }))
    }

    /// `HOST:PORT`, without the scheme that a seed may have.
    fn host_and_port(&self) -> &str {
        self.address.rsplit("://").next().unwrap_or_default()
    }

    async fn members(&self, timeout: Duration) -> Result<ListMembersResponse> {
        let unreachable =
            |cause| Error::new(Code::Unavailable, format!("cannot connect to {}: {cause}", self.address));
        let asked = self.link.ask("/unskew.v1.Cluster/Members", Default::default(), &ListMembersRequest {});
        let answer = tokio::time::timeout(timeout, asked)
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
struct Topology {
    /// Those that answer, with their routing weights.
    nodes: Vec<(Arc<RemoteNode>, f64)>,
    record_owners: BTreeMap<String, u32>,
    widened: HashSet<u64>,
    store_version: u32,
}

#[derive(Debug)]
pub(crate) struct Members {
    /// What the user gave. It may be a load balancer, or the only way in.
    seed: Arc<RemoteNode>,
    credentials: Credentials,
    topology: ArcSwap<Topology>,
    changes: watch::Sender<()>,
    /// Makes different clients prefer different owners of a record.
    salt: u64,
    round_robin: AtomicUsize,
}

impl Members {
    /// Unless it is to `follow` the cluster, it knows the one node alone.
    pub async fn learn(url: &str, credentials: Credentials, follow: bool) -> Result<Arc<Self>> {
        use std::hash::BuildHasher;
        let salt = std::hash::RandomState::new().hash_one(url);
        let members = Arc::new(Self {
            seed: RemoteNode::new(url, &credentials)?,
            credentials,
            topology: ArcSwap::default(),
            changes: watch::Sender::new(()),
            salt,
            round_robin: 0.into(),
        });
        let first = match members.seed.members(FIRST_TIMEOUT).await {
            // The admin address of a CQL proxy, which is no member of a cluster.
            Err(error) if error.code() == Code::Unimplemented => return Ok(members),
            listed => listed?,
        };
        if follow {
            members.adopt(first);
            tokio::spawn(follow_forever(Arc::downgrade(&members)));
        }
        Ok(members)
    }

    fn adopt(&self, listed: ListMembersResponse) {
        let ListMembersResponse { mut members, record_owners, widened, store_version } = listed;
        let old = self.topology.load();
        let home = members.iter().find(|member| member.is_self).map(|own| own.data_centre.clone());
        // A node that is alone is the one that was given, whatever address it believes it has.
        let is_plain = members.len() == 1 && old.nodes.is_empty();
        members.retain(|member| {
            let answers = !matches!(member.state(), MemberState::Late | MemberState::Outdated);
            !is_plain && Some(&member.data_centre) == home.as_ref() && answers
        });
        let node = |address: &str| {
            let known = old.nodes.iter().find(|(node, _)| node.address == address);
            known.map(|(node, _)| node.clone()).or_else(|| RemoteNode::new(address, &self.credentials).ok())
        };
        let nodes = members
            .iter()
            .filter_map(|member| Some((node(&member.address)?, member.routing_weight)))
            .collect();
        self.topology.store(Arc::new(Topology {
            nodes,
            record_owners,
            widened: widened.into_iter().collect(),
            store_version,
        }));
        self.changes.send_replace(());
    }

    /// The address that the user gave, unless it has been `tried`.
    pub fn seed(&self, tried: &[Arc<RemoteNode>]) -> Option<Arc<RemoteNode>> {
        is_new(&self.seed, tried).then(|| self.seed.clone())
    }

    /// The best node for a request that has not been `tried`, if one is left.
    pub fn choose(
        &self,
        subject: Subject,
        target: Option<&Target>,
        tried: &[Arc<RemoteNode>],
    ) -> Option<Arc<RemoteNode>> {
        let topology = self.topology.load();
        let is_new = |node: &Arc<RemoteNode>| is_new(node, tried);
        if topology.nodes.is_empty() {
            return self.seed(tried);
        }
        let next = || self.round_robin.fetch_add(1, Ordering::Relaxed);
        // A request with no key goes to the nodes in proportion to their weights.
        let route = target.map_or_else(|| self.salt ^ next() as u64, Target::route);
        let (usual, is_wide) = match (subject, target) {
            (Subject::Record | Subject::Group, Some(target)) => (
                topology.record_owners.get(target.namespace).map_or(1, |owners| *owners as usize),
                topology.widened.contains(&route),
            ),
            _ => (1, false),
        };
        let usable = topology.nodes.iter().filter(|(node, _)| is_new(node) && !node.link.is_down());
        let owners =
            unskew_rendezvous::owners(route, usual << usize::from(is_wide), usable, |(node, weight)| {
                (node.hash, *weight)
            });
        // Keeping to one owner spares the others' caches, until the key is too hot for one.
        let pick = if is_wide { next() } else { (route ^ self.salt) as usize };
        let owner = pick.checked_rem(owners.len()).map(|at| &owners[at].0);
        let mut others = [&self.seed]
            .into_iter()
            .chain(topology.nodes.iter().map(|(node, _)| node))
            .filter(|node| is_new(node));
        owner.or_else(|| others.clone().find(|node| !node.link.is_down())).or_else(|| others.next()).cloned()
    }

    /// Whether the cluster says that `node` answers. A seed that is no member may still be the way to those that are.
    pub fn has(&self, node: &RemoteNode) -> bool {
        self.topology.load().nodes.iter().any(|(other, _)| other.address == node.host_and_port())
    }

    /// Whether a request that `node` does not answer has somewhere else to go.
    pub fn has_other_than(&self, node: &RemoteNode, tried: &[Arc<RemoteNode>]) -> bool {
        let topology = self.topology.load();
        let mut all = topology.nodes.iter().map(|(other, _)| other).chain([&self.seed]);
        all.any(|other| {
            other.host_and_port() != node.host_and_port() && is_new(other, tried) && !other.link.is_down()
        })
    }

    /// Ends when the cluster no longer has `node`.
    pub async fn lose(&self, node: &RemoteNode) {
        let _ = self.changes.subscribe().wait_for(|()| !self.has(node)).await;
    }

    async fn refresh(&self) {
        let mut tried = Vec::new();
        while let Some(node) = self.choose(Subject::Nothing, None, &tried) {
            match node.members(REFRESH).await {
                // A node of the first release names no version. One that the store has moved past lists itself as serving.
                Ok(members) if members.store_version == 0 && self.topology.load().store_version > 1 => {}
                Ok(members) => return self.adopt(members),
                Err(_) => node.link.mark_down(),
            }
            tried.push(node);
        }
    }
}

fn is_new(node: &Arc<RemoteNode>, tried: &[Arc<RemoteNode>]) -> bool {
    !tried.iter().any(|other| Arc::ptr_eq(node, other))
}

async fn follow_forever(members: Weak<Members>) {
    loop {
        tokio::time::sleep(REFRESH).await;
        let Some(members) = members.upgrade() else { return };
        members.refresh().await;
    }
}
