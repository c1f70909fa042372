//! Asks the database for a table's key, or for the text of a statement that was prepared elsewhere.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, try_join};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use unskew_cql::{Type, UserTypes, elements};

use super::{Column, Statements, Table};
use crate::Connection;
use crate::wire::{Cursor, Envelope, Outcome, Parameters, Put, Request, Response, Values, consistency};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A lookup that found nothing is not repeated for this long.
const PAUSE: Duration = Duration::from_secs(1);
const MAX_PENDING: usize = 1_024;

const COLUMNS: &str = "SELECT column_name, kind, position, type, clustering_order FROM system_schema.columns \
                       WHERE keyspace_name = ? AND table_name = ?";
const TYPES: &str =
    "SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = ?";
const STATEMENT: &str =
    "SELECT query_string, logged_keyspace FROM system.prepared_statements WHERE prepared_id = ?";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId {
    pub keyspace: Box<str>,
    pub table: Box<str>,
}

impl TableId {
    pub fn new(keyspace: &str, table: &str) -> Self {
        Self { keyspace: keyspace.into(), table: table.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    Table(TableId),
    /// By its id. Only Cassandra lists them, and only to a role that may read that table.
    Statement(Box<[u8]>),
}

/// Whether the database gave an answer, even an empty one.
type Answered = Shared<oneshot::Receiver<bool>>;

/// The lookups that run, and those that have just found nothing.
#[derive(Default)]
pub(super) struct Pending(Mutex<HashMap<Lookup, Answered>>);

impl Pending {
    pub fn forget(&self, is_changed: impl Fn(&TableId) -> bool) {
        self.0.lock().retain(|lookup, _| !matches!(lookup, Lookup::Table(id) if is_changed(id)));
    }
}

impl Statements {
    /// Starts the lookup on the connection, unless it runs already. It goes on if the future is dropped. The
    /// future tells whether the database has answered.
    pub fn fetch(
        self: &Arc<Self>,
        connection: &Connection,
        lookup: &Lookup,
    ) -> impl Future<Output = bool> + Send + use<> {
        let answered = self.start(connection, lookup);
        async { futures::future::OptionFuture::from(answered).await == Some(Ok(true)) }
    }

    fn start(self: &Arc<Self>, connection: &Connection, lookup: &Lookup) -> Option<Answered> {
        let (done, answered) = oneshot::channel();
        let answered = answered.shared();
        let mut pending = self.pending.0.lock();
        if pending.contains_key(lookup) || pending.len() >= MAX_PENDING {
            return pending.get(lookup).cloned();
        }
        pending.insert(lookup.clone(), answered.clone());
        drop(pending);
        let query = match lookup {
            Lookup::Table(id) => self.read_table(connection, id),
            Lookup::Statement(id) => self.read_statement(connection, id),
        };
        let statements = self.clone();
        let lookup = lookup.clone();
        self.tasks.spawn("lookup", async move {
            let is_found = tokio::time::timeout(TIMEOUT, query).await.ok().flatten();
            if is_found == Some(true) {
                statements.pending.0.lock().remove(&lookup);
                let _ = done.send(true);
            } else {
                let _ = done.send(is_found.is_some());
                statements.env.sleep(PAUSE).await;
                statements.pending.0.lock().remove(&lookup);
            }
        });
        Some(answered)
    }

    /// The future gives whether the table exists, or `None` after a failure.
    fn read_table(
        self: &Arc<Self>,
        connection: &Connection,
        id: &TableId,
    ) -> BoxFuture<'static, Option<bool>> {
        let columns =
            connection.send(query(connection, COLUMNS, &[id.keyspace.as_bytes(), id.table.as_bytes()]));
        let types = connection.send(query(connection, TYPES, &[id.keyspace.as_bytes()]));
        let statements = self.clone();
        let id = id.clone();
        Box::pin(async move {
            let (columns, types) = try_join(columns, types).await.ok()?;
            let table = table(id.clone(), &columns, &user_types(&types).unwrap_or_default())?;
            let exists = !table.key.is_empty();
            if exists {
                statements.keep(table);
            } else {
                statements.tables.remove(&id);
            }
            Some(exists)
        })
    }

    pub(crate) fn keep(&self, table: Table) {
        let table = self.table(&table.id).filter(|known| **known == table).unwrap_or_else(|| table.into());
        self.tables.insert(table.id.clone(), (table, self.env.instant()));
    }

    fn read_statement(
        self: &Arc<Self>,
        connection: &Connection,
        id: &[u8],
    ) -> BoxFuture<'static, Option<bool>> {
        let answer = connection.send(query(connection, STATEMENT, &[id]));
        let statements = self.clone();
        let id = id.to_vec();
        Box::pin(async move {
            let answer = answer.await.ok()?;
            let Some([statement, keyspace]) = rows(&answer).and_then(|mut rows| rows.pop()) else {
                statements.unlisted.insert(id.into(), ());
                return Some(false);
            };
            statements.learn(&id, text(statement)?, text(keyspace).filter(|name| !name.is_empty()));
            Some(true)
        })
    }
}

fn query(connection: &Connection, text: &str, values: &[&[u8]]) -> Envelope {
    let mut encoded = Vec::new();
    values.iter().for_each(|value| encoded.put_cell(Some(value)));
    let values = Values { count: values.len() as u16, named: false, encoded: &encoded };
    let parameters = Parameters { consistency: consistency::LOCAL_ONE, values, ..Default::default() };
    Request::Query { text, parameters }.encode(connection.version)
}

/// A null is empty.
fn rows<const N: usize>(answer: &Envelope) -> Option<Vec<[&[u8]; N]>> {
    let Outcome::Rows(rows) = Response::parse(answer).ok()?.outcome else { return None };
    let cells = |row| {
        let mut row = Cursor(row);
        let cells = (0..rows.metadata.column_count).map(|_| row.bytes().map(Option::unwrap_or_default).ok());
        cells.collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    rows.iter().map(|row| cells(row.ok()?)).collect()
}

fn text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell).ok()
}

fn user_types(answer: &Envelope) -> Option<UserTypes> {
    let texts = |list| {
        elements(list)?.into_iter().map(|cell| text(cell).map(String::from)).collect::<Option<Vec<_>>>()
    };
    let user_type = |[name, fields, types]: [_; 3]| {
        Some((text(name)?.into(), texts(fields)?.into_iter().zip(texts(types)?).collect()))
    };
    rows(answer)?.into_iter().map(user_type).collect()
}

fn table(id: TableId, columns: &Envelope, user_types: &UserTypes) -> Option<Table> {
    let mut table = Table { id, key: Vec::new(), clustering: Vec::new(), statics: Vec::new() };
    let mut columns = rows(columns)?;
    columns.sort_by_key(|[_, _, position, _, _]| *position);
    for [name, kind, _, type_name, order] in columns {
        let name = text(name)?.to_owned();
        let column = |name| {
            Some(Column {
                name,
                kind: Type::parse(text(type_name)?, user_types),
                is_descending: order.eq_ignore_ascii_case(b"desc"),
            })
        };
        match kind {
            b"partition_key" => table.key.push(column(name)?),
            b"clustering" => table.clustering.push(column(name)?),
            b"static" => table.statics.push(name),
            _ => {}
        }
    }
    Some(table)
}
