//! Typed records in `unskew_meta`, the one compare-and-set table of a store.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::format::Record;
use unskew_base::gate::Gate;
use unskew_base::{Env, Error, ErrorKind, Result};
use unskew_store::{
    Cas, Expect, Order, Partition, Position, Query, Scan, Shape, Span, Stamper, Store, Swap, Table, Version,
};

use crate::VALIDITY;

const MAX_CONFLICTS: u32 = 20;

#[derive(Clone, Debug)]
pub struct Key {
    pub partition: Partition,
    pub position: Position,
}

#[derive(Clone)]
pub struct Registers {
    store: Arc<dyn Store>,
    table: Table,
    env: Env,
}

impl Registers {
    pub async fn open(store: Arc<dyn Store>, env: Env) -> Result<Self> {
        store.create_table(&Self::table()).await?;
        Ok(Self::existing(store, env))
    }

    /// Creates nothing. Where the table is missing, every call fails.
    pub fn existing(store: Arc<dyn Store>, env: Env) -> Self {
        Self { store, table: Self::table(), env }
    }

    pub fn table() -> Table {
        Table::new("unskew_meta", Shape::Registers)
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        self.store.gate()
    }

    pub(crate) async fn outlast_caches(&self, periods: u32) {
        if !self.store.is_exclusive() {
            self.env.sleep(VALIDITY * periods).await;
        }
    }

    /// Stores all of `records` in one step if all their positions are free, and tells whether it did.
    pub async fn insert_all<R: Record>(&self, at: &Partition, records: &[(Position, &R)]) -> Result<bool> {
        let insert = |(position, record): &(Position, &R)| Swap {
            position: position.clone(),
            expected: Expect::Absent,
            value: Some(record.to_bytes()),
        };
        Ok(self.store.swap(&self.table, at, records.iter().map(insert).collect()).await? != Cas::Conflict)
    }

    pub async fn get<R: Record>(&self, key: &Key) -> Result<Option<R>> {
        Ok(self.get_versioned(key).await?.map(|(_, record)| record))
    }

    async fn get_versioned<R: Record>(&self, key: &Key) -> Result<Option<(Version, R)>> {
        let found = self.store.get(&self.table, &key.partition, &key.position).await?;
        found.map(|found| Ok((found.version, R::from_bytes(&found.value)?))).transpose()
    }

    /// Decides any change of the register whose outcome is unknown, so that it cannot appear later.
    pub async fn settle(&self, key: &Key) -> Result<()> {
        self.store.settle(&self.table, &key.partition, &key.position).await?;
        Ok(())
    }

    /// Stores `record` if the key is absent, and tells whether it did.
    pub async fn insert<R: Record>(&self, key: &Key, record: &R) -> Result<bool> {
        self.set(key, None, Some(record)).await
    }

    async fn set<R: Record>(&self, key: &Key, expected: Option<Version>, record: Option<&R>) -> Result<bool> {
        let value = record.map(R::to_bytes);
        let outcome =
            self.store.compare_and_set(&self.table, &key.partition, &key.position, expected, value).await?;
        Ok(outcome != Cas::Conflict)
    }

    /// Applies `change` to the record atomically, and returns the result with what `change` returned. `None` is an
    /// absent record. `change` runs again after a conflict, and nothing is written if it changes nothing.
    pub async fn update<R: Record + Clone + PartialEq, T>(
        &self,
        key: &Key,
        mut change: impl FnMut(&mut Option<R>) -> Result<T>,
    ) -> Result<(Option<R>, T)> {
        for conflicts in 0..MAX_CONFLICTS {
            let (version, before) = self.get_versioned::<R>(key).await?.unzip();
            let mut after = before.clone();
            let output = change(&mut after)?;
            if after == before || self.set(key, version, after.as_ref()).await? {
                return Ok((after, output));
            }
            self.env.sleep(self.env.jitter(Duration::from_millis(4) * conflicts)).await;
        }
        let problem = format!("the {} was changed by others {MAX_CONFLICTS} times in a row", R::NAME);
        Err(Error::new(ErrorKind::Overloaded, problem))
    }

    /// The first `limit` records of a span, in order.
    pub async fn list<R: Record>(
        &self,
        partition: Partition,
        span: Span,
        limit: usize,
    ) -> Result<Vec<(Position, R)>> {
        self.collect(Query { span, ..Query::new(&self.table, partition) }, limit).await
    }

    /// The last `limit` records of a span, in reverse order.
    pub async fn last<R: Record>(
        &self,
        partition: Partition,
        span: Span,
        limit: usize,
    ) -> Result<Vec<(Position, R)>> {
        self.collect(Query { span, order: Order::Descending, ..Query::new(&self.table, partition) }, limit)
            .await
    }

    async fn collect<R: Record>(&self, query: Query, limit: usize) -> Result<Vec<(Position, R)>> {
        let mut scan = Scan::new(self.store.clone(), Query { rows: limit.clamp(1, 1_000), ..query });
        let mut records = Vec::new();
        while records.len() < limit
            && let Some(rows) = scan.next().await?
        {
            for row in rows.into_iter().take(limit - records.len()) {
                records.push((row.position.detached(), R::from_bytes(&row.value)?));
            }
        }
        Ok(records)
    }

    /// Removes a span that will never be set again.
    pub async fn discard(&self, stamper: &Stamper, partition: &Partition, span: &Span) -> Result<()> {
        Ok(self.store.delete_span(&self.table, stamper.stamp()?, partition, span).await?)
    }
}
