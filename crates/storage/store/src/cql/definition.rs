//! The statements that create a keyspace and a table. Each comes in the forms to try, best first: the next is for a
//! server that refuses the one before.
//!
//! Two nodes that create one table at once would give it two ids, and lose data at the next restart. Here the id
//! is a hash of the table's name, so both make the very same table.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use xxhash_rust::xxh3::xxh3_128;

use super::server::Server;
use crate::{Result, Shape, StoreError, Table, TableOptions};

const DEFAULT_REPLICAS: usize = 3;

/// ScyllaDB 6.0 to 2025.3 refuses conditional writes on tablets, which a new keyspace has unless it says otherwise.
/// Earlier versions do not know the option, and an operator can enforce tablets.
pub fn keyspace(name: &str, replication: &str, server: &Server) -> Vec<String> {
    let plain = format!("CREATE KEYSPACE IF NOT EXISTS \"{name}\" WITH replication = {replication}");
    match server {
        Server::Cassandra => vec![plain],
        Server::Scylla(_) => vec![format!("{plain} AND tablets = {{'enabled': false}}"), plain],
    }
}

pub fn replication(data_centres: &BTreeMap<String, usize>, asked: Option<NonZeroU16>) -> Result<String> {
    let mut text = String::from("{'class': 'NetworkTopologyStrategy'");
    for (dc, &nodes) in data_centres {
        let replicas = asked.map_or(nodes.min(DEFAULT_REPLICAS), |asked| asked.get().into());
        if replicas > nodes {
            return Err(StoreError::Refused(format!(
                "replication={replicas} needs that many nodes, and the data centre {dc:?} has {nodes}"
            )));
        }
        text += &format!(", {}: {replicas}", literal(dc));
    }
    Ok(text + "}")
}

/// Blobs gain nothing from compression, but a guardrail can insist on it.
pub fn table(keyspace: &str, table: &Table, options: &TableOptions, server: &Server) -> Vec<String> {
    let Table { name, shape } = table;
    let hash = xxh3_128(format!("{keyspace}.{name}").as_bytes());
    let id = uuid::Builder::from_random_bytes(hash.to_be_bytes()).into_uuid();
    let version = if *shape == Shape::Registers { ", version bigint" } else { "" };
    // Its other modes can forget a delete long before `gc_grace_seconds`, and a backfill then restores the row.
    let tombstones =
        if *server == Server::Cassandra { "" } else { " AND tombstone_gc = {'mode': 'timeout'}" };
    let compaction = option("compaction", &options.compaction);
    let common = format!(
        "CREATE TABLE IF NOT EXISTS \"{keyspace}\".\"{name}\" \
         (key text, bucket bigint, lane int, time bigint, id blob, value blob{version}, \
         PRIMARY KEY ((key, bucket, lane), time, id)) \
         WITH ID = '{id}' AND CLUSTERING ORDER BY (time DESC, id DESC){tombstones}{compaction}"
    );
    let compressed = format!("{common}{}", option("compression", &options.compression));
    match shape {
        Shape::Blobs => vec![format!("{common} AND compression = {{}}"), compressed],
        Shape::Rows | Shape::Registers => vec![compressed],
    }
}

fn option(name: &str, map: &BTreeMap<String, String>) -> String {
    let entries: Vec<_> =
        map.iter().map(|(key, value)| format!("{}: {}", literal(key), literal(value))).collect();
    if entries.is_empty() { String::new() } else { format!(" AND {name} = {{{}}}", entries.join(", ")) }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;

    #[test]
    fn a_new_keyspace_gets_up_to_three_replicas_in_each_data_centre() {
        let cluster = BTreeMap::from([("east".into(), 5), ("o'hare".into(), 2)]);
        let text = |asked| replication(&cluster, NonZeroU16::new(asked));
        assert_eq!(text(0).unwrap(), "{'class': 'NetworkTopologyStrategy', 'east': 3, 'o''hare': 2}");
        assert_eq!(text(1).unwrap(), "{'class': 'NetworkTopologyStrategy', 'east': 1, 'o''hare': 1}");
        assert!(text(3).unwrap_err().to_string().contains("\"o'hare\" has 2"));
    }

    #[test]
    fn only_scylla_is_asked_for_no_tablets_and_for_tombstones_that_time_out() {
        for (server, is_asked) in [(Server::Scylla(None), true), (Server::Cassandra, false)] {
            let keyspace = &keyspace("ks", "{}", &server)[0];
            assert_eq!(keyspace.ends_with(" AND tablets = {'enabled': false}"), is_asked);
            for form in table("ks", &Table::new("t", Shape::Blobs), &TableOptions::default(), &server) {
                assert_eq!(form.contains(" AND tombstone_gc = {'mode': 'timeout'}"), is_asked);
            }
        }
    }

    #[test]
    fn options_are_passed_on_and_blobs_are_compressed_only_as_a_last_resort() {
        let url = "cql://a/ks?compaction.class=Leveled&compaction.x=it's&compression.class=Zstd";
        let Ok(Location::Cql(location)) = url.parse() else { panic!() };
        let options = |shape| {
            let forms = table("ks", &Table::new("t", shape), &location.tables, &Server::Cassandra);
            forms.iter().map(|form| form.split_once("id DESC)").unwrap().1.to_owned()).collect::<Vec<_>>()
        };
        let compaction = " AND compaction = {'class': 'Leveled', 'x': 'it''s'}";
        let compressed = format!("{compaction} AND compression = {{'class': 'Zstd'}}");
        assert_eq!(
            options(Shape::Blobs),
            [format!("{compaction} AND compression = {{}}"), compressed.clone()]
        );
        assert_eq!(options(Shape::Rows), [compressed]);
    }
}
