//! Whether a concurrent history could have happened one operation at a time.
//!
//! This is the search of Wing and Gong, with Lowe's memory of the states that have been tried.

use std::collections::HashSet;
use std::hash::Hash;

#[derive(Clone, Debug)]
pub struct Operation<Op> {
    pub start: u64,
    /// `None` where its outcome is unknown. It then takes effect at any time after its start, or never.
    pub end: Option<u64>,
    pub op: Op,
}

/// `step` gives the state after an operation, or `None` if the operation cannot have had its answer in that state.
pub fn is_linearizable<State: Clone + Eq + Hash, Op>(
    initial: State,
    history: &[Operation<Op>],
    step: impl Fn(&State, &Op) -> Option<State>,
) -> bool {
    let mut open = vec![(vec![false; history.len()], initial)];
    let mut seen = HashSet::new();
    while let Some((taken, state)) = open.pop() {
        let left = || history.iter().enumerate().filter(|(index, _)| !taken[*index]);
        let Some(deadline) = left().filter_map(|(_, operation)| operation.end).min() else { return true };
        let mut ready: Vec<_> = left().filter(|(_, operation)| operation.start <= deadline).collect();
        // The last is tried first: the one that ended first.
        ready.sort_by_key(|(_, operation)| std::cmp::Reverse(operation.end.unwrap_or(u64::MAX)));
        for (index, operation) in ready {
            let Some(next) = step(&state, &operation.op) else { continue };
            let mut taken = taken.clone();
            taken[index] = true;
            if seen.insert((taken.clone(), next.clone())) {
                open.push((taken, next));
            }
        }
    }
    false
}
