//! The writer's half of the splitting protocol, for writes and deletes alike and in every split mode.
//!
//! 1. Where the view shows a generation that covers the change, amend it.
//! 2. Change the rows.
//! 3. Look at a valid view again, even if that failed. Amend under any newer generation, and look again.
//!
//! A writer that saw no new generation in step 3 had finished before that generation's scan began, because the
//! splitter waits out every valid view. One that saw it has left an amendment. The repeat is for an amendment that
//! lands only after a still later generation has decided which blocks to keep.

use std::sync::Arc;

use futures::{StreamExt, stream};
use unskew_base::{Error, Result};
use unskew_store::{Position, Span};

use crate::config::{Safeguard, Safeguards};
use crate::layout::Bucket;
use crate::split::{Amendments, Due, Queue, Reason, View};

const CONCURRENT_BUCKETS: usize = 16;

pub(super) enum Touched {
    /// In order.
    Events(Vec<Position>),
    Span(Span),
}

pub(super) struct Change {
    bucket: Bucket,
    touched: Touched,
    /// The newest generation that this change has been weighed against.
    seen: u32,
}

impl Change {
    pub fn new(bucket: Bucket, touched: Touched) -> Self {
        Self { bucket, touched, seen: 0 }
    }

    /// The parts of the change that lie before `upto`.
    fn before(&self, upto: i64) -> Vec<Span> {
        match &self.touched {
            Touched::Events(all) => {
                all.iter().take_while(|key| key.time < upto).cloned().map(Span::only).collect()
            }
            Touched::Span(span) => {
                let packed = span.intersect(&Span::times(self.bucket.start, upto));
                if packed.is_empty() { Vec::new() } else { vec![packed] }
            }
        }
    }
}

/// Keeps the copies of split buckets from hiding a change.
pub(crate) struct Protocol {
    view: Arc<View>,
    amendments: Arc<Amendments>,
    queue: Arc<Queue>,
    safeguards: Safeguards,
}

impl Protocol {
    pub fn new(
        view: Arc<View>,
        amendments: Arc<Amendments>,
        queue: Arc<Queue>,
        safeguards: Safeguards,
    ) -> Self {
        Self { view, amendments, queue, safeguards }
    }

    /// Runs `apply`, which makes `changes` to the rows. With `purge_by`, split buckets are packed again by that time.
    pub(super) async fn change(
        &self,
        mut changes: Vec<Change>,
        purge_by: Option<i64>,
        apply: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.amend_all(&mut changes, purge_by).await.map_err(Error::not_applied)?;
        let applied = apply.await;
        let mut look = self.safeguards.keeps(Safeguard::SecondLook);
        while look {
            look = self.amend_all(&mut changes, purge_by).await.map_err(Error::uncertain)?
                && self.safeguards.keeps(Safeguard::RepeatedLook);
        }
        // Some rows may have been stored before others were refused.
        applied.map_err(Error::uncertain)
    }

    /// Tells whether anything was amended. One bucket's failure does not keep the others from being amended.
    async fn amend_all(&self, changes: &mut [Change], purge_by: Option<i64>) -> Result<bool> {
        let candidates = changes.iter_mut().filter(|change| self.view.may_have_generation(&change.bucket));
        let amendments: Vec<_> = candidates.map(|change| Box::pin(self.amend(change, purge_by))).collect();
        let outcomes: Vec<_> = stream::iter(amendments).buffer_unordered(CONCURRENT_BUCKETS).collect().await;
        outcomes.into_iter().try_fold(false, |any, amended| Ok(amended? || any))
    }

    async fn amend(&self, change: &mut Change, purge_by: Option<i64>) -> Result<bool> {
        let Some(split) = self.view.split(&change.bucket).await? else { return Ok(false) };
        if split.generation <= change.seen {
            return Ok(false);
        }
        let spans = change.before(split.upto);
        if !spans.is_empty() {
            self.amendments.add(&change.bucket, &split, &spans).await?;
            if let Some(deadline) = purge_by {
                self.queue.ask(&change.bucket, split.generation, Due::By(deadline), Reason::Deletes).await?;
            }
        }
        change.seen = split.generation;
        Ok(!spans.is_empty())
    }
}
