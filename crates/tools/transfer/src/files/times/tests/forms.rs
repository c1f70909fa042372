//! Times as services and databases export them. The manual lists the same.

use super::*;

#[test]
fn whole_seconds_are_read_as_each_service_writes_them() {
    for text in [
        "Sun Nov 19 22:39:38 +0000 2023",
        "Sun Nov 19 23:39:38 2023 +0100",
        "Sun Nov 19 22:39:38 2023",
        "Sun Nov 19 22:39:38 UTC 2023",
        "Sun Nov 19 10:39:38 PM UTC 2023",
        "Sun 19 Nov 2023 10:39:38 PM UTC",
        "Sun, 19 Nov 2023 22:39:38 GMT",
        "Sun, 19 Nov 2023 17:39:38 EST",
        "Sun, 19 Nov 2023 14:39:38 -0800 (PST)",
        "Sunday, 19-Nov-23 22:39:38 GMT",
        "Sun Nov 19 2023 23:39:38 GMT+0100 (Central European Standard Time)",
        "Sunday, November 19, 2023 at 10:39:38\u{202f}PM UTC",
        "November 19, 2023 at 11:39:38 PM UTC+1",
        "November 19th, 2023 10:39:38 p.m.",
        "Nov 19, 2023 10:39:38pm",
        "Nov 19, 2023 - 22:39:38",
        "19.11.2023 23:39:38 UTC+01:00",
        "\u{200e}[19/11/2023, 22:39:38]",
        "[19/Nov/2023:14:39:38 -0800]",
        "19/Nov/2023:22:39:38 +0000",
        "2023/11/19 22:39:38",
        "2023-11-19 22:39:38 utc",
        "2023-11-19T22:39:38UTC",
        "2023-11-19 23:39:38 +0100 CET m=+0.000012",
        "2023-11-20 01:39:38 +0300 +03",
        "2023-11-19T23:39:38+01:00[Europe/Paris]",
        "20231119T223938Z",
        "20231119T233938 +0100",
        "1700433578.0",
        "1.700433578E9",
        r#"{"$timestamp":{"t":1700433578,"i":1}}"#,
    ] {
        assert_eq!(plain(text).as_deref(), Ok("2023-11-19T22:39:38Z"), "{text}");
    }
}

#[test]
fn fractions_are_read_as_each_service_writes_them() {
    for text in [
        "2023-11-19 22:39:38.543000+0000",
        "2023-11-19 23:39:38.543+01",
        "2023-11-19 23:39:38.5430000 +01:00",
        "2023-11-19 22:39:38,543",
        "2023-11-19-22.39.38.543000",
        "19-NOV-2023 11.39.38.543000 PM +01:00",
        "19-NOV-2023 10.39.38.543000 PM UTC",
        "19 Nov 2023 22:39:38.543",
        "[Sun Nov 19 22:39:38.543000 2023]",
        "19/Nov/2023:22:39:38.543",
        "Nov 19, 2023 @ 22:39:38.543",
        "1700433578.543000",
        "1.700433578543e+12",
        "/Date(1700433578543+0100)/",
        r#"ISODate("2023-11-19T22:39:38.543Z")"#,
        r#"{"$date":"2023-11-19T22:39:38.543Z"}"#,
        r#"{"$date":1700433578543}"#,
        r#"{"$date":{"$numberLong":"1700433578543"}}"#,
        r#"{"_seconds":1700433578,"_nanoseconds":543000000}"#,
        r#"{"seconds":"1700433578","nanos":543000000}"#,
        r#"{"timestampValue":"2023-11-19T22:39:38.543Z"}"#,
    ] {
        assert_eq!(plain(text).as_deref(), Ok("2023-11-19T22:39:38.543Z"), "{text}");
    }
}

#[test]
fn a_wrapper_states_its_unit() {
    for text in [r#"{"$date":{"$numberLong":"-86400000"}}"#, "/Date(-86400000)/", r#"{"seconds":-86400}"#] {
        assert_eq!(plain(text).as_deref(), Ok("1969-12-31T00:00:00Z"), "{text}");
    }
}

#[test]
fn a_form_that_names_no_single_instant_is_refused_with_its_cause() {
    for (text, cause) in [
        ("Nov 19 22:39:38", "has no year"),
        ("Sun Nov 19 22:39:38 CST 2023", "abbreviation"),
        ("Sun, 19 Nov 2023 22:39:38 IST", "abbreviation"),
        ("2023-11-19 22:39:38 (Pacific Time)", "abbreviation"),
        ("2023-11-19 22:39:38 +0100 UTC", "two zones"),
        ("Monday, November 19, 2023", "weekday"),
        ("0044-03-15 12:00:00+00 BC", "outside the years"),
        ("1.70043E+09", "lost digits"),
        (r#"{"at":1700433578}"#, "name the field"),
        (r#"{"seconds":5,"minutes":1}"#, "name the field"),
        ("2023-11-19-05:00", "is not a time"),
        ("2023-11-19 -05:00", "is not a time"),
        ("2023-11-19 +05:00", "is not a time"),
        ("19/Nov/23:22:39:38 +0000", "--date-order"),
        ("2023-11-19 10:39 nm +0100", "is not a time"),
        ("infinity", "is not a time"),
    ] {
        assert!(plain(text).is_err_and(|problem| problem.contains(cause)), "{text}: {:?}", plain(text));
    }
}
