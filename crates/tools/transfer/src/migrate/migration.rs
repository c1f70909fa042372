//! The two sides of a migration, opened and checked against each other.

use std::num::NonZeroUsize;

use anyhow::Result;
use unskew_base::Env;
use unskew_client::Client;

use crate::migrate::mapping::{Columns, Mapping};
use crate::migrate::progress::Observer;
use crate::migrate::source::{Schema, Source, TableLocation};
use crate::migrate::target::Target;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Token ranges read at once.
    pub parallel: NonZeroUsize,
    /// The most rows a second. 0 is no limit.
    pub rate: u32,
    /// Report a row that cannot become an event, and go on.
    pub skip_bad_rows: bool,
}

/// A table, a namespace, and the mapping between them.
pub struct Migration<'a> {
    pub(super) source: Source,
    pub(super) mapping: Mapping,
    pub(super) target: Target<'a>,
    pub(super) settings: Settings,
    pub(super) observer: &'a dyn Observer,
    pub(super) env: Env,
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
