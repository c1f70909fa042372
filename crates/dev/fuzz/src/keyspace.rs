//! A plain model of a few Redis keys, and random transactions on them.
//!
//! There are two numbers, `n0` and `n1`, which are 0 while absent, and two sets, `s0` and `s1`.

use std::collections::BTreeSet;

use crate::Rng;
use crate::linearizable::{Operation, is_linearizable};

/// The sets' members are the numbers below this.
pub const MEMBERS: u64 = 4;

/// A `usize` is the number of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Set(usize, u64),
    Increment(usize),
    SetBoth(u64),
    GetBoth,
    Get(usize),
    Add(usize, u64),
    Remove(usize, u64),
    Members(usize),
    Delete(usize),
    /// To the other set.
    Move(usize, u64),
    Union,
    /// Replaces the set with itself less the other.
    Subtract(usize),
}

/// The numbers in a reply, sorted where it is a set. It is empty for `Set`, `SetBoth`, `Delete` and `Subtract`.
pub type Reply = Vec<u64>;

/// With the replies, unless the outcome is unknown. One that certainly did not happen is left out of a history.
pub type Transaction = Operation<(Vec<Command>, Option<Vec<Reply>>)>;

impl Command {
    pub fn random(rng: &mut Rng) -> Self {
        let key = rng.usize(..2);
        let member = rng.u64(..MEMBERS);
        let value = rng.u64(1..1_000_000);
        match rng.u8(..16) {
            0 => Self::Set(key, value),
            1 | 2 => Self::Increment(key),
            3 => Self::SetBoth(value),
            4 | 5 => Self::GetBoth,
            6 => Self::Get(key),
            7 | 8 => Self::Add(key, member),
            9 => Self::Remove(key, member),
            10 => Self::Members(key),
            11 if rng.bool() => Self::Delete(key),
            11 => Self::Subtract(key),
            12 | 13 => Self::Move(key, member),
            _ => Self::Union,
        }
    }

    /// One command, or up to four.
    pub fn random_transaction(rng: &mut Rng) -> Vec<Self> {
        let length = if rng.bool() { 1 } else { rng.usize(2..5) };
        (0..length).map(|_| Self::random(rng)).collect()
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::GetBoth | Self::Get(_) | Self::Members(_) | Self::Union)
    }

    pub fn has_reply(self) -> bool {
        !matches!(self, Self::Set(..) | Self::SetBoth(_) | Self::Delete(_) | Self::Subtract(_))
    }

    /// As Redis takes it, with `p` before the names of the keys.
    pub fn line(self, p: &str) -> String {
        match self {
            Self::Set(key, value) => format!("set {p}n{key} {value}"),
            Self::Increment(key) => format!("incr {p}n{key}"),
            Self::SetBoth(value) => format!("mset {p}n0 {value} {p}n1 {value}"),
            Self::GetBoth => format!("mget {p}n0 {p}n1"),
            Self::Get(key) => format!("get {p}n{key}"),
            Self::Add(key, member) => format!("sadd {p}s{key} {member}"),
            Self::Remove(key, member) => format!("srem {p}s{key} {member}"),
            Self::Members(key) => format!("smembers {p}s{key}"),
            Self::Delete(key) => format!("del {p}s{key}"),
            Self::Move(key, member) => format!("smove {p}s{key} {p}s{} {member}", 1 - key),
            Self::Union => format!("sunion {p}s0 {p}s1"),
            Self::Subtract(key) => format!("sdiffstore {p}s{key} {p}s{key} {p}s{}", 1 - key),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Keys {
    numbers: [u64; 2],
    sets: [BTreeSet<u64>; 2],
}

impl Keys {
    fn apply(&mut self, command: Command) -> Reply {
        let Self { numbers, sets } = self;
        match command {
            Command::Set(key, value) => numbers[key] = value,
            Command::SetBoth(value) => *numbers = [value; 2],
            Command::Delete(key) => sets[key].clear(),
            Command::Subtract(key) => sets[key] = &sets[key] - &sets[1 - key],
            Command::Increment(key) => {
                numbers[key] += 1;
                return vec![numbers[key]];
            }
            Command::GetBoth => return numbers.to_vec(),
            Command::Get(key) => return vec![numbers[key]],
            Command::Add(key, member) => return vec![sets[key].insert(member).into()],
            Command::Remove(key, member) => return vec![sets[key].remove(&member).into()],
            Command::Members(key) => return sets[key].iter().copied().collect(),
            Command::Union => return sets[0].union(&sets[1]).copied().collect(),
            Command::Move(key, member) => {
                let moved = sets[key].take(&member);
                sets[1 - key].extend(moved);
                return vec![moved.is_some().into()];
            }
        }
        Vec::new()
    }
}

/// Whether each transaction can have happened at one moment between its start and its end.
pub fn is_atomic(history: &[Transaction]) -> bool {
    is_linearizable(Keys::default(), history, |keys, (commands, replies)| {
        let mut keys = keys.clone();
        let due: Vec<_> = commands.iter().map(|command| keys.apply(*command)).collect();
        replies.as_ref().is_none_or(|replies| *replies == due).then_some(keys)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn torn_stale_and_vanishing_values_are_found() {
        let write = |end: Option<u64>| Operation { start: 1, end, op: (vec![Command::SetBoth(7)], None) };
        let read = |start, seen: [u64; 2]| Operation {
            start,
            end: Some(start + 1),
            op: (vec![Command::GetBoth], Some(vec![seen.to_vec()])),
        };
        assert!(is_atomic(&[write(Some(9)), read(2, [0, 0]), read(4, [7, 7])]));
        assert!(is_atomic(&[write(None), read(20, [0, 0]), read(40, [7, 7])]));
        assert!(is_atomic(&[write(None), read(20, [0, 0])]));
        assert!(!is_atomic(&[write(Some(9)), read(2, [7, 0])]));
        assert!(!is_atomic(&[write(Some(2)), read(3, [0, 0])]));
        assert!(!is_atomic(&[write(None), read(2, [7, 7]), read(4, [0, 0])]));
    }
}
