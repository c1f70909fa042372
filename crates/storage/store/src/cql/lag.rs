//! Keeps a node whose schema lags from doing harm.
//!
//! Such a node denies a new table in the very words that it has for a dropped one, and callers may take a missing table
//! for an empty one. And a node that missed the drop of a keyspace still has its rows. Tables of the same names have
//! the same ids, so if they were created before it has caught up, it would take its old rows for theirs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use scylla::cluster::Node;
use scylla::deserialize::row::DeserializeRow;
use scylla::serialize::row::SerializeRow;
use uuid::Uuid;

use super::Cql;
use super::link::unreadable;
use super::server::Server;
use super::single_node::statement_for_node;
use crate::{Result, StoreError, Table};

/// Together, as long as any other wait for agreement on the schema.
const LOOKS: u32 = 40;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
const READS_OF_A_NEW_TABLE: u32 = 8;

fn schema_lags(table: &Table, cause: &str) -> StoreError {
    StoreError::Unavailable(format!("a node of the database has no table {}, {cause}", table.name))
}

impl Cql {
    /// Lets "no such table" stand only if most local nodes can be asked, and none of them has the table. One that is
    /// just being created is waited for.
    pub(super) async fn checked<T, F>(&self, table: &Table, read: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..READS_OF_A_NEW_TABLE {
            match read().await {
                Err(StoreError::MissingTable(_)) if Box::pin(self.is_known_somewhere(table)).await? => {}
                outcome => return outcome,
            }
            self.link.env.sleep(BETWEEN_LOOKS).await;
        }
        Err(schema_lags(table, "though it exists: the nodes do not yet agree on the schema"))
    }

    async fn is_known_somewhere(&self, table: &Table) -> Result<bool> {
        if !self.link.reaches_most_nodes() {
            return Err(schema_lags(table, "and too few others can be asked"));
        }
        let select = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?";
        let nodes = self.connected_nodes()?;
        let ask = |node| self.rows_of::<(String,)>(node, select, (&self.keyspace, &*table.name));
        Ok(!try_join_all(nodes.iter().map(ask)).await?.iter().all(Vec::is_empty))
    }

    /// Refuses to begin a keyspace while some node has another schema. ScyllaDB replays a drop that it missed.
    pub(super) async fn check_fresh_start(&self) -> Result<()> {
        let select = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? LIMIT 1";
        let mut lagging = Vec::new();
        for _ in 0..LOOKS {
            if self.server != Server::Cassandra
                || self.ask_a_node::<(String,)>(select, (&self.keyspace,)).await?.is_some()
            {
                return Ok(());
            }
            lagging = self.lagging_peers().await?;
            if lagging.is_empty() {
                return Ok(());
            }
            self.link.env.sleep(BETWEEN_LOOKS).await;
        }
        Err(StoreError::Unavailable(format!(
            "the keyspace {} has no tables yet, and the database's nodes {} have another schema, so they may hold the \
             rows of an earlier keyspace of that name; start those nodes, or remove them from the cluster",
            self.keyspace,
            lagging.join(", ")
        )))
    }

    /// A node remembers the last schema of each peer, also of one that is down.
    async fn lagging_peers(&self) -> Result<Vec<String>> {
        let witness = self.a_local_node()?;
        let own = "SELECT schema_version FROM system.local WHERE key = 'local'";
        let own = self.rows_of::<(Uuid,)>(&witness, own, ()).await?;
        let peers = "SELECT host_id, schema_version FROM system.peers";
        let peers = self.rows_of::<(Option<Uuid>, Option<Uuid>)>(&witness, peers, ()).await?;
        let cluster = self.link.session()?.get_cluster_state();
        let owners = cluster.replica_locator().unique_nodes_in_global_ring();
        let address_if_lagging = |(id, schema): (Option<Uuid>, Option<Uuid>)| {
            let node = owners.iter().find(|node| Some(node.host_id) == id)?;
            (!own.contains(&(schema?,))).then(|| node.address.ip().to_string())
        };
        Ok(peers.into_iter().filter_map(address_if_lagging).collect())
    }

    pub(super) fn a_local_node(&self) -> Result<Arc<Node>> {
        self.connected_nodes()?
            .pop()
            .ok_or_else(|| StoreError::Unavailable("no local node can be reached".into()))
    }

    pub(super) fn connected_nodes(&self) -> Result<Vec<Arc<Node>>> {
        let cluster = self.link.session()?.get_cluster_state();
        let is_near =
            |node: &&Arc<Node>| node.is_connected() && node.datacenter.as_ref() == Some(&self.link.dc);
        Ok(cluster.get_nodes_info().iter().filter(is_near).cloned().collect())
    }

    /// A query on the own tables of this very node.
    pub(super) async fn rows_of<R>(
        &self,
        node: &Arc<Node>,
        text: &str,
        values: impl SerializeRow + Sync,
    ) -> Result<Vec<R>>
    where
        R: for<'a> DeserializeRow<'a, 'a>,
    {
        let session = self.link.session()?;
        let statement = statement_for_node(node, text);
        let reply =
            self.link.ask_a_node("system", || session.query_unpaged(statement.clone(), &values)).await?;
        let rows = reply.into_rows_result().map_err(unreadable)?;
        rows.rows().map_err(unreadable)?.collect::<Result<_, _>>().map_err(unreadable)
    }
}
