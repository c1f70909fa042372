//! Each node's `cassandra.yaml`, as the node reports it.
//!
//! Names and units differ between versions: `max_mutation_size_in_kb: 16384` became `max_mutation_size: 16384KiB`.
//! A rule looks under each name, and one that a node does not report is said to be unchecked.

use std::collections::BTreeMap;

use super::{or_ok, some_of};
use crate::facts::Facts;
use crate::{Finding, Status};

/// A stored value has up to 4 MiB, and its key comes with it.
const NEEDED_MUTATION_KIB: u64 = 5 << 10;
/// Tables that one namespace of events may come to have.
const TABLE_HEADROOM: i64 = 33;

type Settings = BTreeMap<String, String>;

enum Verdict {
    Fine,
    Unreported,
    Bad(Status, String),
}

struct Rule {
    check: &'static str,
    fine: &'static str,
    advice: &'static str,
    is_of_cassandra_alone: bool,
    judge: fn(&Settings, &Facts) -> Verdict,
}

const RULES: [Rule; 3] = [
    Rule {
        check: "auto_snapshot",
        fine: "dropped tables give their disk back",
        advice: "Set auto_snapshot: false or an auto_snapshot_ttl, or run `nodetool clearsnapshot` regularly.",
        is_of_cassandra_alone: false,
        judge: auto_snapshot,
    },
    Rule {
        check: "mutation_size",
        fine: "the largest value fits a write",
        advice: "Leave commitlog_segment_size at 32MiB, and max_mutation_size unset.",
        is_of_cassandra_alone: false,
        judge: mutation_size,
    },
    Rule {
        check: "guardrails",
        fine: "tables may be created and dropped",
        advice: "Set drop_truncate_table_enabled and allow_filtering_enabled to true, and leave room under tables_fail_threshold.",
        is_of_cassandra_alone: true,
        judge: guardrails,
    },
];

pub fn settings(facts: &Facts) -> Vec<Finding> {
    if facts.reports().next().is_none() {
        return Vec::new();
    }
    RULES.iter().flat_map(|rule| apply(rule, facts)).collect()
}

/// Nodes with the same problem share a finding.
fn apply(rule: &Rule, facts: &Facts) -> Vec<Finding> {
    let mut problems = BTreeMap::<_, Vec<_>>::new();
    for (node, report) in
        facts.reports().filter(|(_, report)| !(report.is_scylla && rule.is_of_cassandra_alone))
    {
        let problem = match report.settings.as_ref().map(|settings| (rule.judge)(settings, facts)) {
            Ok(Verdict::Fine) => continue,
            Ok(Verdict::Bad(status, message)) => (status, message),
            Ok(Verdict::Unreported) => {
                (Status::Warning, "could not check: the setting is not reported".into())
            }
            Err(cause) => (Status::Warning, format!("could not check: {cause}")),
        };
        problems.entry(problem).or_default().push(node);
    }
    let finding = |((status, message), nodes): ((Status, String), Vec<&str>)| Finding {
        status,
        ..Finding::warning(rule.check, format!("{message} (on {})", some_of(&nodes)), rule.advice)
    };
    or_ok(problems.into_iter().map(finding), Finding::ok(rule.check, rule.fine))
}

fn auto_snapshot(settings: &Settings, _: &Facts) -> Verdict {
    let expires = settings.get("auto_snapshot_ttl").and_then(|ttl| number(ttl)).is_some_and(|ttl| ttl.0 > 0);
    match settings.get("auto_snapshot").map(String::as_str) {
        None => Verdict::Unreported,
        Some("true") if !expires => {
            Verdict::Bad(Status::Warning, "it is on, so retention and deleted namespaces free no disk".into())
        }
        Some(_) => Verdict::Fine,
    }
}

fn mutation_size(settings: &Settings, _: &Facts) -> Verdict {
    let kib = |name: &str, bare_unit: u64| {
        let (amount, unit) = number(settings.get(name)?)?;
        let units = [("", bare_unit), ("KiB", 1), ("MiB", 1 << 10), ("GiB", 1 << 20)];
        amount.checked_mul(units.iter().find(|known| known.0 == unit)?.1)
    };
    let segment = || kib("commitlog_segment_size", 1).or(kib("commitlog_segment_size_in_mb", 1 << 10));
    match kib("max_mutation_size", 1).or(kib("max_mutation_size_in_kb", 1)).or_else(|| Some(segment()? / 2)) {
        None => Verdict::Unreported,
        Some(NEEDED_MUTATION_KIB..) => Verdict::Fine,
        Some(kib) => {
            Verdict::Bad(Status::Warning, format!("a write may have {kib} KiB, so the largest values fail"))
        }
    }
}

fn guardrails(settings: &Settings, facts: &Facts) -> Verdict {
    let tables = facts.tables.as_ref().map_or(0, |tables| tables.len() as i64);
    let limit = settings.get("tables_fail_threshold").and_then(|limit| limit.parse::<i64>().ok());
    match (settings.get("drop_truncate_table_enabled").map(String::as_str), limit.filter(|limit| *limit >= 0))
    {
        (Some("false"), _) => {
            Verdict::Bad(Status::Fault, "tables may not be dropped, which retention needs".into())
        }
        (_, Some(limit)) if limit - tables < TABLE_HEADROOM => Verdict::Bad(
            if limit <= tables { Status::Fault } else { Status::Warning },
            format!("{tables} of at most {limit} tables exist, and unskew creates more as it runs"),
        ),
        (None, _) => Verdict::Unreported,
        _ if settings.get("allow_filtering_enabled").is_some_and(|enabled| enabled == "false") => {
            Verdict::Bad(
                Status::Warning,
                "filtering is refused, so a listing cannot get past a partition with many deleted rows"
                    .into(),
            )
        }
        _ => Verdict::Fine,
    }
}

/// `30d` as 30 and `d`.
fn number(text: &str) -> Option<(u64, &str)> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, unit))
}
