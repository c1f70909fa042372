//! The chunks of a span, in order, fetched ahead as far as the caller's demand makes it worth while.
//!
//! The cursor is a row of slots. A step at first stands for the whole span. When it has run, its slot is replaced by
//! what it found: chunks, and steps for smaller spans. Steps are started from the front for as long as those before
//! them are not expected to meet the demand. So a small page costs one query at a time, and a scan keeps several
//! buckets or runs of blocks in flight. All the state is in the slots, so waiting for a chunk can be given up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use futures::future::BoxFuture;
use unskew_base::{Error, Instant, Result};
use unskew_store::Span;

use super::chunk::Chunk;
use super::steps::{EVERYTHING, ReadContext, Step, StepOutput};
use crate::admission::Permit;

const MAX_RUNNING: usize = 16;
const MAX_SLOTS_AHEAD: usize = 512;
const MAX_BYTES_AHEAD: usize = 4 << 20;
const MAX_STEP_BYTES: usize = 1 << 20;
const GUESSED_EVENT_BYTES: usize = 256;

pub(super) struct Cursor {
    context: Arc<ReadContext>,
    slots: VecDeque<Slot>,
}

enum Slot {
    Todo(Step),
    Running {
        work: BoxFuture<'static, Result<Vec<StepOutput>>>,
        expected: u64,
        permit: Option<Permit>,
    },
    /// It keeps the permit under which it was fetched until it is handed out.
    Ready {
        chunk: Chunk,
        bytes: usize,
        _permit: Option<Arc<Permit>>,
    },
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
        let first = (!span.is_empty()).then(|| Slot::Todo(Step::first(span)));
        Self { context: Arc::new(context), slots: first.into_iter().collect() }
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
                Slot::Ready { chunk, bytes, .. } => {
                    ahead.events = ahead.events.saturating_add(chunk.content.events());
                    ahead.bytes += *bytes;
                }
                Slot::Running { work, expected, permit } => match work.as_mut().poll(task) {
                    Poll::Ready(outcome) => {
                        let permit = permit.take();
                        self.finish(index, outcome, permit);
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
        let permit = (index > 0).then(|| self.context.fetch_ahead());
        if matches!(permit, Some(None)) {
            return;
        }
        let Some(Slot::Todo(step)) = self.slots.remove(index) else { return };
        let wanted = if demand == EVERYTHING { demand } else { demand - ahead.events };
        let started = step.start(&self.context, wanted);
        if let Some(rest) = started.rest {
            self.slots.insert(index, Slot::Todo(rest));
        }
        self.slots.insert(
            index,
            Slot::Running { work: started.work, expected: started.expected, permit: permit.flatten() },
        );
    }

    fn finish(&mut self, index: usize, outcome: Result<Vec<StepOutput>>, permit: Option<Permit>) {
        let found = match outcome {
            Ok(found) => found,
            Err(error) => return self.slots[index] = Slot::Failed(error),
        };
        self.slots.remove(index);
        let permit = permit.map(Arc::new);
        for found in found.into_iter().rev() {
            self.slots.insert(
                index,
                match found {
                    StepOutput::Step(step) => Slot::Todo(step),
                    StepOutput::Chunk(chunk) => {
                        Slot::Ready { bytes: chunk.content.bytes(), chunk, _permit: permit.clone() }
                    }
                },
            );
        }
    }
}
