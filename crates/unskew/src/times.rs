//! Times as files and people write them, kept as microseconds since 1970.
//!
//! A form that could mean two instants, such as `01/02/2024` or `20240102`, is refused.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use unskew_client::time::{self, Timestamp};
use unskew_events::limits::{END_TIME, MIN_TIME};

use crate::units::scaled;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const FORMS: &str =
    "is not a time; write it as 2024-01-31, 2024-01-31 12:00:00, 2024-01-31T12:00:00.5+01:00 or Unix time";

/// What a number counts since 1970.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Unit {
    #[value(alias = "seconds")]
    S,
    #[value(alias = "milliseconds")]
    Ms,
    #[value(alias = "microseconds")]
    Us,
    #[value(alias = "nanoseconds")]
    Ns,
}

impl Unit {
    /// The unit that puts a whole number of so many digits between 1973 and 5138; seconds for smaller ones.
    fn of_digits(digits: usize) -> Self {
        match digits {
            ..=11 => Self::S,
            12..=14 => Self::Ms,
            15..=17 => Self::Us,
            _ => Self::Ns,
        }
    }

    pub fn nanoseconds(self) -> u128 {
        match self {
            Self::S => 1_000_000_000,
            Self::Ms => 1_000_000,
            Self::Us => 1_000,
            Self::Ns => 1,
        }
    }
}

/// Reads a time. The error continues a sentence that begins with the text.
pub fn parse(text: &str, unit: Option<Unit>) -> Result<i64, &'static str> {
    let text = text.trim();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let nanoseconds = if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        sign * unix(digits, unit)?
    } else {
        calendar(text).ok_or(FORMS)?
    };
    let micros = i64::try_from(nanoseconds.div_euclid(1_000)).ok();
    micros.filter(|micros| (MIN_TIME..END_TIME).contains(micros)).ok_or("lies outside the years 1 to 9999")
}

pub fn parse_argument(text: &str) -> Result<Timestamp, String> {
    parse(text, None).map(time::timestamp).map_err(|problem| format!("it {problem}"))
}

fn unix(number: &str, unit: Option<Unit>) -> Result<i128, &'static str> {
    let whole = number.split('.').next().unwrap_or(number).trim_start_matches('0');
    if unit.is_none() && looks_like_a_date(whole) {
        return Err(
            "may be a date or Unix time; write a date with dashes, or import Unix time with --time-unit",
        );
    }
    let unit = unit.unwrap_or(Unit::of_digits(whole.len()));
    scaled(number, unit.nanoseconds()).and_then(|nanoseconds| nanoseconds.try_into().ok()).ok_or(FORMS)
}

/// Whether digits read as `YYYYMMDD`, alone or with a time of day. As Unix time they lie before 1977 or after 2500.
fn looks_like_a_date(digits: &str) -> bool {
    matches!(digits.len(), 8 | 12 | 14 | 17)
        && (digits.starts_with("19") || digits.starts_with("20"))
        && digits[..8].parse::<Date>().is_ok()
}

fn calendar(text: &str) -> Option<i128> {
    // Databases and logs put a space before the zone.
    let joined = match text.rsplit_once(' ') {
        Some((clock, "UTC" | "GMT" | "Z")) => clock.replace(" +0000", ""),
        Some((clock, offset)) if offset.starts_with(['+', '-']) => [clock, offset].concat(),
        _ => text.to_owned(),
    };
    let pieces = Pieces::parse(&joined).ok()?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset.duration_since(jiff::tz::Offset::UTC),
        None if pieces.time_zone_annotation().is_none() => SignedDuration::ZERO,
        None => return None,
    };
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    Some((clock.duration_since(EPOCH) - offset).as_nanos())
}

/// RFC 3339 in UTC with 0, 3 or 6 decimals, as the API writes it.
pub fn format(micros: i64) -> String {
    let clock = EPOCH.saturating_add(SignedDuration::from_micros(micros));
    match micros.rem_euclid(1_000_000) {
        0 => format!("{clock:.0}Z"),
        fraction if fraction % 1_000 == 0 => format!("{clock:.3}Z"),
        _ => format!("{clock:.6}Z"),
    }
}

/// A time that the server sent, or `-` for none.
pub fn format_field(timestamp: Option<Timestamp>) -> String {
    timestamp.and_then(|timestamp| time::micros(&timestamp).ok()).map_or("-".into(), format)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        format(parse(text, None).unwrap())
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
            "1365029107.25",
            "1365029107250",
            "1365029107250000",
            "1365029107250000999",
        ] {
            assert_eq!(read(text), "2013-04-03T22:45:07.250Z", "{text}");
        }
    }

    #[test]
    fn the_edges_are_exact() {
        assert_eq!(read("2013-04-03"), "2013-04-03T00:00:00Z");
        assert_eq!(read("0"), "1970-01-01T00:00:00Z");
        assert_eq!(read("-0.0000005"), "1969-12-31T23:59:59.999999Z");
        for edge in ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"] {
            assert_eq!(read(edge), edge);
        }
    }

    #[test]
    fn a_unit_settles_a_number() {
        assert_eq!(parse("1500", Some(Unit::Ms)), Ok(1_500_000));
        assert_eq!(parse("20240102", Some(Unit::S)), Ok(20_240_102_000_000));
        assert_eq!(parse("1365029107250", Some(Unit::S)), Err("lies outside the years 1 to 9999"));
    }

    #[test]
    fn a_doubtful_time_is_refused() {
        let dates = ["01/02/2024", "1.2.2024", "20240102", "20240102120000", "2024-02-30", "0000-01-01"];
        let zones = ["2024-01-02 12:00 EST", "2024-01-02T12:00[Europe/Paris]"];
        for text in dates.into_iter().chain(zones).chain(["", "-", ".", "1.36503E+09", "1,365,029,107", "é"])
        {
            assert!(parse(text, None).is_err(), "{text}");
        }
    }
}
