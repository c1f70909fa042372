use unskew_fuzz::{mutate, mutate_text, pick, seeds};

use super::*;
use crate::UserTypes;

/// A type, a value in hex, its text, and another literal for it.
const CASES: &[(&str, &str, &str, &str)] = &[
    ("text", "6974277320c3a9", "it's é", "$$it's é$$"),
    ("ascii", "30783030", "0x00", "'0x00'"),
    ("blob", "00ff", "0x00ff", "0X00FF"),
    ("boolean", "01", "true", "TRUE"),
    ("tinyint", "80", "-128", "- 128"),
    ("smallint", "0100", "256", "0256"),
    ("int", "00000007", "7", "7"),
    ("bigint", "ffffffffffffffff", "-1", "-1"),
    ("varint", "010000000000000000", "18446744073709551616", "18446744073709551616"),
    ("decimal", "00000002fb1e", "-12.50", "-1.250e1"),
    ("decimal", "fffffffd05", "5E3", "5e+3"),
    ("float", "3fc00000", "1.5", "15e-1"),
    ("double", "fff0000000000000", "-Infinity", "-infinity"),
    (
        "uuid",
        "abcdef01000040008000000000000001",
        "abcdef01-0000-4000-8000-000000000001",
        "ABCDEF01-0000-4000-8000-000000000001",
    ),
    (
        "timeuuid",
        "00000001000010008000000000000001",
        "00000001-0000-1000-8000-000000000001",
        "00000001-0000-1000-8000-000000000001",
    ),
    ("inet", "7f000001", "127.0.0.1", "'::ffff:127.0.0.1'"),
    ("inet", "00000000000000000000000000000001", "::1", "'0:0:0:0:0:0:0:1'"),
    ("timestamp", "000001a3185c5000", "2027-01-15T08:00:00.000Z", "'2027-01-15 09:00+0100'"),
    ("timestamp", "0000000005265c00", "1970-01-02T00:00:00.000Z", "'1970-01-02'"),
    ("timestamp", "7fffffffffffffff", "9223372036854775807", "9223372036854775807"),
    ("date", "80000001", "1970-01-02", "2147483649"),
    ("date", "00000000", "0", "'0'"),
    ("time", "000000003b9aca01", "00:00:01.000000001", "1000000001"),
    ("frozen<list<text>>", "000000010000000161", "['a']", "[ 'a' ]"),
    ("frozen<set<tinyint>>", "0000000200000001ff0000000101", "{-1, 1}", "{1, -1, 1}"),
    ("frozen<map<text, boolean>>", "0000000100000001610000000101", "{'a': true}", "{'a':true}"),
    ("frozen<tuple<int, text>>", "ffffffff0000000161", "(null, 'a')", "(NULL,'a')"),
    ("frozen<\"Place\">", "0000000161ffffffff", "{\"city\": 'a', \"Zip\": null}", "{City: 'a'}"),
    ("vector<float, 2>", "3fc0000000000000", "[1.5, 0.0]", "[1.5, 0]"),
    ("'org.example.Custom'", "01", "0x01", "0x01"),
];

fn parse(name: &str) -> Type {
    let fields = |fields: [(&str, &str); 2]| fields.map(|(name, of)| (name.into(), of.into())).into();
    let place = ("Place".into(), fields([("city", "text"), ("Zip", "int")]));
    let endless = ("endless".into(), fields([("a", "endless"), ("b", "endless")]));
    Type::parse(name, &UserTypes::from([place, endless]))
}

#[test]
fn every_type_of_key_goes_to_text_and_back() {
    for (name, value, text, other) in CASES {
        let of = parse(name);
        let value = hex::decode(value).unwrap();
        assert_eq!(of.text(&value), *text, "{name}");
        assert_eq!(of.from_text(text).as_ref(), Some(&value), "{name}");
        assert_eq!(of.from_literal(other).as_ref(), Some(&value), "{name}");
        assert!(of.literal(&value).is_some(), "{name}");
    }
}

#[test]
fn a_map_that_has_a_key_twice_has_no_value() {
    assert_eq!(parse("frozen<map<int, int>>").from_literal("{2: 1, 1: 1, 2: 3}"), None);
}

#[test]
fn a_value_with_no_exact_text_is_a_blob() {
    for (name, value) in
        [("varint", "0001"), ("int", ""), ("int", "01"), ("float", "7fc00001"), ("boolean", "02")]
    {
        let bytes = hex::decode(value).unwrap();
        assert_eq!((parse(name).text(&bytes), parse(name).literal(&bytes)), (format!("0x{value}"), None));
    }
    assert_eq!(
        [parse("endless"), parse("missing"), parse("list<")],
        [Type::Opaque, Type::Opaque, Type::Opaque]
    );
}

#[test]
fn fuzzed_values_come_back_exactly_and_fuzzed_texts_never_panic() {
    for seed in seeds(20_000) {
        let rng = &mut seed.rng();
        let (name, value, text, other) = pick(rng, CASES);
        let of = parse(name);
        let mut value = hex::decode(value).unwrap();
        mutate(rng, &mut value);
        // The database refuses such a key.
        let is_bad_text = matches!(name, "text" | "ascii") && str::from_utf8(&value).is_err();
        assert!(is_bad_text || of.from_text(&of.text(&value)) == Some(value), "{name}");
        let pieces = ["'", "-", "e", ".", ":", ",", "{", "(", "[", "<", "null", "+"];
        of.from_text(&mutate_text(rng, text, &pieces));
        parse(&mutate_text(rng, name, &pieces)).from_literal(&mutate_text(rng, other, &pieces));
    }
}
