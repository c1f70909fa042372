//! One series' events in a sub-span of a slice.

use std::sync::Arc;

use unskew_store::{Partition, Position, Row, Span, Table};

use crate::keys;
use crate::namespace::Namespace;

/// A bound on the size of a bucket's rows: 1 KiB, 4 KiB, and so on to 1 MiB.
///
/// CQL pages by rows alone, so a reader must know how large they can be to keep a page's memory bounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SizeClass(pub u32);

impl SizeClass {
    const LARGEST: u32 = 5;

    pub fn of(rows: &[Row]) -> Self {
        let widest = rows.iter().map(Row::size).max().unwrap_or(0);
        (0..Self::LARGEST).map(Self).find(|class| widest <= class.bytes()).unwrap_or(Self(Self::LARGEST))
    }

    pub fn bytes(self) -> usize {
        1_024 << (2 * self.0.min(Self::LARGEST))
    }
}

/// What caches know a bucket by: its namespace's id, its series, its start and its epoch.
pub(crate) type BucketId = (i64, Arc<str>, i64, i64);

#[derive(Clone, Debug)]
pub(crate) struct Bucket {
    pub namespace: Arc<Namespace>,
    pub series: Arc<str>,
    pub start: i64,
    pub end: i64,
    pub lanes: u32,
    /// The id of its tables.
    pub group: i64,
    pub class: SizeClass,
    /// Which partitions have its rows. It is 0 until the register of a sealed bucket has said otherwise.
    pub row_epoch: u32,
}

impl Bucket {
    pub fn span(&self) -> Span {
        Span::times(self.start, self.end)
    }

    pub fn epoch(&self) -> i64 {
        self.namespace.epoch_at(self.start)
    }

    /// Whether retention has closed its span, by a later state of its namespace.
    pub fn is_gone_in(&self, later: &Namespace) -> bool {
        self.end <= later.floor || self.epoch() != later.epoch_at(self.start)
    }

    pub fn hash(&self) -> u64 {
        keys::bucket_hash(self.namespace.id, &self.series, self.start)
    }

    pub fn id(&self) -> BucketId {
        (self.namespace.id, self.series.clone(), self.start, self.epoch())
    }

    pub fn rows_table(&self) -> Table {
        keys::events_table(&self.namespace.name, self.group)
    }

    pub fn splits_table(&self) -> Table {
        keys::splits_table(&self.namespace.name, self.group)
    }

    pub fn partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        let series = self.series.clone();
        let start = self.start;
        let row_epoch = self.row_epoch;
        (0..self.lanes as i32).map(move |lane| keys::rows(&series, start, row_epoch, lane))
    }

    pub fn partition_of(&self, position: &Position) -> Partition {
        keys::rows(&self.series, self.start, self.row_epoch, keys::lane_of(position, self.lanes))
    }

    /// Sorts `entries` into the bucket's lanes, leaving out the empty ones.
    pub fn by_lane<T>(
        &self,
        entries: Vec<T>,
        position: impl Fn(&T) -> &Position,
    ) -> Vec<(Partition, Vec<T>)> {
        let mut lanes: Vec<_> = self.partitions().map(|partition| (partition, Vec::new())).collect();
        if let [only] = &mut lanes[..] {
            only.1 = entries;
        } else {
            for entry in entries {
                lanes[keys::lane_of(position(&entry), self.lanes) as usize].1.push(entry);
            }
        }
        lanes.retain(|lane| !lane.1.is_empty());
        lanes
    }
}
