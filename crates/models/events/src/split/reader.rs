//! The reader's half of the splitting protocol.
//!
//! The rows have every answer too, so nothing here fails. An error is counted, and the answer sends the read to the
//! rows.

use std::sync::Arc;

use unskew_base::Result;
use unskew_store::{Reach, Span};

use super::amendments::{Amended, Amendments};
use super::audit::{Anomaly, Auditor};
use super::copies::{Copies, Fetched};
use super::manifest::{Range, Section, SectionRef};
use super::registry::Split;
use super::view::View;
use crate::layout::Bucket;
use crate::namespace::Strategy;
use crate::recovered::{Recovered, Work};

/// What a read may ask of splits.
pub(crate) struct SplitReader {
    view: Arc<View>,
    amendments: Arc<Amendments>,
    copies: Arc<Copies>,
    auditor: Arc<Auditor>,
    recovered: Arc<Recovered>,
}

impl SplitReader {
    pub fn new(
        view: Arc<View>,
        amendments: Arc<Amendments>,
        copies: Arc<Copies>,
        auditor: Arc<Auditor>,
        recovered: Arc<Recovered>,
    ) -> Self {
        Self { view, amendments, copies, auditor, recovered }
    }

    /// The bucket's register, if it has a published generation.
    pub async fn published(&self, bucket: &Bucket) -> Option<Arc<Split>> {
        self.recover(bucket, self.view.published(bucket).await).flatten()
    }

    /// The times at which the copies of `generation` may be out of date.
    pub async fn amended(&self, bucket: &Bucket, generation: u32) -> Amended {
        let amended = self.amendments.since(bucket, generation, Reach::Local).await;
        self.recover(bucket, amended).unwrap_or_else(Amended::everything)
    }

    /// A section that the read needs for `span`.
    pub async fn section(&self, bucket: &Bucket, name: &SectionRef, span: &Span) -> Option<Arc<Section>> {
        let section = self.recover(bucket, self.copies.section(bucket, name).await)?;
        if section.is_none() {
            self.report_unusable(bucket, span);
        }
        section
    }

    /// The copies of `ranges`, or none at all, and the number of queries.
    pub async fn copies(
        &self,
        bucket: &Bucket,
        strategy: Strategy,
        ranges: &[&Range],
    ) -> (Vec<Fetched>, u32) {
        self.recover(bucket, self.copies.read(bucket, strategy, ranges).await).unwrap_or_default()
    }

    /// Has the auditor look into a copy or a section that is missing or damaged.
    pub fn report_unusable(&self, bucket: &Bucket, span: &Span) {
        self.auditor.report(bucket, span.clone(), Anomaly::Unusable);
    }

    fn recover<T>(&self, bucket: &Bucket, outcome: Result<T>) -> Option<T> {
        let note = |error: &_| self.recovered.note(Work::ReadSplit, Some(&bucket.namespace.name), error);
        outcome.inspect_err(note).ok()
    }
}
