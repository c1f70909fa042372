//! Judges a partition, and says what to do about it.
//!
//! Keys and names are users' data. In a command each is one quoted word.

use unskew_store::CqlLocation;
use unskew_transfer::migrate::{Column, Role, Schema, quote};

use super::{Advice, PartitionReport, Table, TableReport};
use crate::Status;

const WIDE_ROWS: u64 = 10_000;
const WIDE_BYTES: u64 = 10 << 20;
/// Where Cassandra begins to warn.
const MANY_TOMBSTONES: u64 = 1_000;
/// The words that CQL takes as names only in quotes.
const RESERVED: &str = "add allow alter and apply asc authorize batch begin by columnfamily create default delete desc \
                        describe drop entries execute from full grant if in index infinity insert into is keyspace \
                        limit materialized mbean mbeans modify nan norecursive not null of on or order primary rename \
                        replace revoke schema select set table to token truncate unlogged unset update use using view \
                        where with";

/// The command that inspects a whole cluster.
pub fn command(cluster: &CqlLocation) -> String {
    format!("unskew inspect {}", url(cluster, ""))
}

/// The cluster's URL with another path, as one word of a shell.
fn url(cluster: &CqlLocation, path: &str) -> String {
    let whole = cluster.to_string();
    let options = whole.find('?').map_or("", |at| &whole[at..]);
    word(&format!("cql://{}{path}{options}", cluster.hosts.join(",")))
}

pub fn advise(partition: &mut PartitionReport, table: &Table, schema: &Schema) {
    partition.condition = condition(partition, schema);
    if has_many_tombstones(partition) {
        partition.advice.extend(find_key(partition));
        partition.advice.push(compact(partition, table));
    }
    if partition.reads_fail {
        partition.advice.push(proxy(table));
    }
    if is_wide(partition) {
        partition.advice.push(import(table, schema));
    }
    partition.status = match partition {
        PartitionReport { reads_fail: true, .. } => Status::Fault,
        PartitionReport { advice, .. } if advice.is_empty() => Status::Ok,
        _ => Status::Warning,
    };
}

/// Where the database's figures tell of a partition that was not found.
pub fn unexplained(report: &TableReport) -> Option<String> {
    let is_found = |test: fn(&PartitionReport) -> bool| report.partitions.iter().any(test);
    let lacks_wide = report.largest_partition_bytes > Some(WIDE_BYTES) && !is_found(is_wide);
    // The figure may be older than a compaction, so a whole sample overrules it.
    let lacks_tombstones = report.most_tombstones_in_a_read >= Some(MANY_TOMBSTONES)
        && report.sampled_share < 1.0
        && !is_found(has_many_tombstones);
    (lacks_wide || lacks_tombstones).then(|| {
        format!(
            "the database's figures tell of a partition that the sample missed. Give a longer --time, or run \
             `nodetool repair --full --preview {} {}` on each node and inspect again in an hour",
            word(&report.keyspace),
            word(&report.table)
        )
    })
}

fn has_many_tombstones(partition: &PartitionReport) -> bool {
    partition.reads_fail || partition.tombstones >= MANY_TOMBSTONES
}

fn is_wide(partition: &PartitionReport) -> bool {
    partition.rows >= Some(WIDE_ROWS) || partition.bytes >= Some(WIDE_BYTES)
}

fn columns(schema: &Schema, role: Role) -> impl Iterator<Item = &Column> {
    schema.columns.iter().filter(move |column| column.role == role)
}

fn condition(partition: &PartitionReport, schema: &Schema) -> String {
    let key: Vec<_> = columns(schema, Role::Partition).collect();
    let names = || key.iter().map(|column| name(&column.name)).collect::<Vec<_>>().join(", ");
    if key.len() == partition.key.len() {
        let equality = |(column, value): (&&Column, &String)| {
            format!("{} = {}", name(&column.name), literal(&column.cql_type, value))
        };
        return key.iter().zip(&partition.key).map(equality).collect::<Vec<_>>().join(" AND ");
    }
    match partition.token {
        Some(token) => format!("token({}) = {token}", names()),
        None => format!("({}) = {}", names(), literal("text", &partition.key.concat())),
    }
}

/// In quotes only where it needs them.
fn name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !RESERVED.split(' ').any(|reserved| reserved == name);
    if is_plain { name.into() } else { quote(name) }
}

fn literal(cql_type: &str, value: &str) -> String {
    let is_text = matches!(cql_type, "text" | "ascii" | "timestamp" | "date" | "time" | "inet");
    if is_text || value.is_empty() || !value.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) {
        return format!("'{}'", value.replace('\'', "''"));
    }
    value.into()
}

/// One word of a shell. What a terminal would not show as it is, is written as the bytes that it has.
fn word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,".contains(c)) {
        text.into()
    } else if text.chars().all(|c| c.is_alphanumeric() || (' '..='~').contains(&c)) {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", text.as_bytes().escape_ascii())
    }
}

fn find_key(partition: &PartitionReport) -> Option<Advice> {
    let token = partition.token.filter(|_| partition.key.is_empty() && partition.reads_fail)?;
    Some(Advice {
        text: "No live row was found to tell its key. The log of a replica has it:".into(),
        commands: vec![format!("grep 'token was {token} ' /var/log/cassandra/system.log")],
    })
}

fn compact(partition: &PartitionReport, table: &Table) -> Advice {
    let choice = match (partition.token, &partition.recorded_key) {
        (Some(token), _) => format!("--start-token {} --end-token {token}", token.saturating_sub(1)),
        (None, key) => format!("--partition {}", word(key.as_deref().unwrap_or_default())),
    };
    let names = format!("{} {}", word(&table.location.cluster.keyspace), word(&table.location.table));
    Advice {
        text: format!(
            "Delete ranges of rows, not each row, and write no nulls. This removes the tombstones that are older \
             than gc_grace_seconds ({}). Run it on each replica:",
            table.gc_grace_seconds
        ),
        commands: vec![format!("nodetool flush {names}"), format!("nodetool compact {choice} {names}")],
    }
}

fn proxy(table: &Table) -> Advice {
    let cluster = &table.location.cluster;
    let security = &cluster.security;
    let mut command =
        format!("unskew proxy --upstream {} --listen 127.0.0.1:9043", word(&cluster.hosts.join(",")));
    command.extend(security.tls.then_some(" --upstream-tls"));
    command.extend(security.any_name.then_some(" --upstream-tls-verify ca"));
    command
        .extend(security.ca.iter().map(|ca| format!(" --upstream-tls-ca {}", word(&ca.to_string_lossy()))));
    let text = "Until then, point your driver at the proxy. It answers such reads if the table is clustered by a whole \
                number or a time:";
    Advice { text: text.into(), commands: vec![command] }
}

fn import(table: &Table, schema: &Schema) -> Advice {
    let (text, time) = match time_column(schema) {
        Some((column, false)) => ("", word(&name(&column.name))),
        Some((column, true)) => (
            " Fill in UNIT (s, ms, us or ns), or give --snowflake-epoch in its place.",
            word(&name(&column.name)) + " --time-unit UNIT",
        ),
        None => {
            let text = "Add a bucket to the partition key, such as a hash of the clustering key. No column holds a \
                        time, so the table cannot move into events.";
            return Advice { text: text.into(), commands: Vec::new() };
        }
    };
    let url = url(&table.location.cluster, &format!("/{}/{}", schema.keyspace, schema.table));
    let namespace = word(&schema.table.to_lowercase());
    let series: Vec<_> = columns(schema, Role::Partition).map(|column| name(&column.name)).collect();
    Advice {
        text: format!(
            "Move the table into events, which splits wide series by itself. Start `unskew serve`, and name it in \
             --server.{text}"
        ),
        commands: vec![format!(
            "unskew import {url} --namespace {namespace} --series {} --time {time}",
            word(&series.join(","))
        )],
    }
}

/// The likeliest column to hold a row's time, and whether it is a number.
fn time_column(schema: &Schema) -> Option<(&Column, bool)> {
    let find = |role, types: &[&str]| columns(schema, role).find(|column| types.contains(&&*column.cql_type));
    let times = ["timestamp", "timeuuid", "date"];
    let time = find(Role::Clustering, &times).or_else(|| find(Role::Other, &times));
    time.map(|column| (column, false)).or_else(|| Some((find(Role::Clustering, &["bigint", "int"])?, true)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::inspect::Source;
    use crate::inspect::tests::schema;

    fn advised(mut partition: PartitionReport, schema: &Schema) -> PartitionReport {
        let location = "cql://db/ks/t?user=me&tls=true".parse().unwrap();
        advise(
            &mut partition,
            &Table { location, gc_grace_seconds: 9, statistics: Default::default() },
            schema,
        );
        partition
    }

    /// The arguments that a shell passes to `command`.
    fn arguments(command: &str) -> Vec<String> {
        let printed =
            Command::new("bash").args(["-c", &format!(r"printf '%s\0' {command}")]).output().unwrap();
        String::from_utf8(printed.stdout).unwrap().split_terminator('\0').map(String::from).collect()
    }

    #[test]
    fn keys_and_names_stay_text_in_a_shell() {
        let key = "it's $(echo x) `echo y`; *";
        let blank = PartitionReport::new(Source::Database);
        let recorded = PartitionReport { key: vec![key.into()], recorded_key: Some(key.into()), ..blank };
        let partition = PartitionReport { tombstones: 5_000, rows: Some(60_000), ..recorded };
        let partition = advised(partition, &schema(&[("Room $x", "text")], &[("at", "timeuuid")]));
        assert_eq!(partition.condition, r#""Room $x" = 'it''s $(echo x) `echo y`; *'"#);
        assert_eq!(
            arguments(&partition.advice[0].commands[1]),
            ["nodetool", "compact", "--partition", key, "ks", "t"]
        );
        let unseen = "a\n\x1b'\u{202e}\"\\";
        assert!(word(unseen).is_ascii() && arguments(&word(unseen)) == [unseen]);
        assert_eq!(name("order"), "\"order\"");
        let url = "cql://db:9042/ks/t?user=me&tls=true";
        assert_eq!(
            arguments(&partition.advice[1].commands[0]),
            ["unskew", "import", url, "--namespace", "t", "--series", "\"Room $x\"", "--time", "at"]
        );
    }

    #[test]
    fn a_table_is_not_called_sound_against_the_database_s_figures() {
        let deleted = TableReport { most_tombstones_in_a_read: Some(90_000), ..TableReport::default() };
        let mut large = TableReport { largest_partition_bytes: Some(1 << 30), ..TableReport::default() };
        assert!(unexplained(&deleted).is_some() && unexplained(&large).is_some());
        large
            .partitions
            .push(PartitionReport { rows: Some(WIDE_ROWS), ..PartitionReport::new(Source::Sample) });
        assert_eq!(
            (unexplained(&large), unexplained(&TableReport { sampled_share: 1.0, ..deleted })),
            (None, None)
        );
    }

    #[test]
    fn a_partition_is_judged_by_its_figures() {
        let schema = schema(&[("room", "text"), ("day", "int")], &[("id", "bigint")]);
        let key = vec!["lobby".into(), "7".into()];
        let small = PartitionReport {
            key,
            token: Some(5),
            rows: Some(9_999),
            ..PartitionReport::new(Source::Sample)
        };
        let judged = |partition| advised(partition, &schema);
        assert_eq!(judged(small.clone()).condition, "room = 'lobby' AND day = 7");
        assert_eq!(judged(small.clone()).status, Status::Ok);
        assert_eq!(
            judged(PartitionReport { bytes: Some(WIDE_BYTES), ..small.clone() }).status,
            Status::Warning
        );
        let nameless = judged(PartitionReport { key: Vec::new(), reads_fail: true, ..small });
        assert_eq!((nameless.status, &*nameless.condition), (Status::Fault, "token(room, day) = 5"));
        assert_eq!(
            nameless.advice[2].commands,
            ["unskew proxy --upstream db:9042 --listen 127.0.0.1:9043 --upstream-tls"]
        );
    }
}
