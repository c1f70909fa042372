//! Keeps requests away from the nodes whose clocks are wrong.
//!
//! The others drop such a node's messages as too old, and it would stamp conditional writes with its own time.

use std::sync::Arc;

use parking_lot::RwLock;
use scylla::client::session::Session;
use scylla::cluster::{ClusterState, NodeRef};
use scylla::policies::load_balancing::{FallbackPlan, LoadBalancingPolicy, RoutingInfo};
use scylla::routing::Shard;
use uuid::Uuid;

/// The usual plan, with the avoided nodes last.
#[derive(Debug)]
pub struct Coordinators {
    usual: Arc<dyn LoadBalancingPolicy>,
    avoided: RwLock<Vec<Uuid>>,
}

impl Coordinators {
    /// Has them choose for every request of the session that does not say otherwise.
    pub fn install(session: &Session) -> Arc<Self> {
        let mut handle = session.get_default_execution_profile_handle().clone();
        let profile = handle.to_profile();
        let usual = profile.get_load_balancing_policy().clone();
        let coordinators = Arc::new(Self { usual, avoided: RwLock::default() });
        handle
            .map_to_another_profile(profile.to_builder().load_balancing_policy(coordinators.clone()).build());
        coordinators
    }

    pub fn avoid(&self, cluster: &ClusterState, addresses: &[Arc<str>]) {
        let is_named = |node: &NodeRef| addresses.iter().any(|address| **address == node.address.to_string());
        *self.avoided.write() =
            cluster.get_nodes_info().iter().filter(is_named).map(|node| node.host_id).collect();
    }
}

impl LoadBalancingPolicy for Coordinators {
    fn pick<'a>(
        &'a self,
        request: &'a RoutingInfo,
        cluster: &'a ClusterState,
    ) -> Option<(NodeRef<'a>, Option<Shard>)> {
        // With no pick, the driver takes the first of the fallback.
        self.usual.pick(request, cluster).filter(|(node, _)| !self.avoided.read().contains(&node.host_id))
    }

    fn fallback<'a>(&'a self, request: &'a RoutingInfo, cluster: &'a ClusterState) -> FallbackPlan<'a> {
        let usual = self.usual.fallback(request, cluster);
        let avoided = self.avoided.read();
        if avoided.is_empty() {
            return usual;
        }
        let mut plan: Vec<_> = usual.collect();
        plan.sort_by_key(|(node, _)| avoided.contains(&node.host_id));
        Box::new(plan.into_iter())
    }

    fn name(&self) -> String {
        "Coordinators".into()
    }
}
