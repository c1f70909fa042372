//! Stamped writes and deletes, as unlogged batches.
//!
//! A batch holds one partition, or a few small ones that have the same replicas. Its coordinator is then a replica of
//! them all, so it does no more than it would for separate requests, and is spared their overhead.
//!
//! The stamp is the request's timestamp and stays the same on every attempt, so a retry cannot overtake a later
//! change.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use scylla::serialize::row::SerializeRow;
use scylla::statement::Consistency;
use scylla::statement::batch::{Batch, BatchStatement, BatchType};
use scylla::statement::prepared::PreparedStatement;

use super::Cql;
use super::statements::Op;
use crate::{Partition, Position, Quorum, Result, Row, Shape, Span, Stamp, StoreError, Table, cost};

const BATCH_ROWS: usize = 250;
const BATCH_BYTES: usize = 512 << 10;
/// Cassandra warns of a batch of more than 10 partitions, or of 5 KiB in several.
const SHARED_PARTITIONS: usize = 8;
const SHARED_BYTES: usize = 4 << 10;
/// What a row adds to a batch beside its key and value, as the server counts it.
const ROW_OVERHEAD: usize = 64;
/// The batches of one call that are in flight at once.
const CONCURRENCY: usize = 32;
/// Conditional writes carry the database's clock, which may lead the stamp. An hour more is sure to cover them.
const REGISTER_MARGIN: i64 = 3_600_000_000;

/// The values of a batch's rows, and about their size.
struct Bound<V> {
    rows: Vec<V>,
    bytes: usize,
}

/// A batch that may take more partitions.
struct OpenBatch {
    batch: usize,
    partitions: usize,
    room: usize,
}

impl Cql {
    pub(super) async fn insert(
        &self,
        table: &Table,
        stamp: Stamp,
        groups: &[(Partition, Vec<Row>)],
    ) -> Result<()> {
        let statement = self.stamped(table, Op::Insert, stamp).await?;
        let batches = self.batches(table, &statement, groups, |Partition { key, bucket, lane }, row| {
            (&**key, *bucket, *lane, row.position.time, &row.position.id[..], &row.value[..])
        });
        self.send_all(table, &statement, batches).await
    }

    pub(super) async fn insert_each(
        &self,
        table: &Table,
        stamps: &[Stamp],
        groups: &[(Partition, Vec<Row>)],
    ) -> Result<()> {
        let Some(first) = stamps.first() else { return Ok(()) };
        let statement = self.stamped(table, Op::InsertAt, *first).await?;
        let mut stamps = stamps.iter();
        let batches = self.batches(table, &statement, groups, |Partition { key, bucket, lane }, row| {
            let stamp = stamps.next().unwrap_or(first);
            (&**key, *bucket, *lane, row.position.time, &row.position.id[..], &row.value[..], stamp.0)
        });
        self.send_all(table, &statement, batches).await
    }

    /// `bind` gives the values of each row, in order.
    fn batches<'a, V: SerializeRow>(
        &self,
        table: &Table,
        statement: &PreparedStatement,
        groups: &'a [(Partition, Vec<Row>)],
        mut bind: impl FnMut(&'a Partition, &'a Row) -> V,
    ) -> Vec<Bound<V>> {
        let mut batches = Vec::<Bound<_>>::new();
        let mut open = HashMap::new();
        for (partition @ Partition { key, .. }, rows) in groups {
            for chunk in chunks(rows, |row| key.len() + row.size()) {
                let values: Vec<_> = chunk.iter().map(|row| bind(partition, row)).collect();
                let bytes: usize = chunk.iter().map(|row| key.len() + row.size() + ROW_OVERHEAD).sum();
                let is_small = groups.len() > 1 && bytes <= SHARED_BYTES / 2;
                let replicas = is_small.then(|| self.replicas(table, statement, &values[0])).flatten();
                match replicas.and_then(|replicas| open.get_mut(&replicas)) {
                    Some(OpenBatch { batch, partitions, room })
                        if *partitions < SHARED_PARTITIONS && bytes <= *room =>
                    {
                        *partitions += 1;
                        *room -= bytes;
                        batches[*batch].rows.extend(values);
                        batches[*batch].bytes += bytes;
                    }
                    _ => {
                        let shared = |replicas| {
                            (
                                replicas,
                                OpenBatch { batch: batches.len(), partitions: 1, room: SHARED_BYTES - bytes },
                            )
                        };
                        open.extend(replicas.map(shared));
                        batches.push(Bound { rows: values, bytes });
                    }
                }
            }
        }
        batches
    }

    /// A number that stands for the set of a row's replicas, where the driver knows them.
    fn replicas(
        &self,
        table: &Table,
        statement: &PreparedStatement,
        row: &impl SerializeRow,
    ) -> Option<u128> {
        let token = statement.calculate_token(row).ok()??;
        let cluster = self.link.session().ok()?.get_cluster_state();
        let replicas = cluster.get_token_endpoints(&self.keyspace, &table.name, token);
        replicas.iter().map(|(node, _)| node.host_id.as_u128()).reduce(u128::wrapping_add)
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
                let rows = chunk.iter().map(|at| (&**key, *bucket, *lane, at.time, &at.id[..])).collect();
                batches.push(Bound { rows, bytes: 0 });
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
        let stamp = Stamp(stamp.0.saturating_add(margin));
        if *span == Span::ALL {
            let statement = self.stamped(table, Op::DeletePartition, stamp).await?;
            let rows = vec![(&*partition.key, partition.bucket, partition.lane)];
            return self.send(table, &statement, Bound { rows, bytes: 0 }).await;
        }
        let statement = self.stamped(table, Op::DeleteSpan, stamp).await?;
        self.send(table, &statement, Bound { rows: vec![super::span_values(partition, span)], bytes: 0 })
            .await
    }

    async fn stamped(&self, table: &Table, op: Op, stamp: Stamp) -> Result<PreparedStatement> {
        let mut statement = self.statement(table, op).await?;
        statement.set_timestamp(Some(stamp.0));
        if self.quorum == Quorum::Each && self.spans_data_centres(&*self.link.session()?) {
            statement.set_consistency(Consistency::EachQuorum);
        }
        Ok(statement)
    }

    /// After a failure it starts no more batches, and awaits those in flight to learn whether any was applied.
    async fn send_all<V: SerializeRow + Send + Sync>(
        &self,
        table: &Table,
        statement: &PreparedStatement,
        batches: Vec<Bound<V>>,
    ) -> Result<()> {
        let mut waiting = batches.into_iter();
        let mut in_flight = FuturesUnordered::new();
        let mut failure = None;
        let mut may_have_written = false;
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
        Bound { rows, bytes }: Bound<V>,
    ) -> Result<()> {
        let cost = cost::write(rows.len(), bytes);
        let session = self.link.session()?;
        if let [row] = rows.as_slice() {
            return self.link.write(&table.name, cost, || session.execute_unpaged(statement, row)).await;
        }
        let statements = vec![BatchStatement::PreparedStatement(statement.clone()); rows.len()];
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
        batch.set_timestamp(statement.get_timestamp());
        batch.set_consistency(statement.get_consistency().unwrap_or(self.consistency));
        batch.set_is_idempotent(true);
        self.link.write(&table.name, cost, || session.batch(&batch, &rows)).await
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
