//! JSON as it is saved.

use super::{Seen, read, read_with};
use crate::files::Options;
use crate::files::row::ROW_BYTES;

const ROWS: [&str; 2] = ["s=a|t=1|v=[1,{\"k\":\" ]\"}]", "s=b|t=2"];
const FIRST: &str = r#"{"s":"a","t":1,"v":[1,{"k":" ]"}]}"#;
const SECOND: &str = r#"{"s":"b","t":2}"#;

fn read_rows(path: &str, file: &str, wanted: &[&str]) -> Seen {
    read_with(file, &Options { rows: Some(path.into()), ..Options::default() }, wanted)
}

/// The value that a flag gets from a row, or the row's fault.
fn column(name: &str, row: &str) -> String {
    let row = read_with(row, &Options::default(), &[name]).rows.remove(0);
    row.rsplit_once(&format!("{name}=")).map_or(&*row, |parts| parts.1).to_owned()
}

fn indented(json: &str) -> String {
    serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(json).unwrap()).unwrap()
}

#[test]
fn every_way_to_save_objects_gives_the_same_rows() {
    let list = format!("[{FIRST},{SECOND}]");
    for file in [
        format!("{FIRST}{SECOND}"),
        format!("{FIRST},\n\u{feff}{SECOND},\n"),
        format!("{}\n{}", indented(FIRST), indented(SECOND)),
        format!("[{FIRST}]\n[]\n[{SECOND}]"),
        format!("window.YTD.tweets.part0 = {}", indented(&list)),
        indented(&list).replace('\n', "\r\n"),
        list,
    ] {
        assert_eq!(read(&file).values(), ROWS, "{file}");
    }
}

#[test]
fn a_list_inside_an_object_is_named_and_then_read() {
    for (path, file) in [
        ("messages", format!(r#"{{"ok":true,"messages":[{FIRST},{SECOND}],"next":[{{}}]}}"#)),
        ("data.items", format!(r#"{{"data":{{"items":[{FIRST},{SECOND}]}}}}"#)),
        ("chats.log", format!(r#"{{"chats":[{{"log":[{FIRST}]}},{{"log":null}},{{"log":[{SECOND}]}}]}}"#)),
    ] {
        for file in [indented(&file), file] {
            assert!(read(&file).rows[0].ends_with(&format!("pass --rows {path:?}")), "{file}");
            assert_eq!(read_rows(path, &file, &["s", "t"]).values(), ROWS, "{file}");
            assert!(read_rows("rows", &file, &["s", "t"]).error.contains("there is no list \"rows\""));
        }
    }
    let file = r#"{"channel":{"id":7},"messages":[{"t":1}]}"#;
    assert_eq!(read_rows("messages", file, &["../channel.id", "t"]).values(), ["t=1|../channel.id=7"]);
    assert!(read(format!(r#"{{"x":{FIRST},"y":{SECOND}}}"#)).rows[0].contains("jq -c '.[]'"));
}

#[test]
fn a_list_may_be_larger_than_a_row() {
    let row = format!(r#"{{"s":"{}","t":1}}"#, "x".repeat(ROW_BYTES / 8));
    let file = format!(r#"{{"log":[{}]}}"#, [&*row; 9].join(","));
    assert!(read(&file).error.ends_with("pass --rows \"log\""));
    assert_eq!(read_rows("log", &file, &["s", "t"]).values().len(), 9);
}

#[test]
fn a_list_that_is_cut_anywhere_is_an_error() {
    let whole = indented(&format!("[{FIRST},{SECOND}]"));
    let json = Options { format: Some(crate::files::Format::Jsonl), ..Options::default() };
    for length in 2..whole.len() {
        assert!(read_with(&whole[..length], &json, &["s", "t"]).error.contains("cut short"), "{length}");
    }
}

#[test]
fn a_flag_names_one_value_by_its_path() {
    for (name, row, expected) in [
        ("commit.record.subject", r#"{"commit":{"record":{"subject":"b"}}}"#, "b"),
        ("a.b", r#"{"a":{"b":"nested"},"a.b":"dotted"}"#, "dotted"),
        ("a.b.c", r#"{"a":{"b":{"c":1}},"a.b":{"c":2}}"#, "2"),
        ("to.1.id", r#"{"to":[{"id":1}, {"id":12345678901234567890123}]}"#, "12345678901234567890123"),
        ("_id", r#"{"_id":{"$oid":"65a1"}}"#, "65a1"),
        ("t", r#"{"t":{"$date":5}}"#, r#"{"$date":5}"#),
    ] {
        assert_eq!(column(name, row), expected);
    }
    for (name, row, fault) in [
        (
            "user",
            r#"{"user":{"followers":23,"id":1}}"#,
            "is an object; name one of its values, such as \"user.id\"",
        ),
        ("a.to", r#"{"a":{"to":["x"]}}"#, "is a list; name one of its values, such as \"a.to.0\""),
        ("a.b", r#"{"a":{"b":1,"b":2}}"#, "occurs twice"),
        ("a", r#"{"a":1,"a":null}"#, "occurs twice"),
        ("a", r#"{"a":NaN}"#, "is NaN"),
    ] {
        assert!(column(name, row).ends_with(fault), "{}", column(name, row));
    }
}

#[test]
fn an_omitted_path_is_taken_out_of_the_value_that_holds_it() {
    let row = r#"{"u":{"id":1.0,"mail":"m","to":[{"mail":"m","n":NaN},2]},"big":{"k":[]}}"#;
    let wanted = ["u.id", "-u.mail", "-u.to.0.mail", "-u.to.1", "-big", "-u.absent"];
    let expected = r#"u={"id":1.0,"to":[{"n":NaN}]}|big={"k":[]}|u.id=1.0"#;
    assert_eq!(read_with(row, &Options::default(), &wanted).values(), [expected]);
}

#[test]
fn values_keep_their_spelling() {
    let file = r#"{"a\u00e9": "x\ty", "n": 1.50, "big": 1e999, "no": null, "in": {"k": [NaN]}, "f": -Infinity, "w": "NaN"}"#;
    assert_eq!(read(file).rows, ["line 1: aé=x\ty|n=1.50|big=1e999|in={\"k\": [NaN]}|f=-Infinity|w=NaN"]);
}

#[test]
fn a_bad_line_takes_no_other_with_it() {
    let rows = read("\r\n{\"a\":}\r\n[1]\n{\"a\":\"cut\n{\"a\":[\n{\"a\":\"cut \\ud83d\"}\n{\"a\":1}").rows;
    let places: Vec<_> = rows.iter().map(|row| row.split([',', ':']).next().unwrap()).collect();
    assert_eq!(places, ["line 2", "line 3", "line 4", "line 5", "line 6", "line 7"]);
    assert!(rows[4].contains("half of a surrogate pair") && rows[5] == "line 7: a=1", "{rows:?}");
    assert!(read("{\n \"a\": 1\n \"b\": 2\n}\n").error.starts_with("line 3: "));
}
