//! Whole files, from their bytes to their rows.

mod backslashes;
mod encodings;
mod guesses;
mod json;

use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::files::export::{Binary, Event, ExportEntry, Follow, Header, Kind, Time, Writer};
use crate::files::{Field, Input, Options, Role, Row, Sheet, Wanted};

const CLEAN: &str = "s,t,note\ncafé,1,\"5 €\nor so\"\nb,2,\n";
const ROWS: [&str; 2] = ["s=café|t=1|note=5 €\nor so", "s=b|t=2|note="];

#[derive(Debug, Default)]
struct Seen {
    /// Each as `line N: name=value|...`, or as its fault.
    rows: Vec<String>,
    notes: Vec<String>,
    error: String,
}

impl Seen {
    #[track_caller]
    fn values(&self) -> Vec<&str> {
        assert_eq!(self.error, "");
        self.rows.iter().map(|row| row.split_once(": ").unwrap().1).collect()
    }
}

/// `t` is the time, and a name that begins with `-` is omitted.
fn column(name: &str) -> Wanted {
    match name.strip_prefix('-') {
        Some(name) => Wanted::new(name, Role::Omitted),
        None => Wanted::new(name, if name == "t" { Role::Time } else { Role::Name }),
    }
}

fn read_stream(bytes: impl Read + Send + 'static, options: &Options, wanted: &[&str]) -> Seen {
    let wanted: Vec<_> = wanted.iter().map(|name| column(name)).collect();
    let notes = Arc::new(Mutex::new(Vec::new()));
    let mut rows = Vec::new();
    let sink = notes.clone();
    let input =
        Input::new(bytes, Path::new("-"), options, Arc::new(move |note| sink.lock().unwrap().push(note)));
    let outcome = input.and_then(|input| input.rows(&wanted)).and_then(|mut table| {
        while let Some(Row { line, fields }) = table.next()? {
            let pairs = |fields: Vec<Field>| {
                Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={value}")))
            };
            match fields {
                Ok(fields) => rows.push(format!("line {line}: {}", pairs(fields).join("|"))),
                Err(bad) => rows.push(table.check_skip().map(|()| bad.at(line))?),
            }
        }
        Ok(())
    });
    let notes = notes.lock().unwrap().clone();
    Seen { rows, notes, error: outcome.err().map(|error| format!("{error:#}")).unwrap_or_default() }
}

fn read_with(file: impl AsRef<[u8]>, options: &Options, wanted: &[&str]) -> Seen {
    read_stream(Cursor::new(file.as_ref().to_vec()), options, wanted)
}

fn read(file: impl AsRef<[u8]>) -> Seen {
    read_with(file, &Options::default(), &["s", "t"])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn windows(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into_owned()
}

#[test]
fn every_way_to_save_a_table_gives_the_same_rows() {
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";").replace('\n', "\r\n").replace("\r\nor", "\nor"),
        CLEAN.replace(',', "\t"),
        format!("sep=^\n{}", CLEAN.replace(',', "^")),
        format!("\"Sales, by s and t\nprinted today,,\n,,\n\n{}", CLEAN.replace("\nb", "\n\n,,\n \nb")),
        "s, t, note,\ncafé , 1,\"5 €\nor so\",\nb, 2, ,".into(),
        "{\"s\":\"café\",\"t\":1,\"note\":\"5 €\\nor so\"}\r\n\r\n{\"s\":\"b\",\"t\":2,\"note\":\"\"}".into(),
    ];
    for text in texts {
        let marked = format!("\u{feff}{text}");
        let little = u16::to_le_bytes;
        let big = u16::to_be_bytes;
        let wide = [utf16(&marked, little), utf16(&marked, big)];
        for file in wide.into_iter().chain([windows(&text), marked.into(), text.clone().into()]) {
            let (first, second) = file.split_at(7);
            for file in [gzip(&file), [gzip(first), gzip(second)].concat(), file.clone()] {
                assert_eq!(read(&file).values(), ROWS, "{text:?} as {file:?}");
            }
        }
    }
    assert_eq!(read("s\tt\ra\t1\r").rows, ["line 2: s=a|t=1"]);
    assert_eq!(read("{\"s\":1}\r{\"s\":2}\r").rows, ["line 1: s=1", "line 2: s=2"]);
    assert_eq!(read("s;t;a,b,c,d\na;1;2,5").rows, ["line 2: s=a|t=1|a,b,c,d=2,5"]);
}

#[test]
fn a_title_is_reported_and_counts_as_lines() {
    let seen = read("Report\n\nS;T\na;1\n");
    assert_eq!(seen.rows, ["line 4: S=a|T=1"]);
    assert_eq!(seen.notes, ["the table begins on line 3; the lines above it are not imported"]);
    assert!(read("sep=;\n\ns;t\na;1\n").notes.is_empty());
}

#[test]
fn gzip_that_is_cut_anywhere_is_an_error() {
    let whole = gzip(CLEAN.as_bytes());
    for length in 2..whole.len() {
        assert!(read(&whole[..length]).error.contains("gzip data is cut short"), "{length}");
    }
    let long = gzip(format!("s,t\n{}", "a,12\n".repeat(100_000)).as_bytes());
    let seen = read(&long[..long.len() - 20]);
    assert!(seen.error.contains("cut short") && seen.rows.iter().all(|row| row.ends_with("t=12")));
}

#[test]
fn a_file_with_no_header_has_numbered_columns() {
    let headless = Options { no_header: true, ..Options::default() };
    let edges = |file, options| read_with(file, options, &["1", "2"]);
    for file in ["1,2\n#a,3", "# A graph, of two\n#\n1\t2\n#a\t3\n", "% sym\n1 2\n#a 3\n"] {
        assert_eq!(edges(file, &headless).values(), ["1=1|2=2", "1=#a|2=3"], "{file:?}");
    }
    assert_eq!(edges("a;1,5\nb;2\n", &headless).values(), ["1=a|2=1,5", "1=b|2=2"]);
    assert!(edges("a;1,5\nb;2,5\n", &headless).error.contains("--delimiter"));
    assert!(edges("Title\na,b\n", &headless).error.contains("--skip-lines"));
    let placed = Options { skip_lines: Some(1), ..headless.clone() };
    assert_eq!(edges("Title\na,b\n", &placed).rows, ["line 2: 1=a|2=b"]);
    assert!(read_with("0,1\n1,2\n3,4\n", &Options::default(), &["1", "2"]).error.contains("--no-header"));
}

#[test]
fn lines_are_counted_across_empty_rows_and_quoted_line_ends() {
    let rows = read("\r\n,\r\ns,t\r\n\r\n,\r\n\"a\"\"\r\nb\",1\r\nc\r\nd,2,3\r\ns,t\r\n").rows;
    let expected = [
        "line 6: s=a\"\r\nb|t=1",
        "line 8, column \"t\": the row ends after 1 of 2 fields",
        "line 9, column 3: the row has 3 fields, and the header 2",
        "line 10, column 1: the row repeats the header",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn a_stray_quote_swallows_no_row() {
    for file in ["t,s\n1,\"a\n2,b\n", "t,s\n1,\"a\n2,\"b\"\n", "t,s\n1,\"so\" she said\n"] {
        assert!(read(file).error.starts_with("line 2, column 2: "), "{file:?}");
    }
    let endless = b"s,t\n\"".chain(io::repeat(b'x'));
    assert!(read_stream(endless, &Options::default(), &["s", "t"]).error.contains("past the limit"));
}

#[test]
fn a_file_that_is_not_the_table_is_explained() {
    for (file, cause) in [
        ("Title\ns;when\na;b;c\n", "line 2: there is no column \"t\"; the columns are \"s\", \"when\""),
        ("s,t,s\n", "line 1: two columns are named \"s\""),
        ("PK\x03\x04", "workbook"),
    ] {
        assert!(read(file).error.contains(cause), "{:?}", read(file));
    }
}

#[test]
fn only_a_whole_export_of_a_known_version_is_read() {
    let follow = || ExportEntry::Follow(Follow { follower: "a".into(), followee: "b".into() });
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, &Header::new(Kind::Feeds, "{}".into()).unwrap()).unwrap();
    writer.write(&follow()).unwrap();
    writer.finish().unwrap();
    let file = String::from_utf8(file).unwrap();
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let restore = |file: String| {
        let input = Input::new(Cursor::new(file), Path::new("-"), &Options::default(), Arc::new(drop))?;
        assert!(input.is_export());
        let mut reader = input.export()?.1;
        std::iter::from_fn(|| reader.read().transpose()).collect::<anyhow::Result<Vec<_>>>()
    };
    assert_eq!(restore(file.clone()).unwrap(), [(2, Ok(follow()))]);
    for (file, cause) in [
        (lines[..2].concat(), "cut short"),
        ([lines[0], lines[2]].concat(), "had 1 rows, and this file has 0"),
        (file.repeat(2), "line 4: it follows the end"),
        (file.replacen('2', "3", 1), "version 3"),
    ] {
        assert!(restore(file).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

/// Every text of up to four characters that matter to a spreadsheet.
fn awkward_texts() -> Vec<String> {
    let mut texts = vec![String::new()];
    let mut longest = texts.clone();
    for _ in 0..4 {
        let longer =
            longest.iter().flat_map(|text| "=-1'\",;|\t\n\r ".chars().map(move |c| format!("{text}{c}")));
        longest = longer.collect();
        texts.extend(longest.clone());
    }
    texts
}

#[test]
fn no_delimiter_finds_a_formula_in_a_sheet_and_import_gives_the_values_back() {
    let texts = awkward_texts();
    let mut sheet = Sheet::new(Kind::Events).unwrap();
    for text in &texts {
        let items = [("=a;=b".into(), text.into())].into();
        let event =
            Event { series: text.into(), time: Time(0), id: "".into(), items, payload: Binary::default() };
        sheet.push(&ExportEntry::Event(event)).unwrap();
    }
    let mut file = Vec::new();
    sheet.finish(&mut file, None).unwrap();

    for (delimiter, quoting) in
        b",;\t|".iter().flat_map(|delimiter| [(*delimiter, true), (*delimiter, false)])
    {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true);
        for row in reader.from_reader(&file[..]).into_records() {
            for cell in &row.unwrap() {
                let is_formula = cell.trim_start().starts_with(['=', '-']) && cell.parse::<f64>().is_err();
                assert!(!is_formula, "{cell:?}, split at {:?}", char::from(delimiter));
            }
        }
    }
    let expected =
        texts.iter().map(|text| format!("series={text}|time=1970-01-01T00:00:00Z|id=|=a;=b={text}"));
    let seen = read_with(file, &Options::default(), &["series", "time"]);
    assert_eq!(seen.rows.len(), texts.len());
    seen.values().into_iter().zip(expected).for_each(|(seen, expected)| assert_eq!(seen, expected));
}

#[test]
fn apostrophes_are_taken_off_only_in_a_marked_file() {
    for file in ["s,t,UNSKEW_ESCAPED_V1\n'=1,a;'-2,\n", "s, t, unskewEscapedV1\n'=1, a;'-2, \n"] {
        assert_eq!(read(file).values(), ["s==1|t=a;-2"], "{file:?}");
    }
    assert_eq!(read("s,t, u,unskewEscapedV1\n a,b,c,\n").values(), ["s= a|t=b|u=c"]);
    assert_eq!(read("s,t\n'=1,a;'-2\n").values(), ["s='=1|t=a;'-2"]);
}
