use super::*;

/// 2025-01-01.
const NOW: i64 = 1_735_689_600_000_000;

/// The times, or the problems of bad rows; or else the doubt.
fn column(mut times: TimeColumn, name: &str, values: &str) -> Result<Vec<String>, String> {
    let mut read = Vec::new();
    for (line, text) in (1..).zip(values.split(' ')) {
        let moment = times.read(&(name.into(), text.into()), line).map_err(|doubt| doubt.to_string())?;
        read.push(moment.map_or_else(|bad| bad.at(line), |moment| format(moment.micros)));
    }
    times.finish().map(|()| read).map_err(|doubt| doubt.to_string())
}

fn unflagged() -> TimeColumn {
    TimeColumn::new(Reading::default(), None, NOW)
}

#[test]
fn doubt_about_the_unit_stops_a_file_and_the_flag_settles_it() {
    for (name, values, cause) in [
        ("t", "1700000000000 94694400000", "line 1 that of milliseconds"),
        ("t", "-86400000 1700000000000", "line 1 that of seconds"),
        ("t", "94694400000", "would be 4970-"),
        ("t", "13344907178543000", "would be 2392-"),
        ("t", "638360303785430000", "--snowflake-epoch"),
        ("message_id", "1175928401216356352", "--snowflake-epoch"),
        ("messageid", "1175928401216356352", "--snowflake-epoch"),
        ("tweet.id_str", "1700000000", "--snowflake-epoch"),
        ("3", "1175928401216356352", "--snowflake-epoch"),
        ("timestampMs", "86400000", "name says milliseconds"),
        ("t", "41395.416667 41396 -1 1700000000", "spreadsheet"),
        ("t", "2023 2024", "may be a date"),
        ("t", "202311 202312", "may be a date"),
        ("t", "231119 90131", "may be a date"),
        ("t", "19112023 1122023", "may be a date"),
        ("t", "2023111922 2023111923", "may be a date"),
        ("t", "231119223938", "may be a date"),
    ] {
        let doubt = column(unflagged(), name, values).unwrap_err();
        assert!(doubt.contains(cause) && doubt.contains("--time-unit"), "{values}: {doubt}");
        let flagged = TimeColumn::new(Reading { unit: Some(Unit::Ns), ..Reading::default() }, None, NOW);
        assert!(column(flagged, name, values).is_ok(), "{values}");
    }
}

#[test]
fn numbers_that_agree_need_no_flag() {
    for (name, values) in [
        ("paid", "1700000000 789652009 -86400 2023-11-19"),
        ("timestamp_ms", "0 1700000000000 946944000000"),
        ("time", "1700000000000000000"),
        ("t", "41395 2024 5"),
        ("t", "2023111922 2023111999"),
    ] {
        let read = column(unflagged(), name, values).unwrap();
        assert!(read.iter().all(|time| time.ends_with('Z')), "{read:?}");
    }
}

#[test]
fn only_a_number_that_fits_another_reading_leaves_the_times_unsettled() {
    let is_unsettled = |text: &str| {
        let mut times = unflagged();
        times.read(&("t".into(), text.into()), 1).unwrap().unwrap();
        times.is_unsettled()
    };
    assert_eq!(["1700000000", "1700000000000", "0", "1969-01-01"].map(is_unsettled), [false; 4]);
    assert_eq!(["86400", "-86400000", "946944000000", "2023111922"].map(is_unsettled), [true; 4]);
}

#[test]
fn ids_give_their_times() {
    let of = |epoch: Option<&str>, text| {
        let epoch = epoch.map(|epoch| ids::parse_epoch(epoch).unwrap());
        column(TimeColumn::new(Reading::default(), epoch, NOW), "id", text).unwrap().remove(0)
    };
    assert_eq!(of(Some("discord"), "1175928401216356352"), "2023-11-19T22:39:38.543Z");
    assert_eq!(of(Some("twitter"), "1212092628029698048"), "2019-12-31T19:26:16.771Z");
    assert_eq!(of(Some("2020-01-01"), "4194304"), "2020-01-01T00:00:00.001Z");
    assert_eq!(of(None, "017f22e2-79b0-7cc3-98c4-dc0c0c07398f"), "2022-02-22T19:22:22Z");
    assert_eq!(of(None, "c232ab00-9414-11ec-b3c8-9f6bdeced846"), "2022-02-22T19:22:22Z");
    assert_eq!(of(None, "ObjectId(507f1f77bcf86cd799439011)"), "2012-10-17T21:13:27Z");
    assert!(of(None, "919108f7-52d1-4320-9bac-f847db4148a8").contains("holds no time"));
    for text in ["1.17593E+18", "-1", "1175928401216356352.0"] {
        assert!(of(Some("discord"), text).contains("is not a snowflake"), "{text}");
    }
}

#[test]
fn dates_that_need_an_order_are_not_skipped_one_by_one() {
    for values in ["25/04/2024 03/04/2024", "03/04/2024 25/04/2024"] {
        assert!(column(unflagged(), "t", values).unwrap_err().contains("--date-order"));
    }
    assert!(column(unflagged(), "t", "2024-04-25 03/04/2024").unwrap()[1].contains("--date-order"));
}

#[test]
fn a_year_of_two_digits_does_not_lie_far_ahead() {
    let times = TimeColumn::new(Reading { order: Some(DateOrder::Dmy), ..Reading::default() }, None, NOW);
    let read = column(times, "t", "31/01/30 31/01/69 31/01/55").unwrap();
    assert_eq!(read[..2], ["2030-01-31T00:00:00Z", "1969-01-31T00:00:00Z"]);
    assert!(read[2].contains("four digits"));
}
