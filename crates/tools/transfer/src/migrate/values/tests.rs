use super::*;
use crate::migrate::text;

const CQLSH: Notation = Notation::Cqlsh { may_round: false };

fn type_of(name: &str) -> Type {
    let place = [("city", "text"), ("Odd name", "int")].map(|(name, of)| (name.into(), of.into()));
    Type::parse_for_text(name, &[("place".into(), place.into())].into())
}

fn item(of: &str, written: &str, notation: Notation) -> Result<String, Unreadable> {
    parse(&type_of(of), written, notation).map(|value| text(&value).into_owned())
}

#[test]
fn what_cqlsh_and_dsbulk_write_gives_the_same_item() {
    for (of, cqlsh, dsbulk, expected) in [
        ("boolean", "True", "1", "true"),
        ("blob", "0xd31d34", "0x00", "0x00"),
        ("decimal", "1.50E+3", "1.50E+3", "1.50E+3"),
        ("float", "0.100000001490116119385", "0.1", "0.1"),
        ("double", "10000000000", "1.0E10", "10000000000"),
        (
            "timestamp",
            "68-09-03 13:19:59,998993+0000",
            "0068-09-03T13:19:59.999Z",
            "0068-09-03T13:19:59.999Z",
        ),
        ("timestamp", "2024-01-01 01:00:00.000+0100", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00.000Z"),
        ("inet", "::1", "0:0:0:0:0:0:0:1", "::1"),
        ("tuple<int, list<int>>", "(1, None)", "[1,[]]", "[1,null]"),
        ("vector<text, 2>", "['a', 'b']", r#"["a","b"]"#, r#"["a","b"]"#),
        ("duration", "-1y2d3m4us", "-1y2d3m4us", "-12mo2d180000004000ns"),
        ("map<int, int>", "{2: 6, 10: 5}", r#"{"10":5,"2":6}"#, r#"{"2":6,"10":5}"#),
        (
            "map<time, date>",
            "{01:02:03.5: 1970-01-02}",
            r#"{"01:02:03.5":"1970-01-02"}"#,
            r#"{"01:02:03.500000000":"1970-01-02"}"#,
        ),
        ("set<inet>", "{'10.0.0.1', '9.0.0.1'}", r#"["9.0.0.1","10.0.0.1"]"#, r#"["9.0.0.1","10.0.0.1"]"#),
        ("tuple<int, text, inet>", "(None, 'None', 'None')", r#"[null,"None"]"#, r#"[null,"None",null]"#),
        (
            "place",
            "{city: 'it''s: , }', field_1_: }",
            r#"{"city":"it's: , }","Odd name":null}"#,
            r#"{"city":"it's: , }"}"#,
        ),
    ] {
        assert_eq!(item(of, cqlsh, CQLSH).as_deref(), Ok(expected), "{cqlsh}");
        assert_eq!(item(of, dsbulk, Notation::Dsbulk).as_deref(), Ok(expected), "{dsbulk}");
        for length in (0..cqlsh.len()).filter(|_| cqlsh.ends_with(['}', ')'])) {
            assert_eq!(item(of, &cqlsh[..length], CQLSH), Err(Unreadable::Malformed));
        }
    }
}

#[test]
fn what_cqlsh_has_rounded_is_refused() {
    for (of, written, problem) in [
        ("float", "1.23457", Unreadable::RoundedNumber),
        ("double", "1e-05", Unreadable::RoundedNumber),
        ("list<double>", "[0.5, 0.1]", Unreadable::RoundedNumber),
        ("timestamp", "2024-01-01 00:00:00+0000", Unreadable::RoundedTime),
        ("timestamp", "9999-12-31 23:59:59.998+0000", Unreadable::RoundedTime),
        ("timestamp", "2024-01-01 00:00:00.000", Unreadable::Malformed),
    ] {
        assert_eq!(item(of, written, CQLSH), Err(problem), "{written}");
        let allowed = item(of, written, Notation::Cqlsh { may_round: true });
        assert_eq!(allowed.is_ok(), problem != Unreadable::Malformed, "{written}");
    }
}

#[test]
fn items_are_equal_by_their_values() {
    for (of, table, equal, different) in [
        ("decimal", "1.50E+3", "1500", "1501"),
        ("decimal", "1.50E+3", "150E1", "150E2"),
        ("decimal", "0", "-0.00", "1E-2000000000"),
        ("double", "1000000000000000000000", "1.0e21", "1.1e21"),
        ("varint", "7", "+007", "7.5"),
        ("duration", "0mo0d3000000000ns", "3s", "3ms"),
        ("inet", "::1", "0:0:0:0:0:0:0:1", "::2"),
        ("time", "12:00:00.000000000", "12:00:00", "12:00:01"),
        ("timestamp", "2024-01-31T12:00:00.000Z", "2024-01-31T13:00:00+01:00", "2024-01-31T12:00:00.0001Z"),
        ("map<text, decimal>", r#"{"a":1.50E+3,"é":2}"#, r#"{"\u00e9": 2, "a": 150E1}"#, r#"{"a":1500}"#),
        ("set<int>", "[1,2]", "[2, 1]", "[1,2,2]"),
        ("list<text>", r#"["1","2"]"#, r#"["1", "2"]"#, r#"["2","1"]"#),
        ("place", r#"{"city":"a"}"#, r#"{"Odd name":null,"city":"a"}"#, r#"{"city":"a","zip":1}"#),
        ("text", "1.0", "1.0", "1"),
    ] {
        assert!(are_equal(&type_of(of), table, equal), "{equal}");
        assert!(!are_equal(&type_of(of), table, different), "{different}");
    }
}
