//! Each record's changes and consistent reads are linearizable, its versions only grow, and a cached read sees every
//! change that was acknowledged before it began.
//!
//! The search goes through the calls in the order of their ends, and keeps every state that the calls so far can have
//! led to. A call takes effect as late as it can: at its own end, or before that of another which needs it. One whose
//! outcome is unknown has no end. Of two states that differ only in how many of those they have spent, the thriftier is
//! kept, which is what keeps the search small.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::cells::Cells;
use super::one_to_one;
use crate::faults::history::{Condition, HistoryEntry, Interval, Op, Outcome, RecordCall, VersionedValue};

pub fn check_cached(cells: &Cells, key: u32, call: &RecordCall, when: &Interval) -> Result<(), String> {
    let RecordCall::GetCached(held) = call else { return Ok(()) };
    cells.check(key, held.map(|(value, _)| value), when)
}

pub fn check(history: &[HistoryEntry]) -> Vec<Result<(), String>> {
    let mut keys = BTreeMap::<u32, Vec<Call>>::new();
    for entry in history.iter().filter(|entry| !matches!(entry.outcome, Outcome::DidNotHappen(_))) {
        if let Op::Record { key, call } = entry.op {
            keys.entry(key).or_default().push(Call {
                when: entry.when.clone(),
                is_sure: entry.outcome == Outcome::Ok,
                call,
            });
        }
    }
    keys.into_iter()
        .map(|(key, calls)| check_key(calls).map_err(|problem| format!("record {key}: {problem}")))
        .collect()
}

fn check_key(mut calls: Vec<Call>) -> Result<(), String> {
    let versions: Vec<_> = calls.iter().filter_map(Call::held).collect();
    one_to_one(versions.iter().copied()).map_err(|clash| format!("versions: {clash}"))?;
    calls.retain(|call| !matches!(call.call, RecordCall::GetCached(_)));
    calls.sort_by_key(|call| call.when.end);
    let search = Search { calls: &calls, versions: versions.into_iter().collect() };
    let mut states = vec![State::default()];
    for (index, Call { when, call, .. }) in calls.iter().enumerate().filter(|(_, call)| call.is_sure) {
        states = search.through(index, states);
        if states.is_empty() {
            return Err(format!("not linearizable: no order explains {call:?} at {when:.3?}"));
        }
    }
    Ok(())
}

struct Call {
    when: Interval,
    is_sure: bool,
    call: RecordCall,
}

impl Call {
    fn held(&self) -> Option<VersionedValue> {
        match self.call {
            RecordCall::Put { value, version, .. } => Some((value, version?)),
            RecordCall::Get(held) | RecordCall::GetCached(held) => held,
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
struct State {
    core: Core,
    /// The calls of unknown outcome that have taken effect.
    spent: BTreeSet<usize>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Core {
    value: Option<u64>,
    highest_version: u64,
    /// The other calls that have taken effect and not yet ended.
    early: BTreeSet<usize>,
}

struct Search<'a> {
    /// In the order of their ends.
    calls: &'a [Call],
    /// By value, where anyone saw it.
    versions: HashMap<u64, u64>,
}

impl Search<'_> {
    /// The states that can follow `states` once the call `ending` has ended.
    fn through(&self, ending: usize, states: Vec<State>) -> Vec<State> {
        let is_open = |(index, call): &(usize, &Call)| {
            (*index >= ending || !call.is_sure) && call.when.start <= self.calls[ending].when.end
        };
        let open: Vec<_> = self.calls.iter().enumerate().filter(is_open).map(|(index, _)| index).collect();
        let mut queue = VecDeque::from(states);
        let mut met = HashMap::<_, Vec<BTreeSet<_>>>::new();
        let mut after = Vec::new();
        while let Some(mut state) = queue.pop_front() {
            let rivals = met.entry(state.core.clone()).or_default();
            if rivals.iter().any(|spent| spent.is_subset(&state.spent)) {
                continue;
            }
            rivals.push(state.spent.clone());
            if state.core.early.remove(&ending) {
                after.push(state);
                continue;
            }
            let unused =
                open.iter().filter(|index| !state.core.early.contains(index) && !state.spent.contains(index));
            let next: Vec<_> =
                unused.filter_map(|index| self.apply(*index, &state).map(|next| (*index, next))).collect();
            // A read that fits now loses nothing by being taken now, so its rivals need not be tried.
            match next.iter().find(|(index, _)| self.only_reads(*index)) {
                Some((_, read)) => queue.push_front(read.clone()),
                None => queue.extend(next.into_iter().map(|(_, next)| next)),
            }
        }
        after
    }

    fn only_reads(&self, index: usize) -> bool {
        matches!(
            self.calls[index].call,
            RecordCall::Get(_) | RecordCall::Unmet(_) | RecordCall::Delete { found: Some(false), .. }
        )
    }

    fn apply(&self, index: usize, state: &State) -> Option<State> {
        let Core { value: held, highest_version, .. } = state.core;
        let is_met = |condition| match condition {
            Condition::None => true,
            Condition::Absent => held.is_none(),
            Condition::Version(wanted) => held.is_some_and(|held| self.versions.get(&held) == Some(&wanted)),
        };
        let (is_possible, value, version) = match self.calls[index].call {
            RecordCall::Put { value, condition, .. } => {
                let version = self.versions.get(&value).copied();
                (is_met(condition) && version.is_none_or(|new| new > highest_version), Some(value), version)
            }
            RecordCall::Delete { condition, found } => {
                (is_met(condition) && found.unwrap_or(true) == held.is_some(), None, None)
            }
            RecordCall::Unmet(condition) => (!is_met(condition), held, None),
            RecordCall::Get(seen) | RecordCall::GetCached(seen) => {
                (seen.map(|(value, _)| value) == held, held, None)
            }
        };
        let mut next = is_possible.then(|| state.clone())?;
        next.core.value = value;
        next.core.highest_version = version.unwrap_or(highest_version);
        if self.calls[index].is_sure { &mut next.core.early } else { &mut next.spent }.insert(index);
        Some(next)
    }
}
