//! What a read of a cell may return.
//!
//! It may see a change that began before the read ended, unless that change was *replaced*: acknowledged before
//! another began, which in turn was acknowledged before the read began. A change whose outcome is unknown may land at
//! any later time, so it is never replaced. One that did not happen is never seen.
//!
//! All times are the test's own. Nothing is granted for the servers' clocks, or for which server took a change.

use std::collections::HashMap;
use std::ops::Range;

use crate::faults::history::{HistoryEntry, Interval, Kind, Op, Outcome, RecordCall};

pub struct Cells<'a>(HashMap<u32, Vec<Change<'a>>>);

type Change<'a> = (&'a HistoryEntry, Option<u64>);

impl<'a> Cells<'a> {
    pub fn of(history: &'a [HistoryEntry], kind: Kind) -> Self {
        let mut cells = HashMap::<_, Vec<_>>::new();
        for entry in history.iter().filter(|entry| entry.kind == kind) {
            let values = match entry.op {
                Op::Change(ref values) => values.clone(),
                Op::Record { key, call: RecordCall::Put { value, .. } } => vec![(key, Some(value))],
                Op::Record { key, call: RecordCall::Delete { .. } } => vec![(key, None)],
                _ => continue,
            };
            values.into_iter().for_each(|(cell, value)| cells.entry(cell).or_default().push((entry, value)));
        }
        Self(cells)
    }

    fn changes(&self, cell: u32) -> &[Change<'a>] {
        self.0.get(&cell).map_or(&[], Vec::as_slice)
    }

    /// The last to begin of the changes that were acknowledged before the read.
    fn newest(&self, cell: u32, read: &Interval) -> Option<&Change<'a>> {
        let is_known = |(entry, _): &&Change| entry.outcome == Outcome::Ok && entry.when.end < read.start;
        self.changes(cell).iter().filter(is_known).max_by_key(|(entry, _)| entry.when.start)
    }

    fn allowed(&self, cell: u32, read: &Interval) -> impl Iterator<Item = Option<u64>> {
        let floor = self.newest(cell, read).map(|(entry, _)| entry.when.start);
        let may_show = move |(entry, _): &&Change| match entry.outcome {
            Outcome::DidNotHappen(_) => false,
            Outcome::Ok if floor.is_some_and(|floor| entry.when.end < floor) => false,
            _ => entry.when.start < read.end,
        };
        self.changes(cell)
            .iter()
            .filter(may_show)
            .map(|(_, value)| *value)
            .chain(floor.is_none().then_some(None))
    }

    pub fn may_be_full(&self, cell: u32, read: &Interval) -> bool {
        self.allowed(cell, read).any(|value| value.is_some())
    }

    pub fn must_be_full(&self, cell: u32, read: &Interval) -> bool {
        self.allowed(cell, read).all(|value| value.is_some())
    }

    pub fn check(&self, cell: u32, seen: Option<u64>, read: &Interval) -> Result<(), String> {
        if self.allowed(cell, read).any(|value| value == seen) {
            return Ok(());
        }
        let sources = || {
            self.changes(cell).iter().filter(|(entry, value)| *value == seen && entry.when.start < read.end)
        };
        let newest = self.newest(cell, read);
        let fault = match newest {
            _ if seen.is_none() => "a lost write",
            _ if sources().next().is_none() => "a value that nobody wrote",
            _ if sources().all(|(entry, _)| entry.outcome != Outcome::Ok) => "a change that did not happen",
            Some((_, None)) => "a revived delete",
            _ => "a stale read",
        };
        let newest = newest.map(|(entry, value)| (value, &entry.when));
        Err(format!("{fault}: cell {cell} reads {seen:?}, and its last acknowledged change is {newest:.3?}"))
    }

    pub fn check_read(
        &self,
        asked: &Range<u32>,
        found: &[(u32, u64)],
        read: &Interval,
    ) -> Result<(), String> {
        check_order(found.iter().map(|(cell, _)| *cell))?;
        if let Some((cell, _)) = found.iter().find(|(cell, _)| !asked.contains(cell)) {
            return Err(format!("cell {cell} is outside {asked:?}"));
        }
        let mut found = found.iter().peekable();
        let mut seen = |cell| found.next_if(|next| next.0 == cell).map(|(_, value)| *value);
        asked.clone().try_for_each(|cell| self.check(cell, seen(cell), read))
    }

    pub fn check_count(&self, asked: &Range<u32>, count: u64, read: &Interval) -> Result<(), String> {
        let least = asked.clone().filter(|cell| self.must_be_full(*cell, read)).count() as u64;
        let most = asked.clone().filter(|cell| self.may_be_full(*cell, read)).count() as u64;
        let problem = || format!("a wrong count: {asked:?} holds {least} to {most}, not {count}");
        (least..=most).contains(&count).then_some(()).ok_or_else(problem)
    }
}

pub fn check_order<T: Ord + std::fmt::Debug>(keys: impl Iterator<Item = T>) -> Result<(), String> {
    match keys.collect::<Vec<_>>().windows(2).find(|pair| pair[0] >= pair[1]) {
        Some([one, other]) if one == other => Err(format!("a duplicate of {one:?}")),
        Some(pair) => Err(format!("{pair:?} are out of order")),
        None => Ok(()),
    }
}
