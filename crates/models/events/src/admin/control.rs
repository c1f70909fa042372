//! What an operator can do to splits. Each action changes the register, and then tells the workers.

use std::sync::Arc;

use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::Backend;
use unskew_store::Span;

use super::status::{SplitLister, SplitStatus};
use crate::layout::{Bucket, Directory};
use crate::limits;
use crate::namespace::{Namespace, Namespaces, SplitMode};
use crate::split::{Detector, Due, Queue, Reason, Split, View, registry};

const MAX_BUCKETS: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Start,
    Retry,
    Pause,
    Resume,
    Drop,
}

/// Starts, pauses and drops splits.
pub(crate) struct SplitControl {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    directory: Arc<Directory>,
    view: Arc<View>,
    queue: Arc<Queue>,
    detector: Arc<Detector>,
    lister: Arc<SplitLister>,
}

impl SplitControl {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        directory: Arc<Directory>,
        view: Arc<View>,
        queue: Arc<Queue>,
        detector: Arc<Detector>,
        lister: Arc<SplitLister>,
    ) -> Self {
        Self { backend, namespaces, directory, view, queue, detector, lister }
    }

    pub async fn run(
        &self,
        action: Action,
        name: &str,
        series: &str,
        time: Option<i64>,
    ) -> Result<Vec<SplitStatus>> {
        let namespace = self.namespaces.fetch(name).await?;
        let buckets = match action {
            Action::Start => {
                limits::check_series("series", series)?;
                check_splits(&namespace)?;
                self.stored_buckets(&namespace, series, time).await?
            }
            _ => self.split_buckets(&namespace, series, time).await?,
        };
        if buckets.is_empty() && !series.is_empty() {
            let what = if action == Action::Start { "bucket" } else { "split" };
            let when = if time.is_some() { " at that time" } else { "" };
            return Err(Error::new(ErrorKind::NotFound, format!("series {series:?} has no {what}{when}")));
        }
        let mut reached = Vec::new();
        for bucket in buckets {
            let split = self.act(action, &bucket).await.map_err(Error::uncertain)?;
            reached.push((bucket.series, bucket.start, split));
        }
        if action == Action::Drop {
            self.view.invalidate();
            self.backend.outlast_caches(1).await;
        }
        let shown = self.lister.without_erased(&namespace, reached).await?;
        self.lister.describe(&namespace, shown).await
    }

    pub async fn report_wide(&self, namespace: &str, series: &str, time: i64) -> Result<()> {
        limits::check_series("series", series)?;
        let namespace = self.namespaces.get(namespace).await?;
        if namespace.settings.split_mode() == SplitMode::Off {
            return Ok(());
        }
        for bucket in self.stored_buckets(&namespace, series, Some(time)).await? {
            self.detector.record_reported(bucket).await?;
        }
        Ok(())
    }

    async fn act(&self, action: Action, bucket: &Bucket) -> Result<Split> {
        let now = self.backend.env.now();
        let (split, ()) = registry::update(&self.backend, bucket, Reason::Operator, |split| {
            apply(action, split, now);
            Ok(())
        })
        .await?;
        if action == Action::Start && split.run.is_none() {
            self.queue.ask(bucket, split.published_generation(), Due::By(now), Reason::Operator).await?;
        }
        self.queue.touch(bucket).await?;
        Ok(split)
    }

    async fn stored_buckets(
        &self,
        namespace: &Arc<Namespace>,
        series: &str,
        time: Option<i64>,
    ) -> Result<Vec<Bucket>> {
        let kept = Span::times(namespace.oldest_kept(self.backend.env.now()), limits::END_TIME);
        let asked = time.map_or(Span::ALL, |time| Span::times(time, time.saturating_add(1)));
        let series = series.into();
        let mut buckets = Vec::new();
        let mut rest = Some(kept.intersect(&asked)).filter(|span| !span.is_empty());
        while let Some(span) = rest {
            let listing = self.directory.page(namespace, &series, &span).await?;
            buckets.extend(listing.buckets);
            Error::at_most("series", buckets.len(), MAX_BUCKETS, "buckets without a time")?;
            rest = listing.rest;
        }
        Ok(buckets)
    }

    async fn split_buckets(
        &self,
        namespace: &Arc<Namespace>,
        series: &str,
        time: Option<i64>,
    ) -> Result<Vec<Bucket>> {
        let mut buckets = Vec::new();
        for (series, start, split) in
            self.lister.registered(namespace, series, &Span::ALL, usize::MAX).await?
        {
            if time.is_none_or(|time| (start..split.bucket_end).contains(&time)) {
                buckets.extend(self.directory.find(namespace, &series, start).await?);
            }
        }
        Ok(buckets)
    }
}

fn check_splits(namespace: &Namespace) -> Result<()> {
    if !namespace.settings.split_mode().splits() {
        let problem =
            format!("namespace {:?} does not split: its split.mode must be on or shadow", namespace.name);
        return Err(Error::new(ErrorKind::FailedPrecondition, problem));
    }
    Ok(())
}

fn apply(action: Action, split: &mut Split, now: i64) {
    if matches!(action, Action::Start | Action::Retry)
        && let Some(failure) = &mut split.failure
    {
        failure.retry_at = now;
    }
    match action {
        Action::Start => {
            split.dropped = false;
            split.paused = false;
        }
        Action::Retry => {}
        // Without its lease the holder stops, and can store no further checkpoint.
        Action::Pause => {
            split.paused = true;
            split.lease = None;
        }
        Action::Resume => split.paused = false,
        Action::Drop => {
            split.dropped = true;
            split.paused = false;
            split.failure = None;
            split.withdraw(now);
        }
    }
}
