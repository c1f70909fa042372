//! What the cluster said.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use unskew_store::Quorum;

/// The answer to a question, or why there is none.
pub type Answer<T> = Result<T, String>;

#[derive(Clone, Debug)]
pub struct Facts {
    pub keyspace: String,
    pub local_dc: String,
    pub quorum: Quorum,
    pub nodes: Vec<DatabaseNode>,
    /// The keyspace's `replication` option. `None`: the keyspace does not exist.
    pub replication: Answer<Option<BTreeMap<String, String>>>,
    pub durable_writes: bool,
    /// Of all keyspaces, less the database's own.
    pub tables: Answer<Vec<Table>>,
    /// `None`: there is no table to try one on.
    pub conditional_write: Option<Answer<()>>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub keyspace: String,
    pub name: String,
    pub gc_grace_seconds: i32,
    pub default_time_to_live: i32,
    /// The class of its strategy.
    pub compaction: String,
}

#[derive(Clone, Debug)]
pub struct DatabaseNode {
    pub address: String,
    pub dc: String,
    /// One that owns none holds no data.
    pub owns_tokens: bool,
    pub report: Answer<Report>,
}

/// What a node that can be reached says of itself.
#[derive(Clone, Debug)]
pub struct Report {
    /// Empty where ScyllaDB does not let the role read it.
    pub version: String,
    pub is_scylla: bool,
    pub schema_version: String,
    /// The least and the most by which its clock can be ahead of this machine's, in microseconds.
    pub clock: Answer<RangeInclusive<i64>>,
    pub settings: Answer<BTreeMap<String, String>>,
}

impl Facts {
    /// The nodes that answered, by address.
    pub fn reports(&self) -> impl Iterator<Item = (&str, &Report)> {
        self.nodes.iter().filter_map(|node| Some((&*node.address, node.report.as_ref().ok()?)))
    }
}
