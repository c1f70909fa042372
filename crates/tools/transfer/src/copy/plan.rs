//! What a namespace consists of, and where each part of it goes.
//!
//! A copy has ids of its own, and so tables of its own: those of the original, XORed with a random salt. A table's
//! name is never used again after a drop, and this lets a namespace be copied, deleted and copied once more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Definition, Kind, NamespaceEntry, Registers};
use unskew_events::relocation::{self, Packed, Role};
use unskew_store::{Partition, Position, Row, Stamp, Table};

use crate::copy::walk::{Chunk, Extent};

/// A namespace as a user knows it: its own entry, and then those of its parts, if it is a feed.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub(super) entries: Vec<NamespaceEntry>,
}

impl Namespace {
    pub(super) fn gather(whole: &NamespaceEntry, catalogue: &[NamespaceEntry]) -> Self {
        let is_its =
            |entry: &&NamespaceEntry| entry.name.split_once('/').is_some_and(|(name, _)| name == whole.name);
        let parts = catalogue.iter().filter(is_its).filter(|_| whole.kind() == Kind::Feeds);
        Self { entries: [whole].into_iter().chain(parts).cloned().collect() }
    }

    pub fn name(&self) -> &str {
        &self.entries[0].name
    }

    pub fn kind(&self) -> Kind {
        self.entries[0].kind()
    }
}

#[derive(Clone, Copy)]
enum Contents {
    Unchanged,
    /// The keys of a sets namespace.
    Keys,
    Events(Role),
    Feed,
}

#[derive(Clone)]
pub(super) struct Part {
    pub from: Extent,
    pub to: Extent,
    namespace: String,
    contents: Contents,
    salt: i64,
}

/// Rows as the target is to hold them.
pub(super) type StampedRows = BTreeMap<Stamp, Vec<(Partition, Vec<Row>)>>;

impl Part {
    /// Whether it is a table of the events of the namespace of this name.
    pub fn has_events_of(&self, name: &str) -> bool {
        self.namespace == name && matches!(self.contents, Contents::Events(Role::Events))
    }

    /// If it belongs to the namespace of this name, both its sides are read without what is `packed`.
    pub fn leave_out(&mut self, name: &str, packed: &Arc<Packed>) {
        if let Contents::Events(role) = self.contents
            && self.namespace == name
        {
            self.from.packed = Some((role, packed.clone()));
            self.to.packed = Some((role, packed.clone()));
        }
    }

    pub fn has_backfills(&self, partition: &Partition) -> bool {
        matches!(self.contents, Contents::Events(role) if role.has_backfills(partition))
    }

    /// An intent is copied as it is, which is right only if its primary comes along.
    fn check_is_decided(&self, row: &Row) -> Result<()> {
        if matches!(self.contents, Contents::Keys)
            && unskew_records::is_decided_elsewhere(&self.namespace, row)
        {
            let problem = format!(
                "a server stopped in a transaction on {:?} and another Redis database; \
                 run one on the source until its sweep has passed the keys, and copy again",
                self.namespace
            );
            return Err(Error::new(ErrorKind::FailedPrecondition, problem));
        }
        Ok(())
    }

    /// Adds a chunk of the source to `stamped`. Its rows at `backfills` were written as such.
    pub fn convert(
        &self,
        chunk: Chunk,
        backfills: &BTreeSet<Position>,
        stamped: &mut StampedRows,
    ) -> Result<()> {
        let mut by_stamp = BTreeMap::<_, Vec<_>>::new();
        for row in chunk.rows {
            self.check_is_decided(&row)?;
            let Row { position, value } = row;
            let (value, stamp) = match self.contents {
                Contents::Unchanged | Contents::Keys => (value, None),
                Contents::Events(role) => role.carry(self.salt, &chunk.partition, value)?,
                Contents::Feed => (unskew_feeds::relocation::value_to_copy(&chunk.partition, value)?, None),
            };
            let usual = if backfills.contains(&position) { Stamp::COPIED_BACKFILL } else { Stamp::COPIED };
            by_stamp.entry(stamp.unwrap_or(usual)).or_default().push(Row { position, value });
        }
        let partition = self.to.partition.as_ref().unwrap_or(&chunk.partition);
        for (stamp, rows) in by_stamp {
            stamped.entry(stamp).or_default().push((partition.clone(), rows));
        }
        Ok(())
    }
}

/// The catalogue entry of the copy.
pub(super) fn relocate(entry: &NamespaceEntry, salt: i64) -> Result<NamespaceEntry> {
    let body = match entry.kind() {
        Kind::Events => relocation::body(entry, salt)?,
        _ => entry.body.clone(),
    };
    Ok(NamespaceEntry { id: entry.id ^ salt, body, ..entry.clone() })
}

/// The parts of the namespaces in `source`, always in the same order.
pub(super) async fn parts(source: &Registers, originals: &[NamespaceEntry], salt: i64) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for original in originals {
        let targets = extents(source, &relocate(original, salt)?).await?;
        for ((from, contents), (to, _)) in extents(source, original).await?.into_iter().zip(targets) {
            parts.push(Part {
                to: Extent { exists: from.exists, ..to },
                from,
                namespace: original.name.clone(),
                contents,
                salt,
            });
        }
    }
    Ok(parts)
}

/// Where a namespace of the store of `registers` may have rows.
pub(super) async fn footprint(registers: &Registers, entry: &NamespaceEntry) -> Result<Vec<Extent>> {
    Ok(extents(registers, entry).await?.into_iter().map(|(extent, _)| extent).collect())
}

async fn extents(registers: &Registers, entry: &NamespaceEntry) -> Result<Vec<(Extent, Contents)>> {
    let (tables, contents) = match entry.kind() {
        Kind::Events => {
            let extent = |relocation::Location { role, table, partition, exists }| {
                (Extent { table, partition, exists, packed: None }, Contents::Events(role))
            };
            return Ok(relocation::locations(registers, entry).await?.into_iter().map(extent).collect());
        }
        Kind::Records => (unskew_records::Namespace::parse(entry)?.tables(), Contents::Unchanged),
        Kind::Sets => {
            let keys = unskew_records::Namespace::parse(entry)?.table;
            let extent = |table: Table| {
                let contents = if table == keys { Contents::Keys } else { Contents::Unchanged };
                (Extent { table, partition: None, exists: entry.has_tables, packed: None }, contents)
            };
            return Ok(unskew_sets::Namespace::parse(entry)?.tables().into_iter().map(extent).collect());
        }
        Kind::Feeds => (unskew_feeds::Namespace::parse(entry)?.tables(), Contents::Feed),
        Kind::Unknown => {
            let problem = format!("namespace {:?} holds {}", entry.name, entry.kind().name());
            return Err(Error::new(ErrorKind::FailedPrecondition, problem));
        }
    };
    let extent =
        |table| (Extent { table, partition: None, exists: entry.has_tables, packed: None }, contents);
    Ok(tables.into_iter().map(extent).collect())
}
