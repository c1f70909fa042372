//! One attempt at a bucket: its lease, its checkpoints, and the sections that it writes.
//!
//! Every change to the bucket's register checks the lease, and renews it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_catalog::Backend;
use unskew_store::Reach;

use super::throttle::Throttle;
use crate::flows;
use crate::layout::Bucket;
use crate::split::{Amendments, Copies, Run, Section, SectionRef, Split, registry};

pub(super) const LEASE: Duration = Duration::from_secs(10);

/// What the phases of an attempt work with.
pub(super) struct Job<'a> {
    pub backend: &'a Backend,
    pub copies: &'a Copies,
    pub amendments: &'a Amendments,
    pub throttle: Throttle<'a>,
    pub bucket: Bucket,
    /// Names both the lease and the keys that the attempt writes.
    pub attempt: i64,
    sections_written: AtomicI64,
}

impl<'a> Job<'a> {
    pub fn new(
        backend: &'a Backend,
        copies: &'a Copies,
        amendments: &'a Amendments,
        throttle: Throttle<'a>,
        bucket: Bucket,
        attempt: i64,
    ) -> Self {
        Self { backend, copies, amendments, throttle, bucket, attempt, sections_written: AtomicI64::new(0) }
    }

    pub async fn release(&self) -> Result<()> {
        self.update_if_leased(|split| split.lease = None).await.map(drop)
    }

    /// Changes the register and renews the lease, unless the lease is lost.
    pub async fn update_if_leased(&self, mut change: impl FnMut(&mut Split)) -> Result<Option<Split>> {
        let update = |stored: &mut Option<Split>| {
            let Some(split) = stored else { return Ok(false) };
            let Some(lease) = split.lease.as_mut().filter(|lease| lease.holder == self.attempt) else {
                return Ok(false);
            };
            lease.expires = self.backend.env.now() + micros(LEASE);
            change(split);
            Ok(true)
        };
        let key = registry::key(&self.bucket);
        let (split, leased) =
            flows::reserved(self.backend).run(self.backend.registers.update(&key, update)).await?;
        Ok(split.filter(|_| leased))
    }

    pub async fn update(&self, change: impl FnMut(&mut Split)) -> Result<Split> {
        self.update_if_leased(change)
            .await?
            .ok_or_else(|| Error::new(ErrorKind::FailedPrecondition, "the lease was lost"))
    }

    pub async fn checkpoint(&self, change: impl Fn(&mut Run)) -> Result<()> {
        self.update(|split| split.run.iter_mut().for_each(&change)).await.map(drop)
    }

    /// Checkpoints the section at `index` as validated.
    pub async fn finish_section(&self, index: usize) -> Result<()> {
        self.checkpoint(|run| {
            run.done = index as u32 + 1;
            run.progress = f64::from(run.done) / run.draft.sections.len() as f64;
        })
        .await
    }

    pub async fn write_section(&self, section: &Section) -> Result<SectionRef> {
        let number = self.sections_written.fetch_add(1, Ordering::Relaxed);
        self.copies.write_section(&self.bucket, self.attempt, number, section).await
    }

    pub async fn read_section(&self, name: &SectionRef) -> Result<Section> {
        let section = self.copies.fetch_section(&self.bucket, name, Reach::Everywhere).await?;
        section
            .map_err(|fault| Error::damaged(format!("a section of the plan cannot be read back: {fault:?}")))
    }
}
