//! One turn at a bucket, under a lease: announce, plan, copy, validate, publish.
//!
//! Each phase checkpoints in the registry, section by section, and every such write checks the lease. Whoever takes
//! the lease next announces the generation again, and goes on from the checkpoint.

mod copy;
mod plan;
mod throttle;
mod tidy;
mod validate;
mod windows;

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

pub(super) use throttle::Throttle;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_store::Reach;

use super::manifest::SectionName;
use super::registry::{self, Attempt, Failure, Phase, Run};
use super::worker::LEASE;
use super::{Manifest, Reason, Section, Split, schedule};
use crate::layout::Bucket;
use crate::node::{Node, Safeguard};
use crate::recovered::Work;

/// Long enough for most readers of the old manifest to move on. The others fall back to the rows.
const KEEP_OLD_COPIES: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

pub(super) struct Job<'a> {
    node: &'a Node,
    bucket: Bucket,
    /// Names both the lease and the keys that this turn writes.
    attempt: i64,
    sections_written: AtomicI64,
}

impl<'a> Job<'a> {
    pub fn new(node: &'a Node, bucket: Bucket, attempt: i64) -> Self {
        Self { node, bucket, attempt, sections_written: AtomicI64::new(0) }
    }

    /// Brings a generation to publication, or records why it failed.
    pub async fn run(&self, split: Split, reason: Reason) -> Result<()> {
        match self.while_leased(self.phases(split, reason), true).await {
            Ok(()) => Ok(()),
            Err(error) => self.fail(&error).await,
        }
    }

    pub async fn tidy(&self, split: Split) -> Result<()> {
        self.while_leased(tidy::tidy(self, split), false).await
    }

    pub async fn release(&self) -> Result<()> {
        self.update_if_leased(|split| split.lease = None).await.map(drop)
    }

    /// Notes an error that leaves the lease to expire.
    pub fn note(&self, error: &Error) {
        self.node.recovered.note(Work::Lease, Some(&self.bucket.namespace.name), error);
    }

    /// Runs `work` while the lease can be renewed and, with `needs_mode`, while the namespace wants splits.
    async fn while_leased(&self, work: impl Future<Output = Result<()>>, needs_mode: bool) -> Result<()> {
        let renew = async {
            loop {
                self.node.env().sleep(LEASE / 4).await;
                let namespace = self.node.namespaces.get(&self.bucket.namespace.name).await;
                let namespace = namespace.inspect_err(|error| self.note(error));
                if needs_mode && namespace.is_ok_and(|namespace| !namespace.settings.split_mode().splits()) {
                    return self.release().await;
                }
                match self.update_if_leased(|_| {}).await {
                    Ok(Some(_)) => {}
                    Ok(None) => return Ok(()),
                    Err(error) => self.note(&error),
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            outcome = renew => outcome,
        }
    }

    async fn phases(&self, split: Split, reason: Reason) -> Result<()> {
        let mut split = self.announce(split, reason).await?;
        let began = self.node.env().instant();
        while let Some(run) = &split.run {
            match run.phase() {
                Phase::Waiting => {}
                Phase::Planning => plan::plan(self, run, split.published.as_ref()).await?,
                Phase::Splitting => copy::copy(self, run).await?,
                Phase::Validating => validate::validate(self, run).await?,
            }
            let finished = run.phase();
            let worked = self.node.env().instant() - began;
            split = self.update(|split| advance(split, finished, worked, self.node.env().now())).await?;
        }
        self.node.splits.view.invalidate();
        let namespace = &self.bucket.namespace.name;
        let series = &self.bucket.series;
        tracing::info!(
            namespace,
            ?series,
            bucket = self.bucket.start,
            generation = split.generation,
            "published a split"
        );
        Ok(())
    }

    /// Registers a generation unless one is under way, and returns when every writer is sure to amend under it.
    async fn announce(&self, split: Split, reason: Reason) -> Result<Split> {
        let Bucket { namespace, group, .. } = &self.bucket;
        self.node.namespaces.ensure_table(namespace, &self.bucket.splits_table(), Some(*group)).await?;
        self.update(|split| self.register(split, reason)).await?;
        self.node.splits.view.announce(&self.bucket, split.logged).await?;
        if self.node.config.keeps(Safeguard::Wait) {
            self.node.backend.outlast_caches(2).await;
        }
        self.update(|split| split.logged = true).await
    }

    fn register(&self, split: &mut Split, reason: Reason) {
        split.attempts.push(Attempt { id: self.attempt, lanes: 0, kept: None });
        if split.run.is_none() {
            let now = self.node.env().now();
            let settings = &self.bucket.namespace.settings;
            split.generation += 1;
            split.upto = schedule::upto(split, self.bucket.end, settings, now);
            let generation = split.generation;
            let upto = split.upto;
            let strategy = settings.strategy;
            split.run = Some(Run {
                draft: Manifest { generation, upto, strategy, sections: Vec::new() },
                ..Run::default()
            });
            split.reason = reason.into();
            split.phase_times = vec![now];
        }
    }

    /// Records a failure. After damage or a mismatch the checkpoint cannot be trusted, and a new generation follows.
    async fn fail(&self, error: &Error) -> Result<()> {
        let now = self.node.env().now();
        let record = |split: &mut Split| {
            let wait = self.node.backend.back_off(FIRST_RETRY, split.failures(), LONGEST_RETRY);
            split.failure = Some(Failure {
                error: error.to_string(),
                count: split.failures() + 1,
                retry_at: now + micros(wait),
            });
            split.lease = None;
            if error.kind == ErrorKind::Damaged {
                (split.run, split.tidy_after) = (None, Some(now));
            }
        };
        if self.update_if_leased(record).await?.is_some() {
            tracing::warn!(namespace = self.bucket.namespace.name, series = ?self.bucket.series, %error, "a split failed");
        }
        Ok(())
    }

    /// Changes the register and renews the lease, unless the lease is lost.
    async fn update_if_leased(&self, mut change: impl FnMut(&mut Split)) -> Result<Option<Split>> {
        let update = |stored: &mut Option<Split>| {
            let Some(split) = stored else { return Ok(false) };
            let Some(lease) = split.lease.as_mut().filter(|lease| lease.holder == self.attempt) else {
                return Ok(false);
            };
            lease.expires = self.node.env().now() + micros(LEASE);
            change(split);
            Ok(true)
        };
        let (split, leased) =
            self.node.backend.registers.update(&registry::key(&self.bucket), update).await?;
        Ok(split.filter(|_| leased))
    }

    async fn update(&self, change: impl FnMut(&mut Split)) -> Result<Split> {
        self.update_if_leased(change)
            .await?
            .ok_or_else(|| Error::new(ErrorKind::FailedPrecondition, "the lease was lost"))
    }

    async fn checkpoint(&self, change: impl Fn(&mut Run)) -> Result<()> {
        self.update(|split| split.run.iter_mut().for_each(&change)).await.map(drop)
    }

    /// Checkpoints the section at `index` as finished by this phase, under the name `name`.
    async fn finish_section(&self, index: usize, name: &SectionName) -> Result<()> {
        self.checkpoint(|run| {
            run.draft.sections[index] = name.clone();
            run.done = index as u32 + 1;
            run.progress = f64::from(run.done) / run.draft.sections.len() as f64;
        })
        .await
    }

    async fn write_section(&self, section: &Section) -> Result<SectionName> {
        let number = self.sections_written.fetch_add(1, Ordering::Relaxed);
        self.node.splits.copies.write_section(&self.bucket, self.attempt, number, section).await
    }

    async fn read_section(&self, name: &SectionName) -> Result<Section> {
        let section = self.node.splits.copies.fetch_section(&self.bucket, name, Reach::Everywhere).await?;
        section
            .map_err(|fault| Error::damaged(format!("a section of the plan cannot be read back: {fault:?}")))
    }

    fn throttle(&self) -> &Throttle {
        &self.node.splits.worker.throttle
    }
}

/// Moves the run past the phase `finished`. After the last one, this is the publication.
fn advance(split: &mut Split, finished: Phase, worked: Duration, now: i64) {
    let Some(run) = split.run.take() else { return };
    split.phase_times.push(now);
    match Phase::try_from(finished as i32 + 1) {
        Ok(phase) => split.run = Some(Run { phase: phase.into(), draft: run.draft, ..Run::default() }),
        Err(_) => {
            (split.published, split.lease, split.failure) = (Some(run.draft), None, None);
            split.tidy_after = Some(now + micros(KEEP_OLD_COPIES));
            schedule::rest(split, worked, now);
        }
    }
}
