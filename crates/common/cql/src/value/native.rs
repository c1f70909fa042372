//! The values that hold no others, without quotes.

use std::net::IpAddr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use num_bigint::BigInt;
use uuid::Uuid;

use super::{blob, from_blob};
use crate::Native;

/// A `date` counts days, and this one is 1970-01-01.
const EPOCH_DAY: i64 = 1 << 31;
const EPOCH: Date = Date::constant(1970, 1, 1);
/// Longer numbers are slow to convert, and are written as blobs.
const MAX_DIGITS: usize = 1_000;

pub(super) fn text(native: Native, value: &[u8]) -> Option<String> {
    let long = || value.try_into().ok().map(i64::from_be_bytes);
    Some(match native {
        Native::Ascii | Native::Text => str::from_utf8(value).ok()?.into(),
        Native::Blob => blob(value),
        // No key holds one.
        Native::Duration => return None,
        Native::Boolean => (*value.first()? != 0).to_string(),
        Native::TinyInt | Native::SmallInt | Native::Int | Native::BigInt | Native::VarInt => {
            integer(value)?.to_string()
        }
        Native::Decimal => {
            let (places, digits) = value.split_first_chunk()?;
            decimal(&integer(digits)?, i32::from_be_bytes(*places))
        }
        Native::Float => {
            format!("{:?}", f32::from_be_bytes(value.try_into().ok()?)).replace("inf", "Infinity")
        }
        Native::Double => {
            format!("{:?}", f64::from_be_bytes(value.try_into().ok()?)).replace("inf", "Infinity")
        }
        Native::Uuid | Native::TimeUuid => Uuid::from_slice(value).ok()?.to_string(),
        Native::Inet => match <[u8; 4]>::try_from(value) {
            Ok(short) => IpAddr::from(short).to_string(),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(value).ok()?).to_string(),
        },
        Native::Timestamp => match Timestamp::from_millisecond(long()?) {
            // Before 1583 the database's parser may use the Julian calendar.
            Ok(time) if Offset::UTC.to_datetime(time).year() > 1582 => format!("{time:.3}"),
            _ => long()?.to_string(),
        },
        Native::Date => {
            let day = u32::from_be_bytes(value.try_into().ok()?);
            match EPOCH.checked_add(SignedDuration::from_hours((i64::from(day) - EPOCH_DAY) * 24)) {
                Ok(date) if date.year() > 0 => date.to_string(),
                _ => day.to_string(),
            }
        }
        Native::Time => Time::MIN.checked_add(SignedDuration::from_nanos(long()?)).ok()?.to_string(),
    })
}

pub(super) fn parse(native: Native, text: &str) -> Option<Vec<u8>> {
    Some(match native {
        Native::Ascii | Native::Text => text.into(),
        Native::Blob | Native::Duration => from_blob(text)?,
        Native::Boolean => vec![text.to_ascii_lowercase().parse::<bool>().ok()?.into()],
        Native::TinyInt => text.parse::<i8>().ok()?.to_be_bytes().into(),
        Native::SmallInt => text.parse::<i16>().ok()?.to_be_bytes().into(),
        Native::Int => text.parse::<i32>().ok()?.to_be_bytes().into(),
        Native::BigInt => text.parse::<i64>().ok()?.to_be_bytes().into(),
        Native::VarInt => parse_integer(text)?,
        Native::Decimal => parse_decimal(text)?,
        // The database has one NaN.
        Native::Float | Native::Double if text.eq_ignore_ascii_case("-nan") => parse(native, "nan")?,
        Native::Float => text.parse::<f32>().ok()?.to_be_bytes().into(),
        Native::Double => text.parse::<f64>().ok()?.to_be_bytes().into(),
        Native::Uuid | Native::TimeUuid => Uuid::try_parse(text).ok()?.into_bytes().into(),
        Native::Inet => match text.parse::<IpAddr>().ok()?.to_canonical() {
            IpAddr::V4(address) => address.octets().into(),
            IpAddr::V6(address) => address.octets().into(),
        },
        Native::Timestamp => text.parse().ok().or_else(|| milliseconds(text))?.to_be_bytes().into(),
        Native::Date => text.parse().ok().or_else(|| day(text))?.to_be_bytes().into(),
        Native::Time => text.parse().ok().or_else(|| nanoseconds(text))?.to_be_bytes().into(),
    })
}

pub(super) fn integer(value: &[u8]) -> Option<BigInt> {
    (1..=MAX_DIGITS / 3).contains(&value.len()).then(|| BigInt::from_signed_bytes_be(value))
}

fn parse_integer(text: &str) -> Option<Vec<u8>> {
    let number: BigInt = Some(text).filter(|text| text.len() <= MAX_DIGITS)?.parse().ok()?;
    Some(number.to_signed_bytes_be())
}

fn decimal(number: &BigInt, places: i32) -> String {
    let sign = if *number < BigInt::ZERO { "-" } else { "" };
    match places {
        0 => number.to_string(),
        1..=100 => {
            let digits = format!("{:0>width$}", number.magnitude().to_string(), width = places as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{number}E{}", -i64::from(places)),
    }
}

fn parse_decimal(text: &str) -> Option<Vec<u8>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let places = i32::try_from((fraction.len() as i64).checked_sub(exponent.parse().ok()?)?).ok()?;
    Some([&places.to_be_bytes()[..], &parse_integer(&format!("{whole}{fraction}"))?].concat())
}

fn milliseconds(text: &str) -> Option<i64> {
    let text = with_two_digits(text).replace(" +", "+").replace(" -", "-");
    let text = text.strip_suffix(" UTC").or_else(|| text.strip_suffix(" GMT")).unwrap_or(&text);
    // A day can have a zone too.
    let text = match text.split_at_checked(10) {
        Some((day, zone)) if zone.starts_with(['+', '-', 'Z']) => format!("{day}T00:00{zone}"),
        _ => text.into(),
    };
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)?.as_nanosecond().div_euclid(1_000_000).try_into().ok()
}

/// The database takes `2027-1-5` for `2027-01-05`.
fn with_two_digits(text: &str) -> String {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let pad = |field: &str| match field.bytes().filter(u8::is_ascii_digit).count() {
        1 => format!("0{field}"),
        _ => field.into(),
    };
    whole.split_inclusive(|letter: char| !letter.is_ascii_digit()).map(pad).collect::<String>() + fraction
}

fn day(text: &str) -> Option<u32> {
    u32::try_from(text.parse::<Date>().ok()?.duration_since(EPOCH).as_hours() / 24 + EPOCH_DAY).ok()
}

fn nanoseconds(text: &str) -> Option<i64> {
    i64::try_from(with_two_digits(text).parse::<Time>().ok()?.duration_since(Time::MIN).as_nanos()).ok()
}
