//! What callers see of sizing, and planning and sampling at their request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use unskew_base::gate::Work;
use unskew_base::{Error, ErrorKind, Result, Tasks};
use unskew_catalog::Backend;
use unskew_store::Span;

use super::grid::Grid;
use super::histogram::Histogram;
use super::review::Reviewer;
use super::tuner::{Decision, Tuner};
use super::{histogram, lease, planning};
use crate::layout::{Slice, Slices};
use crate::limits;
use crate::namespace::{Namespace, Namespaces, SettingsPatch};
use crate::plan::{Plan, Workload};
use crate::read::ErasureCheck;

/// A plan sends no query, and takes a thread for some milliseconds.
const CONCURRENT_PLANS: usize = 2;
const DEFAULT_SLICES: usize = 100;
const MAX_SLICES: usize = 500;
/// How many of the newest slices a sample takes when it names none.
const SAMPLED_SLICES: usize = 4;
const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct SizingReport {
    /// Newest first.
    pub slices: Vec<SliceSizing>,
    /// Newest first.
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Debug)]
pub struct SliceSizing {
    pub start: i64,
    pub end: i64,
    pub grid: Grid,
    /// `None` until it is sampled.
    pub histogram: Option<Histogram>,
}

/// The calls that plan, sample and report.
pub(crate) struct Sizing {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    slices: Arc<Slices>,
    reviewer: Arc<Reviewer>,
    tuner: Arc<Tuner>,
    erasure: Arc<ErasureCheck>,
    plans: Arc<Semaphore>,
}

impl Sizing {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        slices: Arc<Slices>,
        reviewer: Arc<Reviewer>,
        tuner: Arc<Tuner>,
        erasure: Arc<ErasureCheck>,
    ) -> Self {
        Self {
            backend,
            namespaces,
            slices,
            reviewer,
            tuner,
            erasure,
            plans: Arc::new(Semaphore::new(CONCURRENT_PLANS)),
        }
    }

    /// [`planning::plan`], off the threads that serve requests.
    pub async fn plan(&self, workload: Workload, settings: SettingsPatch, seed: u64) -> Result<Plan> {
        let permit = Work::until_deadline(self.plans.clone().acquire_owned()).await?;
        let work = move || {
            let _permit = permit;
            planning::plan(workload, &settings, seed)
        };
        self.backend.env.compute(work).await
    }

    pub async fn report(&self, namespace: &str, before: Option<i64>, limit: usize) -> Result<SizingReport> {
        Error::at_most("limit", limit, MAX_SLICES, "slices")?;
        let namespace = self.namespaces.fetch(namespace).await?;
        let limit = if limit == 0 { DEFAULT_SLICES } else { limit };
        self.describe(&namespace, &self.slices.newest(&namespace, before, limit).await?).await
    }

    pub async fn sample(&self, tasks: &Tasks, namespace: &str, time: Option<i64>) -> Result<SizingReport> {
        let namespace = self.namespaces.fetch(namespace).await?;
        let slices = match time {
            Some(time) => vec![self.slice_at(&namespace, time).await?],
            None => self.slices.newest(&namespace, None, SAMPLED_SLICES).await?,
        };
        for &slice in &slices {
            self.review_when_free(tasks, &namespace, slice).await?;
        }
        self.describe(&namespace, &slices).await
    }

    async fn review_when_free(&self, tasks: &Tasks, namespace: &Arc<Namespace>, slice: Slice) -> Result<()> {
        let env = &self.backend.env;
        let deadline = env.instant() + lease::TERM + 2 * RETRY;
        while env.instant() < deadline {
            // A caller that hangs up must not leave the lease taken.
            let reviewer = self.reviewer.clone();
            let namespace = namespace.clone();
            if tasks.finish(async move { reviewer.try_review(&namespace, slice).await }).await? {
                return Ok(());
            }
            env.sleep(env.jitter(RETRY)).await;
        }
        let problem =
            format!("other samples kept this one waiting past the limit of {} s", lease::TERM.as_secs());
        Err(Error::new(ErrorKind::Overloaded, problem))
    }

    async fn slice_at(&self, namespace: &Namespace, time: i64) -> Result<Slice> {
        limits::check_time("time", time)?;
        let slice =
            self.slices.newest(namespace, Some(time + 1), 1).await?.pop().filter(|slice| time < slice.end);
        let problem = || format!("namespace {:?} has no slice at that time", namespace.name);
        slice.ok_or_else(|| Error::new(ErrorKind::NotFound, problem()))
    }

    async fn describe(&self, namespace: &Arc<Namespace>, slices: &[Slice]) -> Result<SizingReport> {
        let mut histograms = BTreeMap::<_, Histogram>::new();
        if let Some((newest, oldest)) = slices.first().zip(slices.last()) {
            histograms.extend(
                histogram::load(&self.backend, namespace, Span::times(oldest.start, newest.end)).await?,
            );
        }
        let named = histograms.values().flat_map(|histogram| &histogram.widest);
        let erased = self
            .erasure
            .erased_among(namespace, named.map(|wide| wide.series.as_str().into()).collect())
            .await?;
        for histogram in histograms.values_mut() {
            histogram.widest.retain(|wide| !erased.contains(wide.series.as_str()));
        }
        let slices = slices.iter().map(|&Slice { start, end, bucket, lanes, .. }| SliceSizing {
            start,
            end,
            grid: Grid { bucket, lanes },
            histogram: histograms.remove(&start),
        });
        Ok(SizingReport { slices: slices.collect(), decisions: self.tuner.decisions(namespace).await? })
    }
}
