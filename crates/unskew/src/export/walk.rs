//! Everything in a namespace, page by page through the API.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tonic::Code;
use unskew_client::v1::{self, ReadRequest};
use unskew_client::{Client, time};
use unskew_transfer::files::export::{
    Binary, Event, ExportEntry, Follow, Interned, Key, Kind, Number, Post, Record, Time,
};

use super::dictionary_of;
use crate::read::each_event;
use crate::remote::answer;

/// Most series fit in one page, so the first pages of several are read together.
const SERIES_AT_ONCE: usize = 16;

pub struct Walk {
    pub client: Client,
    pub namespace: String,
    /// Empty is all.
    pub series: Vec<String>,
    /// Only its start and end count.
    pub range: ReadRequest,
}

type EntrySink<'a> = &'a mut dyn FnMut(ExportEntry<'_>) -> Result<()>;
type EventSink<'a> = &'a mut dyn FnMut(Event<'_>) -> Result<()>;

impl Walk {
    pub async fn run(&self, kind: Kind, take: EntrySink<'_>) -> Result<()> {
        match kind {
            Kind::Events => self.events(&self.namespace, &mut |event| take(ExportEntry::Event(event))).await,
            Kind::Records => self.records(|_| true, take).await,
            Kind::Sets => {
                self.keys(take).await?;
                // The API can also put records in a sets namespace. Those with a group are not among its keys.
                self.records(|record| !record.group.is_empty(), take).await
            }
            Kind::Feeds => {
                // Follows come first, so that a restore delivers every post.
                self.follows(take).await?;
                let mut post = |Event { series: author, time, id, items, .. }: Event<'_>| {
                    take(ExportEntry::Post(Post { author, time, id, items }))
                };
                self.events(&format!("{}/posts", self.namespace), &mut post).await
            }
        }
    }

    /// The interned strings, which an export begins with: a restore must place their ids before it gives any.
    pub async fn ids(&self, kind: Kind, take: EntrySink<'_>) -> Result<()> {
        let Some(namespace) = dictionary_of(&self.namespace, kind) else { return Ok(()) };
        paged(async |page_token| {
            let request = v1::ExportIdsRequest { namespace: namespace.clone(), page_token };
            let page = match answer(self.client.sets().export_ids(request).await) {
                Err(error) if error.code() == Code::Unimplemented => {
                    Err(error).context("the server is too old to export ids; use the unskew that it runs")?
                }
                page => page?,
            };
            for v1::InternedString { string, id } in &page.strings {
                take(ExportEntry::Interned(Interned::new(string, *id)))?;
            }
            Ok(page.next_page_token)
        })
        .await
    }

    async fn events(&self, namespace: &str, take: EventSink<'_>) -> Result<()> {
        if !self.series.is_empty() {
            let distinct = Vec::from_iter(BTreeSet::from_iter(self.series.iter().cloned()));
            return self.events_of(namespace, &distinct, take).await;
        }
        paged(async |page_token| {
            let request = v1::ListSeriesRequest { namespace: namespace.into(), page_size: 0, page_token };
            let page = answer(self.client.events().list_series(request).await)?;
            self.events_of(namespace, &page.series, take).await.map(|()| page.next_page_token)
        })
        .await
    }

    async fn events_of(&self, namespace: &str, series: &[String], take: EventSink<'_>) -> Result<()> {
        let request = |series: &str, page_token: &str| ReadRequest {
            namespace: namespace.into(),
            series: series.into(),
            oldest_first: true,
            page_token: page_token.into(),
            ..self.range.clone()
        };
        for group in series.chunks(SERIES_AT_ONCE) {
            let firsts =
                try_join_all(group.iter().map(|series| self.client.read(request(series, "")))).await?;
            for (series, first) in group.iter().zip(firsts) {
                each_event(series, &first, &mut *take)?;
                if !first.next_page_token().is_empty() {
                    let mut scan = self.client.scan(request(series, first.next_page_token())).await?;
                    while let Some(page) = scan.next().await? {
                        each_event(series, &page, &mut *take)?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn records(&self, wanted: fn(&v1::Record) -> bool, take: EntrySink<'_>) -> Result<()> {
        paged(async |page_token| {
            let namespace = self.namespace.clone();
            let request = v1::ListRecordsRequest { namespace, page_token, ..Default::default() };
            let page = answer(self.client.records().list(request).await)?;
            for v1::Record { group, key, value, version } in page.records.into_iter().filter(wanted) {
                let value = Binary(value[..].into());
                let version = Number::unless_zero(version);
                take(ExportEntry::Record(Record { group: group.into(), key: key.into(), value, version }))?;
            }
            Ok(page.next_page_token)
        })
        .await
    }

    async fn keys(&self, take: EntrySink<'_>) -> Result<()> {
        paged(async |page_token| {
            let request = v1::ExportSetsRequest { namespace: self.namespace.clone(), page_token };
            let page = answer(self.client.sets().export(request).await)?;
            for v1::SetEntry { key, members, value, expire_time, version } in &page.entries {
                let expires = expire_time.as_ref().map(time::micros).transpose()?.map(Time);
                let values = value.iter().map(|value| Key::with_value(key, value, expires, *version));
                let members = members.iter().map(|member| Key::with_member(key, member, expires));
                values.chain(members).try_for_each(|key| take(ExportEntry::Key(key)))?;
            }
            Ok(page.next_page_token)
        })
        .await
    }

    async fn follows(&self, take: EntrySink<'_>) -> Result<()> {
        paged(async |page_token| {
            let request = v1::ExportFollowsRequest { namespace: self.namespace.clone(), page_token };
            let page = answer(self.client.feeds().export_follows(request).await)?;
            for v1::FeedFollow { follower, followee } in page.follows {
                take(ExportEntry::Follow(Follow { follower: follower.into(), followee: followee.into() }))?;
            }
            Ok(page.next_page_token)
        })
        .await
    }
}

/// Gives `page` the token that it returned last, until that is empty.
async fn paged(mut page: impl AsyncFnMut(String) -> Result<String>) -> Result<()> {
    let mut token = page(String::new()).await?;
    while !token.is_empty() {
        token = page(token).await?;
    }
    Ok(())
}
