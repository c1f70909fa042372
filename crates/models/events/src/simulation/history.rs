//! Every change that clients have sent, and so what a read may return. It knows nothing of splits.
//!
//! For each event a read may show any change that began before the read ended, unless another, acknowledged before
//! the read began, is sure to win over it. One change is sure to win over another that had ended when it began: on the
//! same process at once, and on another after 500 ms. Every ordinary change wins over every backfill. A change whose
//! error said that it did not happen must never show.

use std::collections::BTreeMap;
use std::time::Duration;

use unskew_base::Instant;
use unskew_store::{MAX_CLOCK_ERROR, Position, Span};

use super::world::Violation;

/// Only a change that is acknowledged has waited for every node's stamps to pass its own.
const CLOCKS_APART: Duration = MAX_CLOCK_ERROR.saturating_mul(2);

/// The number of the write that an event comes from, or `None` where there is no event.
pub type Value = Option<usize>;

/// Things happen at one instant of a paused clock, so they are also numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64, Instant);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Write,
    Backfill,
    Delete,
    DeleteSpan(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Acknowledged,
    Queued,
    Uncertain,
    NotApplied,
}

#[derive(Debug)]
struct Change {
    process: u64,
    series: &'static str,
    effect: Effect,
    began: Moment,
    ended: Option<(Moment, Answer)>,
}

impl Change {
    fn acknowledged_before(&self, moment: Moment) -> bool {
        self.ended.is_some_and(|(ended, answer)| answer == Answer::Acknowledged && ended < moment)
    }

    fn may_happen(&self) -> bool {
        self.ended.is_none_or(|(_, answer)| answer != Answer::NotApplied)
    }

    fn wins_over(&self, other: &Self) -> bool {
        match (self.effect == Effect::Backfill, other.effect == Effect::Backfill) {
            (false, true) => true,
            (true, false) => false,
            _ => other.ended.is_some_and(|(ended, answer)| {
                let is_accepted = matches!(answer, Answer::Acknowledged | Answer::Queued);
                ended < self.began
                    && (self.process == other.process
                        || is_accepted
                        || ended.1 + CLOCKS_APART <= self.began.1)
            }),
        }
    }
}

#[derive(Default)]
pub struct History {
    moments: u64,
    changes: Vec<Change>,
    /// The numbers of the changes that touch each event.
    events: BTreeMap<(&'static str, Position), Vec<usize>>,
}

impl History {
    pub fn now(&mut self) -> Moment {
        self.moments += 1;
        Moment(self.moments, Instant::now())
    }

    /// Returns the change's number.
    pub fn begin(&mut self, process: u64, series: &'static str, effect: Effect, keys: &[Position]) -> usize {
        let number = self.changes.len();
        let began = self.now();
        for key in keys {
            let covers = |earlier: &usize| {
                let Change { series: of, effect, .. } = &self.changes[*earlier];
                *of == series && matches!(effect, Effect::DeleteSpan(span) if span.contains(key))
            };
            let spans = || (0..number).filter(covers).collect();
            self.events.entry((series, key.clone())).or_insert_with(spans).push(number);
        }
        if let Effect::DeleteSpan(span) = &effect {
            let inside = self.events.range_mut((series, span.start.clone())..(series, span.end.clone()));
            inside.for_each(|(_, changes)| changes.push(number));
        }
        self.changes.push(Change { process, series, effect, began, ended: None });
        number
    }

    pub fn end(&mut self, number: usize, answer: Answer) {
        self.changes[number].ended = Some((self.now(), answer));
    }

    /// The events of `span` that any change has named, in order.
    pub fn keys(&self, series: &'static str, span: &Span) -> Vec<Position> {
        let inside =
            self.events.range((series, span.start.clone())..(series, (&span.end).max(&span.start).clone()));
        inside.map(|((_, key), _)| key.clone()).collect()
    }

    fn changes_of(
        &self,
        series: &'static str,
        key: &Position,
    ) -> impl Iterator<Item = (usize, &Change)> + Clone {
        let numbers = self.events.get(&(series, key.clone())).into_iter().flatten();
        numbers.map(|number| (*number, &self.changes[*number])).filter(|(_, change)| change.may_happen())
    }

    /// What a read that began at `began`, and ends now, may show of an event.
    pub fn allowed(&self, series: &'static str, key: &Position, began: Moment) -> Vec<Value> {
        let changes = self.changes_of(series, key);
        // A backfill is skipped where a delete has begun, so it need not replace an earlier backfill.
        let is_deleted = changes
            .clone()
            .any(|(_, change)| matches!(change.effect, Effect::Delete | Effect::DeleteSpan(_)));
        let settled: Vec<_> = changes
            .clone()
            .map(|(_, change)| change)
            .filter(|change| {
                change.acknowledged_before(began) && !(is_deleted && change.effect == Effect::Backfill)
            })
            .collect();
        let standing = changes.filter(|(_, change)| !settled.iter().any(|other| other.wins_over(change)));
        let values = standing.map(|(number, change)| {
            matches!(change.effect, Effect::Write | Effect::Backfill).then_some(number)
        });
        values.chain(settled.is_empty().then_some(None)).collect()
    }

    /// Checks what a read showed of an event. It cannot show the writes that do not pass `filter`.
    pub fn check(
        &self,
        series: &'static str,
        key: &Position,
        began: Moment,
        shown: Value,
        filter: impl Fn(usize) -> bool,
    ) -> Result<(), Violation> {
        let allowed = self.allowed(series, key, began);
        if allowed.iter().any(|value| value.filter(|write| filter(*write)) == shown) {
            return Ok(());
        }
        let problem = format!("{series} {key:?} shows the write {shown:?}, and may show {allowed:?}");
        let was_written =
            |write| filter(write) && self.changes_of(series, key).any(|(number, _)| number == write);
        Err(if shown.is_none_or(was_written) {
            Violation::LostChange(problem)
        } else {
            Violation::Other(problem)
        })
    }

    /// Whether an acknowledged delete is sure to have removed this write of an event.
    pub fn is_erased(&self, series: &'static str, key: &Position, write: usize) -> bool {
        self.changes_of(series, key).any(|(_, change)| {
            matches!(change.effect, Effect::Delete | Effect::DeleteSpan(_))
                && change.ended.is_some_and(|(_, answer)| answer == Answer::Acknowledged)
                && change.wins_over(&self.changes[write])
        })
    }

    /// Whether a change to an event in `span` was only queued, or left uncertain.
    pub fn has_uncertain(&self, series: &'static str, span: &Span) -> bool {
        let is_uncertain = |change: &Change| {
            change.ended.is_some_and(|(_, answer)| matches!(answer, Answer::Queued | Answer::Uncertain))
        };
        self.keys(series, span)
            .iter()
            .any(|key| self.changes_of(series, key).any(|(_, change)| is_uncertain(change)))
    }
}
