//! Registers, on conditional writes.
//!
//! A conditional write that fails may still have been applied, and a blind repeat would then report a conflict with
//! itself. Its new version is random, so a `SERIAL` read settles the matter: our version means applied, and the
//! expected one means try again. A third may have replaced ours or beaten it, and that stays uncertain.

use std::pin::pin;

use scylla::response::query_result::QueryResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::Consistency;
use scylla::statement::batch::{Batch, BatchStatement, BatchType};
use scylla::value::CqlValue;

use super::Cql;
use super::fault::{Cause, Fault};
use super::link::unreadable;
use super::statements::Op;
use crate::{
    Cas, Expect, Partition, Position, Query, Reach, Result, Span, StoreError, Swap, Table, Version,
    Versioned, cost,
};

#[derive(Clone, Copy)]
pub struct Register<'a> {
    pub table: &'a Table,
    pub partition: &'a Partition,
    pub position: &'a Position,
}

pub struct Proposal<'a> {
    pub table: &'a Table,
    pub partition: &'a Partition,
    /// Not empty.
    pub swaps: &'a [Swap],
    pub version: Version,
}

impl Proposal<'_> {
    /// The register that tells what became of the whole.
    fn first(&self) -> Register<'_> {
        Register { table: self.table, partition: self.partition, position: &self.swaps[0].position }
    }

    fn bind<'a>(&'a self, swap: &'a Swap) -> (Op, Box<dyn SerializeRow + Send + Sync + 'a>) {
        let Partition { key, bucket, lane } = self.partition;
        let Position { time, id } = &swap.position;
        let key = &**key;
        let version = self.version.0;
        let condition = match swap.expected {
            Expect::Anything => None,
            Expect::Absent => Some(None),
            Expect::Version(version) => Some(Some(version.0)),
        };
        match (&swap.value, condition) {
            (Some(value), Some(held)) => {
                (Op::SetIf, Box::new((value, version, key, bucket, lane, time, id, held)))
            }
            (Some(value), None) => (Op::Set, Box::new((value, version, key, bucket, lane, time, id))),
            (None, Some(held)) => (Op::RemoveIf, Box::new((key, bucket, lane, time, id, held))),
            (None, None) => (Op::DeleteRow, Box::new((key, bucket, lane, time, id))),
        }
    }
}

impl Cql {
    pub(super) async fn read_register(
        &self,
        at: Register<'_>,
        level: Consistency,
    ) -> Result<Option<Versioned>> {
        let session = &self.link.session()?;
        let mut statement = self.statement(at.table, Op::Get).await?;
        statement.set_consistency(level);
        let Partition { key, bucket, lane } = at.partition;
        let values = (&**key, *bucket, *lane, at.position.time, &at.position.id[..]);
        let send = |statement| async move { session.execute_unpaged(&statement, values).await };
        let reply = self.read_hedged(at.table, 1, &statement, send).await?;
        let row = reply.into_rows_result().map_err(unreadable)?.maybe_first_row().map_err(unreadable)?;
        Ok(row.map(|(version, value)| Versioned { version: Version(version), value }))
    }

    /// A `SERIAL` read is a round of Paxos, which completes or supersedes any round that was left open.
    pub(super) async fn settle_under_lock(&self, at: Register<'_>) -> Result<Option<Versioned>> {
        let round = pin!(self.settle_round(at));
        self.partition_locks.run(&self.link.env, &self.link.gate, at.table, at.partition, round).await
    }

    async fn settle_round(&self, at: Register<'_>) -> Result<Option<Versioned>> {
        let settled = self.read_register(at, Consistency::Serial).await?;
        if self.spans_data_centres(&*self.link.session()?) {
            // It is settled even while a data centre is lost, which then has no reader to mislead.
            if let Err(error) = self.spread(at).await {
                tracing::debug!(%error, "could not pass a settled register on to every data centre");
            }
        }
        Ok(settled)
    }

    pub(super) async fn swap_under_lock(&self, proposal: &Proposal<'_>) -> Result<Cas> {
        let round = pin!(self.swap_round(proposal));
        self.partition_locks
            .run(&self.link.env, &self.link.gate, proposal.table, proposal.partition, round)
            .await
    }

    async fn swap_round(&self, proposal: &Proposal<'_>) -> Result<Cas> {
        let mut in_doubt = false;
        match self.swap_until_settled(proposal, &mut in_doubt).await {
            Err(error) if in_doubt && !matches!(error, StoreError::Uncertain(_)) => {
                Err(StoreError::Uncertain(error.to_string()))
            }
            outcome => outcome,
        }
    }

    /// Sets `in_doubt` once an attempt may have been applied.
    async fn swap_until_settled(&self, proposal: &Proposal<'_>, in_doubt: &mut bool) -> Result<Cas> {
        let at = proposal.first();
        let version = proposal.version;
        let mut backoff = self.link.backoff();
        loop {
            let fault = match self.propose(proposal).await? {
                Ok(true) => return Ok(Cas::Applied(version)),
                Ok(false) if !*in_doubt => return Ok(Cas::Conflict),
                Ok(false) => Fault::new(Cause::Unknown, "the register changed after a lost reply"),
                Err(fault) if fault.cause == Cause::Refused => return Err(refusal(&fault)),
                Err(fault) if !fault.is_transient() => return Err(fault.into_error(&at.table.name)),
                Err(fault) => fault,
            };
            if fault.cause != Cause::NotSent {
                *in_doubt = true;
                match self.read_register(at, Consistency::Serial).await?.map(|held| held.version) {
                    held if held == Some(version) => {
                        for swap in proposal.swaps {
                            self.spread(Register { position: &swap.position, ..at }).await?;
                        }
                        return Ok(Cas::Applied(version));
                    }
                    held if !proposal.swaps[0].expected.is_met_by(held) => {
                        return Err(StoreError::Uncertain(fault.message));
                    }
                    _ => {}
                }
            }
            if !backoff.again(fault.took).await {
                return Err(fault.into_error(&at.table.name));
            }
        }
    }

    /// Sends the write once, and says whether it was applied.
    async fn propose(&self, proposal: &Proposal<'_>) -> Result<Result<bool, Fault>> {
        let session = self.link.session()?;
        let mut statements = Vec::new();
        let mut values = Vec::new();
        for swap in proposal.swaps {
            let (op, bound) = proposal.bind(swap);
            statements.push(self.statement(proposal.table, op).await?);
            values.push(bound);
        }
        let level =
            if self.spans_data_centres(&session) { Consistency::EachQuorum } else { self.consistency };
        let reply = if let ([statement], [values]) = (&mut statements[..], &values[..]) {
            statement.set_consistency(level);
            self.link.attempt(cost::CONDITIONAL, session.execute_unpaged(statement, &**values)).await
        } else {
            let statements = statements.into_iter().map(BatchStatement::PreparedStatement).collect();
            let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
            batch.set_consistency(level);
            self.link.attempt(cost::CONDITIONAL, session.batch(&batch, &values)).await
        };
        Ok(reply.inspect(|_| self.link.note_success()).and_then(applied))
    }

    /// A `SERIAL` read commits to a majority of all replicas. A read everywhere repairs a quorum of each data centre.
    async fn spread(&self, at: Register<'_>) -> Result<()> {
        let span = Span::only(at.position.clone());
        let query = Query { span, reach: Reach::Everywhere, ..Query::new(at.table, at.partition.clone()) };
        self.read_page(&query).await.map(drop)
    }
}

/// `[applied]` is the first column. Which others follow depends on the server and on the outcome.
fn applied(reply: QueryResult) -> Result<bool, Fault> {
    let row = reply.into_rows_result().ok().and_then(|rows| rows.first_row::<scylla::value::Row>().ok());
    match row.as_ref().and_then(|row| row.columns.first()) {
        Some(Some(CqlValue::Boolean(applied))) => Ok(*applied),
        _ => Err(Fault::new(Cause::Unknown, "the reply to a conditional write has no [applied] column")),
    }
}

fn refusal(fault: &Fault) -> StoreError {
    let advice = "; use ScyllaDB 2025.4 or later, or create the keyspace WITH tablets = {'enabled': false}";
    StoreError::Refused(format!("{}{}", fault.message, if fault.blames_tablets() { advice } else { "" }))
}
