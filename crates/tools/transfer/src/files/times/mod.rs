//! Times as files and people write them, kept as microseconds since 1970.
//!
//! A form that could mean two instants is refused, and the message names the option that settles it: `03/04/2024`,
//! `20240102`, or an hour that a change of the clocks repeats.

mod dates;
mod problem;
#[cfg(test)]
mod tests;

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

pub use self::dates::DateOrder;
use self::problem::FORMS;
pub use self::problem::Problem;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const YEARS_1_TO_9999: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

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

    pub fn nanoseconds(self) -> i64 {
        match self {
            Self::S => 1_000_000_000,
            Self::Ms => 1_000_000,
            Self::Us => 1_000,
            Self::Ns => 1,
        }
    }
}

/// Which of two instants a time of day is, where a change of the clocks repeats or skips it.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Dst {
    Earlier,
    Later,
}

/// What settles the forms that are ambiguous by themselves.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub unit: Option<Unit>,
    pub order: Option<DateOrder>,
    /// Of times that name none. `None` is UTC.
    pub zone: Option<TimeZone>,
    pub dst: Option<Dst>,
}

impl Reading {
    pub fn parse(&self, text: &str) -> Result<i64, Problem> {
        let text = text.trim();
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let nanoseconds = if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
            self.calendar(text)?
        } else if self.unit.is_some() || !looks_like_a_date(whole) {
            sign * self.unix(whole, fraction).ok_or(FORMS)?
        } else if self.order == Some(DateOrder::Ymd) && sign > 0 {
            self.calendar(&compact(whole, fraction))?
        } else {
            return Err("may be a date or Unix time; import it with --date-order ymd or with --time-unit");
        };
        let micros = i64::try_from(nanoseconds.div_euclid(1_000)).ok();
        micros.filter(|micros| YEARS_1_TO_9999.contains(micros)).ok_or("lies outside the years 1 to 9999")
    }

    fn unix(&self, whole: &str, fraction: &str) -> Option<i128> {
        let unit = self.unit.unwrap_or(Unit::of_digits(whole.trim_start_matches('0').len()));
        let scale = i128::from(unit.nanoseconds());
        let part =
            fraction.bytes().rev().fold(0, |part, digit| (part + i128::from(digit - b'0') * scale) / 10);
        whole.parse::<i128>().ok()?.checked_mul(scale)?.checked_add(part)
    }

    fn calendar(&self, text: &str) -> Result<i128, Problem> {
        // Databases and logs put a space before the zone.
        let joined = match text.rsplit_once(' ') {
            Some((clock, "UTC" | "GMT" | "Z")) => clock.replace(" +0000", "") + "Z",
            Some((clock, offset)) if offset.starts_with(['+', '-']) => [clock, offset].concat(),
            _ => text.to_owned(),
        };
        let (clock, offset) = match iso(&joined) {
            Some(found) => found,
            None => iso(&dates::respell(&joined, self.order)?).ok_or(FORMS)?,
        };
        let offset = offset.map_or_else(|| self.offset_at(clock), Ok)?;
        Ok((clock.duration_since(EPOCH) - offset.duration_since(Offset::UTC)).as_nanos())
    }

    fn offset_at(&self, clock: DateTime) -> Result<Offset, Problem> {
        use AmbiguousOffset::{Fold, Gap, Unambiguous};
        let Some(zone) = &self.zone else { return Ok(Offset::UTC) };
        match (zone.to_ambiguous_timestamp(clock).offset(), self.dst) {
            (Unambiguous { offset }, _) => Ok(offset),
            (Fold { before, after } | Gap { before, after }, Some(Dst::Earlier)) => Ok(before.max(after)),
            (Fold { before, after } | Gap { before, after }, Some(Dst::Later)) => Ok(before.min(after)),
            (Fold { .. }, None) => {
                Err("comes twice, as the clocks go back; pass --dst earlier or --dst later")
            }
            (Gap { .. }, None) => {
                Err("is skipped as the clocks go forward; pass --dst earlier or --dst later")
            }
        }
    }
}

fn iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.time().unwrap_or(Time::midnight());
    let offset = pieces.to_numeric_offset();
    (offset.is_some() || pieces.time_zone_annotation().is_none())
        .then(|| (pieces.date().to_datetime(clock), offset))
}

/// Whether digits read as `YYYYMMDD`, alone or with a time of day. As Unix time they lie before 1977 or after 2500.
fn looks_like_a_date(digits: &str) -> bool {
    matches!(digits.len(), 8 | 12 | 14 | 17)
        && (digits.starts_with("19") || digits.starts_with("20"))
        && digits[..8].parse::<Date>().is_ok()
}

/// Digits that look like a date, in ISO 8601's basic form.
fn compact(whole: &str, fraction: &str) -> String {
    let (date, clock) = whole.split_at(8);
    let (clock, millis) = clock.split_at(clock.len().min(6));
    match (clock, [millis, fraction].concat()) {
        ("", fraction) if fraction.is_empty() => date.into(),
        (clock, fraction) if fraction.is_empty() => format!("{date}T{clock}"),
        (clock, fraction) => format!("{date}T{clock}.{fraction}"),
    }
}

pub fn parse_zone(text: &str) -> Result<TimeZone, &'static str> {
    let parser = DateTimeParser::new();
    parser
        .parse_time_zone(text)
        .map_err(|_| "expected a name such as Europe/Paris, or an offset such as +05:30")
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
