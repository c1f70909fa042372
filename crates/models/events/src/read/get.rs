//! Fetching events by identity. One row is cheaper than the block around it, so this always reads the rows.

use std::sync::Arc;

use futures::{StreamExt, stream};
use unskew_base::gate::{Reservation, Work};
use unskew_base::{Error, Result};
use unskew_catalog::Backend;
use unskew_store::{Position, Query, Row, Span};

use super::memory;
use super::page::PageSink;
use crate::event::RowEvent;
use crate::layout::Slices;
use crate::limits;
use crate::namespace::Namespace;

const CONCURRENT_QUERIES: usize = 16;

/// Puts the events that exist into `sink`, in the order of `keys`.
pub(super) async fn get(
    backend: &Backend,
    slices: &Slices,
    namespace: &Arc<Namespace>,
    series: &Arc<str>,
    keys: Vec<Position>,
    sink: &mut impl PageSink,
) -> Result<()> {
    let work = backend.store.gate().current();
    let mut memory = memory::for_whole_answer(&work);
    let oldest_kept = namespace.oldest_kept(backend.env.now());
    let kept = keys.into_iter().filter(|key| key.time >= oldest_kept);
    let fetches: Vec<_> =
        kept.map(|key| Box::pin(fetch(backend, &work, slices, namespace, series, key))).collect();
    let mut rows = stream::iter(fetches).buffered(CONCURRENT_QUERIES);
    while let Some(row) = rows.next().await {
        if let Some((row, _memory)) = row? {
            sink.push(&RowEvent::parse(&row)?);
            Error::at_most("events", sink.bytes(), limits::GET_BYTES, "bytes in the answer")?;
            memory.reach(sink.bytes())?;
        }
    }
    Ok(())
}

/// The row counts while it waits for those before it.
async fn fetch(
    backend: &Backend,
    work: &Work,
    slices: &Slices,
    namespace: &Arc<Namespace>,
    series: &Arc<str>,
    key: Position,
) -> Result<Option<(Row, Reservation)>> {
    let Some(slice) = slices.find(namespace, key.time).await? else { return Ok(None) };
    let bucket = slice.bucket_at(namespace, series, key.time);
    let query = Query::new(&bucket.rows_table(), bucket.partition_of(&key));
    let row = backend.scan(Query { span: Span::only(key), rows: 2, ..query }).collect().await?.pop();
    let mut memory = work.reservation();
    memory.resize(row.as_ref().map_or(0, Row::size));
    Ok(row.map(|row| (row, memory)))
}
