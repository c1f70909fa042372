//! What was found in one table.

use std::cmp::Reverse;

use serde::{Serialize, Serializer};
use unskew_transfer::migrate::TableLocation;

use super::statistics::Statistics;
use crate::Status;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableReport {
    pub keyspace: String,
    pub table: String,
    /// These three are the database's own figures.
    pub estimated_partitions: Option<u64>,
    pub largest_partition_bytes: Option<u64>,
    pub most_tombstones_in_a_read: Option<u64>,
    /// Of the ring, from 0 to 1.
    pub sampled_share: f64,
    /// Those that have a live row.
    pub sampled_partitions: u64,
    pub sampled_rows: u64,
    pub partitions: Vec<PartitionReport>,
    /// What could not be found out.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionReport {
    pub status: Status,
    pub source: Source,
    /// One text for each key column. It is empty if the partition has no live row to tell it.
    pub key: Vec<String>,
    /// The partition as the condition of a `WHERE`.
    pub condition: String,
    #[serde(serialize_with = "as_text")]
    pub token: Option<i64>,
    pub rows: Option<u64>,
    /// Whether `rows` is all of them, rather than a lower bound.
    pub all_rows_counted: bool,
    /// An estimate.
    pub bytes: Option<u64>,
    /// A lower bound.
    pub tombstones: u64,
    pub reads_fail: bool,
    pub advice: Vec<Advice>,
    /// The key as `nodetool` takes it, if the database recorded it.
    #[serde(skip)]
    pub(super) recorded_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Sample,
    /// The database's own record, which may be out of date.
    Database,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Advice {
    pub text: String,
    /// For a shell of POSIX.1-2024, such as bash.
    pub commands: Vec<String>,
}

/// JSON's numbers do not hold 64 bits everywhere.
fn as_text<S: Serializer>(token: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    token.map(|token| token.to_string()).serialize(serializer)
}

impl TableReport {
    pub(super) fn new(location: &TableLocation, statistics: &Statistics) -> Self {
        Self {
            keyspace: location.cluster.keyspace.clone(),
            table: location.table.clone(),
            estimated_partitions: statistics.partition_count,
            largest_partition_bytes: statistics.largest_partition_bytes,
            most_tombstones_in_a_read: statistics.most_tombstones_in_a_read,
            problems: statistics.problems.clone(),
            ..Self::default()
        }
    }

    /// One status for each partition, and a warning for each problem.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        let partitions = self.partitions.iter().map(|partition| partition.status);
        partitions.chain(self.problems.iter().map(|_| Status::Warning))
    }

    /// Keeps the `top` partitions by each measure.
    pub(super) fn add(&mut self, partition: PartitionReport, top: usize) {
        let is_same = |known: &&mut PartitionReport| !partition.key.is_empty() && known.key == partition.key;
        match self.partitions.iter_mut().find(is_same) {
            Some(known) => known.merge(partition),
            None => self.partitions.push(partition),
        }
        let mut kept = Vec::new();
        for measure in [PartitionReport::tombstone_weight, PartitionReport::width, PartitionReport::size] {
            let mut ranked: Vec<_> = self.partitions.iter().map(measure).enumerate().collect();
            ranked.sort_by_key(|(_, figure)| Reverse(*figure));
            kept.extend(ranked.into_iter().take(top).filter(|(_, figure)| *figure > 0).map(|(at, _)| at));
        }
        let mut all: Vec<_> = self.partitions.drain(..).map(Some).collect();
        self.partitions = kept.into_iter().filter_map(|at| all[at].take()).collect();
    }

    /// What a partition must exceed by `measure` to be kept.
    pub(super) fn threshold(&self, measure: fn(&PartitionReport) -> u64, top: usize) -> u64 {
        let mut ranks: Vec<_> = self.partitions.iter().map(measure).collect();
        ranks.sort_by_key(|rank| Reverse(*rank));
        ranks.get(top.saturating_sub(1)).copied().unwrap_or(0)
    }
}

impl PartitionReport {
    pub(super) fn new(source: Source) -> Self {
        Self {
            status: Status::Ok,
            source,
            key: Vec::new(),
            condition: String::new(),
            token: None,
            rows: None,
            all_rows_counted: false,
            bytes: None,
            tombstones: 0,
            reads_fail: false,
            advice: Vec::new(),
            recorded_key: None,
        }
    }

    /// A failure outweighs any count.
    pub(super) fn tombstone_weight(&self) -> u64 {
        self.tombstones.saturating_add(u64::from(self.reads_fail) << 48)
    }

    /// One row is no width.
    pub(super) fn width(&self) -> u64 {
        self.rows.filter(|rows| *rows > 1).unwrap_or(0)
    }

    fn size(&self) -> u64 {
        self.bytes.unwrap_or(0)
    }

    /// Adds a record of the database, which counts for nothing beside a whole and fresh count.
    fn merge(&mut self, recorded: Self) {
        if !self.all_rows_counted {
            self.rows = self.rows.max(recorded.rows);
            self.bytes = self.bytes.max(recorded.bytes);
            self.tombstones = self.tombstones.max(recorded.tombstones);
        }
    }
}
