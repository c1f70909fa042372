//! The reader's half of the splitting protocol, and of [sealing](super::sealing).
//!
//! An error in reading a copy is counted. The read then turns to the rows, unless the range is sealed.

use std::sync::Arc;

use unskew_base::Result;
use unskew_store::{Reach, Span};

use super::amendments::{Amended, Amendments};
use super::audit::{Anomaly, Auditor};
use super::copies::{Copies, FaultKind, Fetched};
use super::manifest::{Range, Section, SectionRef};
use super::registry::Split;
use super::view::View;
use crate::config::{Safeguard, Safeguards};
use crate::layout::Bucket;
use crate::namespace::{Namespaces, Strategy};
use crate::recovered::{Recovered, Work};

/// What a read may ask of splits.
pub(crate) struct SplitReader {
    namespaces: Arc<Namespaces>,
    view: Arc<View>,
    amendments: Arc<Amendments>,
    copies: Arc<Copies>,
    auditor: Arc<Auditor>,
    recovered: Arc<Recovered>,
    safeguards: Safeguards,
}

impl SplitReader {
    pub fn new(
        namespaces: Arc<Namespaces>,
        view: Arc<View>,
        amendments: Arc<Amendments>,
        copies: Arc<Copies>,
        auditor: Arc<Auditor>,
        recovered: Arc<Recovered>,
        safeguards: Safeguards,
    ) -> Self {
        Self { namespaces, view, amendments, copies, auditor, recovered, safeguards }
    }

    /// The bucket's register, if it has a published generation and that can be found out.
    pub async fn published(&self, bucket: &Bucket) -> Option<Arc<Split>> {
        self.noted(bucket, self.view.published(bucket).await).ok().flatten()
    }

    /// The bucket's register, if it has a generation.
    pub async fn registered(&self, bucket: &Bucket) -> Result<Option<Arc<Split>>> {
        if !self.may_have_generation(bucket) {
            return Ok(None);
        }
        Box::pin(self.view.split(bucket)).await
    }

    /// If not, what a query has just found in the bucket's first row epoch is all that the bucket holds.
    pub fn may_have_generation(&self, bucket: &Bucket) -> bool {
        self.view.may_have_generation(bucket)
    }

    /// Whether a seal has ended the bucket's row epoch. If not, what a query has just found there is right.
    pub async fn rows_have_moved(&self, bucket: &Bucket) -> Result<bool> {
        if !self.may_have_generation(bucket) || !self.safeguards.keeps(Safeguard::ReadersSecondLook) {
            return Ok(false);
        }
        let namespace = &bucket.namespace;
        // A namespace that never sealed is read also while the registry cannot be.
        if !namespace.settings.has_sealed
            && !Box::pin(self.namespaces.get(&namespace.name)).await?.settings.has_sealed
        {
            return Ok(false);
        }
        Ok(self.registered(bucket).await?.map_or(0, |split| split.row_epoch) != bucket.row_epoch)
    }

    /// Whether the published generation is another than in `split`.
    pub async fn is_outdated(&self, bucket: &Bucket, split: &Split) -> Result<bool> {
        self.view.is_outdated(bucket, split).await
    }

    /// The times at which the copies of `generation` may be out of date.
    pub async fn amended(&self, bucket: &Bucket, generation: u32) -> Result<Amended> {
        self.noted(bucket, self.amendments.since(bucket, generation, Reach::Local).await)
    }

    pub async fn section(
        &self,
        bucket: &Bucket,
        name: &SectionRef,
    ) -> Result<Result<Arc<Section>, FaultKind>> {
        self.noted(bucket, self.copies.section(bucket, name).await)
    }

    /// The copies of `ranges`, and the number of queries.
    pub async fn copies(
        &self,
        bucket: &Bucket,
        strategy: Strategy,
        ranges: &[&Range],
    ) -> Result<(Vec<Fetched>, u32)> {
        self.noted(bucket, self.copies.read(bucket, strategy, ranges).await)
    }

    /// Has the auditor look into a copy or a section that is missing or damaged.
    pub fn report_unusable(&self, bucket: &Bucket, span: &Span) {
        self.auditor.report(bucket, span.clone(), Anomaly::Unusable);
    }

    fn noted<T>(&self, bucket: &Bucket, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.recovered.note(Work::ReadSplit, Some(&bucket.namespace.name), error))
    }
}
