//! The keyspace and its tables.

use std::collections::BTreeMap;
use std::time::Duration;

use scylla::client::session::Session;
use scylla::cluster::metadata::Strategy;
use scylla::deserialize::row::DeserializeRow;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};

use super::link::{REQUEST_TIMEOUT, unreadable};
use super::{Cql, connect, definition};
use crate::{CqlLocation, Quorum, Result, StoreError, Table, check};

/// A node changes its schema one statement at a time, so one may wait behind many.
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);

impl Cql {
    pub(super) async fn ensure_keyspace(&self, location: &CqlLocation, dc: &str) -> Result<()> {
        let session = self.link.session()?;
        let keyspace = &self.keyspace;
        if session.get_cluster_state().get_keyspace(keyspace).is_none() {
            let replication = definition::replication(&self.token_owners().await?, location.replication)?;
            let forms = definition::keyspace(keyspace, &replication, &self.server);
            let outcome = self.create_first_accepted(keyspace, forms).await;
            // The driver routes by the keyspace's replication, and would learn of it only later.
            let _ = tokio::time::timeout(REQUEST_TIMEOUT, session.refresh_metadata()).await;
            if session.get_cluster_state().get_keyspace(keyspace).is_none() {
                outcome?;
            }
            tracing::info!(keyspace, %replication, "created the keyspace");
        }
        let has_none_here =
            replicas(&session, keyspace).is_some_and(|all| !all.iter().any(|name| name == dc));
        if has_none_here && location.quorum != Quorum::Global {
            return Err(StoreError::Refused(format!(
                "the keyspace {keyspace} has no replicas in the data centre {dc:?}; name another with ?dc=NAME"
            )));
        }
        Ok(())
    }

    /// How many nodes own tokens in each data centre. The driver's hosts may be gateways, of any number. But a gateway
    /// leaves the database's rows in an answer that has a computed column.
    async fn token_owners(&self) -> Result<BTreeMap<String, usize>> {
        let node = self.a_local_node()?;
        let mut owners = BTreeMap::new();
        for table in ["system.local WHERE key = 'local'", "system.peers"] {
            let select = format!("SELECT data_center, toJson(tokens) FROM {table}");
            for row in self.rows_of::<(Option<String>, Option<String>)>(&node, &select, ()).await? {
                if let (Some(dc), Some(tokens)) = row
                    && tokens.contains('"')
                {
                    *owners.entry(dc).or_default() += 1;
                }
            }
        }
        Ok(owners)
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

    /// The data centres that hold the keyspace's replicas.
    pub(super) fn replicated_in(&self, session: &Session) -> Vec<String> {
        replicas(session, &self.keyspace)
            .unwrap_or_else(|| connect::data_centres(session).into_keys().collect())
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
        let forms = definition::table(&self.keyspace, table, &self.table_options, &self.server);
        let outcome = self.create_first_accepted(&table.name, forms).await;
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

    pub(super) async fn create_first_accepted(&self, name: &str, forms: Vec<String>) -> Result<()> {
        let mut outcome = Ok(());
        for text in forms {
            outcome = self.change_schema(name, text).await;
            if !matches!(outcome, Err(StoreError::Refused(_))) {
                break;
            }
        }
        outcome
    }

    async fn change_schema(&self, name: &str, text: String) -> Result<()> {
        let session = self.link.session()?;
        let mut statement = Statement::new(text);
        statement.set_request_timeout(Some(SCHEMA_TIMEOUT));
        let change = async {
            let outcome = self.link.write(name, 1, || session.query_unpaged(statement.clone(), ())).await;
            // Only connected nodes are asked. One that lags answers "missing table" until it has caught up.
            if let (Err(error), Ok(())) = (session.await_schema_agreement().await, &outcome) {
                tracing::warn!(%error, name, "the database's nodes do not yet agree on the schema");
            }
            outcome
        };
        self.schema_lock.run(&self.link.gate, Box::pin(change)).await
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
        let session = self.link.session()?;
        let mut statement = Statement::new(text);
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
