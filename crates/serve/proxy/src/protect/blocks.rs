//! The partitions that an operator has blocked.
//!
//! A block names its key by texts, so it can be made, stored and sent to other proxies without the table's schema. Each
//! change has a time, and the later wins. A lifted block is remembered too, or a proxy that was away would bring it back.
//!
//! The file is JSON: `{"version": 1, "blocks": [...]}`, with the fields of [`BlockRecord`].

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use unskew_base::{Env, Error, ErrorKind, Result};

use crate::statements::{Lookup, Partition, Statements, Table, TableId};

const VERSION: u32 = 1;
const MAX_BLOCKS: usize = 1_000;
const MAX_LIFTED: usize = 2_000;
/// Of the keyspace, the table and the key's texts together.
const MAX_NAME_BYTES: usize = 4_096;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartitionName {
    pub keyspace: String,
    pub table: String,
    pub key: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockRecord {
    #[serde(flatten)]
    pub name: PartitionName,
    /// In microseconds since 1970.
    pub changed: i64,
    pub is_lifted: bool,
}

#[derive(Serialize, Deserialize)]
struct BlocksFile {
    version: u32,
    blocks: Vec<BlockRecord>,
}

/// The methods that change it write the file, and so block their thread.
pub struct Blocks {
    env: Env,
    path: PathBuf,
    statements: Arc<Statements>,
    /// Locked while the file is written. Requests read only `in_force`.
    records: Mutex<Records>,
    in_force: RwLock<HashMap<TableId, TableBlocks>>,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Records(BTreeMap<PartitionName, (i64, bool)>);

#[derive(Default)]
struct TableBlocks {
    keys: Vec<Vec<String>>,
    /// The keys as values of the schema that was last seen.
    encoded: Mutex<Option<(Arc<Table>, HashSet<Partition>)>>,
}

impl PartitionName {
    pub(super) fn table_id(&self) -> TableId {
        TableId::new(&self.keyspace, &self.table)
    }

    fn check(&self) -> Result<()> {
        let parts = [("keyspace", self.keyspace.len()), ("table", self.table.len()), ("key", self.key.len())];
        if let Some((field, _)) = parts.iter().find(|(_, length)| *length == 0) {
            return Err(Error::invalid(field, "is needed"));
        }
        let key_bytes: usize = self.key.iter().map(|text| text.len().max(1)).sum();
        Error::at_most("key", self.keyspace.len() + self.table.len() + key_bytes, MAX_NAME_BYTES, "bytes")
    }
}

impl Blocks {
    pub(super) fn open(path: PathBuf, statements: Arc<Statements>, env: Env) -> Result<Self> {
        let mut records = Records::default();
        records.merge(load(&path)?);
        let in_force = records.by_table().into();
        Ok(Self { env, path, statements, records: records.into(), in_force })
    }

    /// The first of the partitions that is blocked.
    pub(super) fn find<'a>(&self, partitions: &'a [Partition]) -> Option<&'a Partition> {
        let in_force = self.in_force.read();
        let is_blocked = |partition: &&Partition| {
            in_force.get(&partition.table().id).is_some_and(|table| table.holds(partition))
        };
        partitions.iter().find(is_blocked)
    }

    /// Whether a request may turn out to be blocked once this is looked up.
    pub(super) fn depend_on(&self, lookup: &Lookup) -> bool {
        match lookup {
            Lookup::Table(id) => self.in_force.read().contains_key(id),
            Lookup::Statement(_) => !self.in_force.read().is_empty(),
        }
    }

    /// The tables that have a block.
    pub(super) fn tables(&self) -> Vec<TableId> {
        self.in_force.read().keys().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.in_force.read().values().map(|table| table.keys.len()).sum()
    }

    /// With those that were lifted.
    pub fn records(&self) -> Vec<BlockRecord> {
        self.records.lock().list()
    }

    /// `None` where the proxy does not know the table. An error where the key is none of the table's.
    pub fn resolve(&self, name: &PartitionName) -> Option<Result<Partition>> {
        self.statements.table(&name.table_id()).map(|table| Partition::from_texts(&table, &name.key))
    }

    /// Nothing changes unless it is stored.
    pub fn block(&self, mut name: PartitionName) -> Result<BlockRecord> {
        name.check()?;
        if let Some(partition) = self.resolve(&name).transpose()? {
            name.key = partition.texts();
            name.check()?;
        }
        self.change(|records, changed| {
            records.0.insert(name.clone(), (changed, false));
            Error::at_most("blocks", records.in_force().count(), MAX_BLOCKS, "partitions")?;
            Ok(BlockRecord { name, changed, is_lifted: false })
        })
    }

    /// Lifts the block under any spelling of the key, and tells whether there was one.
    pub fn unblock(&self, name: &PartitionName) -> Result<bool> {
        name.check()?;
        let partition = self.resolve(name).and_then(Result::ok);
        let is_same = |other: &PartitionName| {
            other == name || partition.is_some() && self.resolve(other).and_then(Result::ok) == partition
        };
        self.change(|records, changed| {
            let mut lifted: Vec<_> = records.in_force().filter(|other| is_same(other)).cloned().collect();
            let was_blocked = !lifted.is_empty();
            // Another proxy may have a block that this one has not heard of.
            lifted.push(name.clone());
            records.0.extend(lifted.into_iter().map(|name| (name, (changed, true))));
            Ok(was_blocked)
        })
    }

    /// Takes what is newer among another proxy's records. They hold even if they cannot be stored.
    pub fn merge(&self, theirs: Vec<BlockRecord>) -> Result<()> {
        theirs.iter().try_for_each(|record| record.name.check())?;
        let mut records = self.records.lock();
        let before = records.clone();
        records.merge(theirs);
        if *records == before {
            return Ok(());
        }
        records.merge(load(&self.path).unwrap_or_default());
        *self.in_force.write() = records.by_table();
        self.store(&records)
    }

    fn change<T>(&self, apply: impl FnOnce(&mut Records, i64) -> Result<T>) -> Result<T> {
        let mut records = self.records.lock();
        let mut next = records.clone();
        // Proxies that run in one folder have the same file.
        next.merge(load(&self.path)?);
        let latest = next.0.values().map(|(changed, _)| *changed).max().unwrap_or(0);
        let outcome = apply(&mut next, self.env.now().max(latest.saturating_add(1)))?;
        next.forget_oldest_lifted();
        self.store(&next)?;
        *self.in_force.write() = next.by_table();
        *records = next;
        Ok(outcome)
    }

    fn store(&self, records: &Records) -> Result<()> {
        let draft = self.path.with_extension(format!("{:016x}", self.env.random()));
        let write = || {
            let mut file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&BlocksFile {
                version: VERSION,
                blocks: records.list(),
            })?)?;
            file.sync_all()?;
            std::fs::rename(&draft, &self.path)?;
            std::fs::File::open(std::path::absolute(&self.path)?.with_file_name("."))?.sync_all()
        };
        write().map_err(|error| {
            let _ = std::fs::remove_file(&draft);
            unusable(&self.path, format!("cannot be written: {error}"))
        })
    }
}

fn load(path: &Path) -> Result<Vec<BlockRecord>> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| unusable(path, format!("cannot be read: {error}")))?,
    };
    let damaged = |error: serde_json::Error| unusable(path, format!("is damaged at line {}", error.line()));
    match serde_json::from_slice::<Head>(&bytes).map_err(damaged)?.version {
        VERSION => Ok(serde_json::from_slice::<BlocksFile>(&bytes).map_err(damaged)?.blocks),
        other => Err(unusable(
            path,
            format!("has format version {other}, and this unskew reads version {VERSION}"),
        )),
    }
}

fn unusable(path: &Path, problem: String) -> Error {
    Error::new(ErrorKind::FailedPrecondition, format!("the file of blocks {} {problem}", path.display()))
}

impl Records {
    fn merge(&mut self, others: Vec<BlockRecord>) {
        for BlockRecord { name, changed, is_lifted } in others {
            let own = self.0.entry(name).or_insert((changed, is_lifted));
            *own = (changed, is_lifted).max(*own);
        }
        self.forget_oldest_lifted();
    }

    fn forget_oldest_lifted(&mut self) {
        let mut times: Vec<_> =
            self.0.values().filter(|(_, is_lifted)| *is_lifted).map(|(time, _)| *time).collect();
        if let Some(excess) = times.len().checked_sub(MAX_LIFTED + 1) {
            let oldest = *times.select_nth_unstable(excess).1;
            self.0.retain(|_, (time, is_lifted)| !*is_lifted || *time > oldest);
        }
    }

    fn in_force(&self) -> impl Iterator<Item = &PartitionName> {
        self.0.iter().filter(|(_, (_, is_lifted))| !is_lifted).map(|(name, _)| name)
    }

    fn list(&self) -> Vec<BlockRecord> {
        let record = |(name, &(changed, is_lifted)): (&PartitionName, _)| BlockRecord {
            name: name.clone(),
            changed,
            is_lifted,
        };
        self.0.iter().map(record).collect()
    }

    fn by_table(&self) -> HashMap<TableId, TableBlocks> {
        let mut tables = HashMap::<_, TableBlocks>::default();
        for name in self.in_force() {
            tables.entry(name.table_id()).or_default().keys.push(name.key.clone());
        }
        tables
    }
}

impl TableBlocks {
    fn holds(&self, partition: &Partition) -> bool {
        let table = partition.table();
        let mut encoded = self.encoded.lock();
        encoded.take_if(|(seen, _)| !Arc::ptr_eq(seen, table));
        let encode = || self.keys.iter().filter_map(|key| Partition::from_texts(table, key).ok()).collect();
        encoded.get_or_insert_with(|| (table.clone(), encode())).1.contains(partition)
    }
}
