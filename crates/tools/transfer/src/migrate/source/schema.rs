//! What the database says about the table, and its names as CQL and as users write them.

use anyhow::{Context, Result, bail};
use scylla::client::session::Session;
use scylla::deserialize::row::DeserializeRow;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};
use unskew_cql::{TableDefinition, Type, UserTypes};
use uuid::Uuid;

use super::location::TableLocation;
use super::table::Row;
use crate::columns::{split, unquote};
use crate::migrate::text;

/// In the order in which a [`Schema`] lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Partition,
    Clustering,
    Other,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub role: Role,
    /// As CQL writes it, such as `list<text>`.
    pub cql_type: String,
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub keyspace: String,
    pub table: String,
    /// A table that is dropped and made again has another.
    pub id: Uuid,
    pub default_ttl_seconds: i32,
    /// The primary key in its order, then the rest by name. Rows hold their values in this order.
    pub columns: Vec<Column>,
    pub user_types: UserTypes,
}

impl Schema {
    pub async fn read(session: &Session, location: &TableLocation) -> Result<Self> {
        let keyspace = &location.cluster.keyspace;
        let select =
            "SELECT table_name, id, default_time_to_live FROM system_schema.tables WHERE keyspace_name = ?";
        let mut tables: Vec<(String, Uuid, Option<i32>)> = ask(session, select, (keyspace,)).await?;
        if tables.is_empty() {
            bail!("the keyspace {keyspace} does not exist, or has no table");
        }
        let names: Vec<_> = tables.iter().map(|table| &*table.0).collect();
        let at = find(&names, &location.table).with_context(|| {
            format!("the keyspace {keyspace} has no table {:?}; it has {}", location.table, some_of(&names))
        })?;
        let (table, id, ttl) = tables.swap_remove(at);
        let columns = columns(session, keyspace, &table).await?;
        let user_types = user_types(session, keyspace).await?;
        Ok(Self {
            keyspace: keyspace.clone(),
            table,
            id,
            default_ttl_seconds: ttl.unwrap_or(0),
            columns,
            user_types,
        })
    }

    /// The schema that the database would make of a `CREATE TABLE`.
    pub(in crate::migrate) fn defined(table: &TableDefinition, user_types: UserTypes) -> Self {
        let key: Vec<_> = table.partition_key.iter().chain(&table.clustering).collect();
        let place = |name: &String| key.iter().position(|column| *column == name);
        let column = |(name, written): &(String, String)| {
            let role = match place(name) {
                Some(at) if at < table.partition_key.len() => Role::Partition,
                Some(_) => Role::Clustering,
                None => Role::Other,
            };
            let cql_type = match Type::parse(written, &user_types) {
                Type::Native(native) => native.name().into(),
                _ => written.clone(),
            };
            Column { name: name.clone(), role, cql_type }
        };
        let mut columns: Vec<_> = table.columns.iter().map(column).collect();
        columns.sort_by_key(|column| (column.role, place(&column.name), column.name.clone()));
        let default_ttl_seconds = table.default_ttl_seconds;
        Self { table: table.name.clone(), default_ttl_seconds, columns, user_types, ..Self::default() }
    }

    pub(in crate::migrate) fn type_of(&self, at: usize) -> Type {
        Type::parse_for_text(&self.columns[at].cql_type, &self.user_types)
    }

    /// The row's primary key, for a message.
    pub(in crate::migrate) fn name_of_row(&self, row: &Row) -> String {
        named(self.key(), row)
    }

    pub(super) fn name_of_partition(&self, row: &Row) -> String {
        named(&self.columns[..self.count(Role::Partition)], row)
    }

    /// The places of the columns in a list such as `channel_id,"Odd, name"`, which `flag` gave.
    pub(in crate::migrate) fn resolve(&self, flag: &str, list: &str) -> Result<Vec<usize>> {
        let names: Vec<_> = self.columns.iter().map(|column| &*column.name).collect();
        let place = |name: &str| {
            find(&names, name).with_context(|| {
                format!("{flag}: {} has no column {name:?}; it has {}", self.table, some_of(&names))
            })
        };
        split(list).map(place).collect()
    }

    pub(in crate::migrate) fn count(&self, role: Role) -> usize {
        self.columns.iter().filter(|column| column.role == role).count()
    }

    /// The primary key, which comes first in a row.
    pub(in crate::migrate) fn key(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.count(Role::Other)]
    }
}

fn named(columns: &[Column], row: &Row) -> String {
    let pairs = columns
        .iter()
        .zip(row)
        .map(|(column, value)| format!("{}={:.80}", column.name, value.as_ref().map_or("null".into(), text)));
    pairs.collect::<Vec<_>>().join(", ")
}

async fn user_types(session: &Session, keyspace: &str) -> Result<UserTypes> {
    let select =
        "SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = ?";
    let rows: Vec<(String, Vec<String>, Vec<String>)> = ask(session, select, (keyspace,)).await?;
    Ok(rows
        .into_iter()
        .map(|(name, fields, types)| (name, fields.into_iter().zip(types).collect()))
        .collect())
}

async fn columns(session: &Session, keyspace: &str, table: &str) -> Result<Vec<Column>> {
    let select = "SELECT kind, position, column_name, type FROM system_schema.columns \
                  WHERE keyspace_name = ? AND table_name = ?";
    let mut rows: Vec<(String, i32, String, String)> = ask(session, select, (keyspace, table)).await?;
    let role = |kind: &str| match kind {
        "partition_key" => Role::Partition,
        "clustering" => Role::Clustering,
        _ => Role::Other,
    };
    rows.sort_by_key(|(kind, position, name, _)| (role(kind), *position, name.clone()));
    Ok(rows
        .into_iter()
        .map(|(kind, _, name, cql_type)| Column { name, role: role(&kind), cql_type })
        .collect())
}

async fn ask<R>(session: &Session, text: &str, values: impl SerializeRow) -> Result<Vec<R>>
where
    R: for<'a> DeserializeRow<'a, 'a>,
{
    let mut statement = Statement::new(text);
    statement.set_consistency(Consistency::One);
    let reply = session.query_unpaged(statement, values).await.context("cannot read the table's schema")?;
    Ok(reply.into_rows_result()?.rows()?.collect::<Result<_, _>>()?)
}

/// A name in double quotes is exact. Any other is exact if it can be, and otherwise in lower case, as in CQL.
fn find(names: &[&str], written: &str) -> Option<usize> {
    let place = |wanted: &str| names.iter().position(|name| *name == wanted);
    match unquote(written) {
        Some(exact) => place(&exact),
        None => place(written).or_else(|| place(&written.to_lowercase())),
    }
}

fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 30;
    names[..names.len().min(SHOWN)].join(", ") + if names.len() > SHOWN { ", ..." } else { "" }
}

/// A name as it goes into a statement.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
