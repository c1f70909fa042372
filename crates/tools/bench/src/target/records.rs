//! The baselines of records and of interning on CQL: a table of values by key, with prepared statements.

use std::sync::Arc;

use anyhow::{Result, ensure};
use scylla::client::session::Session;
use scylla::statement::prepared::PreparedStatement;
use scylla::value::{CqlValue, Row};

pub struct CqlRecords {
    session: Arc<Session>,
    insert: PreparedStatement,
    insert_if_absent: PreparedStatement,
    select: PreparedStatement,
}

impl CqlRecords {
    pub async fn create(session: Arc<Session>, table: &str) -> Result<Self> {
        session.query_unpaged(format!("CREATE TABLE {table} (key text PRIMARY KEY, value blob)"), ()).await?;
        let insert = format!("INSERT INTO {table} (key, value) VALUES (?, ?)");
        let mut select = session.prepare(format!("SELECT value FROM {table} WHERE key = ?")).await?;
        select.set_is_idempotent(true);
        select.set_use_cached_result_metadata(true);
        let insert_if_absent = session.prepare(format!("{insert} IF NOT EXISTS")).await?;
        Ok(Self { insert: session.prepare(insert).await?, insert_if_absent, select, session })
    }

    pub async fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.session.execute_unpaged(&self.insert, (key, value)).await?;
        Ok(())
    }

    /// One conditional write, which must apply.
    pub async fn put_new(&self, key: &str, value: &[u8]) -> Result<()> {
        let reply =
            self.session.execute_unpaged(&self.insert_if_absent, (key, value)).await?.into_rows_result()?;
        ensure!(
            reply.first_row::<Row>()?.columns.first() == Some(&Some(CqlValue::Boolean(true))),
            "{key} was not new"
        );
        Ok(())
    }

    pub async fn get(&self, key: &str, visit: impl FnOnce(Option<&[u8]>) -> Result<()>) -> Result<()> {
        let reply = self.session.execute_unpaged(&self.select, (key,)).await?.into_rows_result()?;
        visit(reply.maybe_first_row::<(&[u8],)>()?.map(|row| row.0))
    }
}

/// Changes a records table of unskew's own without telling it.
pub struct ForeignWriter {
    pub(super) session: Arc<Session>,
    pub(super) table: String,
}

impl ForeignWriter {
    pub async fn delete(&self, key: &str) -> Result<()> {
        let row = "key = ? AND bucket = 0 AND lane = 0 AND time = 0 AND id = 0x";
        self.session
            .query_unpaged(format!("DELETE FROM {} WHERE {row} IF EXISTS", self.table), (key,))
            .await?;
        Ok(())
    }
}
