//! Fetching events by identity. One row is cheaper than the block around it, so this always reads the rows.

use std::sync::Arc;

use futures::{StreamExt, stream};
use unskew_base::{Error, Result};
use unskew_store::{Position, Query, Row, Span};

use super::PageSink;
use crate::event::RowEvent;
use crate::node::Node;
use crate::{Namespace, limits};

const CONCURRENT_QUERIES: usize = 16;

pub(crate) async fn get(
    node: &Node,
    namespace: &str,
    series: &str,
    keys: Vec<Position>,
    sink: &mut impl PageSink,
) -> Result<()> {
    limits::check_series("series", series)?;
    limits::check_keys(&keys, limits::GET_EVENTS)?;
    let _permit = node.admission.admit_read()?;
    let namespace = node.namespaces.get(namespace).await?;
    namespace.check_not_blocked(series)?;
    let series = series.into();
    let oldest_kept = namespace.oldest_kept(node.env().now());
    let kept = keys.into_iter().filter(|key| key.time >= oldest_kept);
    let fetches: Vec<_> = kept.map(|key| Box::pin(fetch(node, &namespace, &series, key))).collect();
    let mut rows = stream::iter(fetches).buffered(CONCURRENT_QUERIES);
    let mut memory = node.admission.page_room();
    while let Some(row) = rows.next().await {
        if let Some(row) = row? {
            sink.push(&RowEvent::parse(&row)?);
            Error::at_most("events", sink.bytes(), limits::GET_BYTES, "bytes in the answer")?;
            memory.require(sink.bytes())?;
        }
    }
    Ok(())
}

async fn fetch(
    node: &Node,
    namespace: &Arc<Namespace>,
    series: &Arc<str>,
    key: Position,
) -> Result<Option<Row>> {
    let Some(slice) = node.slices.find(namespace, key.time).await? else { return Ok(None) };
    let bucket = slice.bucket_at(namespace, series, key.time);
    let query = Query::new(&bucket.rows_table(), bucket.partition_of(&key));
    Ok(node.backend.scan(Query { span: Span::only(key), rows: 2, ..query }).collect().await?.pop())
}
