//! What the database says about the table, and its names as CQL and as users write them.

use anyhow::{Context, Result, bail};
use scylla::client::session::Session;
use scylla::deserialize::row::DeserializeRow;
use scylla::serialize::row::SerializeRow;
use scylla::statement::{Consistency, Statement};
use uuid::Uuid;

use super::location::TableLocation;
use crate::columns::{split, unquote};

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
        Ok(Self { keyspace: keyspace.clone(), table, id, default_ttl_seconds: ttl.unwrap_or(0), columns })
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
