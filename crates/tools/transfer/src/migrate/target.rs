//! The namespace. Every call here can be repeated, so one that fails for a passing reason is.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Result, bail};
use unskew_base::Env;
use unskew_client::time::timestamp;
use unskew_client::v1::{self, create_namespace_request, namespace};
use unskew_client::{Batch, Client, Code, Error, Page};

use super::progress::Tally;
use crate::RefusedEvent;
use crate::migrate::Observer;
use crate::migrate::mapping::{Content, Event, Key};
use crate::migrate::retry::retrying;
use crate::sorted::{Sorter, Upload, Uploaded};

pub struct Target<'a> {
    client: Client,
    pub namespace: String,
    observer: &'a dyn Observer,
    env: Env,
    sorting: OnceCell<(Upload, Sorter)>,
}

/// What matters of a namespace that exists.
#[derive(Clone, Copy)]
pub struct NamespaceInfo {
    /// Tells it from an earlier one of the same name.
    pub created: i64,
    /// In microseconds.
    pub retention: Option<i64>,
}

impl NamespaceInfo {
    pub fn oldest_kept(self, now: i64) -> i64 {
        self.retention.map_or(i64::MIN, |retention| now - retention)
    }
}

impl<'a> Target<'a> {
    pub fn new(client: Client, namespace: &str, observer: &'a dyn Observer, env: &Env) -> Self {
        Self {
            client: client.unshared(),
            namespace: namespace.into(),
            observer,
            env: env.clone(),
            sorting: OnceCell::new(),
        }
    }

    pub async fn find(&self) -> Result<Option<NamespaceInfo>> {
        let request = v1::GetNamespaceRequest { name: self.namespace.clone() };
        let get = async || Ok(self.client.namespaces().get(request.clone()).await?.into_inner());
        let found = match self.retrying(get).await {
            Err(error) if code(&error) == Some(Code::NotFound) => return Ok(None),
            found => found?,
        };
        let Some(namespace::Kind::Events(settings)) = found.kind else {
            bail!("the namespace {} does not hold events", self.namespace);
        };
        let retention =
            settings.retention.map(|span| span.seconds * 1_000_000 + i64::from(span.nanos / 1_000));
        let created = unskew_client::time::micros(&found.create_time.unwrap_or_default())?;
        Ok(Some(NamespaceInfo { created, retention: retention.filter(|retention| *retention > 0) }))
    }

    /// Whether the namespace has no retention, as one that the import creates.
    pub async fn keeps_for_ever(&self) -> Result<bool> {
        Ok(self.find().await?.is_none_or(|namespace| namespace.retention.is_none()))
    }

    pub async fn find_or_create(&self) -> Result<NamespaceInfo> {
        let kind = Some(create_namespace_request::Kind::Events(Default::default()));
        let request = v1::CreateNamespaceRequest { name: self.namespace.clone(), kind, ..Default::default() };
        loop {
            if let Some(found) = self.find().await? {
                return Ok(found);
            }
            match self.retrying(async || Ok(self.client.namespaces().create(request.clone()).await?)).await {
                Err(error) if code(&error) != Some(Code::AlreadyExists) => return Err(error),
                _ => {}
            }
        }
    }

    /// Returns how many of the events were left out because they had been deleted.
    pub async fn backfill(&self, events: impl Iterator<Item = &Event>) -> Result<u64> {
        let mut batch = Batch::new();
        for Event { key, content } in events {
            let items = content.items.iter().map(|(name, value)| (&**name, &**value));
            batch.push(&key.series, key.time, &key.id, items, &content.payload);
        }
        if let Some((_, sorter)) = self.sorting.get() {
            return Ok(sorter.add(&batch.into_events(), &[]).await.map(|()| 0)?);
        }
        self.retrying(async || self.client.backfill(&self.namespace, batch.clone()).await)
            .await
            .map(u64::from)
    }

    /// If the namespace takes blocks, or an earlier run `has_sorted`, backfills wait for [`Self::upload_sorted`] from now on: in
    /// `folder`, or else in a temporary one. Tells whether they do.
    pub async fn sort_if_sealing(&self, folder: Option<&Path>, has_sorted: bool) -> Result<bool> {
        let upload = self.retrying(async || Upload::plan(&self.client, &self.namespace, true).await).await?;
        if upload.takes_blocks() || has_sorted {
            let sorter = match folder {
                Some(folder) => Sorter::open(folder).await?,
                None => Sorter::temporary().await?,
            };
            self.sorting.get_or_init(|| (upload, sorter));
        }
        Ok(self.sorting.get().is_some())
    }

    /// Stores the events that wait, and puts right what `tally` says of them.
    pub async fn upload_sorted(&self, mut tally: Tally, skip_bad_rows: bool) -> Result<Tally> {
        let Some((upload, sorter)) = self.sorting.get() else { return Ok(tally) };
        self.observer.note("the events are sorted; storing them");
        let Uploaded { deleted, skipped, .. } =
            Box::pin(upload.run(sorter, self.observer, skip_bad_rows)).await?;
        sorter.close().await;
        tally.rows = tally.rows.saturating_sub(deleted + skipped);
        tally.deleted += deleted;
        tally.bad += skipped;
        Ok(tally)
    }

    /// The events that exist of `keys`, which share a series.
    pub async fn get(&self, keys: &[&Key]) -> Result<Vec<Event>> {
        let Some(Key { series, .. }) = keys.first() else { return Ok(Vec::new()) };
        let events =
            keys.iter().map(|key| v1::EventKey { time: Some(timestamp(key.time)), id: key.id.clone() });
        let request = v1::GetRequest {
            namespace: self.namespace.clone(),
            series: series.clone(),
            events: events.collect(),
        };
        let get = async || Ok(self.client.events().get(request.clone()).await?.into_inner());
        let events = self.retrying(get).await?.events;
        events_of(series, &Page::new(v1::ReadResponse { events, ..Default::default() }, true)?)
    }

    /// One page of events, and the token of the next.
    pub async fn read(&self, request: v1::ReadRequest) -> Result<(Vec<Event>, String)> {
        let request = v1::ReadRequest { namespace: self.namespace.clone(), ..request };
        let page = self.retrying(async || self.client.read(request.clone()).await).await?;
        Ok((events_of(&request.series, &page)?, page.next_page_token().into()))
    }

    pub async fn list_series(&self, page_token: String) -> Result<v1::ListSeriesResponse> {
        let request =
            v1::ListSeriesRequest { namespace: self.namespace.clone(), page_token, ..Default::default() };
        self.retrying(async || Ok(self.client.events().list_series(request.clone()).await?.into_inner()))
            .await
    }

    async fn retrying<T>(&self, call: impl AsyncFn() -> Result<T, Error>) -> Result<T> {
        retrying(&self.env, self.observer, call).await
    }
}

fn events_of(series: &str, page: &Page) -> Result<Vec<Event>> {
    let mut cursor = page.events();
    let mut events = Vec::with_capacity(page.len());
    while let Some(event) = cursor.next()? {
        let items = event.items().map(|(name, value)| (name.into(), value.into())).collect();
        events.push(Event {
            key: Key { series: series.into(), time: event.time(), id: event.id().into() },
            content: Content { items, payload: event.payload().into() },
        });
    }
    Ok(events)
}

/// The event that the server found invalid, if that is why a write failed.
pub fn invalid_event(error: &anyhow::Error) -> Option<RefusedEvent<'_>> {
    RefusedEvent::of(error.downcast_ref::<Error>().filter(|error| error.code() == Code::InvalidArgument)?)
}

fn code(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref().map(Error::code)
}
