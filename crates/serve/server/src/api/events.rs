//! The `Events` service.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, stream};
use unskew_base::{Error, Result};
use unskew_events::{AggregateRequest, Batch, Deletion, ReadRequest, Selection, WriteOptions};
use unskew_proto::v1::aggregate_response::{Interval, Value};
use unskew_proto::{event, time, v1};

use super::filter::filter;
use super::hot_keys::count_writes;
use super::pages::{self, Encoding, PlainSink};
use super::{changeable, convert};
use crate::methods::Handlers;
use crate::node::LocalNode;
use crate::slow_reads::Subject;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Events/Write", node, write);
    handlers.unary("Events/Read", node, read);
    handlers.stream("Events/Scan", node, scan);
    handlers.unary("Events/Get", node, get);
    handlers.unary("Events/Delete", node, delete);
    handlers.unary("Events/Aggregate", node, aggregate);
    handlers.unary("Events/ListSeries", node, list_series);
}

async fn write(node: Arc<LocalNode>, request: v1::WriteRequest) -> Result<v1::WriteResponse> {
    let v1::WriteRequest { namespace, events, queued, backfill, as_of } = request;
    let options = WriteOptions { queued, backfill, as_of: convert::optional_time("asOf", as_of)? };
    let namespace = changeable(&namespace)?;
    let batch = batch(events)?;
    batch.runs().for_each(|(series, events)| count_writes(&node, namespace, series, events));
    let deleted = node.events.write(namespace, batch, options).await?;
    Ok(v1::WriteResponse { deleted: deleted as u32 })
}

async fn read(node: Arc<LocalNode>, request: v1::ReadRequest) -> Result<v1::ReadResponse> {
    let mut encoding = Encoding::of(&request);
    let subject = Subject::new("Events/Read", &request.namespace, &request.series);
    let read = async { encoding.next_page(&mut node.events.read(read_request(request)?).await?).await };
    node.slow_reads.watch(&subject, |page: &v1::ReadResponse| page.stats, read).await
}

async fn scan(
    node: Arc<LocalNode>,
    request: v1::ReadRequest,
) -> Result<impl Stream<Item = Result<v1::ReadResponse>>> {
    let encoding = Encoding::of(&request);
    let subject = Subject::new("Events/Scan", &request.namespace, &request.series);
    let scan = (node.events.scan(read_request(request)?).await?, node, encoding, subject);
    Ok(stream::try_unfold(Some(scan), |scan| async move {
        let Some(mut scan) = scan else { return Ok(None) };
        let (reader, node, encoding, subject) = &mut scan;
        let page = node
            .slow_reads
            .watch(subject, |page: &v1::ReadResponse| page.stats, encoding.next_page(reader))
            .await?;
        let rest = (!page.next_page_token.is_empty()).then_some(scan);
        Ok(Some((page, rest)))
    }))
}

async fn get(node: Arc<LocalNode>, request: v1::GetRequest) -> Result<v1::GetResponse> {
    let v1::GetRequest { namespace, series, events } = request;
    let get = async {
        let mut sink = PlainSink::new(&series);
        node.events.get(&namespace, &series, convert::keys(events)?, &mut sink).await?;
        Ok(v1::GetResponse { events: sink.finish() })
    };
    node.slow_reads.watch(&Subject::new("Events/Get", &namespace, &series), |_| None, get).await
}

async fn delete(node: Arc<LocalNode>, request: v1::DeleteRequest) -> Result<v1::DeleteResponse> {
    let v1::DeleteRequest { namespace, series, events, range, all } = request;
    count_writes(&node, &namespace, &series, events.len().max(1));
    node.events.delete(changeable(&namespace)?, &series, deletion(events, range, all)?).await?;
    Ok(v1::DeleteResponse {})
}

async fn aggregate(node: Arc<LocalNode>, request: v1::AggregateRequest) -> Result<v1::AggregateResponse> {
    let subject = Subject::new("Events/Aggregate", &request.namespace, &request.series);
    let aggregate = async {
        let total = node.events.aggregate(aggregate_request(request)?).await?;
        let interval = |(start, count)| Interval { start: convert::timestamp(start), count };
        Ok(v1::AggregateResponse {
            count: total.count,
            intervals: total.intervals.into_iter().map(interval).collect(),
            values: total.values.into_iter().map(|(value, count)| Value { value, count }).collect(),
            next_page_token: total.end.next_page_token,
            partial: total.end.partial,
            stats: pages::stats(total.end.stats),
        })
    };
    node.slow_reads.watch(&subject, |total: &v1::AggregateResponse| total.stats, aggregate).await
}

async fn list_series(node: Arc<LocalNode>, request: v1::ListSeriesRequest) -> Result<v1::ListSeriesResponse> {
    let v1::ListSeriesRequest { namespace, page_size, page_token } = request;
    let page = node.events.list_series(&namespace, page_size as usize, &page_token).await?;
    let series = page.series.iter().map(ToString::to_string).collect();
    Ok(v1::ListSeriesResponse { series, next_page_token: page.next_page_token })
}

pub(super) fn batch(events: Vec<Bytes>) -> Result<Batch> {
    let mut batch = Batch::with_capacity(events.len(), events.iter().map(Bytes::len).sum())?;
    let mut items = Vec::new();
    for (index, encoded) in events.iter().enumerate() {
        items.clear();
        let event = event::parse(encoded, &mut items)
            .map_err(|error| Error::invalid(format_args!("events[{index}]"), error))?;
        let time = convert::time(format_args!("events[{index}].time"), event.time)?;
        batch.push(event.series, time, event.id, &mut items, event.payload)?;
    }
    Ok(batch)
}

fn deletion(events: Vec<v1::EventKey>, range: Option<v1::TimeRange>, all: Option<bool>) -> Result<Deletion> {
    let wrong = |found| {
        Err(Error::invalid(
            "events, range, all",
            format!("a delete takes exactly one selector, and has {found}"),
        ))
    };
    match (events.is_empty(), range, all == Some(true)) {
        (false, None, false) => Ok(Deletion::Events(convert::keys(events)?)),
        (true, Some(range), false) => Ok(Deletion::Range {
            start: convert::optional_time("range.start", range.start)?,
            end: convert::optional_time("range.end", range.end)?,
        }),
        (true, None, true) => Ok(Deletion::All),
        (true, None, false) => wrong("none, or an empty one"),
        _ => wrong("several"),
    }
}

fn read_request(request: v1::ReadRequest) -> Result<ReadRequest> {
    let selection = Selection {
        namespace: request.namespace,
        series: request.series,
        start: convert::optional_time("start", request.start)?,
        end: convert::optional_time("end", request.end)?,
        after: request.after.map(|key| convert::key("after", key)).transpose()?,
        before: request.before.map(|key| convert::key("before", key)).transpose()?,
        filter: request.filter.map(filter).transpose()?,
        time_budget: time_budget(request.time_budget)?,
        page_token: request.page_token,
        includes_blocked: request.include_blocked,
    };
    Ok(ReadRequest {
        selection,
        oldest_first: request.oldest_first,
        page_size: request.page_size as usize,
        limit: request.limit,
    })
}

fn aggregate_request(request: v1::AggregateRequest) -> Result<AggregateRequest> {
    let v1::AggregateRequest {
        namespace,
        series,
        start,
        end,
        filter,
        interval,
        distinct,
        time_budget,
        page_token,
    } = request;
    let read = v1::ReadRequest {
        namespace,
        series,
        start,
        end,
        filter,
        time_budget,
        page_token,
        ..Default::default()
    };
    Ok(AggregateRequest {
        selection: read_request(read)?.selection,
        interval: convert::micros("interval", interval)?,
        distinct,
    })
}

fn time_budget(budget: Option<time::Duration>) -> Result<Option<std::time::Duration>> {
    Ok(convert::micros("timeBudget", budget)?
        .map(|micros| std::time::Duration::from_micros(micros.unsigned_abs())))
}
