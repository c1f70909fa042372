//! The steps of a cursor: list buckets, then read each from its rows or, where it is split, from its copies.

mod copies;
mod rows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use unskew_base::Result;
use unskew_store::{Order, Span};

use self::copies::{RangesStep, SectionStep};
use self::rows::RowsStep;
use super::Filter;
use super::chunk::Chunk;
use super::cursor::EVERYTHING;
use super::request::Resolved;
use crate::layout::Bucket;
use crate::node::Node;
use crate::recovered::Work;
use crate::{Namespace, SplitMode};

const FIRST_LISTING: usize = 16;
const LARGEST_LISTING: usize = 1_024;
/// What a scan expects of one query of a bucket that it knows nothing about.
const FULL_QUERY: u64 = 5_000;

/// What all the steps of one read share.
pub(super) struct Context {
    pub node: Arc<Node>,
    namespace: Arc<Namespace>,
    series: Arc<str>,
    order: Order,
    filter: Option<Arc<Filter>>,
    /// Set where only the number of events in each interval of this length is needed.
    count_per: Option<i64>,
    pub queries: AtomicU32,
    /// The buckets that one query has read whole, and their rows. They say how many buckets a page will need.
    small_buckets: AtomicU64,
    small_bucket_rows: AtomicU64,
}

impl Context {
    pub fn new(node: &Arc<Node>, read: &Resolved, order: Order, count_per: Option<i64>) -> Self {
        Self {
            node: node.clone(),
            namespace: read.namespace.clone(),
            series: read.series.clone(),
            order,
            filter: read.filter.clone(),
            count_per,
            queries: AtomicU32::new(0),
            small_buckets: AtomicU64::new(0),
            small_bucket_rows: AtomicU64::new(0),
        }
    }

    fn count_queries(&self, queries: u32) {
        self.queries.fetch_add(queries, Ordering::Relaxed);
    }

    /// What a read of a split found. `None` after an error, which is noted: the rows have the answer too.
    fn or_rows<T>(&self, outcome: Result<T>) -> Option<T> {
        let note = |error: &_| self.node.recovered.note(Work::ReadSplit, Some(&self.namespace.name), error);
        outcome.inspect_err(note).ok()
    }

    /// How many events to expect of a bucket that has not been asked yet.
    fn guess(&self, wanted: u64) -> u64 {
        let mean = self
            .small_bucket_rows
            .load(Ordering::Relaxed)
            .checked_div(self.small_buckets.load(Ordering::Relaxed));
        mean.map_or(full_query(wanted), |mean| mean.max(1))
    }

    /// Puts `found`, which is oldest first, in the order of the read.
    fn in_order<T>(&self, mut found: Vec<T>) -> Vec<T> {
        if self.order == Order::Descending {
            found.reverse();
        }
        found
    }
}

fn full_query(wanted: u64) -> u64 {
    if wanted == EVERYTHING { FULL_QUERY } else { wanted }
}

pub(super) enum Step {
    Directory { span: Span, count: usize },
    Bucket { bucket: Bucket, span: Span },
    Rows(Box<RowsStep>),
    Section(SectionStep),
    Ranges(RangesStep),
}

pub(super) enum Found {
    Chunk(Chunk),
    Step(Step),
}

pub(super) struct Started {
    /// It yields what stands in its place, in the order of the read.
    pub work: BoxFuture<'static, Result<Vec<Found>>>,
    /// How many events that is likely to be.
    pub expected: u64,
    /// The part of the step that was not started.
    pub rest: Option<Step>,
}

impl Step {
    pub fn first(span: Span) -> Self {
        Self::Directory { span, count: FIRST_LISTING }
    }

    pub fn start(self, context: &Arc<Context>, wanted: u64) -> Started {
        let (expected, work) = match self {
            Self::Directory { span, count } => (1, list(context.clone(), span, count).boxed()),
            Self::Bucket { bucket, span } => {
                (context.guess(wanted), open(context.clone(), bucket, span).boxed())
            }
            Self::Rows(step) => (step.expected(context, wanted), step.run(context.clone(), wanted).boxed()),
            Self::Section(step) => (step.expected(), step.run(context.clone()).boxed()),
            Self::Ranges(step) => return step.start(context, wanted),
        };
        Started { work, expected, rest: None }
    }
}

async fn list(context: Arc<Context>, span: Span, count: usize) -> Result<Vec<Found>> {
    let listing =
        context.node.directory.list(&context.namespace, &context.series, &span, context.order, count).await?;
    context.count_queries(listing.queries);
    let buckets = listing
        .buckets
        .into_iter()
        .map(|bucket| Step::Bucket { span: span.intersect(&bucket.span()), bucket });
    let rest = listing.rest.map(|span| Step::Directory { span, count: (4 * count).min(LARGEST_LISTING) });
    Ok(buckets.chain(rest).map(Found::Step).collect())
}

async fn open(context: Arc<Context>, bucket: Bucket, span: Span) -> Result<Vec<Found>> {
    let mode = context.namespace.settings.split_mode();
    let split = match mode {
        SplitMode::Off => None,
        _ => context.or_rows(context.node.splits.view.published(&bucket).await).flatten(),
    };
    Ok(match split {
        Some(split) if mode == SplitMode::On => copies::open(&context, bucket, split, &span),
        split => vec![RowsStep::found(&context, bucket, split, span, None)],
    })
}
