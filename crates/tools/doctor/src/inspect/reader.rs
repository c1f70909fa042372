//! Reads the keys of one table's rows, one page at a time, and rests after each.
//!
//! Reads are at `LOCAL_ONE`, which starts no read repair. Cassandra warns of tombstones only where the coordinator is
//! the replica, unless `read_thresholds_enabled` is set. So a read covers tokens of one node, and is sent to that node.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use scylla::client::session::Session;
use scylla::cluster::Node;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::{Consistency, Statement};
use scylla::value::{CqlValue, Row};
use unskew_base::Env;
use unskew_store::statement_for_node;
use unskew_transfer::migrate::{Role, Schema, quote, text};

use super::cursor::Span;

/// The rows that are read whole, to estimate a partition's size.
const ROWS_FOR_SIZE: usize = 20;
/// Nothing else tells this `ReadFailure` from one for a corrupt file.
const TOO_MANY_TOMBSTONES: &str = "READ_TOO_MANY_TOMBSTONES";
/// Each warning of tombstones has it.
const THRESHOLD: &str = "(see tombstone_warn_threshold)";

pub struct Reader<'a> {
    session: &'a Session,
    pub schema: &'a Schema,
    /// The last token of each range of the local data centre, ascending, and the node that owns it.
    ring: Vec<(i64, Arc<Node>)>,
    duty: f64,
    env: &'a Env,
}

pub enum ReadError {
    Tombstones,
    TimedOut,
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for ReadError {
    fn from(error: E) -> Self {
        let error = error.into();
        let database = match error.downcast_ref() {
            Some(ExecutionError::RequestTimeout(_)) => return Self::TimedOut,
            Some(ExecutionError::LastAttemptError(RequestAttemptError::DbError(code, text))) => (code, text),
            _ => return Self::Other(error),
        };
        match database {
            (DbError::ReadFailure { .. }, text) if text.contains(TOO_MANY_TOMBSTONES) => Self::Tombstones,
            (DbError::ReadTimeout { .. }, _) => Self::TimedOut,
            (_, text) => Self::Other(anyhow!("{text}")),
        }
    }
}

#[derive(Default)]
pub struct Page {
    pub partitions: Vec<PartitionRows>,
    pub warning: Option<TombstoneWarning>,
    pub next: Option<PagingState>,
}

/// The rows that a page has of one partition.
pub struct PartitionRows {
    pub token: i64,
    pub key: Vec<String>,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TombstoneWarning {
    pub tombstones: u64,
    /// Of the last partition that the read met, live or not.
    pub last_token: Option<i64>,
}

impl<'a> Reader<'a> {
    pub fn new(session: &'a Session, local_dc: &str, schema: &'a Schema, duty: f64, env: &'a Env) -> Self {
        let cluster = session.get_cluster_state();
        let ring = cluster.replica_locator().ring().iter();
        let local = ring.filter(|(_, node)| node.datacenter.as_deref() == Some(local_dc));
        let ring = local.map(|(token, node)| (token.value(), node.clone())).collect();
        Self { session, schema, ring, duty, env }
    }

    /// The nodes that cannot be asked for their own tokens.
    pub fn unreachable_nodes(&self) -> BTreeSet<String> {
        let nodes = self.ring.iter().map(|(_, node)| node);
        nodes.filter(|node| !node.is_connected()).map(|node| node.address.to_string()).collect()
    }

    /// The start of `tokens`, as far as one node owns it.
    pub fn on_one_node(&self, tokens: &Span) -> Span {
        let end = self.ring.get(self.range_of(*tokens.start())).map_or(i64::MAX, |range| range.0);
        *tokens.start()..=end.min(*tokens.end())
    }

    fn range_of(&self, token: i64) -> usize {
        self.ring.partition_point(|(last, _)| *last < token)
    }

    /// The first `limit` rows. With fewer, there are no more.
    pub async fn first_rows(&self, tokens: &Span, limit: u64) -> Result<Page, ReadError> {
        let select = format!("{} LIMIT {limit}", self.select_keys(tokens));
        let mut whole = Page::default();
        // ScyllaDB ends a page early where it meets many tombstones.
        loop {
            let page = self.read(&select, tokens, whole.next.take()).await?;
            page.partitions.into_iter().for_each(|part| whole.add(part));
            whole.warning = whole.warning.or(page.warning);
            whole.next = page.next;
            if whole.next.is_none() {
                return Ok(whole);
            }
        }
    }

    /// A page of one partition, of the size that drivers ask for by default.
    pub async fn page(&self, token: i64, filter: &str, from: Option<PagingState>) -> Result<Page, ReadError> {
        let tokens = token..=token;
        let permission = if filter.is_empty() { "" } else { " ALLOW FILTERING" };
        self.read(&format!("{}{filter}{permission}", self.select_keys(&tokens)), &tokens, from).await
    }

    /// The mean size of a partition's first rows.
    pub async fn row_bytes(&self, token: i64) -> Option<u64> {
        let select = format!("SELECT * {} LIMIT {ROWS_FOR_SIZE}", self.source(&(token..=token)));
        let (rows, _) = self.send(&select, token, None).await.ok()?;
        rows.rows_bytes_size().checked_div(rows.rows_num()).map(|bytes| bytes as u64)
    }

    fn select_keys(&self, tokens: &Span) -> String {
        format!("SELECT {key}, token({key}) {}", self.source(tokens), key = self.key_columns())
    }

    fn source(&self, tokens: &Span) -> String {
        let table = format!("{}.{}", quote(&self.schema.keyspace), quote(&self.schema.table));
        let token = format!("token({})", self.key_columns());
        format!("FROM {table} WHERE {token} >= {} AND {token} <= {}", tokens.start(), tokens.end())
    }

    fn key_columns(&self) -> String {
        let key = self.schema.columns.iter().filter(|column| column.role == Role::Partition);
        key.map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ")
    }

    async fn read(&self, select: &str, tokens: &Span, from: Option<PagingState>) -> Result<Page, ReadError> {
        let (rows, next) = self.send(select, *tokens.start(), from).await?;
        let mut page =
            Page { warning: rows.warnings().find_map(TombstoneWarning::parse), next, ..Page::default() };
        for row in rows.rows::<Row>()? {
            let mut key = row?.columns;
            let token = key.pop().flatten().and_then(|token| token.as_bigint());
            let token =
                token.ok_or_else(|| anyhow!("only tables under Murmur3Partitioner can be sampled"))?;
            page.add(PartitionRows { token, key: key.iter().map(key_text).collect(), rows: 1 });
        }
        Ok(page)
    }

    async fn send(
        &self,
        select: &str,
        token: i64,
        from: Option<PagingState>,
    ) -> Result<(QueryRowsResult, Option<PagingState>), ReadError> {
        let owner = self.ring.get(self.range_of(token)).or(self.ring.first());
        let owner = owner.map(|range| &range.1).filter(|node| node.is_connected());
        let mut statement =
            owner.map_or_else(|| Statement::new(select), |node| statement_for_node(node, select));
        statement.set_consistency(Consistency::LocalOne);
        let start = self.env.instant();
        let reply =
            self.session.query_single_page(statement, (), from.unwrap_or_else(PagingState::start)).await;
        let rest = (self.env.instant() - start).as_secs_f64() * (1.0 / self.duty - 1.0);
        self.env.sleep(Duration::try_from_secs_f64(rest).unwrap_or_default()).await;
        let (result, next) = reply?;
        Ok((result.into_rows_result()?, next.into_paging_control_flow().continue_value()))
    }
}

impl Page {
    pub fn rows(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.rows).sum()
    }

    pub fn tombstones(&self) -> u64 {
        self.warning.map_or(0, |warning| warning.tombstones)
    }

    fn add(&mut self, more: PartitionRows) {
        match self.partitions.last_mut().filter(|last| last.key == more.key) {
            Some(last) => last.rows += more.rows,
            None => self.partitions.push(more),
        }
    }
}

impl TombstoneWarning {
    /// From `Read 0 live rows and 3000 tombstone cells for query ...; token 42 (see tombstone_warn_threshold)`, or
    /// with `read_thresholds_enabled` from `1 nodes scanned up to 3000 tombstones and issued tombstone warnings ...`.
    fn parse(warning: &str) -> Option<Self> {
        let (counts, query) = warning.split_once(" tombstone").filter(|_| warning.contains(THRESHOLD))?;
        let last_token =
            query.rsplit_once("; token ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Some(Self { tombstones: counts.rsplit(' ').next()?.parse().ok()?, last_token })
    }
}

fn key_text(value: &Option<CqlValue>) -> String {
    match value {
        Some(CqlValue::Blob(bytes)) => format!("0x{}", hex::encode(bytes)),
        Some(value) => text(value).into_owned(),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_of_cassandra_s_warnings_are_understood() {
        let parse = |start, end| TombstoneWarning::parse(&format!("{start} {THRESHOLD}{end}"));
        assert_eq!(
            parse("Read 7 live rows and 3000 tombstone cells for query SELECT * FROM t; token -42", ""),
            Some(TombstoneWarning { tombstones: 3_000, last_token: Some(-42) })
        );
        assert_eq!(
            parse(
                "1 nodes scanned up to 3000 tombstones and issued tombstone warnings for query SELECT * FROM t",
                " with token range: (1, 2]"
            ),
            Some(TombstoneWarning { tombstones: 3_000, last_token: None })
        );
    }
}
