//! Bytes into text.

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16LE, WINDOWS_1251};

use super::{Seen, read, read_with, utf16, windows};
use crate::files::Options;

fn read_as(encoding: &'static Encoding, file: &[u8]) -> Seen {
    read_with(file, &Options { encoding: Some(encoding), ..Options::default() }, &["s", "t"])
}

#[test]
fn western_text_is_read_as_windows_1252() {
    let texts = "é|café|£5|5 €|Müller|Straße|año|São Paulo|Ærø|Þór|naïve|“so” – it’s…|20 °C|½|µs|©|à|Ça va|1\u{a0}234|ÅÄÖ";
    for text in texts.split('|') {
        let seen = read(windows(&format!("s,t\r\n{text},1\r\n")));
        assert_eq!(seen.values(), [format!("s={text}|t=1")]);
        assert!(seen.notes.len() == 1 && seen.notes[0].contains("Windows-1252"), "{seen:?}");
    }
}

#[test]
fn another_legacy_encoding_is_refused_until_it_is_named() {
    for (encoding, text) in [(WINDOWS_1251, "Привет мир"), (SHIFT_JIS, "こんにちは世界")] {
        let file = encoding.encode(&format!("s,t\n{text},1\n")).0.into_owned();
        let seen = read(&file);
        let flag = format!("--encoding {}", encoding.name().to_lowercase());
        assert!(seen.rows.is_empty() && seen.error.contains(&flag), "{seen:?}");
        assert_eq!(read_as(encoding, &file).values(), [format!("s={text}|t=1")]);
    }
}

#[test]
fn the_first_text_beyond_ascii_may_come_late() {
    let ascii = format!("s,t\n{}", format!("{},1\n", "a".repeat(1000)).repeat(600));
    for late in [windows("café,2"), "café,2".into()] {
        assert_eq!(read([ascii.as_bytes(), &late].concat()).rows[600], "line 602: s=café|t=2");
    }
}

#[test]
fn a_named_encoding_is_followed_and_nothing_is_replaced() {
    assert_eq!(read_as(SHIFT_JIS, b"s|t\n\x83\x7c|1").rows, ["line 2: s=ポ|t=1"]);
    assert!(read_as(UTF_8, b"s,t\n\xe9,1").rows[0].contains("is damaged"));
    let whole = utf16("\u{feff}s,t\n\u{fffd},1\n", u16::to_le_bytes);
    let rows = read([&whole[..], &[0, 0xd8], &utf16(",2\nc,3", u16::to_le_bytes), &[0x34]].concat()).rows;
    assert_eq!(rows[0], "line 2: s=\u{fffd}|t=1");
    assert!(rows[1].starts_with("line 3, column \"s\"") && rows[2].starts_with("line 4, column \"t\""));
}

#[test]
fn utf_16_without_a_byte_order_mark_must_be_named() {
    let file = utf16("s,t\né,1", u16::to_le_bytes);
    assert!(read(&file).error.contains("--encoding utf-16le"));
    assert_eq!(read_as(UTF_16LE, &file).values(), ["s=é|t=1"]);
}

#[test]
fn a_file_in_two_encodings_is_never_read_as_one() {
    let old = windows("café,1\n");
    let new = "café,2\n".as_bytes();
    let seen = read([b"s,t\n", &old[..], new].concat());
    assert!(seen.rows.is_empty() && seen.error.contains("--encoding utf-8"), "{seen:?}");
    let rows = read([b"s,t\n", new, &old, new].concat()).rows;
    assert!(rows[1].contains("is damaged") && rows[2] == "line 4: s=café|t=2", "{rows:?}");
}
