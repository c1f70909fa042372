//! The chunks of a span, in order, fetched ahead as far as the caller's demand makes it worth while.
//!
//! The cursor is a row of slots. A step at first stands for the whole span. When it has run, its slot is replaced by
//! what it found: chunks, and steps for smaller spans. Steps are started from the front for as long as those before
//! them are not expected to meet the demand. So a small page costs one query at a time, and a scan keeps several
//! buckets or runs of blocks in flight. All the state is in the slots, so waiting for a chunk can be given up.
//!
//! A step ahead of need starts only if the node has memory to spare for it, and then runs to its end by itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use unskew_base::gate::{Reservation, Work};
use unskew_base::{Error, Instant, Result};
use unskew_store::{Order, Span};

use super::chunk::Chunk;
use super::memory;
use super::request::Resolved;
use super::steps::{EVERYTHING, GUESSED_EVENT_BYTES, ReadContext, Sources, Step, StepOutput};
use crate::layout::Stride;
use crate::namespace::Namespace;

const MAX_RUNNING: usize = 16;
const MAX_SLOTS_AHEAD: usize = 512;
const MAX_BYTES_AHEAD: usize = 4 << 20;
const MAX_STEP_BYTES: usize = 1 << 20;
/// The memory of so few slots is not worth counting.
const FEW_SLOTS: usize = 32;

type Fetch = BoxFuture<'static, Result<Vec<StepOutput>>>;

pub(super) struct Cursor {
    context: Arc<ReadContext>,
    slots: VecDeque<Slot>,
    slot_memory: Reservation,
    fetches_ahead: bool,
}

enum Slot {
    Todo(Step),
    Running { work: Fetch, expected: u64 },
    Ready { chunk: Chunk, bytes: usize },
    Failed(Error),
}

/// What lies before a slot.
#[derive(Default)]
struct Ahead {
    events: u64,
    bytes: usize,
    running: usize,
}

impl Cursor {
    pub fn new(context: ReadContext, span: Span) -> Self {
        Self::of(Arc::new(context), span, true)
    }

    /// For a caller that has no request of its own.
    pub fn over(
        sources: &Arc<Sources>,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        span: Span,
        order: Order,
    ) -> Self {
        let namespace = namespace.clone();
        let read =
            Resolved { namespace, series: series.clone(), span, filter: None, fingerprint: 0, token: None };
        Self::new(ReadContext::new(sources, &read, order, None), read.span)
    }

    /// Another cursor of the same read, for a caller that may well pause: it does not fetch ahead.
    pub fn restart(&self, span: Span) -> Self {
        Self::of(self.context.clone(), span, false)
    }

    fn of(context: Arc<ReadContext>, span: Span, fetches_ahead: bool) -> Self {
        let first = (!span.is_empty()).then(|| Slot::Todo(Step::first(span, context.order)));
        let slot_memory = context.work.reservation();
        Self { context, slots: first.into_iter().collect(), slot_memory, fetches_ahead }
    }

    pub fn fetch_ahead(&mut self) {
        self.fetches_ahead = true;
    }

    pub fn work(&self) -> &Work {
        &self.context.work
    }

    pub fn now(&self) -> Instant {
        self.context.now()
    }

    pub fn is_done(&self) -> bool {
        self.slots.is_empty()
    }

    /// The queries made since the last call.
    pub fn take_queries(&self) -> u32 {
        self.context.take_queries()
    }

    /// The next chunk, for a caller that expects to use `demand` more events.
    pub async fn next(&mut self, demand: u64) -> Result<Option<Chunk>> {
        std::future::poll_fn(|task| {
            self.drive(demand.max(1), task);
            match self.slots.pop_front() {
                None => Poll::Ready(Ok(None)),
                Some(Slot::Ready { chunk, .. }) => Poll::Ready(Ok(Some(chunk))),
                Some(Slot::Failed(error)) => Poll::Ready(Err(error)),
                Some(unfinished) => {
                    self.slots.push_front(unfinished);
                    Poll::Pending
                }
            }
        })
        .await
    }

    /// As [`Self::next`], unless the deadline comes first or has passed.
    pub async fn next_by(&mut self, deadline: Option<Instant>, demand: u64) -> Option<Result<Option<Chunk>>> {
        match deadline {
            None => Some(self.next(demand).await),
            Some(deadline) if self.now() >= deadline => None,
            Some(deadline) => tokio::time::timeout_at(deadline, self.next(demand)).await.ok(),
        }
    }

    /// Polls the running steps, and starts those that are needed. The first slot is never left as a `Todo`.
    fn drive(&mut self, demand: u64, task: &mut TaskContext) {
        let mut index = 0;
        let mut ahead = Ahead::default();
        while index < self.slots.len().min(MAX_SLOTS_AHEAD) {
            if matches!(self.slots[index], Slot::Todo(_)) {
                self.start(index, &ahead, demand);
            }
            match &mut self.slots[index] {
                Slot::Todo(_) | Slot::Failed(_) => return,
                Slot::Ready { chunk, bytes } => {
                    ahead.events = ahead.events.saturating_add(chunk.content.events());
                    ahead.bytes += *bytes;
                }
                Slot::Running { work, expected } => match work.as_mut().poll(task) {
                    Poll::Ready(outcome) => {
                        self.finish(index, outcome);
                        continue;
                    }
                    Poll::Pending => {
                        ahead.events = ahead.events.saturating_add(*expected);
                        ahead.bytes +=
                            (*expected as usize).saturating_mul(GUESSED_EVENT_BYTES).min(MAX_STEP_BYTES);
                        ahead.running += 1;
                    }
                },
            }
            index += 1;
        }
    }

    /// Starts the step at `index` if it is needed and allowed.
    fn start(&mut self, index: usize, ahead: &Ahead, demand: u64) {
        if ahead.events >= demand || ahead.bytes >= MAX_BYTES_AHEAD || ahead.running >= MAX_RUNNING {
            return;
        }
        let wanted = if demand == EVERYTHING { demand } else { demand - ahead.events };
        let Some((memory, stride)) = self.room_for(index, wanted) else { return };
        let Some(Slot::Todo(step)) = self.slots.remove(index) else { return };
        let started = step.start(&self.context, wanted, stride);
        if let Some(rest) = started.rest {
            self.slots.insert(index, Slot::Todo(rest));
        }
        let mut work = started.work;
        if memory.bytes() > 0 {
            work = work.inspect(|_| drop(memory)).boxed();
        }
        if index > 0 {
            work = run_by_itself(self.work().clone(), work).boxed();
        }
        self.slots.insert(index, Slot::Running { work, expected: started.expected });
    }

    /// The memory that the step at `index` holds until its chunks count for themselves. The first step always runs.
    fn room_for(&self, index: usize, wanted: u64) -> Option<(Reservation, Stride)> {
        let Slot::Todo(step) = &self.slots[index] else { return None };
        let bytes = step.expected_bytes(&self.context, wanted);
        if index > 0 {
            let mut memory = memory::for_fetch_ahead(self.work());
            return (self.fetches_ahead && memory.try_grow(bytes)).then_some((memory, Stride::Full));
        }
        let mut memory = memory::for_full_size(self.work());
        let has_room = memory::is_small_step(wanted, bytes) || memory.try_grow(bytes);
        Some((memory, if has_room { Stride::Full } else { Stride::Short }))
    }

    fn finish(&mut self, index: usize, outcome: Result<Vec<StepOutput>>) {
        let found = match outcome {
            Ok(found) => found,
            Err(error) => return self.slots[index] = Slot::Failed(error),
        };
        self.slots.remove(index);
        for found in found.into_iter().rev() {
            let slot = match found {
                StepOutput::Step(step) => Slot::Todo(step),
                StepOutput::Chunk(chunk) => Slot::Ready { bytes: chunk.content.bytes(), chunk },
            };
            self.slots.insert(index, slot);
        }
        self.slot_memory.resize(self.slots.capacity().saturating_sub(FEW_SLOTS) * size_of::<Slot>());
    }
}

/// A fetch that has to wait moves to a task, which ends when this future is dropped.
async fn run_by_itself(work: Work, mut fetch: Fetch) -> Result<Vec<StepOutput>> {
    if let Some(outcome) = (&mut fetch).now_or_never() {
        return outcome;
    }
    let (task, outcome) = work.run(fetch).remote_handle();
    tokio::spawn(task);
    outcome.await
}
