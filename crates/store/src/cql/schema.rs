//! The keyspace and its tables.
//!
//! Two nodes that create one table at once would give it two ids, and lose data at the next restart. Here the id
//! is a hash of the table's name, so both make the very same table.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use scylla::client::session::Session;
use scylla::cluster::metadata::Strategy;
use scylla::deserialize::row::DeserializeRow;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};
use xxhash_rust::xxh3::xxh3_128;

use super::link::{REQUEST_TIMEOUT, unreadable};
use super::{Cql, connect};
use crate::{CqlLocation, Quorum, Result, Shape, StoreError, Table, check};

/// A node changes its schema one statement at a time, so one may wait behind many.
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_REPLICAS: usize = 3;

impl Cql {
    pub(super) async fn ensure_keyspace(&self, location: &CqlLocation, dc: &str) -> Result<()> {
        let (session, keyspace) = (self.link.session()?, &self.keyspace);
        if session.get_cluster_state().get_keyspace(keyspace).is_none() {
            let replication = replication(&connect::data_centres(&session), location.replication)?;
            let create =
                format!("CREATE KEYSPACE IF NOT EXISTS \"{keyspace}\" WITH replication = {replication}");
            let outcome = self.change_schema(keyspace, create).await;
            // The driver routes by the keyspace's replication, and would learn of it only later.
            let _ = tokio::time::timeout(REQUEST_TIMEOUT, session.refresh_metadata()).await;
            if session.get_cluster_state().get_keyspace(keyspace).is_none() {
                outcome?;
            }
            tracing::info!(keyspace, %replication, "created the keyspace");
        }
        let has_none_here =
            replicas(&session, keyspace).is_some_and(|all| !all.iter().any(|name| name == dc));
        if has_none_here && location.quorum == Quorum::Local {
            return Err(StoreError::Refused(format!(
                "the keyspace {keyspace} has no replicas in the data centre {dc:?}; name another with ?dc=NAME"
            )));
        }
        Ok(())
    }

    /// Whether the keyspace has replicas in several data centres. It follows the driver's view of the schema.
    pub(super) fn spans_data_centres(&self, session: &Session) -> bool {
        match session.get_cluster_state().get_keyspace(&self.keyspace).map(|keyspace| &keyspace.strategy) {
            Some(Strategy::NetworkTopologyStrategy { datacenter_repfactors }) => {
                datacenter_repfactors.values().filter(|replicas| **replicas > 0).count() > 1
            }
            Some(_) => false,
            None => true,
        }
    }

    pub(super) async fn warn_of_snapshots(&self) {
        for settings in ["system_views.settings", "system.config"] {
            let select = format!("SELECT value FROM {settings} WHERE name = 'auto_snapshot'");
            if let Ok(Some((value,))) = self.ask_a_node::<(String,)>(&select, ()).await {
                if value == "true" {
                    tracing::warn!(
                        "auto_snapshot is on, so dropped tables free no disk until `nodetool clearsnapshot` is run"
                    );
                }
                return;
            }
        }
    }

    pub(super) async fn create(&self, table: &Table) -> Result<()> {
        check::name(table)?;
        let outcome = self.change_schema(&table.name, definition(&self.keyspace, table)).await;
        self.unless_done(outcome, table, true).await
    }

    pub(super) async fn remove(&self, table: &Table) -> Result<()> {
        check::name(table)?;
        let drop = format!("DROP TABLE IF EXISTS \"{}\".\"{}\"", self.keyspace, table.name);
        let outcome = self.change_schema(&table.name, drop).await;
        self.statements.forget(table);
        self.unless_done(outcome, table, false).await
    }

    /// A schema change can report an error after it was applied.
    async fn unless_done(&self, outcome: Result<()>, table: &Table, should_exist: bool) -> Result<()> {
        let Err(error) = outcome else { return Ok(()) };
        let select = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?";
        match self.ask_a_node::<(String,)>(select, (&self.keyspace, &*table.name)).await {
            Ok(found) if found.is_some() == should_exist => Ok(()),
            _ => Err(error),
        }
    }

    async fn change_schema(&self, name: &str, text: String) -> Result<()> {
        let (session, mut statement) = (self.link.session()?, Statement::new(text));
        statement.set_request_timeout(Some(SCHEMA_TIMEOUT));
        let _alone = self.schema_changes.lock().await;
        let outcome = self.link.write(name, || session.query_unpaged(statement.clone(), ())).await;
        // Only connected nodes are asked. One that lags answers "missing table" until it has caught up.
        if let (Err(error), Ok(())) = (session.await_schema_agreement().await, &outcome) {
            tracing::warn!(%error, name, "the database's nodes do not yet agree on the schema");
        }
        outcome
    }

    /// The first row of a query on one node's own tables.
    pub(super) async fn ask_a_node<R>(
        &self,
        text: &str,
        values: impl SerializeRow + Sync,
    ) -> Result<Option<R>>
    where
        R: for<'a> DeserializeRow<'a, 'a>,
    {
        let (session, mut statement) = (self.link.session()?, Statement::new(text));
        statement.set_consistency(Consistency::One);
        let reply =
            self.link.ask_a_node("system", || session.query_unpaged(statement.clone(), &values)).await?;
        reply.into_rows_result().map_err(unreadable)?.maybe_first_row().map_err(unreadable)
    }
}

/// The data centres that hold replicas, if the keyspace's strategy names them.
fn replicas(session: &Session, keyspace: &str) -> Option<Vec<String>> {
    let cluster = session.get_cluster_state();
    let Strategy::NetworkTopologyStrategy { datacenter_repfactors } =
        &cluster.get_keyspace(keyspace)?.strategy
    else {
        return None;
    };
    Some(
        datacenter_repfactors
            .iter()
            .filter(|(_, replicas)| **replicas > 0)
            .map(|(dc, _)| dc.clone())
            .collect(),
    )
}

fn replication(data_centres: &BTreeMap<String, usize>, asked: Option<NonZeroU16>) -> Result<String> {
    let mut text = String::from("{'class': 'NetworkTopologyStrategy'");
    for (dc, &nodes) in data_centres {
        let replicas = asked.map_or(nodes.min(DEFAULT_REPLICAS), |asked| asked.get().into());
        if replicas > nodes {
            return Err(StoreError::Refused(format!(
                "replication={replicas} needs that many nodes, and the data centre {dc:?} has {nodes}"
            )));
        }
        text += &format!(", '{}': {replicas}", dc.replace('\'', "''"));
    }
    Ok(text + "}")
}

fn definition(keyspace: &str, Table { name, shape }: &Table) -> String {
    let hash = xxh3_128(format!("{keyspace}.{name}").as_bytes());
    let id = uuid::Builder::from_random_bytes(hash.to_be_bytes()).into_uuid();
    let version = if *shape == Shape::Registers { ", version bigint" } else { "" };
    let compression = if *shape == Shape::Blobs { " AND compression = {}" } else { "" };
    format!(
        "CREATE TABLE IF NOT EXISTS \"{keyspace}\".\"{name}\" \
         (key text, bucket bigint, lane int, time bigint, id blob, value blob{version}, \
         PRIMARY KEY ((key, bucket, lane), time, id)) \
         WITH ID = '{id}' AND CLUSTERING ORDER BY (time DESC, id DESC){compression}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_keyspace_gets_up_to_three_replicas_in_each_data_centre() {
        let cluster = BTreeMap::from([("east".into(), 5), ("o'hare".into(), 2)]);
        let text = |asked| replication(&cluster, NonZeroU16::new(asked));
        assert_eq!(text(0).unwrap(), "{'class': 'NetworkTopologyStrategy', 'east': 3, 'o''hare': 2}");
        assert_eq!(text(1).unwrap(), "{'class': 'NetworkTopologyStrategy', 'east': 1, 'o''hare': 1}");
        assert!(text(3).unwrap_err().to_string().contains("\"o'hare\" has 2"));
    }
}
