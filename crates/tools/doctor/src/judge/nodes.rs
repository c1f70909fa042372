//! The nodes: whether they answer, and agree with each other.

use std::collections::BTreeMap;

use super::{or_ok, some_of};
use crate::Finding;
use crate::facts::{DatabaseNode, Facts, Report};

pub fn reachability(facts: &Facts) -> Vec<Finding> {
    let problem = |node: &DatabaseNode| {
        let message =
            format!("{} in {} does not answer: {}", node.address, node.dc, node.report.as_ref().err()?);
        let advice = "Start it, or open the way to its CQL port. Its clock and settings were not checked.";
        Some(match node.dc == facts.local_dc {
            true => Finding::fault("nodes", message, advice),
            false => Finding::warning("nodes", message, advice),
        })
    };
    let ok = Finding::ok(
        "nodes",
        format!("{0} of {0} answer; the local data centre is {1}", facts.nodes.len(), facts.local_dc),
    );
    or_ok(facts.nodes.iter().filter_map(problem), ok)
}

pub fn versions(facts: &Facts) -> Vec<Finding> {
    let groups = grouped(facts, |report| (report.is_scylla, &*report.version));
    let judge = |(&(is_scylla, version), nodes): (&(bool, &str), &Vec<&str>)| {
        let mut numbers = version.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        let name =
            format!("{} {version} on {}", if is_scylla { "ScyllaDB" } else { "Cassandra" }, some_of(nodes));
        match (is_scylla, (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))) {
            (true, _) if version.is_empty() => Finding::unchecked(
                "version",
                format!("ScyllaDB on {} does not tell its version", some_of(nodes)),
                "Let the role read system.versions. Before 2025.1.2, lists, exports and copies can come out short.",
            ),
            (true, _) if unskew_store::scylla_cuts_listings_short(version) => Finding::fault(
                "version",
                format!(
                    "{name} can leave partitions out of a listing, so lists, exports and copies are refused"
                ),
                "Use ScyllaDB 2025.1.2 or later.",
            ),
            (false, (4, 1) | (5, 0)) if groups.len() == 1 => Finding::ok("version", name),
            (false, (4, 1) | (5, 0)) => Finding::warning(
                "version",
                format!("{name}, and another version elsewhere"),
                "Finish the upgrade first: unskew creates tables as it runs.",
            ),
            _ => Finding::warning(
                "version",
                format!("{name}, with which unskew is not tested"),
                "Use Cassandra 4.1 or 5.0, or try your workload on it first.",
            ),
        }
    };
    groups.iter().map(judge).collect()
}

pub fn schema(facts: &Facts) -> Vec<Finding> {
    let groups = grouped(facts, |report| &*report.schema_version);
    let sides: Vec<_> = groups.values().map(|nodes| some_of(nodes)).collect();
    match sides.len() {
        0 => Vec::new(),
        1 => vec![Finding::ok("schema_agreement", "the nodes that answer have one schema")],
        count => vec![Finding::warning(
            "schema_agreement",
            format!("the nodes have {count} schemas: {}", sides.join("; ")),
            "This passes within seconds of a change. If it lasts, see `nodetool describecluster` and restart the odd nodes.",
        )],
    }
}

fn grouped<'a, K: Ord>(facts: &'a Facts, key: impl Fn(&'a Report) -> K) -> BTreeMap<K, Vec<&'a str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    facts.reports().for_each(|(node, report)| groups.entry(key(report)).or_default().push(node));
    groups
}
