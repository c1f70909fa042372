//! What the keyspace takes on the nodes of this data centre. Each node knows only its own part.

use std::sync::Arc;

use futures::{StreamExt, stream};
use scylla::cluster::Node;

use super::Cql;
use crate::{DiskUsage, Result};

const NODES_AT_ONCE: usize = 16;
const FILES: &str = "the database's files, with all replicas and in whole MiB for each table on each node; \
                     without snapshots, and without what is still in its memory";
const PARTITIONS: &str = "the database's estimates of its partitions, as one copy before compression, because \
                          system_views.disk_usage cannot be read";

type Sizes = Vec<(String, u64)>;

impl Cql {
    pub(super) async fn measure_disk(&self) -> Result<DiskUsage> {
        let witness = self.a_local_node()?;
        // It is missing before Cassandra 4 and in ScyllaDB, and a role may lack the right to it.
        let has_files = self.files_on(&witness).await.is_ok();
        let ask = |node: Arc<Node>| async move {
            if has_files { self.files_on(&node).await } else { self.partitions_on(&node).await }
        };
        let asked = stream::iter(self.connected_nodes()?).map(ask).buffer_unordered(NODES_AT_ONCE);
        let (answers, mut failures): (Vec<_>, Vec<_>) =
            asked.collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
        if let (true, Some(Err(error))) = (answers.is_empty(), failures.pop()) {
            return Err(error);
        }
        let cluster = self.link.session()?.get_cluster_state();
        let is_local = |node: &&Arc<Node>| node.datacenter.as_ref() == Some(&self.link.dc);
        let nodes = cluster.get_nodes_info().iter().filter(is_local).count();
        let source = if has_files { FILES } else { PARTITIONS };
        let method = format!("{source}; from {} of {nodes} nodes in {}", answers.len(), self.link.dc);
        let mut usage = DiskUsage { method, ..DiskUsage::default() };
        for (table, bytes) in answers.into_iter().flatten().flatten() {
            *usage.tables.entry(table.into()).or_default() += bytes;
            usage.total += bytes;
        }
        Ok(usage)
    }

    async fn files_on(&self, node: &Arc<Node>) -> Result<Sizes> {
        let select = "SELECT table_name, mebibytes FROM system_views.disk_usage WHERE keyspace_name = ?";
        let rows = self.rows_of::<(String, i64)>(node, select, (&self.keyspace,)).await?;
        Ok(rows.into_iter().map(|(table, mebibytes)| (table, mebibytes.unsigned_abs() << 20)).collect())
    }

    async fn partitions_on(&self, node: &Arc<Node>) -> Result<Sizes> {
        let select = "SELECT table_name, mean_partition_size, partitions_count FROM system.size_estimates \
                      WHERE keyspace_name = ?";
        let rows = self.rows_of::<(String, i64, i64)>(node, select, (&self.keyspace,)).await?;
        let size = |(table, mean, count): (_, i64, _)| (table, mean.saturating_mul(count).unsigned_abs());
        Ok(rows.into_iter().map(size).collect())
    }
}
