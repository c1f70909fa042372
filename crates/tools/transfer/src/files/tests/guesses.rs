//! No guess about the layout of a delimited file drops, merges or changes a row.

use super::{read, read_with};
use crate::files::{Escaping, Format, Options, Spaces};

#[test]
fn a_second_header_stops_the_reading() {
    for second in ["s,t,free,host", "t,s,host,idle", "S,T", "\u{feff}s,t,a,b,c", "kind,at,free", "host,when"]
    {
        let seen = read(format!("s,t,host,idle\ncpu,1,h1,99\n{second}\nmem,2,4096,h1\n"));
        assert!(seen.error.starts_with("line 3: a second header"), "{second}: {seen:?}");
        assert_eq!(seen.rows.len(), 1);
    }
    let seen = read("s,t,n\ns,1,t\ns,t,n\nshort,row\nb,2,3\n");
    assert_eq!((seen.rows.len(), &*seen.error), (4, ""));
}

#[test]
fn what_is_inside_quotes_is_kept() {
    for header in ["s,t,v", "s,t,v ", "s, t, v"] {
        let file = format!("{header}\r\na,1,\"  x\r\n\r \"\r\n");
        assert_eq!(read(file).values(), ["s=a|t=1|v=  x\r\n\r "], "{header:?}");
    }
    assert_eq!(read("s, t, v\na, 1, \" x, y \" \n").values(), ["s=a|t=1|v= x, y "]);
}

#[test]
fn spaces_outside_quotes_are_trimmed_only_where_they_are_layout() {
    let spaces =
        |rule, file| read_with(file, &Options { spaces: Some(rule), ..Options::default() }, &["s", "t"]);
    assert_eq!(read("s,t,v\na,1, x \n").values(), ["s=a|t=1|v= x "]);
    assert_eq!(read(" s | t | v\n a | 1 |   x \n").values(), ["s=a|t=1|v=x"]);
    let doubtful = "s,t,v \n a,1,x\na,1, x \n";
    let rows = read(doubtful).rows;
    assert!(rows[0] == "line 2: s= a|t=1|v=x" && rows[1].contains("--spaces trim or keep"), "{rows:?}");
    assert_eq!(spaces(Spaces::Keep, doubtful).values(), ["s= a|t=1|v=x", "s=a|t=1|v= x "]);
    assert_eq!(spaces(Spaces::Trim, doubtful).values(), ["s=a|t=1|v=x"; 2]);
}

#[test]
fn a_carriage_return_ends_a_row_only_if_one_ends_the_header() {
    assert_eq!(read("s,t,v\na,1,x\ry\r\nb,2,z\r\r\n").values(), ["s=a|t=1|v=x\ry", "s=b|t=2|v=z"]);
    assert_eq!(read("s,t,v\ra,1,\"x\ny\"\rb,2,z\r").values(), ["s=a|t=1|v=x\ny", "s=b|t=2|v=z"]);
    assert!(read("s,t\na,1\rb,2\n").rows[0].contains("the row has 3 fields"));
}

#[test]
fn rows_above_the_header_are_not_taken_for_a_title() {
    for file in ["a,1,x\ns,t,v\nb,2,y\n", "k,at,v,w\na,1,x,y\ns,t\nb,2\n"] {
        let seen = read(file);
        assert!(seen.error.starts_with("line 1: this may be a row") && seen.rows.is_empty(), "{seen:?}");
    }
    let placed = Options { skip_lines: Some(1), ..Options::default() };
    assert_eq!(read_with("a,1,x\ns,t,v\nb,2,y\n", &placed, &["s", "t"]).values(), ["s=b|t=2|v=y"]);
    let headless = Options { no_header: true, ..Options::default() };
    assert!(read_with("# 1 fan,ada\nbob,eve\n", &headless, &["1", "2"]).error.contains("--skip-lines 0"));
}

#[test]
fn stray_quotes_in_a_file_of_tabs_merge_no_rows() {
    let file = "s\tt\tv\na\t1\t\"x\nb\t2\t5\"\n";
    let with = |options| read_with(file, &options, &["s", "t"]);
    assert!(read(file).error.contains("--no-quoting"));
    assert_eq!(with(Options { no_quoting: true, ..Options::default() }).rows.len(), 2);
    assert_eq!(with(Options { escape: Some(Escaping::Doubled), ..Options::default() }).rows.len(), 1);
}

#[test]
fn an_empty_file_has_no_rows_in_any_format() {
    for format in [Format::Csv, Format::Tsv, Format::Jsonl] {
        for file in ["", "\n", "\u{feff} \r\n"] {
            let options = Options { format: Some(format), ..Options::default() };
            assert!(read_with(file, &options, &["s", "t"]).values().is_empty());
        }
    }
}
