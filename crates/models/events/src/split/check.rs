//! Comparing published copies with their rows, byte for byte, past every cache.
//!
//! A write that is under way is no fault. It has an amendment, or is about to leave one, so a difference counts only
//! if, a moment later, it is still there, unamended, in a generation that is still published.
//!
//! A sealed block has no rows. It is checked against the checksum that they had, and cannot be repaired.

use std::sync::Arc;

use unskew_base::Result;
use unskew_catalog::{Backend, VALIDITY};
use unskew_store::{Order, Reach, Row, Span};

use super::amendments::Amendments;
use super::copies::{Copies, FaultKind, stored_rows};
use super::manifest::{Manifest, Range, SectionRef};
use super::queue::{Due, Queue, Reason};
use super::registry::{self, Split};
use crate::layout::{Bucket, RowScan};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub series: Arc<str>,
    pub start: i64,
    pub end: i64,
    pub kind: FaultKind,
    pub repaired: bool,
    /// There are no rows to repair it from.
    pub sealed: bool,
}

#[derive(Default)]
pub(crate) struct Checked {
    pub ranges: u64,
    pub amended: u64,
    pub faults: Vec<Fault>,
}

/// Compares a section of copies with its rows, and amends the ranges that differ.
pub(crate) struct CopyChecker {
    backend: Backend,
    copies: Arc<Copies>,
    amendments: Arc<Amendments>,
    queue: Arc<Queue>,
}

impl CopyChecker {
    pub fn new(
        backend: Backend,
        copies: Arc<Copies>,
        amendments: Arc<Amendments>,
        queue: Arc<Queue>,
    ) -> Self {
        Self { backend, copies, amendments, queue }
    }

    /// Checks up to `limit` ranges of one section that overlap `span`.
    pub async fn check(
        &self,
        bucket: &Bucket,
        split: &Split,
        name: &SectionRef,
        span: &Span,
        limit: usize,
        repair: bool,
    ) -> Result<Checked> {
        let Some(manifest) = &split.published else { return Ok(Checked::default()) };
        let bucket = &split.rows_of(bucket);
        let section = SectionCheck { checker: self, bucket, manifest, name, limit };
        let (mut checked, mismatches) = section.pass(span).await?;
        if mismatches.is_empty() {
            return Ok(checked);
        }
        self.backend.env.sleep(VALIDITY).await;
        let (_, mut faults) = section.pass(span).await?;
        let amended = self.amendments.since(bucket, manifest.generation, Reach::Everywhere).await?;
        // A lost section is a fault until the whole of it is amended.
        let is_amended = |span: &Span| {
            if *span == name.bounds.span() { amended.covers(span) } else { amended.overlaps(span) }
        };
        faults.retain(|fault| mismatches.contains(fault) && !is_amended(&fault.span));
        let present = registry::get(&self.backend, bucket).await?;
        if present.is_none_or(|present| present.published_generation() != manifest.generation) {
            return Ok(checked);
        }
        let with_rows: Vec<_> =
            faults.iter().filter(|fault| !fault.sealed).map(|fault| fault.span.clone()).collect();
        if repair && !with_rows.is_empty() {
            Box::pin(self.repair(bucket, &with_rows)).await?;
        }
        let fault = |Mismatch { span, kind, sealed }| Fault {
            series: bucket.series.clone(),
            start: span.start.time,
            end: span.end.time,
            kind,
            repaired: repair && !sealed,
            sealed,
        };
        checked.faults = faults.into_iter().map(fault).collect();
        Ok(checked)
    }

    /// Amends `spans` as a writer would, so that no generation under way keeps them, and asks for a new one.
    pub async fn repair(&self, bucket: &Bucket, spans: &[Span]) -> Result<()> {
        let mut amended = 0;
        while let Some(split) = registry::note_change(&self.backend, bucket, false).await? {
            if split.generation == amended {
                return self.queue.ask(bucket, amended, Due::From(i64::MIN), Reason::Fault).await;
            }
            self.amendments.add(bucket, &split, spans, None).await?;
            amended = split.generation;
        }
        Ok(())
    }
}

#[derive(PartialEq)]
struct Mismatch {
    span: Span,
    kind: FaultKind,
    sealed: bool,
}

struct SectionCheck<'a> {
    checker: &'a CopyChecker,
    bucket: &'a Bucket,
    manifest: &'a Manifest,
    name: &'a SectionRef,
    limit: usize,
}

impl SectionCheck<'_> {
    async fn pass(&self, span: &Span) -> Result<(Checked, Vec<Mismatch>)> {
        let CopyChecker { copies, amendments, .. } = self.checker;
        let section = match copies.fetch_section(self.bucket, self.name, Reach::Everywhere).await? {
            Ok(section) => section,
            Err(kind) => {
                let checked = Checked { ranges: self.name.ranges.into(), ..Checked::default() };
                let sealed = self.name.sealed_pieces > 0;
                return Ok((checked, vec![Mismatch { span: self.name.bounds.span(), kind, sealed }]));
            }
        };
        let amended = amendments.since(self.bucket, self.manifest.generation, Reach::Everywhere).await?;
        let mut checked = Checked::default();
        let mut mismatches = Vec::new();
        for range in section.ranges[section.indexes_in(span)].iter().take(self.limit) {
            checked.ranges += 1;
            if !range.copied || amended.overlaps(&range.span()) {
                checked.amended += 1;
            } else if let Some(kind) = self.compare(range).await? {
                mismatches.push(Mismatch { span: range.span(), kind, sealed: range.sealed });
            }
        }
        Ok((checked, mismatches))
    }

    async fn compare(&self, range: &Range) -> Result<Option<FaultKind>> {
        let strategy = self.manifest.strategy();
        Ok(match stored_rows(&self.checker.backend, self.bucket, strategy, range, Reach::Local).await? {
            Err(kind) => Some(kind),
            Ok(_) if range.sealed => None,
            Ok(copied) => (!self.rows_equal(range, copied).await?).then_some(FaultKind::Different),
        })
    }

    async fn rows_equal(&self, range: &Range, mut copied: Vec<Row>) -> Result<bool> {
        let mut scan = RowScan::new(
            &self.checker.backend,
            self.bucket,
            range.span(),
            Order::Descending,
            Reach::Everywhere,
        );
        while !scan.is_done() {
            if !scan.next(copied.len() + 1).await?.into_iter().all(|row| copied.pop() == Some(row)) {
                return Ok(false);
            }
        }
        Ok(copied.is_empty())
    }
}
