//! The values that hold no others.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use num_bigint::BigInt;
use scylla::value::{CqlDate, CqlDecimal, CqlDuration, CqlTime, CqlTimestamp, CqlValue, CqlVarint};
use unskew_cql::Native;

use super::Unreadable::{self, Malformed, RoundedNumber, RoundedTime};
use super::{Notation, order};
use crate::migrate::mapping::EPOCH_DAY;

const EPOCH: Date = Date::constant(1970, 1, 1);
/// A longer number is slow to convert.
const MOST_DIGITS: usize = 100_000;
/// So many tell any two doubles apart.
const DOUBLE_DIGITS: usize = 17;
/// cqlsh takes a timestamp through a double of seconds, and cuts off the microseconds. Further from 1970 than this, that
/// can lose a millisecond.
const CQLSH_EXACT_MILLIS: u64 = (1 << 33) * 1_000;
/// Each unit of a duration, in months, days and nanoseconds.
const UNITS: [(&str, [i64; 3]); 11] = [
    ("y", [12, 0, 0]),
    ("mo", [1, 0, 0]),
    ("w", [0, 7, 0]),
    ("d", [0, 1, 0]),
    ("h", [0, 0, 3_600_000_000_000]),
    ("m", [0, 0, 60_000_000_000]),
    ("s", [0, 0, 1_000_000_000]),
    ("ms", [0, 0, 1_000_000]),
    ("us", [0, 0, 1_000]),
    ("µs", [0, 0, 1_000]),
    ("ns", [0, 0, 1]),
];

pub fn is_text(of: Native) -> bool {
    matches!(of, Native::Text | Native::Ascii)
}

pub fn parse(of: Native, text: &str, notation: Notation) -> Result<CqlValue, Unreadable> {
    let value = value(of, text, notation).ok_or(Malformed)?;
    match value {
        _ if notation != (Notation::Cqlsh { may_round: false }) => Ok(value),
        CqlValue::Float(number) if !has_all_digits(text, number.into()) => Err(RoundedNumber),
        CqlValue::Double(number) if !has_all_digits(text, number) => Err(RoundedNumber),
        CqlValue::Timestamp(time) if !has_right_millis(text, time.0) => Err(RoundedTime),
        _ => Ok(value),
    }
}

fn value(of: Native, text: &str, notation: Notation) -> Option<CqlValue> {
    Some(match of {
        Native::Ascii => CqlValue::Ascii(text.into()),
        Native::Text => CqlValue::Text(text.into()),
        Native::Blob => CqlValue::Blob(match notation {
            Notation::Cqlsh { .. } => hex::decode(text.strip_prefix("0x")?).ok()?,
            _ => BASE64_STANDARD.decode(text).ok()?,
        }),
        Native::Boolean => CqlValue::Boolean(match text {
            "0" | "1" if notation == Notation::Dsbulk => text == "1",
            _ => text.to_ascii_lowercase().parse().ok()?,
        }),
        Native::TinyInt => CqlValue::TinyInt(text.parse().ok()?),
        Native::SmallInt => CqlValue::SmallInt(text.parse().ok()?),
        Native::Int => CqlValue::Int(text.parse().ok()?),
        Native::BigInt => CqlValue::BigInt(text.parse().ok()?),
        Native::VarInt => CqlValue::Varint(CqlVarint::from_signed_bytes_be(integer(text)?)),
        Native::Decimal => CqlValue::Decimal(decimal(text)?),
        Native::Float => CqlValue::Float(text.parse().ok()?),
        Native::Double => CqlValue::Double(text.parse().ok()?),
        Native::Uuid => CqlValue::Uuid(text.parse().ok()?),
        Native::TimeUuid => CqlValue::Timeuuid(text.parse::<uuid::Uuid>().ok()?.into()),
        Native::Inet => CqlValue::Inet(text.parse().ok()?),
        Native::Timestamp => {
            CqlValue::Timestamp(CqlTimestamp(text.parse().ok().or_else(|| millis(text, notation))?))
        }
        Native::Date => CqlValue::Date(CqlDate(day(text)?.checked_add(EPOCH_DAY)?.try_into().ok()?)),
        Native::Time => CqlValue::Time(CqlTime(
            text.parse::<Time>().ok()?.duration_since(Time::MIN).as_nanos().try_into().ok()?,
        )),
        Native::Duration => CqlValue::Duration(duration(text)?),
    })
}

fn integer(text: &str) -> Option<Vec<u8>> {
    let is_fit = text.len() <= MOST_DIGITS && !text.contains('_');
    Some(is_fit.then(|| text.parse::<BigInt>().ok())??.to_signed_bytes_be())
}

fn decimal(text: &str) -> Option<CqlDecimal> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let places = (fraction.len() as i64).checked_sub(exponent.parse().ok()?)?.try_into().ok()?;
    Some(CqlDecimal::from_signed_be_bytes_and_exponent(integer(&format!("{whole}{fraction}"))?, places))
}

/// cqlsh rounds to a number of digits, and never looks for the fewest that do. So `0.1` is a rounded number, which in
/// full would be `0.10000000000000001`.
fn has_all_digits(text: &str, number: f64) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text).trim_start_matches(['-', '0', '.']);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count().clamp(DOUBLE_DIGITS, 1_000);
    let full = format!("{number:.*e}", digits - 1);
    match (decimal(text), decimal(&full)) {
        (Some(written), Some(full)) => order::decimals(&written, &full).is_eq(),
        (written, _) => written.is_none(),
    }
}

fn has_right_millis(text: &str, millis: i64) -> bool {
    match text.split_once(['.', ',']).map(|(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count()) {
        None => text.parse::<i64>().is_ok(),
        Some(..3) => false,
        Some(3) => millis.unsigned_abs() < CQLSH_EXACT_MILLIS,
        Some(_) => true,
    }
}

/// It must have an offset. The last day of 9999, a common "never", is past what a `jiff::Timestamp` holds.
fn millis(text: &str, notation: Notation) -> Option<i64> {
    // cqlsh does not pad the year.
    let missing = if notation.is_cqlsh() { 4usize.saturating_sub(text.find('-')?) } else { 0 };
    let text = "0".repeat(missing) + text;
    let pieces = Pieces::parse(&text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?).duration_since(EPOCH.into());
    let nanos = local.as_nanos() - i128::from(pieces.to_numeric_offset()?.seconds()) * 1_000_000_000;
    let is_fit = notation.is_cqlsh() || nanos % 1_000_000 == 0;
    is_fit.then(|| (nanos + 500_000).div_euclid(1_000_000).try_into().ok())?
}

/// Since 1970. Outside the calendar, a date is written as that number.
fn day(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| {
        let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time().is_none())?;
        Some(pieces.date().duration_since(EPOCH).as_hours() / 24)
    })
}

fn duration(text: &str) -> Option<CqlDuration> {
    let (sign, mut rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let mut sums = [0i64; 3];
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let number: i64 = number.parse().ok()?;
        for (sum, size) in sums.iter_mut().zip(UNITS.iter().find(|known| known.0 == unit)?.1) {
            *sum = sum.checked_add(number.checked_mul(sign * size)?)?;
        }
        rest = after;
    }
    Some(CqlDuration {
        months: sums[0].try_into().ok()?,
        days: sums[1].try_into().ok()?,
        nanoseconds: sums[2],
    })
}
