//! Copies a Cassandra table into an events namespace, and compares the two.
//!
//! `source` reads the table page by page, `mapping` turns a row into an event, and `target` is the namespace.
//! `walk` drives the first two over the token ring, for both `copy` and `compare`.
//!
//! Every write is a backfill, and an event's identity comes from its row alone. So any page may be copied twice,
//! and a checkpoint that lags is still right.

mod checkpoint;
mod compare;
mod copy;
mod mapping;
mod retry;
mod source;
mod target;
mod walk;

use std::num::NonZeroUsize;

use anyhow::Result;
pub use compare::{Comparison, Differences, Example};
pub use mapping::{Columns, Numbers};
use serde::{Deserialize, Serialize};
pub use source::{Schema, TableLocation};
use unskew_base::Env;
use unskew_client::Client;

use self::mapping::Mapping;
use self::source::Source;
use self::target::Target;

/// Hears how the work is going.
pub trait Observer {
    /// Something that the user should read. It may hold text from the table.
    fn note(&self, line: &str);
    /// Called about once a second.
    fn progress(&self, progress: Progress);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Reading the table. `share` of the token ring is done, earlier runs included.
    Table { rows: u64, share: f64 },
    /// Listing the namespace's events, for a comparison.
    Namespace { events: u64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Token ranges read at once.
    pub parallel: NonZeroUsize,
    /// The most rows a second. 0 is no limit.
    pub rate: u32,
    /// Report a row that cannot become an event, and go on.
    pub skip_bad_rows: bool,
}

/// What became of the rows that were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Rows that were copied, or compared.
    pub rows: u64,
    pub bad: u64,
    /// Rows older than the namespace's retention.
    pub expired: u64,
    /// Partitions that hold static columns and no row.
    pub static_only: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.rows += more.rows;
        self.bad += more.bad;
        self.expired += more.expired;
        self.static_only += more.static_only;
    }
}

/// A table, a namespace, and the mapping between them.
pub struct Migration<'a> {
    source: Source,
    mapping: Mapping,
    target: Target<'a>,
    settings: Settings,
    observer: &'a dyn Observer,
    env: Env,
}

impl<'a> Migration<'a> {
    /// Reads the table's schema and checks the mapping against it. Nothing is written.
    pub async fn open(
        table: &TableLocation,
        columns: &Columns<'_>,
        (client, namespace): (Client, &str),
        settings: Settings,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let env = Env::system();
        let source = Box::pin(Source::open(table, &env)).await?;
        let mapping = Mapping::new(&source.schema, columns)?;
        let target = Target::new(client, namespace, observer, &env);
        Ok(Self { source, mapping, target, settings, observer, env })
    }

    pub fn schema(&self) -> &Schema {
        &self.source.schema
    }

    /// The columns of the primary key that have no part in an event's identity.
    pub fn unused_key_columns(&self) -> Vec<&str> {
        self.mapping.unused_key_columns()
    }
}
