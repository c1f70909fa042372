use unskew_cql::{Type, UserTypes};

use super::*;
use crate::Role;
use crate::wire::{Batch, BatchStatement, Parameters, Put, Version};

/// It knows the table `m`, whose key is `(room text, day int)`, in the keyspaces `a` and `b`.
fn statements() -> Arc<Statements> {
    let statements = Statements::new(Env::simulated(0));
    for keyspace in ["a", "b"] {
        let column = |(name, kind): (&str, &str)| Column {
            name: name.into(),
            kind: Type::parse(kind, &UserTypes::new()),
            is_descending: false,
        };
        let key = [("room", "text"), ("day", "int")].map(column).into();
        statements.keep(Table { id: TableId::new(keyspace, "m"), key, clustering: vec![], statics: vec![] });
    }
    statements
}

/// The partitions in order, and `?` if there may be more.
fn found(statements: &Statements, request: &Request) -> String {
    let node = ([127, 0, 0, 1], 1).into();
    let context = Context { node, version: Version::V5, role: Role::Anonymous, keyspace: Some("a".into()) };
    let access = statements.examine(&context, request);
    let name =
        |partition: &Partition| format!("{}:{}", partition.table().id.keyspace, partition.texts().join("/"));
    let mut names: Vec<_> = access.partitions.iter().map(name).collect();
    names.sort();
    names.extend(access.is_partial.then(|| "?".into()));
    names.join(" ")
}

fn encoded(values: &[&[u8]]) -> Vec<u8> {
    let mut encoded = Vec::new();
    values.iter().for_each(|value| encoded.put_cell(Some(value)));
    encoded
}

const SEVEN: &[u8] = &[0, 0, 0, 7];

#[tokio::test]
async fn the_partitions_of_a_statement_are_found() {
    let statements = statements();
    let list = [&[0, 0, 0, 2], &encoded(&[b"x", b"y"])[..]].concat();
    let cases: &[(&str, &[&[u8]], &str)] = &[
        ("SELECT * FROM m WHERE day = 7 AND room = 'x' AND id > 3", &[], "a:x/7"),
        ("UPDATE b.m SET v = ? WHERE room = ? AND day = ?", &[b"v", b"x", SEVEN], "b:x/7"),
        ("INSERT INTO m (day, id, room) VALUES (7, now(), ?)", &[b"x"], "a:x/7"),
        ("INSERT INTO m JSON ?", &[br#"{"Room": "x", "\"day\"": 7}"#], "a:x/7"),
        ("DELETE FROM m WHERE room IN ('x', 'y', 'x') AND day IN (7, 8)", &[], "a:x/7 a:x/8 a:y/7 a:y/8"),
        ("SELECT * FROM m WHERE room IN ? AND day = 7", &[&list], "a:x/7 a:y/7"),
        ("SELECT * FROM m WHERE day=(int)(07)AND \"room\"=$$x$$", &[], "a:x/7"),
        ("UPDATE m SET v = ? WHERE room = (text) ? AND day IN ((?))", &[b"v", b"x", SEVEN], "a:x/7"),
        ("DELETE FROM m WHERE room='x'AND day=7IF EXISTS", &[], "a:x/7"),
        ("INSERT INTO m JSON ?", &[br#"{"room": null, "day": 7}"#], "?"),
        ("SELECT * FROM m WHERE room IN () AND day = 7", &[], ""),
        ("SELECT * FROM m WHERE room = 'x' ALLOW FILTERING", &[], "?"),
        ("SELECT * FROM m WHERE room = 'x' AND day = 3 + 4", &[], "?"),
        ("SELECT * FROM m WHERE room = ? AND day = 7", &[b"x", b"too many"], "?"),
        ("SELECT * FROM unknown WHERE k = 1", &[], "?"),
        ("SELECT * FROM system.local WHERE key = 'local'", &[], ""),
    ];
    for (text, values, expected) in cases {
        let values = Values { count: values.len() as u16, named: false, encoded: &encoded(values) };
        let parameters = Parameters { values, ..Default::default() };
        assert_eq!(found(&statements, &Request::Query { text, parameters }), *expected, "{text}");
    }
}

#[tokio::test]
async fn named_values_go_by_their_names_and_a_requests_keyspace_wins() {
    let mut encoded = Vec::new();
    for (name, value) in [("day", SEVEN), ("r", b"x")] {
        encoded.put_string(name);
        encoded.put_cell(Some(value));
    }
    let values = Values { count: 2, named: true, encoded: &encoded };
    let parameters = Parameters { values, keyspace: Some("b"), ..Default::default() };
    let text = "SELECT * FROM m WHERE room = :r AND day = ?";
    assert_eq!(found(&statements(), &Request::Query { text, parameters }), "b:x/7");
}

#[tokio::test]
async fn a_prepared_statement_keeps_the_keyspace_in_which_it_was_prepared() {
    let statements = statements();
    let text = "DELETE FROM m WHERE room = ? AND day = 7";
    statements.learn(b"in b", text, Some("b"));
    let values = Values { count: 1, named: false, encoded: &encoded(&[b"x"]) };
    let parts = [
        wire::Statement::Prepared(b"in b"),
        wire::Statement::Text(text),
        wire::Statement::Prepared(b"other"),
    ];
    let parts = parts.map(|statement| BatchStatement { statement, values }).into();
    let batch = Batch { kind: 0, statements: parts, parameters: Parameters::default() };
    assert_eq!(found(&statements, &Request::Batch(batch)), "a:x/7 b:x/7 ?");
}

#[tokio::test]
async fn lists_that_multiply_without_bound_are_not_followed() {
    let rooms = (0..300).map(|room| format!("'{room}'")).collect::<Vec<_>>().join(",");
    let text = format!("SELECT * FROM m WHERE room IN ({rooms}) AND day IN ({})", rooms.replace('\'', ""));
    assert!(found(&statements(), &Request::query(&text)) == "?");
}
