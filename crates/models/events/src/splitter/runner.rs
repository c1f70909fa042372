//! Takes a job through its phases, under a lease: announce, copy, validate, publish.
//!
//! Each phase checkpoints in the registry, section by section, and every such write checks the lease. Whoever takes
//! the lease next announces the generation again, and goes on from the checkpoint.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_catalog::Backend;

use super::copy::TargetSizes;
use super::job::{Job, LEASE};
use super::seal::Sealer;
use super::throttle::Throttles;
use super::{cleanup, copy, schedule, validate};
use crate::config::{Config, Safeguard, Safeguards};
use crate::flows;
use crate::layout::Bucket;
use crate::namespace::{Namespaces, Strategy};
use crate::recovered::{Recovered, Work};
use crate::split::{
    Amendments, Attempt, Copies, CopyChecker, Failure, Manifest, Phase, Purpose, Reason, Run, Split, View,
};

/// Long enough for most readers of the old manifest to move on. The others fall back to the rows.
const KEEP_OLD_COPIES: Duration = Duration::from_secs(5);
/// After a seal no valid view has the old manifest. This only lets the stamps of all nodes pass the last writer's.
const KEEP_OLD_ROWS: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

/// Runs jobs, many at once.
pub(crate) struct JobRunner {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    view: Arc<View>,
    copies: Arc<Copies>,
    amendments: Arc<Amendments>,
    checker: Arc<CopyChecker>,
    recovered: Arc<Recovered>,
    throttles: Throttles,
    sizes: TargetSizes,
    safeguards: Safeguards,
}

impl JobRunner {
    #[expect(clippy::too_many_arguments, reason = "it is handed each part that it uses")]
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        view: Arc<View>,
        copies: Arc<Copies>,
        amendments: Arc<Amendments>,
        checker: Arc<CopyChecker>,
        recovered: Arc<Recovered>,
        config: &Config,
    ) -> Self {
        Self {
            throttles: Throttles::new(backend.env.clone(), config.split_duty),
            sizes: TargetSizes::of(config),
            safeguards: config.safeguards(),
            backend,
            namespaces,
            view,
            copies,
            amendments,
            checker,
            recovered,
        }
    }

    /// The job of whoever holds the lease of `bucket` as `attempt`.
    pub(super) fn job(&self, bucket: Bucket, attempt: i64) -> Job<'_> {
        let throttle = self.throttles.of(bucket.namespace.id);
        Job::new(&self.backend, &self.copies, &self.amendments, throttle, bucket, attempt)
    }

    /// Brings a generation to publication, or records why it failed.
    pub(super) async fn run(&self, job: &Job<'_>, split: Split, reason: Reason) -> Result<()> {
        let needs_mode = !split.has_sealed();
        match self.while_leased(job, self.phases(job, split, reason), needs_mode).await {
            Ok(()) => Ok(()),
            Err(error) => self.fail(job, &error).await,
        }
    }

    pub(super) async fn clean_up(&self, job: &Job<'_>, split: Split) -> Result<()> {
        self.while_leased(job, cleanup::clean_up(job, split), false).await
    }

    /// Hands back the lease of a job that was cancelled.
    pub(super) async fn release(&self, job: &Job<'_>) {
        job.release().await.unwrap_or_else(|error| self.note(job, &error));
    }

    /// Notes an error that leaves the lease to expire.
    fn note(&self, job: &Job<'_>, error: &Error) {
        self.recovered.note(Work::Lease, Some(&job.bucket.namespace.name), error);
    }

    /// Runs `work` while the lease can be renewed and, with `needs_mode`, while the namespace wants splits.
    async fn while_leased(
        &self,
        job: &Job<'_>,
        work: impl Future<Output = Result<()>>,
        needs_mode: bool,
    ) -> Result<()> {
        let renew = async {
            loop {
                self.backend.env.sleep(LEASE / 4).await;
                let namespace = self.namespaces.get(&job.bucket.namespace.name).await;
                let namespace = namespace.inspect_err(|error| self.note(job, error));
                if needs_mode && namespace.is_ok_and(|namespace| !namespace.settings.split_mode().splits()) {
                    return job.release().await;
                }
                match job.update_if_leased(|_| {}).await {
                    Ok(Some(_)) => {}
                    Ok(None) => return Ok(()),
                    Err(error) => self.note(job, &error),
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            outcome = flows::reserved(&self.backend).run(renew) => outcome,
        }
    }

    async fn phases(&self, job: &Job<'_>, split: Split, reason: Reason) -> Result<()> {
        let mut split = self.announce(job, split, reason).await?;
        let began = self.backend.env.instant();
        while let Some(run) = &split.run {
            Box::pin(self.phase(job, run, split.published.as_ref())).await?;
            let finished = run.phase();
            let worked = self.backend.env.instant() - began;
            split = job.update(|split| advance(split, finished, worked, self.backend.env.now())).await?;
        }
        self.view.invalidate();
        let namespace = &job.bucket.namespace.name;
        let series = &job.bucket.series;
        tracing::info!(
            namespace,
            ?series,
            bucket = job.bucket.start,
            generation = split.generation,
            sealed = split.has_sealed(),
            "published a split"
        );
        Ok(())
    }

    async fn phase(&self, job: &Job<'_>, run: &Run, published: Option<&Manifest>) -> Result<()> {
        let sealed = published.filter(|_| run.purpose() == Purpose::Seal);
        match (run.phase(), sealed) {
            (Phase::Waiting, _) => Ok(()),
            (Phase::Scanning | Phase::Rescanning, None) => copy::copy(job, run, published, self.sizes).await,
            (Phase::Scanning | Phase::Rescanning, Some(published)) => {
                Sealer { job, checker: &self.checker, published }
                    .compare(run, self.sizes.section_ranges)
                    .await
            }
            (Phase::Validating, None) => validate::validate(job, run).await,
            (Phase::Validating, Some(_)) => {
                validate::validate(job, run).await?;
                self.check_still_seals(job).await
            }
        }
    }

    async fn check_still_seals(&self, job: &Job<'_>) -> Result<()> {
        if self.namespaces.fetch(&job.bucket.namespace.name).await?.settings.seals() {
            return Ok(());
        }
        job.update(|split| split.cancel_run(self.backend.env.now())).await?;
        Err(Error::new(ErrorKind::FailedPrecondition, "the namespace seals no longer"))
    }

    /// Registers a generation unless one is under way, and returns when every writer is sure to amend under it.
    async fn announce(&self, job: &Job<'_>, split: Split, reason: Reason) -> Result<Split> {
        let Bucket { namespace, group, .. } = &job.bucket;
        self.namespaces.ensure_table(namespace, &job.bucket.splits_table(), Some(*group)).await?;
        job.update(|split| self.register(job, split, reason)).await?;
        self.view.announce(&job.bucket, split.logged).await?;
        if self.safeguards.keeps(Safeguard::Wait) {
            self.backend.outlast_caches(2).await;
        }
        job.update(|split| split.logged = true).await
    }

    fn register(&self, job: &Job<'_>, split: &mut Split, reason: Reason) {
        split.attempts.push(Attempt { id: job.attempt, lanes: 0, kept: None });
        if let Some(run) =
            split.run.as_mut().filter(|run| run.phase() != Phase::Validating && !run.has_copies)
        {
            run.draft.sections.clear();
            *run = Run { draft: run.draft.clone(), has_copies: true, ..Run::default() };
            split.phase_times.truncate(1);
        }
        if split.run.is_none() {
            let now = self.backend.env.now();
            let settings = &job.bucket.namespace.settings;
            let purpose = schedule::purpose(split, reason, settings, now);
            let upto = schedule::upto(split, job.bucket.end, settings, now);
            // Any other generation may pack changes whose time nobody has noted.
            let is_rest_known = reason == Reason::Seal && split.is_changed() && upto == split.upto;
            if purpose != Purpose::Seal && !is_rest_known {
                split.changed_at = Some(now);
            }
            split.generation += 1;
            split.upto = upto;
            let generation = split.generation;
            let strategy = if split.has_sealed() { Strategy::Blocks.into() } else { settings.strategy };
            split.run = Some(Run {
                draft: Manifest { generation, upto, strategy, sections: Vec::new() },
                has_copies: true,
                purpose: purpose.into(),
                ..Run::default()
            });
            split.reason = reason.into();
            split.phase_times = vec![now];
        }
    }

    /// Records a failure. After damage or a mismatch the checkpoint cannot be trusted, and a new generation follows.
    async fn fail(&self, job: &Job<'_>, error: &Error) -> Result<()> {
        let now = self.backend.env.now();
        let record = |split: &mut Split| {
            let wait = self.backend.back_off(FIRST_RETRY, split.failures(), LONGEST_RETRY);
            split.failure = Some(Failure {
                error: error.to_string(),
                count: split.failures() + 1,
                retry_at: now + micros(wait),
            });
            split.lease = None;
            if error.kind == ErrorKind::Damaged {
                split.run = None;
                split.cleanup_after = Some(now);
            }
        };
        if job.update_if_leased(record).await?.is_some() {
            tracing::warn!(namespace = job.bucket.namespace.name, series = ?job.bucket.series, %error, "a split failed");
        }
        Ok(())
    }
}

/// Moves the run past the phase `finished`. After the last one, this is the publication.
fn advance(split: &mut Split, finished: Phase, worked: Duration, now: i64) {
    let Some(run) = split.run.take() else { return };
    let next = match finished {
        Phase::Waiting => Some(Phase::Scanning),
        Phase::Scanning | Phase::Rescanning => Some(Phase::Validating),
        Phase::Validating => None,
    };
    // Each phase has its place, also the one that is passed over.
    split.phase_times.resize(next.map_or(Phase::Validating as usize + 1, |next| next as usize) + 1, now);
    match next {
        Some(phase) => split.run = Some(Run { phase: phase.into(), done: 0, progress: 0.0, ..run }),
        None => {
            let seals = run.purpose() == Purpose::Seal;
            if seals {
                split.row_epoch += 1;
                split.sealed_at = split.phase_times[0];
            }
            split.published = Some(run.draft);
            split.lease = None;
            split.failure = None;
            split.cleanup_after = Some(now + micros(if seals { KEEP_OLD_ROWS } else { KEEP_OLD_COPIES }));
            schedule::set_backoff(split, worked, now);
        }
    }
}
