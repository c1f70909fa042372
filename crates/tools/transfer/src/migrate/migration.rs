//! The two sides of a migration, opened and checked against each other.

use std::num::NonZeroUsize;

use anyhow::Result;
use unskew_base::Env;
use unskew_client::Client;

use crate::migrate::convert::Converter;
use crate::migrate::mapping::{Columns, Event, Mapping};
use crate::migrate::progress::Observer;
use crate::migrate::source::{Range, Reader, Schema, Source, TableLocation};
use crate::migrate::target::Target;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Token ranges read at once.
    pub parallel: NonZeroUsize,
    /// The most rows a second. 0 is no limit.
    pub rate: u32,
    /// Report a row that cannot become an event, and go on.
    pub skip_bad_rows: bool,
    /// Copy rows that have a TTL even into a namespace that has no retention.
    pub ignore_ttl: bool,
}

/// A table, a namespace, and the mapping between them.
pub struct Migration<'a> {
    pub(super) source: Source,
    pub(super) converter: Converter<'a>,
    pub(super) target: Target<'a>,
    pub(super) settings: Settings,
    pub(super) refuses_ttls: bool,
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
        let target = Target::new(client, namespace, observer, &env);
        let refuses_ttls = !settings.ignore_ttl && target.keeps_for_ever().await?;
        let source = Box::pin(Source::open(table, refuses_ttls, &env)).await?;
        let mapping = Mapping::new(&source.schema, columns)?;
        let converter = Converter::of_table(mapping, settings.skip_bad_rows, observer);
        Ok(Self { refuses_ttls, source, converter, target, settings, observer, env })
    }

    pub fn schema(&self) -> &Schema {
        &self.source.schema
    }

    /// The columns of the primary key that have no part in an event's identity.
    pub fn unused_key_columns(&self) -> Vec<&str> {
        self.converter.mapping.unused_key_columns()
    }
}

/// The events of a table's first rows. It needs no server.
pub async fn preview(
    table: &TableLocation,
    columns: &Columns<'_>,
    count: usize,
    settings: Settings,
    observer: &dyn Observer,
) -> Result<Vec<Event>> {
    let source = Box::pin(Source::open(table, false, &Env::system())).await?;
    let mapping = Mapping::new(&source.schema, columns)?;
    let converter = Converter::of_table(mapping, settings.skip_bad_rows, observer);
    let mut reader = Reader::new(&source, observer, count);
    let mut ring = Range::whole();
    let mut events = Vec::new();
    while events.len() < count
        && let Some(page) = reader.next(&mut ring).await?
    {
        events.extend(converter.map(page.rows, i64::MIN)?.0.into_iter().map(|(_, event)| event));
    }
    events.truncate(count);
    Ok(events)
}
