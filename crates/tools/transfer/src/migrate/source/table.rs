//! The session with the table's cluster, and the statements that read it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use scylla::client::session::Session;
use scylla::cluster::metadata::ColumnType;
use scylla::deserialize::row::{ColumnIterator, RawColumn};
use scylla::deserialize::value::DeserializeValue;
use scylla::errors::ExecutionError;
use scylla::response::PagingState;
use scylla::response::query_result::QueryResult;
use scylla::statement::Statement;
use scylla::statement::prepared::PreparedStatement;
use scylla::value::CqlValue;
use unskew_base::Env;
use unskew_cql::Type;

use super::errors::pause;
use super::location::TableLocation;
use super::range::{Piece, Range};
use super::reader::{FIRST_ROWS, Page};
use super::schema::{Column, Role, Schema, quote};
use super::slice::Slice;
use crate::migrate::retry::BACKOFF;

const PREPARE_TIMEOUT: Duration = Duration::from_secs(30);

/// A value for each column of the [`Schema`].
pub type Row = Vec<Option<CqlValue>>;

pub struct Source {
    pub schema: Schema,
    session: Session,
    by_tokens: PreparedStatement,
    by_key: PreparedStatement,
    pub(super) env: Env,
}

/// One answer of the database.
pub(super) struct Reply {
    pub page: Page,
    pub bytes: usize,
    pub last_token: Option<i64>,
    /// `None` is the only sign of the end.
    pub paging: Option<Vec<u8>>,
}

impl Source {
    /// Pages tell of their rows' TTLs only `with_ttls`.
    pub async fn open(location: &TableLocation, with_ttls: bool, env: &Env) -> Result<Self> {
        let (session, _) = unskew_store::connect_cql(&location.cluster).await?;
        let schema = Schema::read(&session, location).await?;
        let token = token(&schema);
        let select = |ttls: &str| {
            format!("SELECT {}, {token}{ttls} FROM {} WHERE", list(&schema.columns, "", ", "), table(&schema))
        };
        let by_tokens =
            |ttls: &str| prepare(&session, format!("{} {token} >= ? AND {token} <= ?", select(ttls)));
        let by_tokens = match with_ttls {
            false => by_tokens("").await?,
            true => match by_tokens(&ttls(&schema, true)).await {
                Ok(statement) => statement,
                // Before Cassandra 5.0, a value of several cells does not tell its TTL.
                Err(_) => by_tokens(&ttls(&schema, false)).await?,
            },
        };
        let by_key =
            prepare(&session, format!("{} {}", select(""), list(schema.key(), " = ?", " AND "))).await?;
        Ok(Self { schema, session, by_tokens, by_key, env: env.clone() })
    }

    pub(super) fn clustering(&self) -> &[Column] {
        &self.schema.key()[self.schema.count(Role::Partition)..]
    }

    /// Some rows from the start of the ring, if they are easy to read.
    pub async fn glance(&self) -> Page {
        self.page(&Range::whole().0[0], FIRST_ROWS).await.map(|reply| reply.page).unwrap_or_default()
    }

    /// The greatest or the least value of the first clustering column in a partition, if it is easy to read.
    pub(super) async fn end_of(&self, partition: &[Option<CqlValue>], is_greatest: bool) -> Option<CqlValue> {
        let column = quote(&self.clustering().first()?.name);
        let key = list(&self.schema.columns[..partition.len()], " = ?", " AND ");
        let order = if is_greatest { "DESC" } else { "ASC" };
        let text = format!(
            "SELECT {column} FROM {} WHERE {key} ORDER BY {column} {order} LIMIT 1",
            table(&self.schema)
        );
        self.first_row(text, partition).await?.pop()?
    }

    /// The key of the partition with this token, if it is easy to read.
    pub(super) async fn key_at(&self, at: i64) -> Option<Row> {
        let key = list(&self.schema.columns[..self.schema.count(Role::Partition)], "", ", ");
        let text =
            format!("SELECT DISTINCT {key} FROM {} WHERE {} = ?", table(&self.schema), token(&self.schema));
        self.first_row(text, &[Some(CqlValue::BigInt(at))]).await
    }

    async fn first_row(&self, text: String, values: &[Option<CqlValue>]) -> Option<Row> {
        let result = self.session.query_unpaged(text, values).await.ok()?.into_rows_result().ok()?;
        Some(result.first_row::<scylla::value::Row>().ok()?.columns)
    }

    /// The row that now has the primary key of `row`.
    pub async fn read_again(&self, row: &Row) -> Result<Option<Row>> {
        let key = &row[..self.schema.key().len()];
        let mut retries = BACKOFF.start(&self.env);
        loop {
            match self.session.execute_unpaged(&self.by_key, key).await {
                Ok(result) => return Ok(self.decode(result, None)?.page.rows.pop()),
                Err(error) => pause(&mut retries, error.into()).await?,
            }
        }
    }

    pub(super) async fn page(&self, piece: &Piece, rows: usize) -> Result<Reply> {
        let mut values = vec![CqlValue::BigInt(piece.tokens.0), CqlValue::BigInt(piece.tokens.1)];
        let paging = piece.paging.clone().map_or_else(PagingState::start, PagingState::new_from_raw_bytes);
        let outcome = if let Some(span) = piece.clustering {
            let slice = Slice::new(self.clustering(), &piece.fixed)
                .context("the checkpoint is damaged")?
                .within(span);
            let text = format!("{}{} ALLOW FILTERING", self.by_tokens.get_statement(), slice.text);
            values.extend(slice.values);
            self.session
                .query_single_page(Statement::new(text).with_page_size(rows.try_into()?), values, paging)
                .await
        } else {
            let mut statement = self.by_tokens.clone();
            statement.set_page_size(rows.try_into()?);
            self.session.execute_single_page(&statement, values, paging).await
        };
        let (result, next) = match outcome {
            Err(ExecutionError::BadQuery(error)) => {
                bail!("only tables under Murmur3Partitioner can be read: {error}")
            }
            outcome => outcome?,
        };
        let next = next.into_paging_control_flow().continue_value();
        self.decode(result, next.and_then(|state| state.as_bytes_slice().map(|bytes| bytes.to_vec())))
    }

    /// A row's columns are followed by its token, and then by any TTLs.
    fn decode(&self, result: QueryResult, paging: Option<Vec<u8>>) -> Result<Reply> {
        let result = result.into_rows_result()?;
        let mut reply =
            Reply { page: Page::default(), bytes: result.rows_bytes_size(), last_token: None, paging };
        let width = self.schema.columns.len();
        for (at, columns) in result.rows::<ColumnIterator>()?.enumerate() {
            let mut columns = columns?;
            let mut row = Row::with_capacity(width);
            for column in columns.by_ref().take(width) {
                row.push(value(&column?)?);
            }
            reply.last_token = value(&columns.next().context("the database sent no token")??)?;
            let ttl = columns.try_fold(None, |most, column| anyhow::Ok(most.max(longest_ttl(&column?)?)))?;
            reply.page.ttls.extend(ttl.filter(|ttl| *ttl > 0).map(|ttl| (at, ttl)));
            reply.page.rows.push(row);
        }
        Ok(reply)
    }
}

fn value<'a, T: DeserializeValue<'a, 'a>>(column: &RawColumn<'a, 'a>) -> Result<T> {
    T::type_check(column.spec.typ())?;
    Ok(T::deserialize(column.spec.typ(), column.slice)?)
}

/// A value of several cells has a list of TTLs, with a null for each cell that has none.
fn longest_ttl(column: &RawColumn<'_, '_>) -> Result<Option<i32>> {
    match column.spec.typ() {
        ColumnType::Native(_) => value(column),
        _ => Ok(value::<Option<Vec<Option<i32>>>>(column)?.into_iter().flatten().max().flatten()),
    }
}

/// Selects the TTL of each column that can have one.
fn ttls(schema: &Schema, of_several_cells: bool) -> String {
    let is_one_cell = |at: usize, cql_type: &str| {
        cql_type.starts_with("frozen<")
            || cql_type.starts_with("vector<")
            || matches!(schema.type_of(at), Type::Native(_))
    };
    let columns = schema.columns.iter().enumerate().skip(schema.key().len());
    columns
        .filter(|(at, column)| {
            column.cql_type != "counter" && (of_several_cells || is_one_cell(*at, &column.cql_type))
        })
        .map(|(_, column)| format!(", TTL({})", quote(&column.name)))
        .collect()
}

fn list(columns: &[Column], suffix: &str, separator: &str) -> String {
    columns.iter().map(|column| quote(&column.name) + suffix).collect::<Vec<_>>().join(separator)
}

fn token(schema: &Schema) -> String {
    format!("token({})", list(&schema.columns[..schema.count(Role::Partition)], "", ", "))
}

fn table(schema: &Schema) -> String {
    format!("{}.{}", quote(&schema.keyspace), quote(&schema.table))
}

/// The driver waits for every node, with no timeout of its own.
async fn prepare(session: &Session, text: String) -> Result<PreparedStatement> {
    let prepared = tokio::time::timeout(PREPARE_TIMEOUT, session.prepare(text)).await;
    prepared.context("a node took too long to prepare a statement")?.context("cannot read the table")
}
