//! Comparing published copies with their rows, byte for byte, past every cache.
//!
//! A write that is under way is no fault. It has an amendment, or is about to leave one, so a difference counts only
//! if, a moment later, it is still there, unamended, in a generation that is still published.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::VALIDITY;
use unskew_store::{Order, Reach, Row, Span};

use super::copies::Copy;
use super::manifest::SectionName;
use super::{FaultKind, Manifest, Range, Reason, Want, registry, status};
use crate::layout::{Bucket, RowScan};
use crate::node::Node;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub series: Arc<str>,
    pub start: i64,
    pub end: i64,
    pub kind: FaultKind,
    pub repaired: bool,
}

/// Running totals, and the faults found since the last report.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    pub splits: u32,
    pub total_ranges: u64,
    pub checked_ranges: u64,
    pub amended_ranges: u64,
    pub faults: Vec<Fault>,
}

#[derive(Default)]
pub(super) struct Checked {
    pub ranges: u64,
    pub amended: u64,
    pub faults: Vec<Fault>,
}

/// Reports once at the start, and then after each section.
pub(crate) async fn verify(
    node: Arc<Node>,
    namespace: &str,
    repair: bool,
) -> Result<impl Stream<Item = Result<Verification>> + Send + use<>> {
    let namespace = node.namespaces.fetch(namespace).await?;
    let mut totals = Verification::default();
    let mut sections = Vec::new();
    for (series, start, split) in status::not_erased(&node, &namespace, "", Span::ALL, usize::MAX).await? {
        if let Some(manifest) = split.published
            && let Some(bucket) = node.directory.find(&namespace, &series, start).await?
        {
            totals.splits += 1;
            totals.total_ranges += manifest.sections.iter().map(|name| u64::from(name.ranges)).sum::<u64>();
            let count = manifest.sections.len();
            let split = Arc::new((bucket, manifest));
            sections.extend((0..count).map(|index| (split.clone(), index)));
        }
    }
    let first = stream::iter([Ok(totals.clone())]);
    let checks =
        stream::iter(sections).map(move |(split, index)| check_section(node.clone(), split, index, repair));
    Ok(first.chain(checks.buffered(2).map_ok(move |checked| {
        totals.checked_ranges += checked.ranges;
        totals.amended_ranges += checked.amended;
        Verification { faults: checked.faults, ..totals.clone() }
    })))
}

async fn check_section(
    node: Arc<Node>,
    split: Arc<(Bucket, Manifest)>,
    index: usize,
    repair: bool,
) -> Result<Checked> {
    let bucket = &split.0;
    let mut manifest = split.1.clone();
    let name = &split.1.sections[index];
    let span = name.bounds.span();
    let mut checked = Checked { ranges: name.ranges.into(), ..Checked::default() };
    // A generation that was published since the listing is checked in the place of the listed one.
    if let Some(present) = registry::get(&node.backend, bucket).await?.and_then(|split| split.published) {
        manifest = present;
    }
    for name in manifest.sections_in(&span) {
        let part = check(&node, bucket, &manifest, name, &span, usize::MAX, repair).await?;
        checked.amended = (checked.amended + part.amended).min(checked.ranges);
        checked.faults.extend(part.faults);
    }
    Ok(checked)
}

/// Checks up to `limit` ranges of one section that overlap `span`.
pub(super) async fn check(
    node: &Node,
    bucket: &Bucket,
    manifest: &Manifest,
    name: &SectionName,
    span: &Span,
    limit: usize,
    repair: bool,
) -> Result<Checked> {
    let checker = Checker { node, bucket, manifest, name, limit };
    let (mut checked, suspects) = checker.pass(span).await?;
    if suspects.is_empty() {
        return Ok(checked);
    }
    node.env().sleep(VALIDITY).await;
    let (_, mut faults) = checker.pass(span).await?;
    let amended = node.splits.amendments.since(bucket, manifest.generation, Reach::Everywhere).await?;
    // A lost section is a fault until the whole of it is amended.
    let excused =
        |span: &Span| if *span == name.bounds.span() { amended.covers(span) } else { amended.overlaps(span) };
    faults.retain(|fault| suspects.contains(fault) && !excused(&fault.0));
    let split = registry::get(&node.backend, bucket).await?;
    let Some(split) = split.filter(|split| split.published_generation() == manifest.generation) else {
        return Ok(checked);
    };
    if repair && !faults.is_empty() {
        mend(node, bucket, split, faults.iter().map(|fault| fault.0.clone()).collect()).await?;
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
async fn mend(node: &Node, bucket: &Bucket, mut split: super::Split, spans: Vec<Span>) -> Result<()> {
    loop {
        node.splits.amendments.add(node, bucket, &split, &spans).await?;
        match registry::get(&node.backend, bucket).await? {
            Some(newer) if newer.generation > split.generation => split = newer,
            _ => {
                return node
                    .splits
                    .queue
                    .ask(bucket, split.generation, Want::From(i64::MIN), Reason::Fault)
                    .await;
            }
        }
    }
}

struct Checker<'a> {
    node: &'a Node,
    bucket: &'a Bucket,
    manifest: &'a Manifest,
    name: &'a SectionName,
    limit: usize,
}

impl Checker<'_> {
    async fn pass(&self, span: &Span) -> Result<(Checked, Vec<(Span, FaultKind)>)> {
        let splits = &self.node.splits;
        let section = match splits.copies.fetch_section(self.bucket, self.name, Reach::Everywhere).await? {
            Ok(section) => section,
            Err(kind) => {
                let checked = Checked { ranges: self.name.ranges.into(), ..Checked::default() };
                return Ok((checked, vec![(self.name.bounds.span(), kind)]));
            }
        };
        let amended =
            splits.amendments.since(self.bucket, self.manifest.generation, Reach::Everywhere).await?;
        let mut checked = Checked::default();
        let mut suspects = Vec::new();
        for range in section.ranges[section.indexes_in(span)].iter().take(self.limit) {
            checked.ranges += 1;
            if !range.copied || amended.overlaps(&range.span()) {
                checked.amended += 1;
            } else if let Some(kind) = self.compare(range).await? {
                suspects.push((range.span(), kind));
            }
        }
        Ok((checked, suspects))
    }

    async fn compare(&self, range: &Range) -> Result<Option<FaultKind>> {
        let mut copied = Vec::new();
        if range.piece.is_some() {
            let (mut copies, _) =
                self.manifest.strategy().copier().read(&self.node.backend, self.bucket, &[range]).await?;
            let copy = copies.pop().unwrap_or(Err(FaultKind::Missing));
            match self.node.env().compute(move || copy.and_then(Copy::into_rows)).await {
                Ok(rows) => copied = rows,
                Err(kind) => return Ok(Some(kind)),
            }
        }
        Ok((!self.rows_equal(range, copied).await?).then_some(FaultKind::Different))
    }

    async fn rows_equal(&self, range: &Range, mut copied: Vec<Row>) -> Result<bool> {
        let mut scan =
            RowScan::new(&self.node.backend, self.bucket, range.span(), Order::Descending, Reach::Everywhere);
        while !scan.is_done() {
            if !scan.next(copied.len() + 1).await?.into_iter().all(|row| copied.pop() == Some(row)) {
                return Ok(false);
            }
        }
        Ok(copied.is_empty())
    }
}
