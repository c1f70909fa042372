//! A namespace of a server, used through the Rust client as an application would.

use anyhow::{Result, ensure};
use unskew_client::v1::{self, EventsSettings, ReadRequest, SplitMode};
use unskew_client::{Batch, Client, Encoding, Page, time};

use super::{Newest, Target};
use crate::data::{Event, Tally};
use crate::server::Server;

#[derive(Clone)]
pub struct Namespace {
    pub client: Client,
    pub name: &'static str,
}

/// What a read returned, and how the server says it was served.
#[derive(Default)]
pub struct ReadStats {
    pub tally: Tally,
    pub rows: u64,
    pub blocks: u64,
    last_time: Option<i64>,
}

impl ReadStats {
    /// Checks that the read took the path that is being measured.
    pub fn check_path(&self, mode: SplitMode) -> Result<()> {
        let blocks = self.blocks;
        let mode_name = mode.as_str_name();
        ensure!((blocks > 0) == (mode == SplitMode::On), "a read in {mode_name} used {blocks} blocks");
        Ok(())
    }

    /// Visits every item of a page, and checks that the events are newest first.
    pub fn visit(&mut self, page: &Page) -> Result<()> {
        let mut events = page.events();
        let mut last_time = self.last_time.unwrap_or(i64::MAX);
        while let Some(event) = events.next()? {
            ensure!(event.time() < last_time, "a read returned events out of order");
            last_time = event.time();
            self.tally.visit(last_time, event.id(), event.items());
        }
        self.last_time = Some(last_time);
        self.rows += u64::from(page.stats().rows);
        self.blocks += u64::from(page.stats().blocks);
        Ok(())
    }
}

impl Namespace {
    pub async fn create(server: &Server, name: &'static str) -> Result<Namespace> {
        Self::create_with(server, name, EventsSettings::default()).await
    }

    pub async fn create_with(
        server: &Server,
        name: &'static str,
        settings: EventsSettings,
    ) -> Result<Namespace> {
        server.create(name, v1::create_namespace_request::Kind::Events(settings)).await?;
        Ok(Namespace { client: server.client.clone(), name })
    }

    pub fn target(&self) -> Target {
        Target::Unskew(self.clone())
    }

    /// Changes the split mode, unless it is already so: a change takes seconds on CQL.
    pub async fn set_mode(&self, mode: SplitMode) -> Result<()> {
        let mut namespaces = self.client.namespaces();
        let present = namespaces.get(v1::GetNamespaceRequest { name: self.name.into() }).await?.into_inner();
        if let Some(v1::namespace::Kind::Events(EventsSettings { split: Some(split), .. })) = present.kind
            && split.mode() == mode
        {
            return Ok(());
        }
        let split = Some(v1::SplitSettings { mode: mode.into(), ..Default::default() });
        let kind =
            Some(v1::update_namespace_request::Kind::Events(EventsSettings { split, ..Default::default() }));
        namespaces
            .update(v1::UpdateNamespaceRequest { name: self.name.into(), kind, expire_now: false })
            .await?;
        Ok(())
    }

    pub async fn write(&self, series: &str, events: &[Event]) -> Result<()> {
        let mut batch = Batch::new();
        for event in events {
            batch.push(series, event.time, event.id(), event.items(), b"");
        }
        Ok(self.client.write(self.name, batch).await?)
    }

    pub async fn delete(&self, series: &str, events: &[Event]) -> Result<()> {
        let key =
            |event: &Event| v1::EventKey { time: Some(time::timestamp(event.time)), id: event.id().into() };
        let events = events.iter().map(key).collect();
        let request = v1::DeleteRequest {
            namespace: self.name.into(),
            series: series.into(),
            events,
            ..Default::default()
        };
        self.client.events().delete(request).await?;
        Ok(())
    }

    /// A request for a whole series, newest first.
    pub fn request(&self, series: &str) -> ReadRequest {
        ReadRequest { namespace: self.name.into(), series: series.into(), ..Default::default() }
    }

    /// A limited read is one page, or more if the server cuts it short. Any other is a packed scan.
    pub async fn read(&self, series: &str, newest: Newest) -> Result<ReadStats> {
        let mut request = ReadRequest { end: newest.end.map(time::timestamp), ..self.request(series) };
        let Some(limit) = newest.limit else { return self.scan(request, Encoding::Packed).await };
        request.page_size = limit.try_into()?;
        request.limit = limit.try_into()?;
        let mut seen = ReadStats::default();
        loop {
            let page = self.client.read(request.clone()).await?;
            seen.visit(&page)?;
            if page.next_page_token().is_empty() || seen.tally.events >= limit {
                return Ok(seen);
            }
            request.page_token = page.next_page_token().into();
        }
    }

    pub async fn scan(&self, request: ReadRequest, encoding: Encoding) -> Result<ReadStats> {
        let mut scan = self.client.scan_as(request, encoding).await?;
        let mut seen = ReadStats::default();
        while let Some(page) = scan.next().await? {
            seen.visit(&page)?;
        }
        Ok(seen)
    }
}
