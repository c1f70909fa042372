//! Judges a history. It knows no server and no client, so that its tests can show it small wrong histories.

mod cells;
mod feeds;
mod records;
mod tests;

use std::collections::BTreeMap;
use std::fmt::Debug;

use self::cells::Cells;
use super::history::{HistoryEntry, Kind, Op, Outcome};

/// One line for each broken promise.
pub fn violations(history: &[HistoryEntry]) -> Vec<String> {
    let cells = Kind::ALL.map(|kind| Cells::of(history, kind));
    let of = |kind: Kind| &cells[kind as usize];
    let check = |entry: &HistoryEntry| match (&entry.outcome, &entry.op) {
        (Outcome::Wrong(error), _) => Err(format!("an error that no fault explains: {error}")),
        (_, Op::Read { asked, found }) => of(entry.kind).check_read(asked, found, &entry.when),
        (_, Op::Count { asked, count }) => of(entry.kind).check_count(asked, *count, &entry.when),
        (_, Op::Timeline { user, posts, drained }) => {
            feeds::Feed { follows: of(Kind::Follows), posts: of(Kind::Posts), when: &entry.when, user: *user }
                .check(posts, *drained)
        }
        (_, Op::Record { key, call }) => records::check_cached(of(Kind::Records), *key, call, &entry.when),
        _ => Ok(()),
    };
    let each = history.iter().map(|entry| {
        check(entry).map_err(|problem| format!("{:?} at {:.3?}: {problem}", entry.kind, entry.when))
    });
    each.chain(records::check(history)).chain([check_ids(history)]).filter_map(Result::err).collect()
}

fn check_ids(history: &[HistoryEntry]) -> Result<(), String> {
    let pairs =
        history.iter().filter_map(|entry| if let Op::Ids(pairs) = &entry.op { Some(pairs) } else { None });
    one_to_one(pairs.flatten().map(|(string, id)| (string, id)))
        .map_err(|clash| format!("interning: {clash}"))
}

fn one_to_one<A: Ord + Copy + Debug, B: Ord + Copy + Debug>(
    pairs: impl Iterator<Item = (A, B)>,
) -> Result<(), String> {
    let mut forth = BTreeMap::new();
    let mut back = BTreeMap::new();
    for (a, b) in pairs {
        if let Some(other) = forth.insert(a, b).filter(|other| *other != b) {
            return Err(format!("{a:?} has both {other:?} and {b:?}"));
        }
        if let Some(other) = back.insert(b, a).filter(|other| *other != a) {
            return Err(format!("{b:?} is reused, for {other:?} and {a:?}"));
        }
    }
    Ok(())
}
