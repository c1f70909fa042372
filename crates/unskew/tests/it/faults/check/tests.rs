//! Small histories, right and wrong. Times are in seconds.

use std::ops::Range;
use std::time::Duration;

use super::violations;
use crate::faults::history::RecordCall::{Delete, Get, GetCached, Put, Unmet};
use crate::faults::history::{
    Condition, HistoryEntry, Kind, Op, Outcome, RecordCall, follow_cell, post_cell,
};

fn entry(when: Range<u64>, kind: Kind, op: Op) -> HistoryEntry {
    HistoryEntry {
        when: Duration::from_secs(when.start)..Duration::from_secs(when.end),
        kind,
        outcome: Outcome::Ok,
        op,
    }
}

fn unknown(entry: HistoryEntry) -> HistoryEntry {
    HistoryEntry { outcome: Outcome::MayHaveHappened(String::new()), ..entry }
}

fn refused(entry: HistoryEntry) -> HistoryEntry {
    HistoryEntry { outcome: Outcome::DidNotHappen(String::new()), ..entry }
}

fn write(when: Range<u64>, cell: u32, value: Option<u64>) -> HistoryEntry {
    entry(when, Kind::Events, Op::Change(vec![(cell, value)]))
}

fn read(when: Range<u64>, found: &[(u32, u64)]) -> HistoryEntry {
    entry(when, Kind::Events, Op::Read { asked: 0..5, found: found.into() })
}

fn record(when: Range<u64>, call: RecordCall) -> HistoryEntry {
    entry(when, Kind::Records, Op::Record { key: 0, call })
}

fn put(when: Range<u64>, value: u64, version: u64) -> HistoryEntry {
    record(when, Put { value, condition: Condition::None, version: Some(version) })
}

#[track_caller]
fn passes(history: &[HistoryEntry]) {
    assert_eq!(violations(history), [""; 0]);
}

#[track_caller]
fn shows(fault: &str, history: &[HistoryEntry]) {
    let found = violations(history);
    assert!(found.len() == 1 && found[0].contains(fault), "{found:?}");
}

#[test]
fn wrong_reads_of_cells_are_named() {
    let first = || write(0..1, 0, Some(1));
    let second = || write(2..3, 0, Some(2));
    let delete = || write(2..3, 0, None);
    shows("a lost write", &[first(), read(2..3, &[])]);
    shows("a stale read", &[first(), second(), read(4..5, &[(0, 1)])]);
    shows("a revived delete", &[first(), delete(), read(4..5, &[(0, 1)])]);
    shows("a duplicate", &[first(), read(2..3, &[(0, 1), (0, 1)])]);
    shows("out of order", &[first(), write(0..1, 1, Some(2)), read(2..3, &[(1, 2), (0, 1)])]);
    shows("did not happen", &[refused(first()), read(2..3, &[(0, 1)])]);
    shows("a lost write", &[first(), refused(delete()), read(4..5, &[])]);
    shows("nobody wrote", &[read(0..1, &[(0, 2)]), second()]);
    shows("outside", &[write(0..1, 5, Some(1)), read(2..3, &[(5, 1)])]);
    shows("no fault explains", &[HistoryEntry { outcome: Outcome::Wrong("damaged".into()), ..first() }]);
}

#[test]
fn overlapping_and_unacknowledged_changes_may_go_either_way() {
    let both = [write(0..3, 0, Some(1)), write(2..4, 0, Some(2))];
    passes(&[&both[..], &[read(1..2, &[]), read(5..6, &[(0, 1)]), read(5..6, &[(0, 2)])]].concat());
    passes(&[unknown(write(0..1, 0, Some(1))), read(2..3, &[]), write(4..5, 0, None), read(6..7, &[(0, 1)])]);
}

#[test]
fn counts_and_ids_are_checked() {
    let counted = |count| {
        let count = entry(2..3, Kind::Events, Op::Count { asked: 0..5, count });
        [write(0..1, 0, Some(1)), unknown(write(0..1, 1, Some(1))), refused(write(0..1, 2, Some(1))), count]
    };
    [1, 2].into_iter().for_each(|count| passes(&counted(count)));
    [0, 3].into_iter().for_each(|count| shows("a wrong count", &counted(count)));
    let ids = |string: &str, id| entry(0..1, Kind::Strings, Op::Ids(vec![(string.into(), id)]));
    passes(&[ids("a", 1), ids("b", 2), ids("a", 1)]);
    shows("has both", &[ids("a", 1), ids("a", 2)]);
    shows("is reused", &[ids("a", 1), ids("b", 1)]);
}

#[test]
fn records_must_be_linearizable_with_growing_versions() {
    let old = Get(Some((1, 10)));
    let new = Get(Some((2, 20)));
    let swap = |value, version| record(2..5, Put { value, condition: Condition::Version(10), version });
    let delete = || record(2..3, Delete { condition: Condition::None, found: Some(true) });
    passes(&[put(0..1, 1, 10), put(2..9, 2, 20), record(3..4, old), record(5..6, new)]);
    passes(&[put(0..1, 1, 10), unknown(swap(2, None)), record(6..7, old), record(8..9, new)]);
    passes(&[put(0..1, 1, 10), unknown(swap(2, None)), record(6..7, Unmet(Condition::Version(10)))]);
    for wrong in [
        vec![put(2..9, 2, 20), record(3..4, new), record(5..6, old)],
        vec![swap(2, Some(20)), swap(3, Some(30))],
        vec![record(2..3, Get(None))],
        vec![delete(), record(4..5, old)],
        vec![delete(), put(4..5, 2, 9)],
        vec![refused(swap(2, None)), record(6..7, new)],
        vec![record(2..3, Unmet(Condition::Version(10)))],
        vec![unknown(delete()), record(4..5, Get(None)), put(6..7, 2, 20), record(8..9, Get(None))],
    ] {
        shows("not linearizable", &[vec![put(0..1, 1, 10)], wrong].concat());
    }
    shows("10 is reused", &[put(0..1, 1, 10), delete(), put(4..5, 2, 10)]);
    let cached = |when| [put(0..1, 1, 10), put(2..3, 2, 20), record(when, GetCached(Some((1, 10))))];
    passes(&cached(2..5));
    shows("a stale read", &cached(4..5));
}

#[test]
fn timelines_are_exact_once_drained() {
    let early = post_cell(1, 0);
    let late = post_cell(1, 1);
    let history = |follows: Option<u64>, posts: &[(u32, u64)], drained| {
        [
            entry(0..1, Kind::Follows, Op::Change(vec![(follow_cell(0, 1), follows)])),
            entry(0..1, Kind::Posts, Op::Change(vec![(early, Some(7)), (late, Some(8))])),
            entry(2..3, Kind::Posts, Op::Timeline { user: 0, posts: posts.into(), drained }),
        ]
    };
    passes(&history(Some(1), &[(late, 8), (early, 7)], true));
    passes(&history(Some(1), &[(early, 7)], false));
    shows("lacks post", &history(Some(1), &[(early, 7)], true));
    shows("a duplicate", &history(Some(1), &[(early, 7), (early, 7)], false));
    shows("out of order", &history(Some(1), &[(early, 7), (late, 8)], false));
    shows("does not follow", &history(None, &[(early, 7)], false));
    shows("nobody wrote", &history(Some(1), &[(early, 8)], false));
}
