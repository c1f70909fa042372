//! Reads the key of each table that has a block before any request needs it, since a write must not wait for that.
//!
//! That happens before a block is made, before a client's login is confirmed, and before a change of the schema is.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::{PartitionName, Protection};
use crate::statements::{Lookup, TableId};
use crate::wire::Envelope;
use crate::{Call, Connection};

/// Drivers wait several times as long for a login.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Protection {
    /// Call it before the partitions are blocked. It does nothing while no client is connected.
    pub async fn read_tables_of(&self, names: impl IntoIterator<Item = &PartitionName>) {
        let tables = self.unknown(names.into_iter().map(PartitionName::table_id).collect());
        let newest = self.connections.lock().iter().rfind(|connection| !connection.is_closed()).cloned();
        if let Some(connection) = newest {
            self.read_tables(&connection, tables).await;
        }
    }

    pub(super) async fn add_connection(&self, connection: Connection) {
        {
            let mut connections = self.connections.lock();
            if connections.len() == connections.capacity() {
                connections.retain(|connection| !connection.is_closed());
            }
            connections.push(connection.clone());
        }
        self.read_tables(&connection, self.unknown(self.blocks.tables())).await;
    }

    /// After a change of the table, or else of any in the keyspace. Returns those with blocks, which must be read again.
    pub(super) fn forget_tables(&self, keyspace: &str, table: Option<&str>) -> Vec<TableId> {
        let is_changed =
            |id: &TableId| *id.keyspace == *keyspace && table.is_none_or(|name| *id.table == *name);
        let mut blocked = self.blocks.tables();
        blocked.retain(is_changed);
        self.statements.forget(is_changed, |id| blocked.contains(id));
        blocked
    }

    pub(super) fn answer_once_read(self: Arc<Self>, call: Call, answer: Envelope, tables: Vec<TableId>) {
        let this = self.clone();
        self.tasks.spawn("change of the schema", async move {
            this.read_tables(&call.connection(), tables).await;
            call.answer(answer);
        });
    }

    fn unknown(&self, mut tables: Vec<TableId>) -> Vec<TableId> {
        tables.retain(|id| self.statements.table(id).is_none());
        tables
    }

    async fn read_tables(&self, connection: &Connection, tables: Vec<TableId>) {
        let lookups = tables.into_iter().map(|id| self.statements.fetch(connection, &Lookup::Table(id)));
        drop(tokio::time::timeout(LONGEST_WAIT, join_all(lookups)).await);
    }
}
