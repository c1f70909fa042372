//! Facts in, findings out.

mod clocks;
mod keyspace;
mod nodes;
mod settings;
#[cfg(test)]
mod tests;

use crate::Finding;
use crate::facts::Facts;

pub fn judge(facts: &Facts) -> Vec<Finding> {
    let checks = [
        nodes::reachability,
        nodes::versions,
        nodes::schema,
        clocks::clocks,
        keyspace::replication,
        keyspace::conditional_writes,
        keyspace::tables,
        keyspace::gc_grace,
        keyspace::table_options,
        settings::settings,
    ];
    checks.into_iter().flat_map(|check| check(facts)).collect()
}

/// The faults and warnings of a check, or `ok` if it has none.
fn or_ok(problems: impl IntoIterator<Item = Finding>, ok: Finding) -> Vec<Finding> {
    let problems: Vec<_> = problems.into_iter().collect();
    if problems.is_empty() { vec![ok] } else { problems }
}

/// A list that stays short on a large cluster.
fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
