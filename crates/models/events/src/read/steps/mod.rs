//! The steps of a cursor: list buckets, then read each from its rows or, where it is split, from its copies.
//!
//! A read of the newest events begins with the bucket that this node remembers, and lists others only if it needs them.

mod context;
mod copies;
mod rows;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use unskew_base::Result;
use unskew_store::{Order, Span};

use self::copies::{Generation, OrElse, RangeBatch, RangesStep, SectionStep, Unreadable};
use self::rows::{Outcome, Round, RowsStep};
use super::chunk::{Chunk, Content};
use crate::layout::peek::{self, Found};
use crate::layout::{Bucket, Remembered, Stride};

pub(crate) use self::context::Sources;
pub(super) use self::context::{EVERYTHING, ReadContext};

/// For events whose size is not known.
pub(super) const GUESSED_EVENT_BYTES: usize = 256;
const FIRST_LISTING: usize = 16;
const LARGEST_LISTING: usize = 1_024;
/// So many rows are fetched even by a size class that may have grown since.
const FEW_ROWS: u64 = 128;

pub(super) enum Step {
    Newest { span: Span },
    Directory { span: Span, count: usize },
    Bucket { bucket: Bucket, span: Span },
    Rows(Box<RowsStep>),
    Section(SectionStep),
    Ranges(RangesStep),
    Unreadable(Box<Unreadable>),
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
    pub fn first(span: Span, order: Order) -> Self {
        if order == Order::Descending { Self::Newest { span } } else { Self::directory(span) }
    }

    fn directory(span: Span) -> Self {
        Self::Directory { span, count: FIRST_LISTING }
    }

    /// About how much it fetches at a full stride.
    pub fn expected_bytes(&self, context: &ReadContext, wanted: u64) -> usize {
        match self {
            Self::Newest { .. }
            | Self::Directory { .. }
            | Self::Bucket { .. }
            | Self::Section(_)
            | Self::Unreadable(_) => 0,
            Self::Rows(step) => step.expected_bytes(context, wanted),
            Self::Ranges(_) => RangesStep::expected_bytes(wanted),
        }
    }

    pub fn start(self, context: &Arc<ReadContext>, wanted: u64, stride: Stride) -> Started {
        let (expected, work) = match self {
            Self::Newest { span } => match remembered(context, &span, wanted) {
                Some(bucket) => (1, open_newest(context.clone(), bucket, span).boxed()),
                None => return Self::directory(span).start(context, wanted, stride),
            },
            Self::Directory { span, count } => (1, list(context.clone(), span, count).boxed()),
            Self::Bucket { bucket, span } => {
                (context.guess(wanted), open(context.clone(), bucket, span).boxed())
            }
            Self::Rows(mut step) => {
                step.set_stride(stride);
                (step.expected(context, wanted), read_rows(context.clone(), step, wanted).boxed())
            }
            Self::Section(step) => (step.expected(), read_section(context.clone(), step).boxed()),
            Self::Unreadable(step) => (1, read_again(context.clone(), step).boxed()),
            Self::Ranges(mut step) => {
                let (batch, expected) = step.take(context, wanted, stride);
                let rest = (!step.is_done()).then_some(Self::Ranges(step));
                return Started { work: read_ranges(context.clone(), batch).boxed(), expected, rest };
            }
        };
        Started { work, expected, rest: None }
    }
}

/// The bucket that was the series' newest, if the read begins after it.
fn remembered(context: &ReadContext, span: &Span, wanted: u64) -> Option<Bucket> {
    let Remembered { bucket, has_fresh_class } =
        context.sources.directory.newest.get(&context.namespace, &context.series)?;
    let end = bucket.span().end;
    (span.start < end && end < span.end && (has_fresh_class || wanted <= FEW_ROWS)).then_some(bucket)
}

async fn open_newest(context: Arc<ReadContext>, bucket: Bucket, span: Span) -> Result<Vec<StepOutput>> {
    let (bucket, split) = context.look_up(bucket).await?;
    // Copies have no markers, and a seal takes the marker with the rows.
    if bucket.row_epoch > 0 || split.as_ref().is_some_and(|split| context.reads_copies_of(split)) {
        return Ok(vec![StepOutput::Step(Step::directory(span))]);
    }
    let earlier =
        Some(Span { start: span.start.clone(), end: bucket.span().start }).filter(|span| !span.is_empty());
    let rows = Step::Rows(RowsStep::of_newest(&context, bucket, split, span));
    Ok([rows].into_iter().chain(earlier.map(Step::directory)).map(StepOutput::Step).collect())
}

async fn list(context: Arc<ReadContext>, span: Span, count: usize) -> Result<Vec<StepOutput>> {
    let mut listing = context
        .sources
        .directory
        .list(&context.namespace, &context.series, &span, context.order, count)
        .await?;
    context.count_queries(listing.queries);
    let mut passed = None;
    if context.meets_empty_buckets() {
        Box::pin(drop_empty(&context, &mut listing.buckets)).await?;
        let through = listing.rest.as_ref().map(|rest| rest.near(context.order).clone());
        passed =
            through.map(|through| StepOutput::Chunk(Chunk::new(&context.work, Content::Nothing, through)));
    }
    let buckets = listing
        .buckets
        .into_iter()
        .map(|bucket| Step::Bucket { span: span.intersect(&bucket.span()), bucket });
    let rest = listing.rest.map(|span| Step::Directory { span, count: (4 * count).min(LARGEST_LISTING) });
    Ok(buckets.map(StepOutput::Step).chain(passed).chain(rest.map(StepOutput::Step)).collect())
}

async fn drop_empty(context: &ReadContext, buckets: &mut Vec<Bucket>) -> Result<()> {
    let Sources { backend, splits, .. } = &*context.sources;
    let (found, queries) =
        peek::latest_events(backend, buckets, |bucket| splits.may_have_generation(bucket)).await?;
    context.count_queries(queries);
    let listed = buckets.len();
    let mut found = found.into_iter();
    buckets.retain(|_| found.next() != Some(Found::Nothing));
    context.count_empty_buckets(listed - buckets.len());
    Ok(())
}

async fn open(context: Arc<ReadContext>, bucket: Bucket, span: Span) -> Result<Vec<StepOutput>> {
    let (bucket, split) = context.look_up(bucket).await?;
    Ok(match split {
        Some(split) if context.reads_copies_of(&split) => {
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
    let Round { later, outcome } = step.run(&context, wanted).await?;
    let later = later.map(|span| StepOutput::Step(Step::directory(span)));
    let (found, rest) = match outcome {
        Outcome::Rows { chunk, has_more } => (StepOutput::Chunk(chunk), has_more.then_some(Step::Rows(step))),
        Outcome::Moved(bucket, span) => (open_again(&context, bucket, span), None),
    };
    Ok(later.into_iter().chain([found]).chain(rest.map(StepOutput::Step)).collect())
}

fn open_again(context: &ReadContext, bucket: Bucket, span: Span) -> StepOutput {
    context.expect_seals();
    StepOutput::Step(Step::Bucket { bucket, span })
}

async fn read_section(context: Arc<ReadContext>, step: SectionStep) -> Result<Vec<StepOutput>> {
    Ok(vec![output(step.run(&context).await, |ranges| StepOutput::Step(Step::Ranges(ranges)))])
}

async fn read_ranges(context: Arc<ReadContext>, batch: RangeBatch) -> Result<Vec<StepOutput>> {
    let found = batch.run(&context).await.map(|range| output(range, StepOutput::Chunk));
    Ok(context.in_order(found.collect()))
}

fn output<T>(found: OrElse<T>, copied: impl FnOnce(T) -> StepOutput) -> StepOutput {
    match found {
        OrElse::Copied(found) => copied(found),
        OrElse::Rows(rows) => StepOutput::Step(Step::Rows(rows)),
        OrElse::Unreadable(step) => StepOutput::Step(Step::Unreadable(step)),
    }
}

/// Sealed blocks go only after a later generation is out, or with their table. Otherwise the read fails.
async fn read_again(context: Arc<ReadContext>, step: Box<Unreadable>) -> Result<Vec<StepOutput>> {
    let Unreadable { bucket, split, span, error } = *step;
    Ok(vec![match context.sources.splits.is_outdated(&bucket, &split).await? {
        true => open_again(&context, bucket, span),
        false => StepOutput::Chunk(context.skip_if_dropped(&bucket, &span, error).await?),
    }])
}
