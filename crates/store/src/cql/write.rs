//! Stamped writes and deletes, as unlogged batches of one partition each.
//!
//! The stamp is the request's timestamp and stays the same on every attempt, so a retry cannot overtake a later
//! change.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchStatement, BatchType};
use scylla::statement::prepared::PreparedStatement;

use super::Cql;
use super::statements::Op;
use crate::{Partition, Position, Result, Row, Shape, Span, Stamp, StoreError, Table};

const BATCH_ROWS: usize = 250;
const BATCH_BYTES: usize = 512 << 10;
/// The batches of one call that are in flight at once.
const CONCURRENCY: usize = 32;
/// Conditional writes carry the database's clock, which may lead the stamp. An hour more is sure to cover them.
const REGISTER_MARGIN: i64 = 3_600_000_000;

impl Cql {
    pub(super) async fn insert(
        &self,
        table: &Table,
        stamp: Stamp,
        groups: &[(Partition, Vec<Row>)],
    ) -> Result<()> {
        let statement = self.stamped(table, Op::Insert, stamp).await?;
        let mut batches = Vec::new();
        for (Partition { key, bucket, lane }, rows) in groups {
            for chunk in chunks(rows, |row| key.len() + row.size()) {
                let values = chunk.iter().map(|Row { position, value }| {
                    (&**key, *bucket, *lane, position.time, &position.id[..], &value[..])
                });
                batches.push(values.collect());
            }
        }
        self.send_all(table, &statement, batches).await
    }

    pub(super) async fn delete_rows(
        &self,
        table: &Table,
        stamp: Stamp,
        groups: &[(Partition, Vec<Position>)],
    ) -> Result<()> {
        let statement = self.stamped(table, Op::DeleteRow, stamp).await?;
        let mut batches = Vec::new();
        for (Partition { key, bucket, lane }, positions) in groups {
            for chunk in chunks(positions, |position| key.len() + position.id.len()) {
                batches.push(chunk.iter().map(|at| (&**key, *bucket, *lane, at.time, &at.id[..])).collect());
            }
        }
        self.send_all(table, &statement, batches).await
    }

    pub(super) async fn erase(
        &self,
        table: &Table,
        stamp: Stamp,
        partition: &Partition,
        span: &Span,
    ) -> Result<()> {
        let margin = if table.shape == Shape::Registers { REGISTER_MARGIN } else { 0 };
        let statement = self.stamped(table, Op::DeleteSpan, Stamp(stamp.0.saturating_add(margin))).await?;
        self.send(table, &statement, vec![super::span_values(partition, span)]).await
    }

    async fn stamped(&self, table: &Table, op: Op, stamp: Stamp) -> Result<PreparedStatement> {
        let mut statement = self.statement(table, op).await?;
        statement.set_timestamp(Some(stamp.0));
        Ok(statement)
    }

    /// After a failure it starts no more batches, and awaits those in flight to learn whether any was applied.
    async fn send_all<V: SerializeRow + Send + Sync>(
        &self,
        table: &Table,
        statement: &PreparedStatement,
        batches: Vec<Vec<V>>,
    ) -> Result<()> {
        let (mut waiting, mut in_flight) = (batches.into_iter(), FuturesUnordered::new());
        let (mut failure, mut may_have_written) = (None, false);
        loop {
            while failure.is_none()
                && in_flight.len() < CONCURRENCY
                && let Some(batch) = waiting.next()
            {
                in_flight.push(self.send(table, statement, batch));
            }
            let Some(outcome) = in_flight.next().await else { break };
            may_have_written |= matches!(outcome, Ok(()) | Err(StoreError::Uncertain(_)));
            failure = failure.or(outcome.err());
        }
        match failure {
            None => Ok(()),
            Some(error @ StoreError::Uncertain(_)) => Err(error),
            Some(error) if may_have_written => {
                Err(StoreError::Uncertain(format!("part of it failed: {error}")))
            }
            Some(error) => Err(error),
        }
    }

    async fn send<V: SerializeRow + Send + Sync>(
        &self,
        table: &Table,
        statement: &PreparedStatement,
        rows: Vec<V>,
    ) -> Result<()> {
        let session = self.link.session()?;
        if let [row] = rows.as_slice() {
            return self.link.write(&table.name, || session.execute_unpaged(statement, row)).await;
        }
        let statements = vec![BatchStatement::PreparedStatement(statement.clone()); rows.len()];
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
        batch.set_timestamp(statement.get_timestamp());
        batch.set_is_idempotent(true);
        self.link.write(&table.name, || session.batch(&batch, &rows)).await
    }
}

/// Cuts `items` into batches. An item above the limit on bytes goes alone.
fn chunks<T>(mut items: &[T], size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = items.iter().take(BATCH_ROWS).take_while(|item| {
            bytes += size(item);
            bytes <= BATCH_BYTES
        });
        let length = fitting.count().max(1);
        items.split_off(..length)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_bounded_by_rows_and_by_bytes() {
        let lengths = |sizes: &[usize]| chunks(sizes, |size| *size).map(<[_]>::len).collect::<Vec<_>>();
        assert_eq!(lengths(&[1; 2 * BATCH_ROWS + 1]), [BATCH_ROWS, BATCH_ROWS, 1]);
        assert_eq!(lengths(&[1, BATCH_BYTES - 1, 1, 8 * BATCH_BYTES, 1]), [2, 1, 1, 1]);
        assert!(lengths(&[]).is_empty());
    }
}
