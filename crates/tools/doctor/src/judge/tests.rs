use std::collections::BTreeMap;

use unskew_store::Quorum;

use super::judge;
use crate::Status::{self, Fault, Warning};
use crate::facts::{DatabaseNode, Facts, Report, Table};
use crate::gather::is_internal;

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn table(gc_grace_seconds: i32) -> Table {
    Table {
        keyspace: "ks".into(),
        name: "unskew_meta".into(),
        gc_grace_seconds,
        default_time_to_live: 0,
        compaction: "SizeTieredCompactionStrategy".into(),
    }
}

fn healthy() -> Facts {
    let settings = [
        ("auto_snapshot", "false"),
        ("max_mutation_size", "16384KiB"),
        ("drop_truncate_table_enabled", "true"),
    ];
    let report = Report {
        version: "5.0.9".into(),
        is_scylla: false,
        schema_version: "a".into(),
        clock: Ok(-1_000..=1_000),
        settings: Ok(map(&settings)),
    };
    let node = |address: &str| DatabaseNode {
        address: address.into(),
        dc: "east".into(),
        owns_tokens: true,
        report: Ok(report.clone()),
    };
    Facts {
        keyspace: "ks".into(),
        local_dc: "east".into(),
        quorum: Quorum::default(),
        nodes: ["n1", "n2", "n3"].map(node).into(),
        replication: Ok(Some(map(&[
            ("class", "org.apache.cassandra.locator.NetworkTopologyStrategy"),
            ("east", "3"),
        ]))),
        durable_writes: true,
        tables: Ok(vec![table(864_000)]),
        conditional_write: Some(Ok(())),
    }
}

fn last(facts: &mut Facts) -> &mut Report {
    facts.nodes[2].report.as_mut().unwrap()
}

fn set(facts: &mut Facts, pairs: &[(&str, &str)]) {
    last(facts).settings.as_mut().unwrap().extend(map(pairs));
}

fn replicate(facts: &mut Facts, class: &str, place: &str, count: &str) {
    facts.replication = Ok(Some(map(&[("class", class), (place, count)])));
}

/// Checks that a change to a healthy cluster gives exactly these problems, each with advice.
#[track_caller]
fn finds(change: impl FnOnce(&mut Facts), expected: &[(&str, Status, &str)]) {
    let mut facts = healthy();
    change(&mut facts);
    let problems: Vec<_> = judge(&facts).into_iter().filter(|finding| finding.status != Status::Ok).collect();
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (found, (check, status, words)) in problems.iter().zip(expected) {
        assert_eq!((found.check, found.status), (*check, *status), "{found:?}");
        assert!(found.message.contains(words) && found.advice.is_some(), "{found:?}");
    }
}

#[test]
fn a_healthy_cluster_passes_every_check() {
    finds(|_| {}, &[]);
    assert_eq!(judge(&healthy()).len(), 12);
}

#[test]
fn each_node_s_clock_is_held_to_the_limit() {
    finds(|facts| last(facts).clock = Ok(251_000..=253_000), &[("clocks", Fault, "n3 is 251 ms ahead of")]);
    finds(|facts| last(facts).clock = Ok(-402_000..=-400_000), &[("clocks", Fault, "400 ms behind")]);
    finds(|facts| last(facts).clock = Ok(249_000..=252_000), &[("clocks", Warning, "249 ms ahead")]);
    finds(|facts| last(facts).clock = Ok(-300_000..=300_000), &[("clocks", Warning, "could not check")]);
    let all_ahead = |facts: &mut Facts| {
        facts
            .nodes
            .iter_mut()
            .for_each(|node| node.report.as_mut().unwrap().clock = Ok(4_999_000..=5_001_000));
    };
    finds(all_ahead, &[("clocks", Warning, "this machine is 5000 ms behind")]);
}

#[test]
fn nodes_that_are_absent_or_differ_are_named() {
    finds(|facts| facts.nodes[1].report = Err("refused".into()), &[("nodes", Fault, "n2 in east")]);
    finds(|facts| last(facts).schema_version = "b".into(), &[("schema_agreement", Warning, "n1, n2; n3")]);
    finds(
        |facts| last(facts).version = "3.11.4".into(),
        &[("version", Warning, "on n3, with which"), ("version", Warning, "another version")],
    );
}

#[test]
fn replication_must_give_a_local_quorum_that_survives_a_node() {
    const TOPOLOGY: &str = "NetworkTopologyStrategy";
    finds(|facts| replicate(facts, TOPOLOGY, "east", "1"), &[("replication", Warning, "loses data")]);
    finds(|facts| replicate(facts, TOPOLOGY, "east", "2"), &[("replication", Warning, "needs both")]);
    finds(|facts| replicate(facts, TOPOLOGY, "east", "5"), &[("replication", Warning, "3 of the 5")]);
    finds(|facts| replicate(facts, TOPOLOGY, "east", "6"), &[("replication", Fault, "3 of the 6")]);
    finds(
        |facts| replicate(facts, TOPOLOGY, "East", "3"),
        &[("replication", Fault, "0 of the 3"), ("replication", Fault, "no replica in east")],
    );
    let simple = |facts: &mut Facts| replicate(facts, "SimpleStrategy", "replication_factor", "3");
    finds(simple, &[("replication", Warning, "SimpleStrategy")]);
    let across_two = |facts: &mut Facts| {
        simple(facts);
        facts.nodes[0].dc = "west".into();
    };
    finds(across_two, &[("replication", Fault, "SimpleStrategy")]);
    finds(|facts| facts.durable_writes = false, &[("replication", Fault, "durable_writes")]);
    finds(|facts| facts.replication = Ok(None), &[]);
    finds(|facts| facts.nodes[0].owns_tokens = false, &[("replication", Warning, "2 of the 3")]);
}

#[test]
fn the_tables_are_judged() {
    finds(
        |facts| facts.conditional_write = Some(Err("tablets".into())),
        &[("conditional_writes", Fault, "tablets")],
    );
    finds(|facts| facts.conditional_write = None, &[("conditional_writes", Warning, "could not check")]);
    finds(|facts| facts.tables = Ok(vec![table(60)]), &[("gc_grace", Warning, "60 s in unskew_meta")]);
    finds(|facts| facts.tables = Ok(vec![table(864_000); 150]), &[("tables", Warning, "150 in the cluster")]);
    let expiring = Table { default_time_to_live: 60, ..table(864_000) };
    finds(|facts| facts.tables = Ok(vec![expiring]), &[("table_options", Fault, "default_time_to_live")]);
    let windowed = Table { compaction: "a.b.TimeWindowCompactionStrategy".into(), ..table(864_000) };
    finds(|facts| facts.tables = Ok(vec![windowed]), &[("table_options", Warning, "time-window")]);
}

#[test]
fn scylla_is_judged_as_itself() {
    let scylla = |version: &'static str| {
        move |facts: &mut Facts| {
            for report in facts.nodes.iter_mut().flat_map(|node| &mut node.report) {
                let settings = map(&[("auto_snapshot", "false"), ("commitlog_segment_size_in_mb", "64")]);
                *report = Report {
                    version: version.into(),
                    is_scylla: true,
                    settings: Ok(settings),
                    ..report.clone()
                };
            }
        }
    };
    finds(scylla("2025.1.1-0.20250407"), &[("version", Fault, "can leave partitions out")]);
    finds(scylla("2025.1.2-0.20250422"), &[("version", Warning, "ScyllaDB 2025.1.2")]);
    finds(scylla(""), &[("version", Warning, "could not check")]);
    assert!(is_internal("ks", "unskew_meta$paxos") && !is_internal("ks", "unskew_meta"));
}

#[test]
fn settings_are_read_under_their_old_and_new_names() {
    finds(|facts| set(facts, &[("auto_snapshot", "true")]), &[("auto_snapshot", Warning, "(on n3)")]);
    finds(|facts| set(facts, &[("auto_snapshot", "true"), ("auto_snapshot_ttl", "1d")]), &[]);
    for small in [
        ("max_mutation_size", "4MiB"),
        ("max_mutation_size_in_kb", "4096"),
        ("commitlog_segment_size_in_mb", "8"),
    ] {
        let change = |facts: &mut Facts| {
            last(facts).settings.as_mut().unwrap().remove("max_mutation_size");
            set(facts, &[small]);
        };
        finds(change, &[("mutation_size", Warning, "4096 KiB")]);
    }
    finds(
        |facts| set(facts, &[("drop_truncate_table_enabled", "false")]),
        &[("guardrails", Fault, "dropped")],
    );
    finds(|facts| set(facts, &[("tables_fail_threshold", "1")]), &[("guardrails", Fault, "1 of at most 1")]);
    finds(|facts| set(facts, &[("tables_fail_threshold", "-1")]), &[]);
    finds(
        |facts| set(facts, &[("allow_filtering_enabled", "false")]),
        &[("guardrails", Warning, "filtering")],
    );
}

#[test]
fn settings_that_cannot_be_read_are_not_passed() {
    let unchecked =
        ["auto_snapshot", "mutation_size", "guardrails"].map(|check| (check, Warning, "could not check"));
    finds(|facts| last(facts).settings = Err("no keyspace system_views".into()), &unchecked);
    finds(|facts| last(facts).settings = Ok(BTreeMap::new()), &unchecked);
}
