mod column;
mod forms;

use super::*;

fn read(reading: &Reading, text: &str) -> Result<String, Problem> {
    reading.parse(text).map(format)
}

fn plain(text: &str) -> Result<String, Problem> {
    read(&Reading::default(), text)
}

#[test]
fn every_spelling_gives_the_same_instant() {
    for text in [
        "2013-04-03T22:45:07.25Z",
        "2013-04-03t22:45:07.250000999z",
        "2013-04-04T00:45:07.25+02:00",
        "2013-04-03 17:45:07.25 -0500",
        "2013-04-03 22:45:07.25+00",
        "2013-04-03 22:45:07.25 UTC",
        "2013-04-03 22:45:07.25 +0000 UTC",
        " 2013-04-03 22:45:07.25 ",
        "2013/4/3 10:45:07.25 pm",
        "3-Apr-2013 22:45:07.25",
        "April 4, 2013, 12:45:07.25\u{202f}AM +02:00",
        "04.04.2013 0:45:07,25+02:00",
        "1365029107.25",
        "1365029107250",
        "1365029107250000",
        "1365029107250000999",
    ] {
        assert_eq!(plain(text).as_deref(), Ok("2013-04-03T22:45:07.250Z"), "{text}");
    }
}

#[test]
fn the_edges_are_exact() {
    assert_eq!(plain("2013-04-03").unwrap(), "2013-04-03T00:00:00Z");
    assert_eq!(plain("0").unwrap(), "1970-01-01T00:00:00Z");
    assert_eq!(plain("-0.0000005").unwrap(), "1969-12-31T23:59:59.999999Z");
    for edge in ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"] {
        assert_eq!(plain(edge).unwrap(), edge);
    }
}

#[test]
fn a_unit_settles_a_number() {
    let parse = |text, unit| Reading { unit: Some(unit), ..Reading::default() }.parse(text);
    assert_eq!(parse("1500", Unit::Ms), Ok(1_500_000));
    assert_eq!(parse("20240102", Unit::S), Ok(20_240_102_000_000));
    assert_eq!(parse("1365029107250", Unit::S), Err("lies outside the years 1 to 9999"));
}

#[test]
fn an_order_settles_a_date() {
    use DateOrder::*;
    let ordered = |text, order| read(&Reading { order: Some(order), ..Reading::default() }, text);
    for (text, order) in
        [("03/04/2024", Dmy), ("4/3/24", Mdy), ("3-Apr-24", Dmy), ("24.04.03", Ymd), ("20240403", Ymd)]
    {
        assert!(plain(text).unwrap_err().contains("--date-order"), "{text}");
        assert_eq!(ordered(text, order).as_deref(), Ok("2024-04-03T00:00:00Z"), "{text}");
    }
    assert_eq!(ordered("20240403120005123", Ymd).unwrap(), "2024-04-03T12:00:05.123Z");
    assert_eq!(plain("25/04/2024").unwrap(), plain("04/25/2024").unwrap());
    assert!(ordered("25/04/2024", Mdy).unwrap_err().contains("--date-order"));
}

#[test]
fn a_zone_applies_to_times_without_one_and_a_change_of_the_clocks_needs_a_choice() {
    let zoned = |zone, dst, text| {
        read(&Reading { zone: Some(parse_zone(zone).unwrap()), dst, ..Reading::default() }, text)
    };
    // Central European time as a rule, so that the test needs no zone database.
    let paris = "CET-1CEST,M3.5.0,M10.5.0/3";
    assert_eq!(zoned("-05:30", None, "2024-07-01").unwrap(), "2024-07-01T05:30:00Z");
    for text in ["2024-07-01 14:00", "2024-07-01 12:00 UTC", "2024-07-01T13:00+01:00", "1719835200"] {
        assert_eq!(zoned(paris, None, text).unwrap(), "2024-07-01T12:00:00Z", "{text}");
    }
    for day in ["2024-03-31", "2024-10-27"] {
        let text = &*format!("{day} 02:30").leak();
        assert!(zoned(paris, None, text).unwrap_err().contains("--dst"));
        assert_eq!(zoned(paris, Some(Dst::Earlier), text).unwrap(), format!("{day}T00:30:00Z"));
        assert_eq!(zoned(paris, Some(Dst::Later), text).unwrap(), format!("{day}T01:30:00Z"));
    }
    assert!(parse_zone("Mars/Olympus").is_err());
}

#[test]
fn a_doubtful_time_is_refused() {
    let dates =
        ["1.2.2024", "20240102120000", "2024-02-30", "0000-01-01", "31/02/2024", "2024-01", "2024-13-01"];
    let zones = ["2024-01-02 12:00 EST", "2024-01-02T12:00[Mars/Olympus]", "2024-01-02 13:00 PM"];
    let others = ["", "-", ".", "1.36503E+09", "1,365,029,107", "1.365.029.107", "é", "12:00:00"];
    for text in dates.into_iter().chain(zones).chain(others) {
        assert!(plain(text).is_err(), "{text}");
    }
}

#[test]
fn any_text_is_refused_or_is_a_time_that_can_be_written_and_read_again() {
    use unskew_fuzz::{mutate_text, pick, seeds};
    let valid = [
        "2013-04-03T22:45:07.25+02:00",
        "9999-12-31 23:59:59.999999999 -2559",
        "0001-01-01 00:00 +0000 UTC",
        "April 4, 2013, 12:45:07 AM +02:00",
        "31/03/24 2:30",
        "20241027023000123",
        "-1365029107.25",
        "1.7004335785E9",
        "Sun Nov 19 2023 23:39:38 GMT+0100 (CET)",
        "[19/Nov/2023:22:39:38 +0000]",
        "19-NOV-23 10.39.38.543 PM",
        "/Date(1700433578000+0100)/",
        r#"{"_seconds":1700433578,"_nanoseconds":5}"#,
    ];
    let pieces =
        ["-", "+", ".", ":", "/", " ", ",", "T", "Z", "PM", "may", "[UTC]", "60", "-009999", "65535"];
    let zones = [None, parse_zone("CET-1CEST,M3.5.0,M10.5.0/3").ok(), parse_zone("-25:59").ok()];
    for seed in seeds(20_000) {
        let rng = &mut seed.rng();
        let reading = Reading {
            unit: pick(rng, &[None, None, Some(Unit::S), Some(Unit::Ns)]),
            order: pick(rng, &[None, Some(DateOrder::Dmy), Some(DateOrder::Mdy), Some(DateOrder::Ymd)]),
            zone: zones[rng.usize(..zones.len())].clone(),
            dst: pick(rng, &[None, Some(Dst::Earlier), Some(Dst::Later)]),
        };
        let start = pick(rng, &valid);
        let text = mutate_text(rng, start, &pieces);
        if let Ok(micros) = reading.parse(&text) {
            assert_eq!(Reading::default().parse(&format(micros)), Ok(micros), "{text:?}");
        }
        let mut column = TimeColumn::new(reading, pick(rng, &[None, None, Some(0)]), 0);
        drop(column.read(&("t".into(), text.into()), 1));
        assert!(format(unskew_fuzz::number(rng) as i64).ends_with('Z'));
    }
}
