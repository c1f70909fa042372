//! The session with the table's cluster, and the statements that read it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use scylla::client::session::Session;
use scylla::errors::ExecutionError;
use scylla::response::PagingState;
use scylla::statement::prepared::PreparedStatement;
use scylla::value::CqlValue;
use unskew_base::Env;

use super::errors::pause;
use super::location::TableLocation;
use super::range::{Axis, Piece};
use super::schema::{Column, Role, Schema, quote};
use crate::migrate::retry::BACKOFF;

const PREPARE_TIMEOUT: Duration = Duration::from_secs(30);

/// A value for each column of the [`Schema`].
pub type Row = Vec<Option<CqlValue>>;

pub struct Source {
    pub schema: Schema,
    session: Session,
    by_tokens: PreparedStatement,
    /// If the first clustering column can be cut into spans.
    pub(super) by_slice: Option<(Axis, PreparedStatement)>,
    by_key: PreparedStatement,
    pub(super) env: Env,
}

/// One answer of the database.
pub(super) struct Reply {
    pub rows: Vec<Row>,
    pub bytes: usize,
    pub last_token: Option<i64>,
    /// `None` is the only sign of the end.
    pub paging: Option<Vec<u8>>,
}

impl Source {
    pub async fn open(location: &TableLocation, env: &Env) -> Result<Self> {
        let (session, _) = unskew_store::connect_cql(&location.cluster).await?;
        let schema = Schema::read(&session, location).await?;
        let list = |columns: &[Column], suffix: &str, separator: &str| {
            columns.iter().map(|column| quote(&column.name) + suffix).collect::<Vec<_>>().join(separator)
        };
        let (partition, clustering) = schema.key().split_at(schema.count(Role::Partition));
        let token = format!("token({})", list(partition, "", ", "));
        let table = format!("{}.{}", quote(&schema.keyspace), quote(&schema.table));
        let select = format!("SELECT {}, {token} FROM {table} WHERE", list(&schema.columns, "", ", "));
        let tokens = format!("{select} {token} >= ? AND {token} <= ?");

        let by_tokens = prepare(&session, tokens.clone()).await?;
        let by_key = prepare(&session, format!("{select} {}", list(schema.key(), " = ?", " AND "))).await?;
        let mut by_slice = None;
        if let Some((axis, name)) =
            clustering.first().and_then(|first| Some((Axis::of(&first.cql_type)?, quote(&first.name))))
        {
            let slice = format!("{tokens} AND {name} >= ? AND {name} <= ? ALLOW FILTERING");
            // A guardrail may forbid this statement, and most tables never need it.
            by_slice = prepare(&session, slice).await.ok().map(|statement| (axis, statement));
        }
        Ok(Self { schema, session, by_tokens, by_slice, by_key, env: env.clone() })
    }

    /// The row that now has the primary key of `row`.
    pub async fn read_again(&self, row: &Row) -> Result<Option<Row>> {
        let key = &row[..self.schema.key().len()];
        let mut retries = BACKOFF.start(&self.env);
        loop {
            match self.session.execute_unpaged(&self.by_key, key).await {
                Ok(result) => return Ok(decode(result, None)?.rows.pop()),
                Err(error) => pause(&mut retries, error.into()).await?,
            }
        }
    }

    pub(super) async fn page(&self, piece: &Piece, rows: usize) -> Result<Reply> {
        let mut values = vec![CqlValue::BigInt(piece.tokens.0), CqlValue::BigInt(piece.tokens.1)];
        let mut statement = match (piece.clustering, &self.by_slice) {
            (None, _) => self.by_tokens.clone(),
            (Some(span), Some((axis, statement))) => {
                values.extend(axis.bounds(span));
                statement.clone()
            }
            (Some(_), None) => bail!("the checkpoint needs ALLOW FILTERING, which the database refuses"),
        };
        statement.set_page_size(rows.try_into()?);
        let paging = piece.paging.clone().map_or_else(PagingState::start, PagingState::new_from_raw_bytes);
        let (result, next) = match self.session.execute_single_page(&statement, values, paging).await {
            Err(ExecutionError::BadQuery(error)) => {
                bail!("only tables under Murmur3Partitioner can be read: {error}")
            }
            outcome => outcome?,
        };
        let next = next.into_paging_control_flow().continue_value();
        decode(result, next.and_then(|state| state.as_bytes_slice().map(|bytes| bytes.to_vec())))
    }
}

fn decode(result: scylla::response::query_result::QueryResult, paging: Option<Vec<u8>>) -> Result<Reply> {
    let result = result.into_rows_result()?;
    let mut reply = Reply { rows: Vec::new(), bytes: result.rows_bytes_size(), last_token: None, paging };
    for row in result.rows::<scylla::value::Row>()? {
        let mut row = row?.columns;
        reply.last_token = row.pop().flatten().and_then(|token| token.as_bigint());
        reply.rows.push(row);
    }
    Ok(reply)
}

/// The driver waits for every node, with no timeout of its own.
async fn prepare(session: &Session, text: String) -> Result<PreparedStatement> {
    let prepared = tokio::time::timeout(PREPARE_TIMEOUT, session.prepare(text)).await;
    prepared.context("a node took too long to prepare a statement")?.context("cannot read the table")
}
