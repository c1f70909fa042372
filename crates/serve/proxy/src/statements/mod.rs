//! Which partitions a request reads or writes.
//!
//! That takes the statement's text, the key of its table, and the bound values. The text of a prepared statement is kept
//! from its `PREPARE`. What else is lacking is a [`Lookup`]. The proxy has no login of its own, so it asks the database
//! on the connection of the first caller who needs the answer.

mod keys;
mod lookup;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, Equivalent, OptionsBuilder, Weighter};
use unskew_base::{Env, Instant, Tasks};
use unskew_cql::{Assignments, Select, Statement, TableName, Verb};

pub use self::keys::Bindings;
use self::lookup::Pending;
pub use self::lookup::{Lookup, TableId};
pub use self::table::{Column, Partition, Table};
use crate::Context;
use crate::wire::{self, Request, Values};

const PREPARED_BYTES: u64 = 32 << 20;
/// A longer prepared statement is passed through as one that is not understood.
const LONGEST_PREPARED: usize = 256 << 10;
/// No database gives a longer id, or allows a longer name.
const LONGEST_ID: usize = 256;
/// The lookups that one request starts at a time.
const MAX_MISSING: usize = 64;
const TABLES: usize = 10_000;
const UNLISTED: usize = 1_024;
/// How long a change of a table that did not pass this proxy can go unnoticed.
const TABLE_AGE: Duration = Duration::from_secs(30);

const SYSTEM_KEYSPACES: &[&str] = &[
    "system",
    "system_auth",
    "system_cluster_metadata",
    "system_distributed",
    "system_distributed_everywhere",
    "system_metrics",
    "system_schema",
    "system_traces",
    "system_views",
    "system_virtual_schema",
];

/// A statement, and the keyspace of the tables for which it names none.
pub struct Parsed {
    pub text: Box<str>,
    pub keyspace: Option<Box<str>>,
    pub statement: Statement,
}

impl Parsed {
    pub fn new(text: &str, keyspace: Option<&str>) -> Self {
        Self { text: text.into(), keyspace: keyspace.map(Box::from), statement: Statement::parse(text) }
    }

    pub fn select(&self) -> Option<&Select> {
        match &self.statement.verb {
            Verb::Select(select) => Some(select),
            _ => None,
        }
    }
}

/// What a request does to users' tables, as far as that is known.
#[derive(Default)]
pub struct Access {
    /// The statement, if it is a `SELECT`.
    pub read: Option<Arc<Parsed>>,
    /// Each is named once.
    pub partitions: Vec<Partition>,
    /// It may reach other partitions too, as a scan does, or a statement that is not understood.
    pub is_partial: bool,
    /// What must be looked up before more is known.
    pub missing: Vec<Lookup>,
    /// There is more of that than one request may look up at a time.
    pub has_more_missing: bool,
    /// What was used, but should be looked up again.
    pub stale: Vec<Lookup>,
}

impl Access {
    /// The statement and its partition, for a `SELECT` of exactly one.
    pub fn single_read(&self) -> Option<(&Arc<Parsed>, &Partition)> {
        match (&self.read, &self.partitions[..]) {
            (Some(parsed), [partition]) if !self.is_partial => Some((parsed, partition)),
            _ => None,
        }
    }

    fn lack(&mut self, lookup: Lookup) {
        self.is_partial = true;
        match self.missing.len() {
            _ if self.missing.contains(&lookup) => {}
            MAX_MISSING => self.has_more_missing = true,
            _ => self.missing.push(lookup),
        }
    }
}

pub struct Statements {
    env: Env,
    prepared: Cache<Box<[u8]>, Arc<Parsed>, TextWeight>,
    /// With the time at which each was read.
    tables: Cache<TableId, (Arc<Table>, Instant)>,
    /// The ids for which the database gave no text.
    unlisted: Cache<Box<[u8]>, ()>,
    pending: Pending,
    tasks: Tasks,
}

#[derive(Clone)]
struct TextWeight;

impl Weighter<Box<[u8]>, Arc<Parsed>> for TextWeight {
    /// A parsed statement takes a few times its text.
    fn weight(&self, _: &Box<[u8]>, parsed: &Arc<Parsed>) -> u64 {
        512 + 4 * parsed.text.len() as u64
    }
}

/// Finds a [`TableId`] without making one.
#[derive(Hash)]
struct Names<'a>(&'a str, &'a str);

impl Equivalent<TableId> for Names<'_> {
    fn equivalent(&self, id: &TableId) -> bool {
        (self.0, self.1) == (&*id.keyspace, &*id.table)
    }
}

impl Statements {
    pub fn new(env: Env) -> Arc<Self> {
        // Few shards, so that each has room for the longest statement.
        let mut options = OptionsBuilder::new();
        options.shards(4).estimated_items_capacity(10_000).weight_capacity(PREPARED_BYTES);
        let options = options.build().expect("the options are constants");
        let prepared = Cache::with_options(
            options,
            TextWeight,
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        );
        let tables = Cache::new(TABLES);
        let unlisted = Cache::new(UNLISTED);
        Arc::new(Self {
            env,
            prepared,
            tables,
            unlisted,
            pending: Pending::default(),
            tasks: Tasks::default(),
        })
    }

    /// For a `PREPARE` it finds only what executing the statement will need.
    pub fn examine(&self, context: &Context, request: &Request) -> Access {
        let mut access = Access::default();
        let parse = |text, keyspace: Option<&str>| {
            Arc::new(Parsed::new(text, keyspace.or(context.keyspace.as_deref())))
        };
        let mut add = |statement, values, keyspace| match statement {
            wire::Statement::Text(text) => self.add(&mut access, parse(text, keyspace), values),
            wire::Statement::Prepared(id) => match self.prepared.get(id) {
                Some(parsed) => self.add(&mut access, parsed, values),
                None if id.len() > LONGEST_ID => access.is_partial = true,
                None => access.lack(Lookup::Statement(id.into())),
            },
        };
        match request {
            Request::Query { text, parameters } => {
                add(wire::Statement::Text(text), parameters.values, parameters.keyspace);
            }
            Request::Prepare { text, keyspace } => {
                add(wire::Statement::Text(text), Values::default(), *keyspace)
            }
            Request::Execute { id, parameters, .. } => {
                add(wire::Statement::Prepared(id), parameters.values, None)
            }
            Request::Batch(batch) => {
                for part in &batch.statements {
                    add(part.statement, part.values, batch.parameters.keyspace);
                }
                access.read = None;
            }
        }
        access.partitions.sort_unstable_by_key(Partition::hash);
        access.partitions.dedup();
        access
    }

    fn add(&self, access: &mut Access, parsed: Arc<Parsed>, values: Values) {
        let bindings = Bindings::new(&parsed, values);
        match &parsed.statement.verb {
            Verb::Select(select) => {
                if let Some(table) = self.find(access, &parsed, &select.table) {
                    access.is_partial |=
                        bindings.restricted(&table, &select.restrictions, &mut access.partitions).is_none();
                }
                access.read = Some(parsed);
            }
            Verb::Write(writes) => {
                for write in writes {
                    let Some(table) = self.find(access, &parsed, &write.table) else { continue };
                    let found = match &write.key {
                        Assignments::Columns(columns) => {
                            bindings.restricted(&table, columns, &mut access.partitions)
                        }
                        Assignments::Json(object) => bindings.in_json(&table, object, &mut access.partitions),
                    };
                    access.is_partial |= found.is_none();
                }
            }
            Verb::Other => {}
            Verb::Unknown => access.is_partial = true,
        }
    }

    /// `None` for the database's own tables too.
    fn find(&self, access: &mut Access, parsed: &Parsed, name: &TableName) -> Option<Arc<Table>> {
        let keyspace = name.keyspace.as_deref().or(parsed.keyspace.as_deref())?;
        if SYSTEM_KEYSPACES.contains(&keyspace) || keyspace.len().max(name.table.len()) > LONGEST_ID {
            return None;
        }
        let lookup = || Lookup::Table(TableId::new(keyspace, &name.table));
        let Some((table, read_at)) = self.tables.get(&Names(keyspace, &name.table)) else {
            access.lack(lookup());
            return None;
        };
        if self.env.instant() > read_at + TABLE_AGE && access.stale.is_empty() {
            access.stale.push(lookup());
        }
        Some(table)
    }

    pub fn table(&self, id: &TableId) -> Option<Arc<Table>> {
        self.tables.get(id).map(|(table, _)| table)
    }

    /// Notes the id that the database gave to a statement.
    pub fn learn(&self, id: &[u8], text: &str, keyspace: Option<&str>) {
        let parsed = match text.len() {
            ..=LONGEST_PREPARED => Parsed::new(text, keyspace),
            _ => Parsed { statement: Statement { verb: Verb::Unknown, markers: 0 }, ..Parsed::new("", None) },
        };
        self.prepared.insert(id.into(), parsed.into());
    }

    /// Whether only a new `PREPARE` can tell what the statement is.
    pub fn is_unlisted(&self, id: &[u8]) -> bool {
        self.unlisted.contains_key(id)
    }

    /// After a change of the schema. The tables that `is_kept` stay in use until they are looked up again.
    pub fn forget(&self, is_changed: impl Fn(&TableId) -> bool, is_kept: impl Fn(&TableId) -> bool) {
        self.tables.retain(|id, _| !is_changed(id) || is_kept(id));
        self.pending.forget(is_changed);
    }
}
