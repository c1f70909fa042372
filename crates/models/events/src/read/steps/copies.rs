//! Reading a split bucket.
//!
//! The amendments are fetched once per read, beside the first copies, and no copy is used before they are in. A range
//! that is amended, or whose copy cannot be had for any reason, comes from the rows, as does all from `upto` on.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join};
use unskew_base::Result;
use unskew_store::{Order, Reach, Span};

use super::rows::RowsStep;
use super::{Context, Found, Started, Step};
use crate::layout::Bucket;
use crate::read::chunk::{Chunk, Content};
use crate::split::{Amended, Copy, Manifest, Range, Section, SectionName, Split, Summary, Suspicion};

/// How many bytes of copies one step fetches.
const STEP_BYTES: u64 = 512 << 10;

/// One read's use of one published generation.
struct Source {
    bucket: Bucket,
    split: Arc<Split>,
    amended: Shared<BoxFuture<'static, Arc<Amended>>>,
}

impl Source {
    fn rows(&self, context: &Context, span: Span, known: Option<u64>) -> Found {
        RowsStep::found(context, self.bucket.clone(), Some(self.split.clone()), span, known)
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.split.published.as_ref()
    }
}

pub(super) fn open(context: &Arc<Context>, bucket: Bucket, split: Arc<Split>, span: &Span) -> Vec<Found> {
    let amended =
        fetch_amendments(context.clone(), bucket.clone(), split.published_generation()).boxed().shared();
    let source = Arc::new(Source { bucket, split, amended });
    let sections = source.manifest().map_or(&[][..], |manifest| manifest.sections_in(span));
    let step = |name: &SectionName| SectionStep {
        source: source.clone(),
        name: name.clone(),
        span: span.intersect(&name.bounds.span()),
    };
    let mut found: Vec<_> = sections.iter().map(|name| Found::Step(Step::Section(step(name)))).collect();
    let tail =
        span.intersect(&Span::times(source.manifest().map_or(i64::MIN, |manifest| manifest.upto), i64::MAX));
    found.extend((!tail.is_empty()).then(|| source.rows(context, tail, None)));
    context.in_order(found)
}

async fn fetch_amendments(context: Arc<Context>, bucket: Bucket, generation: u32) -> Arc<Amended> {
    context.count_queries(1);
    let amended = context.node.splits.amendments.since(&bucket, generation, Reach::Local).await;
    Arc::new(context.or_rows(amended).unwrap_or_else(Amended::everything))
}

pub(in crate::read) struct SectionStep {
    source: Arc<Source>,
    name: SectionName,
    span: Span,
}

impl SectionStep {
    pub fn expected(&self) -> u64 {
        self.name.events
    }

    pub async fn run(self, context: Arc<Context>) -> Result<Vec<Found>> {
        let Self { source, name, span } = self;
        let section = context.node.splits.copies.section(&source.bucket, &name).await;
        Ok(vec![match context.or_rows(section) {
            Some(Some(section)) => Found::Step(Step::Ranges(RangesStep {
                indexes: section.indexes_in(&span),
                source,
                section,
                span,
            })),
            Some(None) => {
                context.node.splits.auditor.suspect(&source.bucket, span.clone(), Suspicion::Unusable);
                source.rows(&context, span, None)
            }
            None => source.rows(&context, span, None),
        }])
    }
}

pub(in crate::read) struct RangesStep {
    source: Arc<Source>,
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
    /// Starts on as many ranges as `wanted` calls for.
    pub fn start(mut self, context: &Arc<Context>, wanted: u64) -> Started {
        let mut taken = Vec::new();
        let mut expected = 0;
        let mut bytes = 0;
        while expected < wanted
            && bytes < STEP_BYTES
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
        let now = Self {
            source: self.source.clone(),
            section: self.section.clone(),
            indexes: 0..0,
            span: self.span.clone(),
        };
        let work = now.run(context.clone(), context.in_order(taken)).boxed();
        Started { work, expected, rest: (!self.indexes.is_empty()).then_some(Step::Ranges(self)) }
    }

    fn need(&self, context: &Context, range: &Range) -> Need {
        let is_amended = self.source.amended.peek().is_some_and(|amended| amended.overlaps(&range.span()));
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

    /// `taken` is oldest first.
    async fn run(self, context: Arc<Context>, taken: Vec<(usize, Need)>) -> Result<Vec<Found>> {
        let source = &self.source;
        let ranges = &self.section.ranges;
        let wanted: Vec<_> = taken
            .iter()
            .filter(|(_, need)| matches!(need, Need::Copy))
            .map(|(index, _)| &ranges[*index])
            .collect();
        let strategy = source.manifest().map(Manifest::strategy).unwrap_or_default();
        let fetch = context.node.splits.copies.read(&source.bucket, strategy, &wanted);
        let (fetched, amended) = join(fetch, source.amended.clone()).await;
        let (copies, queries) = context.or_rows(fetched).unwrap_or_default();
        context.count_queries(queries);

        let mut copies = copies.into_iter();
        let found = taken.into_iter().map(|(index, need)| {
            let range = &ranges[index];
            let clip = self.span.intersect(&ranges[index].span());
            let copy = if matches!(need, Need::Copy) { copies.next() } else { None };
            let content = match (need, copy) {
                _ if amended.overlaps(&range.span()) => None,
                (Need::Known(content), _) => Some(content),
                (_, Some(Ok(copy))) => Some(content_of(&context, copy, range, &clip)),
                (_, Some(Err(_))) => {
                    context.node.splits.auditor.suspect(&source.bucket, clip.clone(), Suspicion::Unusable);
                    None
                }
                (_, None) => None,
            };
            match content {
                Some(content) => Found::Chunk(Chunk { content, through: clip.far(context.order).clone() }),
                None => source.rows(&context, clip.clone(), Some(events_in(range, &clip).max(1))),
            }
        });
        Ok(context.in_order(found.collect()))
    }
}

fn content_of(context: &Context, copy: Copy, range: &Range, clip: &Span) -> Content {
    match copy {
        Copy::Block(block) => Content::Block { block, clip: (!range.lies_in(clip)).then(|| clip.clone()) },
        Copy::Rows(mut rows) => {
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
