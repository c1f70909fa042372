//! Imports events from memory into blocks, as `unskew import` does once it has sorted them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use unskew_client::Batch;
use unskew_store::{Position, Span};
use unskew_transfer::migrate::{Observer, Progress};
use unskew_transfer::sorted::{SortedEvent, SortedEvents, Upload};

use super::Namespace;
use crate::data::Event;

const PAGE: usize = 1_000;

impl Namespace {
    /// The events are of one bucket, oldest first, each at a time of its own.
    pub async fn import(&self, series: &str, events: &[Event]) -> Result<()> {
        let upload = Upload::plan(&self.client, self.name, false).await?;
        let mut batch = Batch::new();
        for event in events {
            batch.push(series, event.time, event.id(), event.items(), b"");
        }
        let source = InMemory { series: series.into(), events, encoded: batch.into_events() };
        let uploaded = upload.run(&source, &Notes, false).await?;
        ensure!(uploaded.sealed_buckets == 1, "the import wrote rows");
        Ok(())
    }
}

struct InMemory<'a> {
    series: Arc<str>,
    events: &'a [Event],
    encoded: Vec<Bytes>,
}

impl SortedEvents for InMemory<'_> {
    async fn series(&self, after: Option<&Arc<str>>) -> Result<Vec<Arc<str>>> {
        Ok(Vec::from_iter(after.is_none().then(|| self.series.clone())))
    }

    async fn page(&self, _: &Arc<str>, span: Span) -> Result<(Vec<SortedEvent>, Option<Span>)> {
        let [first, end] = [&span.start, &span.end]
            .map(|bound| self.events.partition_point(|event| event.time < bound.time));
        let next = end.min(first + PAGE);
        let sorted = |number: usize| {
            let event = &self.events[number];
            let position = Position::new(event.time, event.id().to_owned());
            SortedEvent { position, line: 0, encoded: self.encoded[number].clone() }
        };
        let rest = (next < end).then(|| Span { start: Position::at(self.events[next].time), ..span });
        Ok(((first..next).map(sorted).collect(), rest))
    }
}

struct Notes;

impl Observer for Notes {
    fn note(&self, line: &str) {
        eprintln!("{line}");
    }

    fn progress(&self, _: Progress) {}
}
