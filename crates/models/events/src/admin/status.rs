//! Splits as an operator sees them: the registry, joined with the queue.

use std::sync::Arc;

use futures::future::try_join_all;
use unskew_base::{Error, Result};
use unskew_catalog::Backend;
use unskew_store::{Position, Span};

use crate::namespace::{Namespace, Namespaces};
use crate::read::{ErasureCheck, Fingerprint, Token};
use crate::split::{Manifest, Phase, Purpose, Queue, Reason, Split, SplitRequest};
use crate::{keys, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitState {
    Detected,
    Queued,
    Waiting,
    Splitting,
    Validating,
    Published,
    Failed,
    Paused,
    Dropped,
    Sealing,
    Sealed,
    Unsealing,
    Importing,
}

/// By the number of the [`Phase`], and then the publication.
const STEPS: [Option<SplitState>; 5] = [
    Some(SplitState::Waiting),
    Some(SplitState::Splitting),
    None,
    Some(SplitState::Validating),
    Some(SplitState::Published),
];

#[derive(Clone, Debug)]
pub struct SplitStatus {
    pub namespace: String,
    pub series: Arc<str>,
    pub bucket_start: i64,
    pub bucket_end: i64,
    pub state: SplitState,
    pub reason: &'static str,
    pub generation: u32,
    pub progress: f64,
    pub published: Option<Manifest>,
    /// The size as rows of the events whose rows are deleted, or were never written.
    pub freed_bytes: u64,
    /// Where copies are stored, oldest attempt first.
    pub places: Vec<CopyPlace>,
    pub error: String,
    pub failures: u32,
    pub retry_at: Option<i64>,
    /// When the newest generation entered each of its states.
    pub steps: Vec<(SplitState, i64)>,
}

/// The partitions `(series, bucket, lane)` of `table`, for each lane below `lanes`.
#[derive(Clone, Debug)]
pub struct CopyPlace {
    pub table: Arc<str>,
    pub bucket: i64,
    pub lanes: u32,
}

#[derive(Clone, Debug, Default)]
pub struct SplitPage {
    pub splits: Vec<SplitStatus>,
    pub next_page_token: String,
}

/// Whether a list leaves out the splits of deleted series. That costs a query for each series.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Erased {
    Hidden,
    Shown,
}

/// A series, the start of a bucket, and its register.
pub(super) type Registered = (Arc<str>, i64, Split);

/// Lists the registers of splits, with their states.
pub(crate) struct SplitLister {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    queue: Arc<Queue>,
    erasure: Arc<ErasureCheck>,
}

impl SplitLister {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        queue: Arc<Queue>,
        erasure: Arc<ErasureCheck>,
    ) -> Self {
        Self { backend, namespaces, queue, erasure }
    }

    pub async fn list(
        &self,
        erased: Erased,
        name: &str,
        series: &str,
        page_size: usize,
        token: &str,
    ) -> Result<SplitPage> {
        let page_size = limits::list_page_size(page_size)?;
        Error::at_most("series", series.len(), limits::SERIES_BYTES, "bytes")?;
        let query = Fingerprint::default().text("splits").text(name).text(series).finish();
        let resumed = Token::parse(token, query)?;
        let mut namespaces = if name.is_empty() {
            self.namespaces.list().await?
        } else {
            vec![self.namespaces.fetch(name).await?]
        };
        // A token holds the namespace's id, so that is the order of the pages.
        namespaces.sort_by_key(|namespace| namespace.id as u64);
        let mut page = SplitPage::default();
        for namespace in namespaces {
            let span = match &resumed {
                Some(token) if token.number > namespace.id as u64 => continue,
                Some(token) if token.number == namespace.id as u64 => {
                    Span { start: token.position.clone(), ..Span::ALL }
                }
                _ => Span::ALL,
            };
            let room = page_size - page.splits.len();
            let mut found = match erased {
                Erased::Hidden => self.not_erased(&namespace, series, span, room + 1).await?,
                Erased::Shown => self.registered(&namespace, series, &span, room + 1).await?,
            };
            let next = found.drain(found.len().min(room)..).next();
            page.splits.extend(self.describe(&namespace, found).await?);
            if let Some((series, start, _)) = next {
                let position = Position::new(start, series.to_string());
                page.next_page_token = Token { position, number: namespace.id as u64 }.encode(query);
                break;
            }
        }
        Ok(page)
    }

    /// The first `limit` registers in `span`, by bucket and series. An empty `series` stands for all.
    pub async fn registered(
        &self,
        namespace: &Namespace,
        series: &str,
        span: &Span,
        limit: usize,
    ) -> Result<Vec<Registered>> {
        let (lanes, per_lane) = match series {
            "" => (0..keys::REGISTRY_LANES, limit),
            _ => (keys::registry_lane(series)..keys::registry_lane(series) + 1, usize::MAX),
        };
        let span = span.intersect(&Span::times(namespace.first_slice(), i64::MAX));
        let lists = lanes.map(|lane| {
            self.backend.registers.list::<Split>(keys::registry(namespace.id, lane), span.clone(), per_lane)
        });
        let mut all: Vec<_> = try_join_all(lists).await?.into_iter().flatten().collect();
        all.retain(|(position, _)| series.is_empty() || position.id == series);
        all.sort_by(|a, b| a.0.cmp(&b.0));
        let named = all
            .into_iter()
            .take(limit)
            .map(|(at, split)| (String::from_utf8_lossy(&at.id).into(), at.time, split));
        Ok(named.collect())
    }

    /// As [`registered`], without those of deleted series.
    pub async fn not_erased(
        &self,
        namespace: &Arc<Namespace>,
        series: &str,
        mut span: Span,
        limit: usize,
    ) -> Result<Vec<Registered>> {
        let mut kept = Vec::new();
        loop {
            let page = self.registered(namespace, series, &span, limit).await?;
            let last =
                page.get(limit - 1).map(|(series, start, _)| Position::new(*start, series.to_string()));
            kept.extend(self.without_erased(namespace, page).await?);
            match last {
                Some(last) if kept.len() < limit => span.start = last.successor(),
                _ => break,
            }
        }
        kept.truncate(limit);
        Ok(kept)
    }

    pub async fn without_erased(
        &self,
        namespace: &Arc<Namespace>,
        mut splits: Vec<Registered>,
    ) -> Result<Vec<Registered>> {
        let erased = self
            .erasure
            .erased_among(namespace, splits.iter().map(|split| split.0.clone()).collect())
            .await?;
        splits.retain(|split| !erased.contains(&split.0));
        Ok(splits)
    }

    pub async fn describe(&self, namespace: &Namespace, splits: Vec<Registered>) -> Result<Vec<SplitStatus>> {
        let requests = self.queue.list(Some(namespace.id)).await?;
        let requests: foldhash::HashMap<_, _> =
            requests.iter().map(|request| ((&*request.series, request.bucket_start), request)).collect();
        let now = self.backend.env.now();
        let status = |(series, bucket_start, split): Registered| {
            let state = state(&split, requests.get(&(&*series, bucket_start)).copied(), now);
            let is_done = matches!(state, SplitState::Published | SplitState::Sealed);
            let progress = split.run.as_ref().map_or(f64::from(is_done), |run| run.progress);
            let table = keys::splits_table(&namespace.name, split.group).name;
            let written = split.attempts.iter().filter(|attempt| attempt.lanes > 0);
            SplitStatus {
                namespace: namespace.name.clone(),
                series,
                bucket_start,
                bucket_end: split.bucket_end,
                state,
                reason: split.reason().text(),
                generation: split.generation,
                progress,
                freed_bytes: split
                    .published
                    .as_ref()
                    .filter(|_| !has_old_rows(&split))
                    .map_or(0, Manifest::sealed_bytes),
                places: written
                    .map(|attempt| CopyPlace {
                        table: table.clone(),
                        bucket: attempt.id,
                        lanes: attempt.lanes,
                    })
                    .collect(),
                failures: split.failures(),
                retry_at: split.failure.as_ref().map(|failure| failure.retry_at),
                error: split.failure.map(|failure| failure.error).unwrap_or_default(),
                steps: STEPS
                    .into_iter()
                    .zip(split.phase_times)
                    .filter_map(|(step, time)| Some((step?, time)))
                    .collect(),
                published: split.published,
            }
        };
        Ok(splits.into_iter().map(status).collect())
    }
}

fn state(split: &Split, request: Option<&SplitRequest>, now: i64) -> SplitState {
    // A purge that is not due yet does not take the bucket out of the state in which it serves.
    let is_queued = |request: &SplitRequest| {
        request.unmet(split.published_generation()).any(|trigger| !trigger.urgent || trigger.at <= now)
    };
    let is_all_sealed = |manifest: &Manifest| manifest.sealed_pieces() == manifest.pieces();
    match split.run.as_ref().map(|run| run.phase()) {
        _ if split.dropped => SplitState::Dropped,
        _ if split.paused => SplitState::Paused,
        _ if split.failure.is_some() && (split.lease.is_none() || split.run.is_none()) => SplitState::Failed,
        _ if split.is_unsealing() => SplitState::Unsealing,
        _ if split.purpose() == Some(Purpose::Import) => SplitState::Importing,
        _ if split.purpose() == Some(Purpose::Seal) || has_old_rows(split) => SplitState::Sealing,
        Some(Phase::Waiting) => SplitState::Waiting,
        Some(Phase::Scanning | Phase::Rescanning) => SplitState::Splitting,
        Some(Phase::Validating) => SplitState::Validating,
        None if request.is_some_and(is_queued) => SplitState::Queued,
        None if split.has_sealed() && split.published.as_ref().is_some_and(is_all_sealed) => {
            SplitState::Sealed
        }
        None if split.published.is_some() => SplitState::Published,
        None => SplitState::Detected,
    }
}

/// Whether a seal's rows are still to be deleted. An import has none.
fn has_old_rows(split: &Split) -> bool {
    split.oldest_row_epoch < split.row_epoch && split.reason() != Reason::Imported
}
