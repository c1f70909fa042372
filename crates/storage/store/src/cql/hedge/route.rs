//! Joins the hedger to the driver: which reads are hedged, and how an attempt gets its coordinator.

use std::sync::Arc;

use scylla::client::session::Session;
use scylla::cluster::metadata::Strategy;
use scylla::cluster::{ClusterState, NodeRef};
use scylla::errors::ExecutionError;
use scylla::policies::load_balancing::{FallbackPlan, LoadBalancingPolicy, RoutingInfo};
use scylla::routing::Shard;
use scylla::statement::prepared::PreparedStatement;

use super::Choice;
use super::delay::Class;
use crate::cql::Cql;
use crate::{Result, Table};

/// With fewer, a quorum needs every replica, the slow one included.
const FEWEST_REPLICAS: usize = 3;

impl Cql {
    /// Reads up to `rows` rows with `statement`, by `send`. It is hedged only if the ordinary consistency was set
    /// on it, which leaves out `SERIAL`, reads in every data centre, and walks over a table.
    pub(in crate::cql) async fn read_hedged<T, F>(
        &self,
        table: &Table,
        rows: usize,
        statement: &PreparedStatement,
        send: impl Fn(PreparedStatement) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, ExecutionError>>,
    {
        let session = self.link.session()?;
        let is_plain = statement.get_consistency() == Some(self.consistency)
            && statement.get_load_balancing_policy().is_none();
        let Some(hedger) = self.hedger.as_ref().filter(|_| is_plain && self.has_spare_replica(&session))
        else {
            return self.link.read(&table.name, rows, || send(statement.clone())).await;
        };
        let usual =
            session.get_default_execution_profile_handle().to_profile().get_load_balancing_policy().clone();
        let routed = |choice| {
            let mut statement = statement.clone();
            statement.set_load_balancing_policy(Some(Arc::new(Route { usual: usual.clone(), choice })));
            send(statement)
        };
        let race = || hedger.race(Class::of(table.shape, rows), &routed);
        Box::pin(self.link.read(&table.name, rows, race)).await
    }

    fn has_spare_replica(&self, session: &Session) -> bool {
        let cluster = session.get_cluster_state();
        let replicas = match cluster.get_keyspace(&self.keyspace).map(|keyspace| &keyspace.strategy) {
            Some(Strategy::SimpleStrategy { replication_factor }) => *replication_factor,
            Some(Strategy::NetworkTopologyStrategy { datacenter_repfactors }) => {
                datacenter_repfactors.get(&self.link.dc).copied().unwrap_or(0)
            }
            _ => 0,
        };
        replicas.min(cluster.get_nodes_info().len()) >= FEWEST_REPLICAS
    }
}

/// The usual plan, which lists the replicas first, begun at the first node that `choice` accepts.
#[derive(Debug)]
struct Route {
    usual: Arc<dyn LoadBalancingPolicy>,
    choice: Arc<Choice>,
}

impl LoadBalancingPolicy for Route {
    fn pick<'a>(
        &'a self,
        request: &'a RoutingInfo,
        cluster: &'a ClusterState,
    ) -> Option<(NodeRef<'a>, Option<Shard>)> {
        let accept = |(node, _): &(NodeRef, _)| node.is_connected() && self.choice.accept(node.host_id);
        let usual = self.usual.pick(request, cluster);
        usual
            .filter(accept)
            .or_else(|| self.usual.fallback(request, cluster).find(accept))
            .or_else(|| usual.inspect(|(node, _)| self.choice.settle_for(node.host_id)))
    }

    fn fallback<'a>(&'a self, request: &'a RoutingInfo, cluster: &'a ClusterState) -> FallbackPlan<'a> {
        self.usual.fallback(request, cluster)
    }

    fn name(&self) -> String {
        "Hedged".into()
    }
}
