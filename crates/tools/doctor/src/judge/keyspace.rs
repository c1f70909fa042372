//! The keyspace and its tables.

use std::collections::{BTreeMap, BTreeSet};

use unskew_store::Quorum;

use super::{or_ok, some_of};
use crate::Finding;
use crate::facts::{DatabaseNode, Facts, Table};

const SAFE_REPLICAS: usize = 3;
/// Where Cassandra 4.1 begins to warn.
const MANY_TABLES: usize = 150;
/// Hints last 3 hours by default, and a repair rarely runs more often than daily.
const SHORT_GC_GRACE: i32 = 86_400;
const GRANT: &str = "Let the role read system_schema.";

pub fn replication(facts: &Facts) -> Vec<Finding> {
    let options = match &facts.replication {
        Ok(Some(options)) => options,
        Ok(None) => return vec![no_keyspace(facts)],
        Err(cause) => return vec![Finding::unchecked("replication", cause, GRANT)],
    };
    let class = options.get("class").map_or("", |class| class.rsplit('.').next().unwrap_or(class));
    let mut problems = match class {
        "NetworkTopologyStrategy" => by_data_centre(facts, options),
        _ => without_data_centres(facts, class, options),
    };
    if !facts.durable_writes {
        let advice = format!("ALTER KEYSPACE \"{}\" WITH durable_writes = true", facts.keyspace);
        problems.push(Finding::fault(
            "replication",
            "durable_writes is off, so a crash loses acknowledged writes",
            advice,
        ));
    }
    let places =
        options.iter().filter(|option| option.0 != "class").map(|(dc, count)| format!("{count} in {dc}"));
    or_ok(
        problems,
        Finding::ok("replication", format!("replicas: {}", places.collect::<Vec<_>>().join(", "))),
    )
}

fn no_keyspace(facts: &Facts) -> Finding {
    let nodes = nodes_in(facts, &facts.local_dc);
    let message = format!(
        "the keyspace {} does not exist; by default `unskew serve` creates it with {} in {}",
        facts.keyspace,
        replicas(nodes.min(SAFE_REPLICAS)),
        facts.local_dc
    );
    match nodes {
        SAFE_REPLICAS.. => Finding::ok("replication", message),
        _ => Finding::warning("replication", message, "Use three nodes or more, so that one can be lost."),
    }
}

fn by_data_centre(facts: &Facts, options: &BTreeMap<String, String>) -> Vec<Finding> {
    let counts = options.iter().filter(|option| option.0 != "class").map(|(dc, count)| (dc, factor(count)));
    let counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
    let mut problems: Vec<_> =
        counts.iter().filter_map(|(dc, count)| enough(dc, *count, nodes_in(facts, dc))).collect();
    if facts.quorum != Quorum::Global && counts.iter().all(|(dc, _)| **dc != facts.local_dc) {
        let message = format!("the keyspace has no replica in {}, the local data centre", facts.local_dc);
        problems.push(Finding::fault(
            "replication",
            message,
            "Add replicas there, or name another with ?dc=NAME.",
        ));
    }
    problems
}

fn without_data_centres(facts: &Facts, class: &str, options: &BTreeMap<String, String>) -> Vec<Finding> {
    let data_centres = owners(facts).map(|node| &node.dc).collect::<BTreeSet<_>>().len();
    let message = format!("{class} places replicas with no regard to racks and data centres");
    let advice = "ALTER the keyspace to NetworkTopologyStrategy, then run `nodetool repair -full`.";
    let strategy = match (data_centres, facts.quorum) {
        (2.., Quorum::Each | Quorum::Local) => Finding::fault("replication", message, advice),
        _ => Finding::warning("replication", message, advice),
    };
    let count = options.get("replication_factor").map(|count| factor(count));
    count
        .and_then(|count| enough("the cluster", count, owners(facts).count()))
        .into_iter()
        .chain([strategy])
        .collect()
}

fn enough(place: &str, count: usize, nodes: usize) -> Option<Finding> {
    let asked = format!("{} in {place}", replicas(count));
    if count > nodes {
        let message = format!("{asked}, which has {nodes} of the {count} nodes that this needs");
        let advice = "Add nodes, or ALTER the keyspace's replication.";
        let verdict = if nodes <= count / 2 { Finding::fault } else { Finding::warning };
        return Some(verdict("replication", message, advice));
    }
    let loss = match count {
        SAFE_REPLICAS.. => return None,
        2 => "a quorum needs both",
        _ => "a lost node loses data, and a power cut the writes since the commit log's last sync",
    };
    let advice =
        "Keep 3 replicas, on three nodes or more: ALTER the keyspace, then run `nodetool repair -full`.";
    Some(Finding::warning("replication", format!("{asked}: {loss}"), advice))
}

/// Transient replicas are written `3/1`.
fn factor(text: &str) -> usize {
    text.split('/').next().and_then(|count| count.parse().ok()).unwrap_or(0)
}

fn nodes_in(facts: &Facts, dc: &str) -> usize {
    owners(facts).filter(|node| node.dc == dc).count()
}

fn owners(facts: &Facts) -> impl Iterator<Item = &DatabaseNode> {
    facts.nodes.iter().filter(|node| node.owns_tokens)
}

fn replicas(count: usize) -> String {
    format!("{count} replica{}", if count == 1 { "" } else { "s" })
}

pub fn conditional_writes(facts: &Facts) -> Vec<Finding> {
    const CHECK: &str = "conditional_writes";
    vec![match &facts.conditional_write {
        Some(Ok(())) => Finding::ok(CHECK, "one was decided at SERIAL, and changed nothing"),
        Some(Err(cause)) => Finding::fault(
            CHECK,
            format!("one failed, and unskew cannot run without them: {cause}"),
            "Bring up a quorum of replicas, and grant the role SELECT and MODIFY. On ScyllaDB before 2025.4, \
             create the keyspace with tablets = {'enabled': false}.",
        ),
        None => Finding::unchecked(
            CHECK,
            format!("{} has no table of unskew's to try one on", facts.keyspace),
            "Run this again after `unskew serve` has started once.",
        ),
    }]
}

pub fn tables(facts: &Facts) -> Vec<Finding> {
    let tables = match &facts.tables {
        Ok(tables) => tables,
        Err(cause) => return vec![Finding::unchecked("tables", cause, GRANT)],
    };
    let ours = tables.iter().filter(|table| table.keyspace == facts.keyspace).count();
    let message = format!("{} in the cluster, {ours} of them in {}", tables.len(), facts.keyspace);
    vec![match tables.len() {
        ..MANY_TABLES => Finding::ok("tables", message),
        _ => Finding::warning(
            "tables",
            format!("{message}; each takes memory on every node, and slows schema changes"),
            format!("Stay under {MANY_TABLES}: drop tables and delete namespaces that are not used."),
        ),
    }]
}

pub fn gc_grace(facts: &Facts) -> Vec<Finding> {
    let ours: Vec<_> =
        facts.tables.iter().flatten().filter(|table| table.keyspace == facts.keyspace).collect();
    let Some(least) = ours.iter().map(|table| table.gc_grace_seconds).min() else { return Vec::new() };
    let short: Vec<_> = ours
        .iter()
        .filter(|table| table.gc_grace_seconds < SHORT_GC_GRACE)
        .map(|table| &*table.name)
        .collect();
    vec![match short.is_empty() {
        true => Finding::ok("gc_grace", format!("deletes are kept for {least} s; repair within that")),
        false => Finding::warning(
            "gc_grace",
            format!(
                "deletes are kept for as little as {least} s in {}, so deleted data can come back",
                some_of(&short)
            ),
            "ALTER these tables to a gc_grace_seconds longer than the time between repairs.",
        ),
    }]
}

pub fn table_options(facts: &Facts) -> Vec<Finding> {
    const CHECK: &str = "table_options";
    let those = |has_it: fn(&Table) -> bool| {
        let ours = facts.tables.iter().flatten().filter(|table| table.keyspace == facts.keyspace);
        let names: Vec<_> = ours.filter(|table| has_it(table)).map(|table| &*table.name).collect();
        (!names.is_empty()).then(|| some_of(&names))
    };
    if those(|_| true).is_none() {
        return Vec::new();
    }
    let expiring = those(|table| table.default_time_to_live > 0).map(|names| {
        Finding::fault(
            CHECK,
            format!("default_time_to_live removes rows that unskew needs from {names}"),
            "ALTER these tables to default_time_to_live = 0, and give the namespace a retention instead.",
        )
    });
    let windowed = those(|table| table.compaction.ends_with("TimeWindowCompactionStrategy")).map(|names| {
        Finding::warning(
            CHECK,
            format!("time-window compaction never frees what is edited or deleted later in {names}"),
            "ALTER these tables to another strategy. Retention drops whole tables, and needs no windows.",
        )
    });
    or_ok(expiring.into_iter().chain(windowed), Finding::ok(CHECK, "no time to live, and no time windows"))
}
