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
    Unseal,
}

/// Starts, pauses, unseals and drops splits.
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
            _ => self.split_buckets(action, &namespace, series, time).await?,
        };
        if buckets.is_empty() && !series.is_empty() {
            let what = if action == Action::Start { "bucket" } else { "split" };
            let when = if time.is_some() { " at that time" } else { "" };
            return Err(Error::new(ErrorKind::NotFound, format!("series {series:?} has no {what}{when}")));
        }
        let mut reached = Vec::new();
        for bucket in buckets {
            let is_refusal =
                |error: &Error| error.kind == ErrorKind::FailedPrecondition && reached.is_empty();
            let acted = self.act(action, &bucket).await;
            let split = acted.map_err(|error| if is_refusal(&error) { error } else { error.uncertain() })?;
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
            check_keeps_data(action, bucket, split)?;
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
        action: Action,
        namespace: &Arc<Namespace>,
        series: &str,
        time: Option<i64>,
    ) -> Result<Vec<Bucket>> {
        let mut buckets = Vec::new();
        for (series, start, split) in
            self.lister.registered(namespace, series, &Span::ALL, usize::MAX).await?
        {
            if time.is_none_or(|time| (start..split.bucket_end).contains(&time))
                && let Some(bucket) = self.directory.find(namespace, &series, start).await?
            {
                check_keeps_data(action, &bucket, &split)?;
                buckets.push(bucket);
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

fn check_keeps_data(action: Action, bucket: &Bucket, split: &Split) -> Result<()> {
    if action == Action::Drop && split.has_sealed() {
        let problem = format!(
            "series {:?} has a sealed bucket, whose blocks are its only copy; \
             run `unskew splits unseal` first, and wait until the split is published",
            bucket.series
        );
        return Err(Error::new(ErrorKind::FailedPrecondition, problem));
    }
    Ok(())
}

fn apply(action: Action, split: &mut Split, now: i64) {
    if matches!(action, Action::Start | Action::Retry | Action::Unseal)
        && let Some(failure) = &mut split.failure
    {
        failure.retry_at = now;
    }
    match action {
        Action::Start => {
            split.dropped = false;
            split.keeps_rows = false;
            split.paused = false;
        }
        Action::Retry => {}
        // Without its lease the holder stops, and can store no further checkpoint.
        Action::Pause => {
            split.paused = true;
            split.lease = None;
        }
        Action::Resume => split.paused = false,
        Action::Unseal => {
            split.keeps_rows = true;
            split.paused &= !split.has_sealed();
            if split.is_closing() {
                split.cancel_run(now);
            }
        }
        Action::Drop => {
            split.dropped = true;
            split.paused = false;
            split.failure = None;
            split.withdraw(now);
        }
    }
}
