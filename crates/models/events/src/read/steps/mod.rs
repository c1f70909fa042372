//! The steps of a cursor: list buckets, then read each from its rows or, where it is split, from its copies.

mod context;
mod copies;
mod rows;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use unskew_base::Result;
use unskew_store::Span;

use self::copies::{Generation, OrRows, RangeBatch, RangesStep, SectionStep};
use self::rows::RowsStep;
use super::chunk::Chunk;
use crate::layout::{Bucket, Stride};
use crate::namespace::SplitMode;

pub(crate) use self::context::Sources;
pub(super) use self::context::{EVERYTHING, ReadContext};

/// For events whose size is not known.
pub(super) const GUESSED_EVENT_BYTES: usize = 256;
const FIRST_LISTING: usize = 16;
const LARGEST_LISTING: usize = 1_024;

pub(super) enum Step {
    Directory { span: Span, count: usize },
    Bucket { bucket: Bucket, span: Span },
    Rows(Box<RowsStep>),
    Section(SectionStep),
    Ranges(RangesStep),
}

pub(super) enum StepOutput {
    Chunk(Chunk),
    Step(Step),
}

pub(super) struct Started {
    /// It yields what stands in its place, in the order of the read.
    pub work: BoxFuture<'static, Result<Vec<StepOutput>>>,
    /// How many events that is likely to be.
    pub expected: u64,
    /// The part of the step that was not started.
    pub rest: Option<Step>,
}

impl Step {
    pub fn first(span: Span) -> Self {
        Self::Directory { span, count: FIRST_LISTING }
    }

    /// About how much it fetches at a full stride.
    pub fn expected_bytes(&self, context: &ReadContext, wanted: u64) -> usize {
        match self {
            Self::Directory { .. } | Self::Bucket { .. } | Self::Section(_) => 0,
            Self::Rows(step) => step.expected_bytes(context, wanted),
            Self::Ranges(_) => RangesStep::expected_bytes(wanted),
        }
    }

    pub fn start(self, context: &Arc<ReadContext>, wanted: u64, stride: Stride) -> Started {
        let (expected, work) = match self {
            Self::Directory { span, count } => (1, list(context.clone(), span, count).boxed()),
            Self::Bucket { bucket, span } => {
                (context.guess(wanted), open(context.clone(), bucket, span).boxed())
            }
            Self::Rows(mut step) => {
                step.set_stride(stride);
                (step.expected(context, wanted), read_rows(context.clone(), step, wanted).boxed())
            }
            Self::Section(step) => (step.expected(), read_section(context.clone(), step).boxed()),
            Self::Ranges(mut step) => {
                let (batch, expected) = step.take(context, wanted, stride);
                let rest = (!step.is_done()).then_some(Self::Ranges(step));
                return Started { work: read_ranges(context.clone(), batch).boxed(), expected, rest };
            }
        };
        Started { work, expected, rest: None }
    }
}

async fn list(context: Arc<ReadContext>, span: Span, count: usize) -> Result<Vec<StepOutput>> {
    let listing = context
        .sources
        .directory
        .list(&context.namespace, &context.series, &span, context.order, count)
        .await?;
    context.count_queries(listing.queries);
    let buckets = listing
        .buckets
        .into_iter()
        .map(|bucket| Step::Bucket { span: span.intersect(&bucket.span()), bucket });
    let rest = listing.rest.map(|span| Step::Directory { span, count: (4 * count).min(LARGEST_LISTING) });
    Ok(buckets.chain(rest).map(StepOutput::Step).collect())
}

async fn open(context: Arc<ReadContext>, bucket: Bucket, span: Span) -> Result<Vec<StepOutput>> {
    let mode = context.namespace.settings.split_mode();
    let split = match mode {
        SplitMode::Off => None,
        _ => context.sources.splits.published(&bucket).await,
    };
    Ok(match split {
        Some(split) if mode == SplitMode::On => {
            let generation = Generation::open(&context, bucket, split);
            let sections = generation.sections(&span).map(Step::Section);
            let tail = generation.tail(&context, &span).map(Step::Rows);
            context.in_order(sections.chain(tail).map(StepOutput::Step).collect())
        }
        split => vec![StepOutput::Step(Step::Rows(RowsStep::new(&context, bucket, split, span, None)))],
    })
}

async fn read_rows(
    context: Arc<ReadContext>,
    mut step: Box<RowsStep>,
    wanted: u64,
) -> Result<Vec<StepOutput>> {
    let (chunk, has_more) = step.run(&context, wanted).await?;
    let rest = has_more.then_some(StepOutput::Step(Step::Rows(step)));
    Ok([StepOutput::Chunk(chunk)].into_iter().chain(rest).collect())
}

async fn read_section(context: Arc<ReadContext>, step: SectionStep) -> Result<Vec<StepOutput>> {
    Ok(vec![StepOutput::Step(match step.run(&context).await {
        OrRows::Copied(ranges) => Step::Ranges(ranges),
        OrRows::Rows(rows) => Step::Rows(rows),
    })])
}

async fn read_ranges(context: Arc<ReadContext>, batch: RangeBatch) -> Result<Vec<StepOutput>> {
    let found = batch.run(&context).await.map(|range| match range {
        OrRows::Copied(chunk) => StepOutput::Chunk(chunk),
        OrRows::Rows(rows) => StepOutput::Step(Step::Rows(rows)),
    });
    Ok(context.in_order(found.collect()))
}
