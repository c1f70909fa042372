//! Sends one wide bucket as blocks, from where an earlier import of it stopped. If the server will not have that, it is written
//! as rows.
//!
//! The parts are cut by the events alone, so every run cuts them alike.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use futures::{TryStreamExt, stream};
use tokio::sync::SemaphorePermit;
use unskew_client::time::{self, Timestamp};
use unskew_client::v1::{self, begin_import_response::Way};
use unskew_events::limits;
use unskew_store::{Position, Span};

use super::upload::{Gathered, REQUESTS, Sender, SortedEvent, SortedEvents, Upload, Uploaded};

/// A part ends here if the time changes, and at twice as much in any case.
const PART_BYTES: usize = 2 << 20;
const PART_EVENTS: usize = limits::BATCH_EVENTS * 4 / 5;

pub(super) struct WideBucket {
    pub series: Arc<str>,
    /// From its first event to its end.
    pub span: Span,
    pub events: u64,
    pub bytes: u64,
    pub checksum: u64,
}

struct Part<'a> {
    number: u32,
    start: Option<v1::EventKey>,
    end: Option<v1::EventKey>,
    events: Vec<(Arc<str>, SortedEvent)>,
    _permit: SemaphorePermit<'a>,
}

impl WideBucket {
    pub async fn send(&self, sender: &Sender<'_, impl SortedEvents>) -> Result<()> {
        let Upload { client, namespace, as_of, .. } = sender.upload;
        let request = v1::BeginImportRequest {
            namespace: namespace.clone(),
            series: self.series.to_string(),
            time: self.time(),
            bytes: self.bytes,
            checksum: self.checksum,
            as_of: *as_of,
        };
        let begun =
            sender.retrying(async || Ok(client.imports().begin(request.clone()).await?.into_inner())).await?;
        let skipped = match begun.way() {
            Way::Stored => Some(0),
            Way::Blocks => self.send_parts(sender, begun).await?,
            Way::Rows | Way::Unspecified => None,
        };
        match skipped {
            Some(skipped) => {
                sender.count(Uploaded { events: self.events, deleted: 0, skipped, sealed_buckets: 1 })
            }
            None => self.write_rows(sender).await?,
        }
        Ok(())
    }

    fn time(&self) -> Option<Timestamp> {
        Some(time::timestamp(self.span.start.time))
    }

    /// Returns how many events were skipped, unless the upload was cancelled.
    async fn send_parts(
        &self,
        sender: &Sender<'_, impl SortedEvents>,
        v1::BeginImportResponse { upload, next_part, start, .. }: v1::BeginImportResponse,
    ) -> Result<Option<u64>> {
        let mut span = self.span.clone();
        if let Some(key) = &start {
            span.start = Position::new(time::micros(&key.time.unwrap_or_default())?, key.id.clone());
        }
        let cutter = PartCutter {
            is_done: span.is_empty(),
            unread: Some(span),
            page: VecDeque::new(),
            number: next_part,
            start,
        };
        let parts = stream::try_unfold(cutter, async |mut cutter| {
            anyhow::Ok(cutter.next(sender, &self.series).await?.map(|part| (part, cutter)))
        });
        let mut added =
            Box::pin(parts.map_ok(|part| self.add(sender, upload, part)).try_buffer_unordered(REQUESTS));
        let mut skipped = 0;
        while let Some(outcome) = added.try_next().await? {
            let Some(more) = outcome else { return Ok(None) };
            skipped += more;
        }
        Ok(self.finish(sender, upload).await?.then_some(skipped))
    }

    async fn add(
        &self,
        sender: &Sender<'_, impl SortedEvents>,
        upload: i64,
        mut part: Part<'_>,
    ) -> Result<Option<u64>> {
        let Upload { client, namespace, .. } = sender.upload;
        let count = part.events.len();
        let send = async |events| {
            let request = v1::AddImportRequest {
                namespace: namespace.clone(),
                series: self.series.to_string(),
                time: self.time(),
                upload,
                part: part.number,
                start: part.start.clone(),
                end: part.end.clone(),
                events,
            };
            Ok(client.imports().add(request).await?.into_inner().open)
        };
        let is_open = sender.send_valid(&mut part.events, send).await?;
        Ok(is_open.then_some((count - part.events.len()) as u64))
    }

    async fn finish(&self, sender: &Sender<'_, impl SortedEvents>, upload: i64) -> Result<bool> {
        let Upload { client, namespace, .. } = sender.upload;
        let series = self.series.to_string();
        let request =
            v1::FinishImportRequest { namespace: namespace.clone(), series, time: self.time(), upload };
        sender
            .retrying(async || Ok(client.imports().finish(request.clone()).await?.into_inner().stored))
            .await
    }

    async fn write_rows(&self, sender: &Sender<'_, impl SortedEvents>) -> Result<()> {
        let pages = stream::try_unfold(Some(self.span.clone()), async |unread| match unread {
            Some(span) => sender.source.page(&self.series, span).await.map(Some),
            None => Ok(None),
        });
        let write = async |events: Vec<SortedEvent>| match events.is_empty() {
            true => Ok(()),
            false => {
                sender.write(events.into_iter().map(|event| (self.series.clone(), event)).collect()).await
            }
        };
        Box::pin(pages.try_for_each_concurrent(REQUESTS, write)).await?;
        self.finish(sender, 0).await.map(drop)
    }
}

struct PartCutter {
    unread: Option<Span>,
    page: VecDeque<SortedEvent>,
    number: u32,
    start: Option<v1::EventKey>,
    is_done: bool,
}

impl PartCutter {
    async fn next<'a>(
        &mut self,
        sender: &'a Sender<'_, impl SortedEvents>,
        series: &Arc<str>,
    ) -> Result<Option<Part<'a>>> {
        if self.is_done {
            return Ok(None);
        }
        let permit = sender.permits.acquire().await?;
        let mut gathered = Gathered::default();
        let end = loop {
            if let Some(end) = self.page.front().and_then(|next| cut_before(&gathered, &next.position)) {
                break Some(end);
            }
            if let Some(event) = self.page.pop_front() {
                gathered.push(series, event);
                continue;
            }
            let Some(span) = self.unread.take() else { break None };
            let (events, rest) = sender.source.page(series, span).await?;
            self.page = events.into();
            self.unread = rest;
        };
        self.is_done = end.is_none();
        self.number += 1;
        let start = std::mem::replace(&mut self.start, end.clone());
        Ok(Some(Part { number: self.number - 1, start, end, events: gathered.events, _permit: permit }))
    }
}

/// Where the part ends, if the event at `next` is to begin another. A change thaws whole instants, so cuts avoid ties.
fn cut_before(Gathered { events, bytes }: &Gathered, next: &Position) -> Option<v1::EventKey> {
    let is_tie = events.last()?.1.position.time == next.time;
    let (most_events, most_bytes) =
        if is_tie { (limits::BATCH_EVENTS, 2 * PART_BYTES) } else { (PART_EVENTS, PART_BYTES) };
    (events.len() >= most_events || *bytes >= most_bytes).then(|| {
        let id = if is_tie { String::from_utf8_lossy(&next.id).into() } else { String::new() };
        v1::EventKey { time: Some(time::timestamp(next.time)), id }
    })
}
