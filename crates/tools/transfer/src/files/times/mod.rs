//! Times as files and people write them, kept as microseconds since 1970.
//!
//! A form that could mean two instants is refused, and the message names the option that settles it: `03/04/2024`,
//! `20240102`, or an hour that a change of the clocks repeats.
//!
//! A [`Reading`] reads one value: `documents` takes off a wrapper, and the rest is for `numbers` or `calendar`. A
//! [`TimeColumn`] reads all those of a file, takes times from [`ids`] too, and checks any `guess` at their unit.

mod calendar;
mod column;
mod dates;
mod documents;
mod guess;
pub mod ids;
mod numbers;
mod problem;
#[cfg(test)]
mod tests;

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

pub use self::column::{Doubt, Moment, TimeColumn};
pub use self::dates::DateOrder;
use self::documents::Unwrapped;
use self::numbers::Number;
pub use self::numbers::Unit;
pub use self::problem::Problem;
use self::problem::{DAY_OR_MONTH, FORMS};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const YEARS_1_TO_9999: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

/// What a reading rests on, besides the flags.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Basis {
    /// Nothing: the text says it all.
    Stated,
    /// The length of a number, which suggests this unit.
    Length(Unit),
    /// That the date fits only one order of day and month.
    OnlyOrder,
    /// A choice of one order where both fit. The time must not be used.
    EitherOrder,
    /// That a year of two digits lies in 1969 to 2068.
    Century,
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
        match self.read(text)? {
            (_, Basis::EitherOrder) => Err(DAY_OR_MONTH),
            (micros, _) => Ok(micros),
        }
    }

    fn read(&self, text: &str) -> Result<(i64, Basis), Problem> {
        let (nanoseconds, basis) = match documents::unwrap(text.trim())? {
            Some(Unwrapped::Nanoseconds(nanoseconds)) => (nanoseconds, Basis::Stated),
            Some(Unwrapped::Text(inner)) => self.plain(&inner)?,
            None => self.plain(text.trim())?,
        };
        Ok((in_range(nanoseconds.div_euclid(1_000))?, basis))
    }

    /// In nanoseconds.
    fn plain(&self, text: &str) -> Result<(i128, Basis), Problem> {
        let Some(number) = Number::parse(text)? else { return self.calendar(text) };
        match self.unit {
            Some(unit) => Ok((number.nanoseconds(unit).ok_or(FORMS)?, Basis::Stated)),
            None if !number.looks_like_a_date() => {
                let unit = number.unit_by_length();
                let nanoseconds = number.nanoseconds(unit).ok_or(FORMS)?;
                Ok((nanoseconds, if nanoseconds == 0 { Basis::Stated } else { Basis::Length(unit) }))
            }
            None if self.order == Some(DateOrder::Ymd) && !number.is_negative => {
                self.calendar(&number.as_date())
            }
            None => Err("may be a date or Unix time; import it with --date-order ymd or with --time-unit"),
        }
    }

    fn calendar(&self, text: &str) -> Result<(i128, Basis), Problem> {
        let calendar::Written { clock, zone, basis } = calendar::read(text, self.order)?;
        let offset = self.offset_at(clock, zone.as_ref().or(self.zone.as_ref()))?;
        Ok(((clock.duration_since(EPOCH) - offset.duration_since(Offset::UTC)).as_nanos(), basis))
    }

    fn offset_at(&self, clock: DateTime, zone: Option<&TimeZone>) -> Result<Offset, Problem> {
        use AmbiguousOffset::{Fold, Gap, Unambiguous};
        let Some(zone) = zone else { return Ok(Offset::UTC) };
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

fn in_range(micros: i128) -> Result<i64, Problem> {
    let micros = i64::try_from(micros).ok();
    micros.filter(|micros| YEARS_1_TO_9999.contains(micros)).ok_or("lies outside the years 1 to 9999")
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
