//! Asks the questions. What differs from node to node is asked of each, through a policy that knows that node alone.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use scylla::client::session::Session;
use scylla::cluster;
use scylla::deserialize::row::DeserializeRow;
use scylla::statement::{Consistency, Statement};
use unskew_base::Env;
use unskew_store::{CqlLocation, StoreError, statement_for_node};
use uuid::Uuid;

use crate::facts::{Answer, DatabaseNode, Facts, Report, Table};

const NODES_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(5);
const CLOCK_SAMPLES: usize = 5;
/// The database's clock counts milliseconds.
const RESOLUTION: i64 = 1_000;
/// The compare-and-set table that every keyspace of unskew has.
pub(crate) const REGISTERS: &str = "unskew_meta";

pub async fn gather(location: &CqlLocation, env: &Env) -> Result<Facts, StoreError> {
    let (session, local_dc) = unskew_store::connect_cql(location).await?;
    let cluster = session.get_cluster_state();
    let asked = stream::iter(cluster.get_nodes_info()).map(|node| examine(&session, node, env));
    let mut nodes: Vec<_> = asked.buffer_unordered(NODES_AT_ONCE).collect().await;
    nodes.sort_by(|a, b| a.address.cmp(&b.address));

    let anyone = Querier { session: &session, node: None };
    let keyspace = location.keyspace.clone();
    let select = "SELECT keyspace_name, replication, durable_writes FROM system_schema.keyspaces";
    let keyspaces = anyone.rows::<(String, BTreeMap<String, String>, bool)>(select).await;
    let ours = keyspaces.map(|all| all.into_iter().find(|found| found.0 == keyspace));
    let tables = tables(&anyone).await;
    let has_registers =
        tables.iter().flatten().any(|table| table.keyspace == keyspace && table.name == REGISTERS);
    Ok(Facts {
        conditional_write: if has_registers {
            Some(conditional_write(&session, &keyspace).await)
        } else {
            None
        },
        durable_writes: !matches!(ours, Ok(Some((_, _, false)))),
        replication: ours.map(|ours| ours.map(|ours| ours.1)),
        quorum: location.quorum,
        keyspace,
        local_dc,
        nodes,
        tables,
    })
}

async fn examine(session: &Session, node: &Arc<cluster::Node>, env: &Env) -> DatabaseNode {
    let report = report(&Querier { session, node: Some(node) }, env).await;
    let cluster = session.get_cluster_state();
    let owners = cluster.replica_locator().unique_nodes_in_global_ring();
    DatabaseNode {
        address: node.address.to_string(),
        dc: node.datacenter.clone().unwrap_or_default(),
        owns_tokens: owners.iter().any(|owner| owner.host_id == node.host_id),
        report,
    }
}

async fn report(node: &Querier<'_>, env: &Env) -> Answer<Report> {
    let select = "SELECT release_version, schema_version FROM system.local WHERE key = 'local'";
    let (release, schema): (String, Uuid) = node.row(select).await?;
    let scylla = scylla_version(node).await?;
    let select = format!(
        "SELECT name, value FROM {}",
        if scylla.is_some() { "system.config" } else { "system_views.settings" }
    );
    let settings = node.rows::<(String, Option<String>)>(&select).await;
    Ok(Report {
        is_scylla: scylla.is_some(),
        version: scylla.unwrap_or(release),
        schema_version: schema.to_string(),
        clock: clock(node, env).await,
        settings: settings
            .map(|all| all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()),
    })
}

/// The node read its clock between the request and the reply, so the quickest exchange bounds it best.
async fn clock(node: &Querier<'_>, env: &Env) -> Answer<RangeInclusive<i64>> {
    let mut samples = Vec::new();
    for _ in 0..CLOCK_SAMPLES {
        let sent = env.now();
        let (millis,): (i64,) = node
            .row("SELECT toUnixTimestamp(currentTimestamp()) FROM system.local WHERE key = 'local'")
            .await?;
        let theirs = millis.saturating_mul(1_000);
        samples.push(theirs - env.now()..=theirs + RESOLUTION - sent);
    }
    samples.into_iter().min_by_key(|ahead| ahead.end() - ahead.start()).ok_or_else(String::new)
}

/// ScyllaDB claims to be Cassandra 3.0.8. Any role can see that it has tables of its own, one of which has its version.
async fn scylla_version(node: &Querier<'_>) -> Answer<Option<String>> {
    let select = "SELECT table_name FROM system_schema.tables \
                  WHERE keyspace_name = 'system_schema' AND table_name = 'scylla_tables'";
    if node.rows::<(String,)>(select).await?.is_empty() {
        return Ok(None);
    }
    Ok(Some(node.row::<(String,)>("SELECT version FROM system.versions").await.unwrap_or_default().0))
}

async fn tables(anyone: &Querier<'_>) -> Answer<Vec<Table>> {
    type Columns = (String, String, i32, i32, BTreeMap<String, String>);
    let select = "SELECT keyspace_name, table_name, gc_grace_seconds, default_time_to_live, compaction \
                  FROM system_schema.tables";
    let table = |(keyspace, name, gc_grace_seconds, default_time_to_live, mut compaction): Columns| Table {
        keyspace,
        name,
        gc_grace_seconds,
        default_time_to_live,
        compaction: compaction.remove("class").unwrap_or_default(),
    };
    let tables = anyone.rows(select).await?.into_iter().map(table);
    Ok(tables.filter(|table| !is_internal(&table.keyspace, &table.name)).collect())
}

/// ScyllaDB keeps the state of a table's conditional writes in another beside it.
pub(crate) fn is_internal(keyspace: &str, table: &str) -> bool {
    keyspace == "system" || keyspace.starts_with("system_") || table.ends_with("$paxos")
}

/// A whole round of Paxos, for a row that does not exist and so under a condition that fails.
async fn conditional_write(session: &Session, keyspace: &str) -> Answer<()> {
    let delete = format!(
        "DELETE FROM \"{keyspace}\".{REGISTERS} \
         WHERE key = 'unskew doctor' AND bucket = -1 AND lane = -1 AND time = 0 AND id = 0x00 IF version = -1"
    );
    session.query_unpaged(delete, ()).await.map(drop).map_err(|error| error.to_string())
}

struct Querier<'a> {
    session: &'a Session,
    node: Option<&'a Arc<cluster::Node>>,
}

impl Querier<'_> {
    async fn rows<R: for<'a> DeserializeRow<'a, 'a>>(&self, text: &str) -> Answer<Vec<R>> {
        let mut statement =
            self.node.map_or_else(|| Statement::new(text), |node| statement_for_node(node, text));
        statement.set_consistency(Consistency::One);
        statement.set_request_timeout(Some(TIMEOUT));
        let ask = async {
            let reply = self.session.query_unpaged(statement, ()).await?.into_rows_result()?;
            Ok::<_, Box<dyn std::error::Error>>(reply.rows()?.collect::<Result<_, _>>()?)
        };
        ask.await.map_err(|error| error.to_string())
    }

    async fn row<R: for<'a> DeserializeRow<'a, 'a>>(&self, text: &str) -> Answer<R> {
        self.rows(text).await?.pop().ok_or_else(|| format!("no row in answer to {text}"))
    }
}
