//! Checks every published copy of a namespace against its rows, or a sealed one against its checksum, at an operator's request.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::Span;

use super::status::SplitLister;
use crate::layout::{Bucket, Directory};
use crate::namespace::Namespaces;
use crate::split::{Checked, CopyChecker, Fault, SectionRef, registry};

/// Running totals, and the faults found since the last report.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    pub splits: u32,
    pub total_ranges: u64,
    pub checked_ranges: u64,
    pub amended_ranges: u64,
    pub faults: Vec<Fault>,
}

pub(crate) struct Verifier {
    backend: Backend,
    namespaces: Arc<Namespaces>,
    directory: Arc<Directory>,
    checker: Arc<CopyChecker>,
    lister: Arc<SplitLister>,
}

impl Verifier {
    pub fn new(
        backend: Backend,
        namespaces: Arc<Namespaces>,
        directory: Arc<Directory>,
        checker: Arc<CopyChecker>,
        lister: Arc<SplitLister>,
    ) -> Self {
        Self { backend, namespaces, directory, checker, lister }
    }

    /// Reports once at the start, and then after each section.
    pub async fn verify(
        self: Arc<Self>,
        namespace: &str,
        repair: bool,
    ) -> Result<impl Stream<Item = Result<Verification>> + Send + use<>> {
        let namespace = self.namespaces.fetch(namespace).await?;
        let mut totals = Verification::default();
        let mut sections = Vec::new();
        for (series, start, split) in self.lister.not_erased(&namespace, "", Span::ALL, usize::MAX).await? {
            if let Some(manifest) = &split.published
                && let Some(bucket) = self.directory.find(&namespace, &series, start).await?
            {
                totals.splits += 1;
                totals.total_ranges +=
                    manifest.sections.iter().map(|name| u64::from(name.ranges)).sum::<u64>();
                sections.extend(manifest.sections.iter().map(|name| (bucket.clone(), name.clone())));
            }
        }
        let first = stream::iter([Ok(totals.clone())]);
        let checks = stream::iter(sections)
            .map(move |(bucket, name)| self.clone().check_section(bucket, name, repair));
        Ok(first.chain(checks.buffered(2).map_ok(move |checked| {
            totals.checked_ranges += checked.ranges;
            totals.amended_ranges += checked.amended;
            Verification { faults: checked.faults, ..totals.clone() }
        })))
    }

    async fn check_section(
        self: Arc<Self>,
        bucket: Bucket,
        listed: SectionRef,
        repair: bool,
    ) -> Result<Checked> {
        let span = listed.bounds.span();
        let mut checked = Checked { ranges: listed.ranges.into(), ..Checked::default() };
        // A generation that was published since the listing is checked in the place of the listed one.
        let split = registry::get(&self.backend, &bucket).await?.unwrap_or_default();
        for name in split.published.as_ref().map_or(&[][..], |manifest| manifest.sections_in(&span)) {
            let part = self.checker.check(&bucket, &split, name, &span, usize::MAX, repair).await?;
            checked.amended = (checked.amended + part.amended).min(checked.ranges);
            checked.faults.extend(part.faults);
        }
        Ok(checked)
    }
}
