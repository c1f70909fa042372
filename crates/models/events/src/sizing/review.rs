//! When slices are reviewed, and the steps of one review.
//!
//! Each node reviews the slices that it wrote to, one at a time, and then pauses twenty times as long as that took.
//! With nothing due it does not touch the store.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Position, Span};

use super::activity::{Activity, SliceId};
use super::survey::{Candidate, Surveyor};
use super::tuner::Tuner;
use super::{choice, histogram, lease, tuner};
use crate::flows;
use crate::layout::{Slice, Slices};
use crate::namespace::{Namespace, Namespaces};
use crate::recovered::{Recovered, Work};

const TICK: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 20;

/// Samples the slices that are due, and shows them to the tuner.
pub(crate) struct Reviewer {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    slices: Arc<Slices>,
    activity: Arc<Activity>,
    surveyor: Surveyor,
    tuner: Arc<Tuner>,
    recovered: Arc<Recovered>,
}

impl Reviewer {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        slices: Arc<Slices>,
        activity: Arc<Activity>,
        surveyor: Surveyor,
        tuner: Arc<Tuner>,
        recovered: Arc<Recovered>,
    ) -> Self {
        Self { backend, namespaces, slices, activity, surveyor, tuner, recovered }
    }

    pub async fn review_forever(&self) {
        let env = &self.backend.env;
        let activity = &self.activity;
        let mut pause_until = env.instant();
        loop {
            let began = env.instant();
            let Some((id, namespace)) = activity.next(began, began < pause_until) else {
                let _ = tokio::time::timeout(TICK, activity.writer_waits()).await;
                continue;
            };
            let outcome =
                flows::background(&self.backend, &namespace).run(self.review_noted(&namespace, id)).await;
            if let Err(error) = &outcome {
                self.recovered.note(Work::Sample, Some(&namespace), error);
            }
            let ended = env.instant();
            activity.end_review(id, outcome.is_err().then_some(ended));
            pause_until = ended + ((ended - began) * PAUSE_FACTOR).max(TICK / 2);
        }
    }

    /// If another node holds the lease, the slice stays due.
    async fn review_noted(&self, name: &str, id: SliceId) -> Result<()> {
        if let Some(namespace) = self.namespaces.refetch(name, id.0).await?
            && let Some(slice) = self.slices.find(&namespace, id.1).await?
            && slice.end > namespace.oldest_kept(self.backend.env.now())
        {
            return self.try_review(&namespace, slice).await.map(drop);
        }
        self.activity.forget(id);
        Ok(())
    }

    /// Samples the slice and shows it to the tuner, unless another review is under way. Tells whether it did.
    pub(super) async fn try_review(&self, namespace: &Arc<Namespace>, slice: Slice) -> Result<bool> {
        Ok(lease::hold(&self.backend, Box::pin(self.review(namespace, slice))).await?.is_some())
    }

    async fn review(&self, namespace: &Arc<Namespace>, slice: Slice) -> Result<()> {
        let row = Span::only(Position::at(slice.start));
        let mut hints = self.activity.begin_sample((namespace.id, slice.start));
        for (_, last) in histogram::load(&self.backend, namespace, row.clone()).await? {
            hints.candidates.extend(
                last.widest.into_iter().map(|wide| Candidate::new(wide.series.into(), wide.bucket_start)),
            );
        }
        let survey = self.surveyor.take(namespace, slice, hints).await?;
        histogram::save(&self.backend, namespace, &survey).await?;

        // Whoever removed the slice meanwhile may have done so before its histogram was there.
        let latest = self.namespaces.refetch(&namespace.name, namespace.id).await?;
        let Some(namespace) = latest.filter(|latest| slice.end > latest.floor) else {
            return histogram::remove(&self.backend, namespace, &row).await;
        };
        let settings = namespace.settings.clone();
        if tuner::accepts_evidence_of(&namespace, &slice)
            && let Some(assessment) =
                self.backend.env.compute(move || choice::assess(&survey, &settings)).await
        {
            self.tuner.act(&namespace, &slice, assessment).await?;
        }
        Ok(())
    }
}
