//! The dumps of cqlsh and DSBulk, and standard files that hold backslashes.

use super::{Seen, read, read_with};
use crate::files::{Escaping, Options};

/// A text, and its field from cqlsh on Python 3.11, from cqlsh on Python 3.9, and from DSBulk.
const FIELDS: [[&str; 4]; 10] = [
    [r#"she said "hi""#, r#"she said \"hi\""#, r#"she said \"hi\""#, r#""she said \"hi\"""#],
    [r#""q"#, r#"\"q"#, r#"\"q"#, r#""\"q""#],
    [r#"{"1":5,"2":6}"#, r#""{\"1\":5,\"2\":6}""#, r#""{\"1\":5,\"2\":6}""#, r#""{\"1\":5,\"2\":6}""#],
    [r"C:\tmp", r"C:\\\\tmp", r#""C:\\tmp""#, r"C:\tmp"],
    [r"a,\b", r#""a,\\\\b""#, r#""a,\\b""#, r#""a,\\b""#],
    ["x\ny", r"x\\ny", r#""x\ny""#, "\"x\ny\""],
    ["x,\r\ty", r#""x,\\r\\ty""#, r#""x,\r\ty""#, "\"x,\r\ty\""],
    [r#"\""#, r#"\\\\\""#, r#""\\\"""#, r#""\\\"""#],
    [r"e\", r"e\\\\", r#""e\\""#, r"e\"],
    ["\u{a0}é", r"\\xa0é", r#""\xa0é""#, "\u{a0}é"],
];

fn read_as(escape: Escaping, file: &str) -> Seen {
    read_with(file, &Options { escape: Some(escape), ..Options::default() }, &["s", "t"])
}

fn table<'a>(fields: impl IntoIterator<Item = &'a str>, end: &str) -> String {
    fields.into_iter().fold(format!("s,t,v{end}"), |file, field| format!("{file}a,1,{field}{end}"))
}

fn rows<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    texts.into_iter().map(|text| format!("s=a|t=1|v={text}")).collect()
}

#[test]
fn a_dump_gives_the_tables_text_whichever_tool_wrote_it() {
    for (writer, named, end) in
        [(1, Escaping::Cqlsh, "\r\n"), (2, Escaping::Single, "\r\n"), (3, Escaping::Dsbulk, "\n")]
    {
        let parts = FIELDS.chunks(1).chain([&FIELDS[..]]);
        for (part, escape) in parts.flat_map(|part| [(part, Escaping::Backslash), (part, named)]) {
            let file = table(part.iter().map(|fields| fields[writer]), end);
            assert_eq!(
                read_as(escape, &file).values(),
                rows(part.iter().map(|fields| fields[0])),
                "{file:?}"
            );
        }
    }
}

#[test]
fn one_layer_of_escapes_is_read_outside_quotes_too() {
    for end in ["\n", "\r\n"] {
        let file = table([r#"{\"a\":\"b\"}"#, r"C:\\tmp"], end);
        assert_eq!(read_as(Escaping::Backslash, &file).values(), rows([r#"{"a":"b"}"#, r"C:\tmp"]));
        assert_eq!(read_as(Escaping::Backslash, &table([r"C:\\tmp"], end)).values(), rows([r"C:\tmp"]));
    }
    let file = table([r#"\"q"#, r"a\\b"], "\n");
    assert_eq!(read_as(Escaping::Backslash, &file).values(), rows([r#""q"#, r"a\b"]));
}

#[test]
fn backslashes_that_may_mean_two_things_stop_the_reading() {
    let seen = read_as(Escaping::Backslash, &table([r"\\server"], "\n"));
    assert!(seen.error.starts_with("line 2: ") && seen.error.contains("--escape cqlsh, dsbulk"), "{seen:?}");
    let seen = read_as(Escaping::Cqlsh, &table(["x", r"C:\tmp"], "\r\n"));
    assert!(seen.error.starts_with("line 3, column 3: "), "{seen:?}");
}

#[test]
fn without_the_flag_an_escaped_quote_stops_the_reading_at_the_first_backslash() {
    for field in [r#"she said \"hi\""#, r#"{\"a\":\"b\"}"#, r#""{\"1\":5,\"2\":6}""#, r#""a, \"b\"""#] {
        let seen = read(table([r"C:\\\\tmp", field], "\r\n"));
        assert!(seen.error.starts_with("line 3: ") && seen.error.contains("--escape backslash"), "{seen:?}");
        assert!(seen.rows.is_empty() && read(table([field], "\n")).error.contains("--escape backslash"));
    }
}

#[test]
fn a_standard_file_keeps_its_backslashes() {
    let fields = [r"C:\\tmp\n", r#""C:\dir\""#, r#""{""a"":""\""b\""""}""#, r#"{"a":"\"b\""}"#, r"\"];
    let texts = [r"C:\\tmp\n", r"C:\dir\", r#"{"a":"\"b\""}"#, r#"{"a":"\"b\""}"#, r"\"];
    assert_eq!(read(table(fields, "\n")).values(), rows(texts));
    assert_eq!(read_as(Escaping::Doubled, &table([r#"a \"b\""#], "\n")).values(), rows([r#"a \"b\""#]));
}
