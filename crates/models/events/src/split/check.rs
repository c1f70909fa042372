//! Comparing published copies with their rows, byte for byte, past every cache.
//!
//! A write that is under way is no fault. It has an amendment, or is about to leave one, so a difference counts only
//! if, a moment later, it is still there, unamended, in a generation that is still published.

use std::sync::Arc;

use unskew_base::Result;
use unskew_catalog::{Backend, VALIDITY};
use unskew_store::{Order, Reach, Row, Span};

use super::amendments::Amendments;
use super::copies::{Copies, FaultKind, RangeCopy, copier_for};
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
        manifest: &Manifest,
        name: &SectionRef,
        span: &Span,
        limit: usize,
        repair: bool,
    ) -> Result<Checked> {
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
        faults.retain(|fault| mismatches.contains(fault) && !is_amended(&fault.0));
        let split = registry::get(&self.backend, bucket).await?;
        let Some(split) = split.filter(|split| split.published_generation() == manifest.generation) else {
            return Ok(checked);
        };
        if repair && !faults.is_empty() {
            self.repair(bucket, split, faults.iter().map(|fault| fault.0.clone()).collect()).await?;
        }
        let fault = |(span, kind): (Span, _)| Fault {
            series: bucket.series.clone(),
            start: span.start.time,
            end: span.end.time,
            kind,
            repaired: repair,
        };
        checked.faults = faults.into_iter().map(fault).collect();
        Ok(checked)
    }

    /// Amends `spans` as a writer would, so that no generation under way keeps them, and asks for a new one.
    async fn repair(&self, bucket: &Bucket, mut split: Split, spans: Vec<Span>) -> Result<()> {
        loop {
            self.amendments.add(bucket, &split, &spans).await?;
            match registry::get(&self.backend, bucket).await? {
                Some(newer) if newer.generation > split.generation => split = newer,
                _ => {
                    return self
                        .queue
                        .ask(bucket, split.generation, Due::From(i64::MIN), Reason::Fault)
                        .await;
                }
            }
        }
    }
}

struct SectionCheck<'a> {
    checker: &'a CopyChecker,
    bucket: &'a Bucket,
    manifest: &'a Manifest,
    name: &'a SectionRef,
    limit: usize,
}

impl SectionCheck<'_> {
    async fn pass(&self, span: &Span) -> Result<(Checked, Vec<(Span, FaultKind)>)> {
        let CopyChecker { copies, amendments, .. } = self.checker;
        let section = match copies.fetch_section(self.bucket, self.name, Reach::Everywhere).await? {
            Ok(section) => section,
            Err(kind) => {
                let checked = Checked { ranges: self.name.ranges.into(), ..Checked::default() };
                return Ok((checked, vec![(self.name.bounds.span(), kind)]));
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
                mismatches.push((range.span(), kind));
            }
        }
        Ok((checked, mismatches))
    }

    async fn compare(&self, range: &Range) -> Result<Option<FaultKind>> {
        let mut copied = Vec::new();
        if range.piece.is_some() {
            let (mut copies, _) = copier_for(self.manifest.strategy())
                .read(&self.checker.backend, self.bucket, &[range])
                .await?;
            let copy = copies.pop().unwrap_or(Err(FaultKind::Missing));
            match self.checker.backend.env.compute(move || copy.and_then(RangeCopy::into_rows)).await {
                Ok(rows) => copied = rows,
                Err(kind) => return Ok(Some(kind)),
            }
        }
        Ok((!self.rows_equal(range, copied).await?).then_some(FaultKind::Different))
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
