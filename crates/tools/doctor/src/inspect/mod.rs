//! Names the widest and the most tombstone-heavy partitions of the user's own tables. It only reads.
//!
//! `statistics` collects what each node has recorded. That is little: Cassandra names keys only after a full repair.
//! So `sample` walks the table's ring for a limited time, through a throttled `reader`. `advice` then says what to do
//! about each partition, and touches nothing else.

mod advice;
mod axis;
mod cursor;
mod reader;
mod report;
mod sample;
mod scope;
mod statistics;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::BoxFuture;
use scylla::client::session::Session;
use unskew_base::Env;
use unskew_store::{CqlLocation, StoreError};
use unskew_transfer::migrate::{Schema, TableLocation};

pub use self::advice::command;
use self::reader::Reader;
pub use self::report::{Advice, PartitionReport, Source, TableReport};
use self::sample::Sampler;
pub use self::scope::Scope;
use self::statistics::Statistics;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// For the sample of each table. Zero takes none.
    pub time: Duration,
    /// The share of that time in which a read is in flight, above 0 and up to 1.
    pub duty: f64,
    /// How many partitions of each table are listed as the widest, and how many for their tombstones.
    pub top: usize,
}

/// Reports on one table after another, the most suspicious first.
pub struct Inspector {
    session: Session,
    local_dc: String,
    /// The next one last.
    tables: Vec<Table>,
    settings: Settings,
    env: Env,
}

struct Table {
    location: TableLocation,
    gc_grace_seconds: i32,
    statistics: Statistics,
}

impl Inspector {
    pub fn open<'a>(scope: &'a Scope, settings: Settings, env: &'a Env) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let (session, local_dc) = connect(&scope.cluster).await?;
            let listed = scope.tables(&session).await?;
            let mut statistics = statistics::collect(&session, &local_dc).await;
            let table = |(location, gc_grace_seconds)| Table {
                statistics: statistics.take(&location),
                location,
                gc_grace_seconds,
            };
            let mut tables: Vec<_> = listed.into_iter().map(table).collect();
            tables.sort_by_key(|table| Reverse(table.statistics.suspicion()));
            tables.reverse();
            Ok(Self { session, local_dc, tables, settings, env: env.clone() })
        })
    }

    /// The table that [`Self::next_report`] will sample, as `KEYSPACE.TABLE`.
    pub fn next_table(&self) -> Option<String> {
        let TableLocation { cluster, table } = &self.tables.last()?.location;
        Some(format!("{}.{table}", cluster.keyspace))
    }

    pub fn next_report(&mut self) -> BoxFuture<'_, Option<TableReport>> {
        Box::pin(async {
            let table = self.tables.pop()?;
            let mut report = TableReport::new(&table.location, &table.statistics);
            if let Err(error) = self.inspect(&table, &mut report).await {
                report.problems.push(format!("{error:#}"));
            }
            Some(report)
        })
    }

    async fn inspect(&self, table: &Table, report: &mut TableReport) -> Result<()> {
        let schema = Schema::read(&self.session, &table.location).await?;
        let reader = Reader::new(&self.session, &self.local_dc, &schema, self.settings.duty, &self.env);
        let sampled = Sampler::new(reader, self.settings, &self.env, report).run().await;
        for recorded in table.statistics.partitions(&schema) {
            report.add(recorded, self.settings.top);
        }
        report.partitions.iter_mut().for_each(|partition| advice::advise(partition, table, &schema));
        report.partitions.sort_by_key(|partition| Reverse(partition.status));
        report.problems.extend(advice::unexplained(report));
        sampled.context("the sample stopped")
    }
}

async fn connect(cluster: &CqlLocation) -> Result<(Session, String)> {
    match unskew_store::connect_cql(cluster).await {
        Err(StoreError::Unavailable(cause)) if cluster.security.user.is_none() => bail!(
            "{cause}. If the database demands TLS or a login, add the options tls_ca=FILE&user=NAME&password_file=FILE \
             to the URL"
        ),
        connected => Ok(connected?),
    }
}
