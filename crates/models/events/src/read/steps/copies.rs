//! Reading a split bucket.
//!
//! The amendments are fetched once per read, beside the first copies, and no copy is used before they are in. A range
//! that is amended, or whose copy cannot be had for any reason, comes from the rows, as does all from `upto` on. A
//! sealed range has rows only if it is amended.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join};
use unskew_base::{Error, Result};
use unskew_store::{Order, Span};

use super::GUESSED_EVENT_BYTES;
use super::context::ReadContext;
use super::rows::RowsStep;
use crate::layout::{Bucket, Stride};
use crate::read::chunk::{Chunk, Content};
use crate::split::{Amended, Fetched, Manifest, Range, RangeCopy, Section, SectionRef, Split, Summary, lost};

/// How many bytes of copies one step fetches.
const STEP_BYTES: usize = 512 << 10;

/// What the copies gave, or the step that reads the same span from the rows.
pub(super) enum OrElse<T> {
    Copied(T),
    Rows(Box<RowsStep>),
    Unreadable(Box<Unreadable>),
}

/// A sealed span that could not be read by the generation of `split`.
pub(in crate::read) struct Unreadable {
    pub bucket: Bucket,
    pub split: Arc<Split>,
    pub span: Span,
    pub error: Error,
}

/// One read's use of one published generation.
pub(super) struct Generation {
    bucket: Bucket,
    split: Arc<Split>,
    amended: Shared<BoxFuture<'static, Result<Arc<Amended>>>>,
}

impl Generation {
    pub fn open(context: &Arc<ReadContext>, bucket: Bucket, split: Arc<Split>) -> Arc<Self> {
        let amended = fetch_amendments(context.clone(), bucket.clone(), split.published_generation());
        Arc::new(Self { bucket, split, amended: amended.boxed().shared() })
    }

    /// The steps for the packed part of `span`, oldest first.
    pub fn sections(self: &Arc<Self>, span: &Span) -> impl Iterator<Item = SectionStep> {
        let sections = self.manifest().map_or(&[][..], |manifest| manifest.sections_in(span));
        sections.iter().map(|name| SectionStep {
            generation: self.clone(),
            name: name.clone(),
            span: span.intersect(&name.bounds.span()),
        })
    }

    /// The step for the part of `span` from `upto` on.
    pub fn tail(&self, context: &ReadContext, span: &Span) -> Option<Box<RowsStep>> {
        let upto = self.manifest().map_or(i64::MIN, |manifest| manifest.upto);
        let tail = span.intersect(&Span::times(upto, i64::MAX));
        (!tail.is_empty()).then(|| self.rows(context, tail, None))
    }

    fn rows(&self, context: &ReadContext, span: Span, known: Option<u64>) -> Box<RowsStep> {
        RowsStep::new(context, self.bucket.clone(), Some(self.split.clone()), span, known)
    }

    fn unreadable<T>(&self, span: Span, error: Error) -> OrElse<T> {
        OrElse::Unreadable(Box::new(Unreadable {
            bucket: self.bucket.clone(),
            split: self.split.clone(),
            span,
            error,
        }))
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.split.published.as_ref()
    }
}

async fn fetch_amendments(
    context: Arc<ReadContext>,
    bucket: Bucket,
    generation: u32,
) -> Result<Arc<Amended>> {
    context.count_queries(1);
    context.sources.splits.amended(&bucket, generation).await.map(Arc::new)
}

pub(in crate::read) struct SectionStep {
    generation: Arc<Generation>,
    name: SectionRef,
    span: Span,
}

impl SectionStep {
    pub fn expected(&self) -> u64 {
        self.name.events
    }

    pub(super) async fn run(self, context: &ReadContext) -> OrElse<RangesStep> {
        let Self { generation, name, span } = self;
        let splits = &context.sources.splits;
        let error = match splits.section(&generation.bucket, &name).await {
            Ok(Ok(section)) => {
                return OrElse::Copied(RangesStep {
                    indexes: section.indexes_in(&span),
                    generation,
                    section,
                    span,
                });
            }
            Ok(Err(fault)) => {
                splits.report_unusable(&generation.bucket, &span);
                lost(&generation.bucket, &name.bounds.span(), fault)
            }
            Err(error) => error,
        };
        if name.sealed_pieces == 0
            || generation.amended.clone().await.is_ok_and(|amended| amended.covers(&span))
        {
            return OrElse::Rows(generation.rows(context, span, None));
        }
        generation.unreadable(span, error)
    }
}

pub(in crate::read) struct RangesStep {
    generation: Arc<Generation>,
    section: Arc<Section>,
    indexes: std::ops::Range<usize>,
    span: Span,
}

/// What a range takes, unless it turns out to be amended.
enum Need {
    Rows,
    Copy,
    /// The manifest alone has the answer.
    Known(Content),
}

impl RangesStep {
    pub fn is_done(&self) -> bool {
        self.indexes.is_empty()
    }

    pub(super) fn expected_bytes(wanted: u64) -> usize {
        (wanted as usize).saturating_mul(GUESSED_EVENT_BYTES).min(STEP_BYTES)
    }

    /// Takes off as many ranges as `wanted` calls for. Also tells how many events to expect of them.
    pub(super) fn take(&mut self, context: &ReadContext, wanted: u64, stride: Stride) -> (RangeBatch, u64) {
        let mut taken = Vec::new();
        let mut expected = 0;
        let mut bytes = 0;
        while expected < wanted
            && bytes < stride.of(STEP_BYTES) as u64
            && let Some(index) =
                if context.order == Order::Ascending { self.indexes.next() } else { self.indexes.next_back() }
        {
            let range = &self.section.ranges[index];
            let need = self.need(context, range);
            if !matches!(need, Need::Known(_)) {
                expected += events_in(range, &self.span);
                bytes += range.piece.map_or(0, |piece| piece.bytes);
            }
            taken.push((index, need));
        }
        let batch = RangeBatch {
            generation: self.generation.clone(),
            section: self.section.clone(),
            span: self.span.clone(),
            taken: context.in_order(taken),
        };
        (batch, expected)
    }

    fn need(&self, context: &ReadContext, range: &Range) -> Need {
        let is_amended =
            matches!(self.generation.amended.peek(), Some(Ok(amended)) if amended.overlaps(&range.span()));
        let events = Span::times(range.first_time, range.last_time + 1);
        let is_one_count = |per: i64| {
            range.first_time.div_euclid(per) == range.last_time.div_euclid(per) && range.lies_in(&self.span)
        };
        if is_amended || !range.copied {
            Need::Rows
        } else if range.digest.events == 0
            || !events.overlaps(&self.span)
            || context.filter.as_ref().is_some_and(|filter| !filter.may_match(&Summary::open(&range.summary)))
        {
            Need::Known(Content::Nothing)
        } else if context.count_per.is_some_and(is_one_count) {
            Need::Known(Content::Count { events: range.digest.events, time: range.first_time })
        } else {
            Need::Copy
        }
    }
}

/// The ranges of a section that are fetched together.
pub(super) struct RangeBatch {
    generation: Arc<Generation>,
    section: Arc<Section>,
    span: Span,
    /// By their index in the section, oldest first.
    taken: Vec<(usize, Need)>,
}

impl RangeBatch {
    /// One answer for each range, oldest first.
    pub async fn run(self, context: &ReadContext) -> impl Iterator<Item = OrElse<Chunk>> {
        let (copies, amended) = join(self.fetch(context), self.generation.amended.clone()).await;
        let Self { generation, section, span, taken } = self;
        let mut copies = copies.map(Vec::into_iter);
        taken.into_iter().map(move |(index, need)| {
            let range = &section.ranges[index];
            let clip = span.intersect(&range.span());
            let copy = matches!(need, Need::Copy)
                .then(|| copies.as_mut().map(Iterator::next).map_err(|error| error.clone()));
            let content = match (&amended, need, copy) {
                (Err(error), ..) => Err(Some(error.clone())),
                (Ok(amended), ..) if amended.overlaps(&range.span()) => Err(None),
                (_, Need::Known(content), _) => Ok(content),
                (_, _, Some(Ok(Some(Ok(copy))))) => Ok(content_of(context, copy, range, &clip)),
                (_, _, Some(Ok(Some(Err(fault))))) => {
                    context.sources.splits.report_unusable(&generation.bucket, &clip);
                    Err(Some(lost(&generation.bucket, &range.span(), fault)))
                }
                (_, _, copy) => Err(copy.and_then(Result::err)),
            };
            match content {
                Ok(content) => {
                    OrElse::Copied(Chunk::new(&context.work, content, clip.far(context.order).clone()))
                }
                Err(Some(error)) if range.sealed => generation.unreadable(clip, error),
                Err(_) => {
                    OrElse::Rows(generation.rows(context, clip.clone(), Some(events_in(range, &clip).max(1))))
                }
            }
        })
    }

    /// The copies of those ranges that need one.
    async fn fetch(&self, context: &ReadContext) -> Result<Vec<Fetched>> {
        let wanted = self.taken.iter().filter(|(_, need)| matches!(need, Need::Copy));
        let wanted: Vec<_> = wanted.map(|(index, _)| &self.section.ranges[*index]).collect();
        let strategy = self.generation.manifest().map(Manifest::strategy).unwrap_or_default();
        let (copies, queries) =
            context.sources.splits.copies(&self.generation.bucket, strategy, &wanted).await?;
        context.count_queries(queries);
        Ok(copies)
    }
}

fn content_of(context: &ReadContext, copy: RangeCopy, range: &Range, clip: &Span) -> Content {
    match copy {
        RangeCopy::Block(block) => {
            Content::Block { block, clip: (!range.lies_in(clip)).then(|| clip.clone()) }
        }
        RangeCopy::Rows(mut rows) => {
            rows.retain(|row| clip.contains(&row.position));
            Content::Rows(context.in_order(rows))
        }
    }
}

/// About how many of the range's events lie in `span`, if they are spread evenly.
fn events_in(range: &Range, span: &Span) -> u64 {
    let first = range.first_time;
    let end = range.last_time + 1;
    let shared = (end.min(span.end.time) - first.max(span.start.time)).max(0);
    let share = if range.lies_in(span) { 1.0 } else { shared as f64 / (end - first) as f64 };
    (range.digest.events as f64 * share) as u64
}
