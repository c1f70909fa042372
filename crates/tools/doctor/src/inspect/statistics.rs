//! What the nodes have recorded about tables and their partitions.
//!
//! Each kind of database lacks some of these tables. Cassandra fills `top_partitions` in a full repair, and saves it
//! once an hour. ScyllaDB fills `large_partitions` as it writes an SSTable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use scylla::client::session::Session;
use scylla::cluster::Node;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::response::PagingState;
use scylla::value::{CqlValue, Row};
use unskew_store::statement_for_node;
use unskew_transfer::migrate::{Role, Schema, TableLocation};

use super::{PartitionReport, Source};

const NODES_AT_ONCE: usize = 16;

type Record = BTreeMap<String, CqlValue>;
type Parser = fn(&mut Statistics, &Record) -> Option<()>;

const SOURCES: [(&str, Parser); 5] = [
    ("system.size_estimates", Statistics::add_estimate),
    ("system_views.max_partition_size", Statistics::add_largest),
    ("system_views.tombstones_per_read", Statistics::add_tombstones),
    ("system.top_partitions", Statistics::add_top_partitions),
    ("system.large_partitions", Statistics::add_large_partition),
];

/// Of one table, from all nodes of the local data centre.
#[derive(Debug, Default)]
pub struct Statistics {
    pub partition_count: Option<u64>,
    pub largest_partition_bytes: Option<u64>,
    pub most_tombstones_in_a_read: Option<u64>,
    pub problems: Vec<String>,
    /// By the key as the database writes it.
    recorded: BTreeMap<String, PartitionReport>,
}

#[derive(Default)]
pub struct ClusterStatistics {
    tables: BTreeMap<(String, String), Statistics>,
    /// The sources that a node has and did not give, each with one of the errors.
    unread: BTreeMap<&'static str, String>,
}

pub async fn collect(session: &Session, local_dc: &str) -> ClusterStatistics {
    let cluster = session.get_cluster_state();
    let mut all = ClusterStatistics::default();
    let local = cluster.get_nodes_info().iter().filter(|node| node.datacenter.as_deref() == Some(local_dc));
    let local: Vec<_> = local.collect();
    for (source, parser) in SOURCES {
        let reads: Vec<_> = local
            .iter()
            .map(|node| async move { (node.address, read(session, node, source).await) })
            .collect();
        let mut answers = stream::iter(reads).buffer_unordered(NODES_AT_ONCE);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(records) => records.iter().for_each(|record| all.add(parser, record)),
                Err(error) => drop(all.unread.insert(source, format!("on {node}: {error}"))),
            }
        }
    }
    all
}

/// A table that the node lacks has no records.
async fn read(session: &Session, node: &Arc<Node>, source: &str) -> anyhow::Result<Vec<Record>> {
    let statement = statement_for_node(node, &format!("SELECT * FROM {source}"));
    let mut records = Vec::new();
    let mut from = Some(PagingState::start());
    while let Some(state) = from {
        let (result, next) = match session.query_single_page(statement.clone(), (), state).await {
            Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(DbError::Invalid, _))) => break,
            outcome => outcome?,
        };
        let rows = result.into_rows_result()?;
        for row in rows.rows::<Row>()? {
            let named = rows.column_specs().iter().zip(row?.columns);
            records.push(named.filter_map(|(column, value)| Some((column.name().into(), value?))).collect());
        }
        from = next.into_paging_control_flow().continue_value();
    }
    Ok(records)
}

impl ClusterStatistics {
    /// Only the first table that is taken tells of the sources that were not read.
    pub fn take(&mut self, location: &TableLocation) -> Statistics {
        let name = (location.cluster.keyspace.clone(), location.table.clone());
        let mut statistics = self.tables.remove(&name).unwrap_or_default();
        let unread = std::mem::take(&mut self.unread).into_iter();
        let problems: BTreeSet<_> =
            unread.map(|(source, error)| format!("could not read {source} {error}")).collect();
        statistics.problems.extend(problems);
        statistics
    }

    fn add(&mut self, parser: Parser, record: &Record) {
        if let Some((keyspace, table)) = text(record, "keyspace_name").zip(text(record, "table_name")) {
            parser(self.tables.entry((keyspace.into(), table.into())).or_default(), record);
        }
    }
}

impl Statistics {
    /// Greater for a table that is likelier to hurt.
    pub fn suspicion(&self) -> impl Ord + use<> {
        (self.most_tombstones_in_a_read.unwrap_or(0) / 1_000, self.largest_partition_bytes)
    }

    pub fn partitions(&self, schema: &Schema) -> impl Iterator<Item = PartitionReport> {
        self.recorded.iter().map(|(written, partition)| PartitionReport {
            key: split_key(written, schema),
            recorded_key: Some(written.clone()),
            ..partition.clone()
        })
    }

    fn add_estimate(&mut self, record: &Record) -> Option<()> {
        let count = number(record, "partitions_count").filter(|count| *count > 0)?;
        self.partition_count = Some(self.partition_count.unwrap_or(0).saturating_add(count));
        Some(())
    }

    fn add_largest(&mut self, record: &Record) -> Option<()> {
        let mebibytes = number(record, "mebibytes").filter(|mebibytes| *mebibytes > 0)?;
        self.largest_partition_bytes = self.largest_partition_bytes.max(mebibytes.checked_mul(1 << 20));
        Some(())
    }

    fn add_tombstones(&mut self, record: &Record) -> Option<()> {
        // The histogram's least bucket holds the reads that met none.
        let most = number(record, "max").filter(|most| *most > 1);
        self.most_tombstones_in_a_read = self.most_tombstones_in_a_read.max(most);
        Some(())
    }

    fn add_top_partitions(&mut self, record: &Record) -> Option<()> {
        for pair in record.get("top")?.as_list()? {
            let CqlValue::Tuple(pair) = pair else { continue };
            let [Some(key), Some(figure)] = &pair[..] else { continue };
            let figure = u64::try_from(figure.as_bigint()?).ok()?;
            match text(record, "top_type")? {
                "SIZES" => self.record(key.as_text()?, None, Some(figure), 0),
                "TOMBSTONES" => self.record(key.as_text()?, None, None, figure),
                _ => {}
            }
        }
        Some(())
    }

    fn add_large_partition(&mut self, record: &Record) -> Option<()> {
        let tombstones =
            ["dead_rows", "range_tombstones"].iter().filter_map(|name| number(record, name)).sum();
        let key = text(record, "partition_key")?;
        self.record(key, number(record, "rows"), number(record, "partition_size"), tombstones);
        Some(())
    }

    /// Replicas and SSTables repeat each other, so the greatest figure counts.
    fn record(&mut self, key: &str, rows: Option<u64>, bytes: Option<u64>, tombstones: u64) {
        let known = self.recorded.entry(key.into()).or_insert_with(|| PartitionReport::new(Source::Database));
        known.rows = known.rows.max(rows);
        known.bytes = known.bytes.max(bytes);
        known.tombstones = known.tombstones.max(tombstones);
    }
}

fn text<'a>(record: &'a Record, column: &str) -> Option<&'a str> {
    record.get(column)?.as_text().map(String::as_str)
}

fn number(record: &Record, column: &str) -> Option<u64> {
    let value = record.get(column)?;
    value.as_bigint().or_else(|| Some(value.as_double()? as i64))?.try_into().ok()
}

/// The database joins the columns of a key with colons, and Cassandra escapes those inside a value. A key that does
/// not come apart into its columns stays one text.
fn split_key(written: &str, schema: &Schema) -> Vec<String> {
    let columns: Vec<_> = schema.columns.iter().filter(|column| column.role == Role::Partition).collect();
    let mut parts = vec![String::new()];
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        let character = match character {
            ':' => {
                parts.push(String::new());
                continue;
            }
            '\\' => characters.next_if_eq(&':').unwrap_or('\\'),
            _ => character,
        };
        parts.last_mut().into_iter().for_each(|part| part.push(character));
    }
    // Cassandra adds a `!` to a value that ends in one, or in a backslash.
    parts
        .iter_mut()
        .filter(|part| part.ends_with("!!") || part.ends_with("\\!"))
        .for_each(|part| _ = part.pop());
    if columns.len() == 1 || parts.len() != columns.len() {
        parts = vec![written.into()];
    }
    let prefix =
        |at: usize| if columns.get(at).is_some_and(|column| column.cql_type == "blob") { "0x" } else { "" };
    parts.iter().enumerate().map(|(at, part)| format!("{}{part}", prefix(at))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::tests::schema;

    fn record<const N: usize>(columns: [(&str, CqlValue); N]) -> Record {
        columns.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    fn text(text: &str) -> CqlValue {
        CqlValue::Text(text.into())
    }

    #[test]
    fn cassandra_s_records_of_one_key_become_one_partition() {
        let mut statistics = Statistics::default();
        for (kind, figure) in [("SIZES", 9), ("SIZES", 7), ("TOMBSTONES", 5_000)] {
            let pair = CqlValue::Tuple(vec![Some(text(r"a\:b!!:ff")), Some(CqlValue::BigInt(figure))]);
            statistics
                .add_top_partitions(&record([("top_type", text(kind)), ("top", CqlValue::List(vec![pair]))]));
        }
        let found: Vec<_> =
            statistics.partitions(&schema(&[("room", "text"), ("shard", "blob")], &[])).collect();
        let [partition] = &found[..] else { panic!("{found:?}") };
        assert_eq!(partition.key, ["a:b!", "0xff"]);
        assert_eq!((partition.bytes, partition.tombstones), (Some(9), 5_000));
    }

    #[test]
    fn scylla_s_record_needs_none_of_its_newer_columns() {
        let mut statistics = Statistics::default();
        let size = ("partition_size", CqlValue::BigInt(70));
        statistics.add_large_partition(&record([("partition_key", text("a:b")), size.clone()]));
        let dead = ("dead_rows", CqlValue::BigInt(4));
        statistics.add_large_partition(&record([("partition_key", text("c")), size, dead]));
        let schema = schema(&[("room", "text")], &[]);
        let found: Vec<_> =
            statistics.partitions(&schema).map(|found| (found.key, found.tombstones)).collect();
        assert_eq!(found, [(vec!["a:b".into()], 0), (vec!["c".into()], 4)]);
    }
}
