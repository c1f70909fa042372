//! CQL values as the text of an item. What holds other values becomes JSON.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use num_bigint::{BigInt, Sign};
use scylla::value::CqlValue;

/// The day of 1970-01-01 in a CQL `date`.
pub const EPOCH_DAY: i64 = 1 << 31;
/// A decimal with more places, or a negative number of them, is written with an exponent.
const MOST_PLACES: i32 = 100;

pub fn text(value: &CqlValue) -> Cow<'_, str> {
    Cow::Owned(match value {
        CqlValue::Ascii(text) | CqlValue::Text(text) => return Cow::Borrowed(text),
        CqlValue::Empty => String::new(),
        CqlValue::Boolean(truth) => truth.to_string(),
        CqlValue::TinyInt(number) => number.to_string(),
        CqlValue::SmallInt(number) => number.to_string(),
        CqlValue::Int(number) => number.to_string(),
        CqlValue::BigInt(number) => number.to_string(),
        CqlValue::Counter(number) => number.0.to_string(),
        CqlValue::Varint(number) => decimal(number.as_signed_bytes_be_slice(), 0),
        CqlValue::Decimal(number) => {
            let (bytes, places) = number.as_signed_be_bytes_slice_and_exponent();
            decimal(bytes, places)
        }
        CqlValue::Float(number) => number.to_string().replace("inf", "Infinity"),
        CqlValue::Double(number) => number.to_string().replace("inf", "Infinity"),
        CqlValue::Blob(bytes) => BASE64_STANDARD.encode(bytes),
        CqlValue::Uuid(id) => id.to_string(),
        CqlValue::Timeuuid(id) => id.to_string(),
        CqlValue::Inet(address) => address.to_string(),
        CqlValue::Timestamp(time) => match Timestamp::from_millisecond(time.0) {
            Ok(time) => format!("{time:.3}"),
            Err(_) => time.0.to_string(),
        },
        CqlValue::Date(date) => day(i64::from(date.0) - EPOCH_DAY),
        CqlValue::Time(time) => {
            let seconds = time.0 / 1_000_000_000;
            let nanos = time.0 % 1_000_000_000;
            format!("{:02}:{:02}:{:02}.{nanos:09}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        CqlValue::Duration(span) => {
            let sign = if span.months < 0 || span.days < 0 || span.nanoseconds < 0 { "-" } else { "" };
            let months = span.months.unsigned_abs();
            let days = span.days.unsigned_abs();
            format!("{sign}{months}mo{days}d{}ns", span.nanoseconds.unsigned_abs())
        }
        _ => nested(value).unwrap_or_else(|| value.to_string()),
    })
}

fn day(since_1970: i64) -> String {
    match jiff::Span::new()
        .try_days(since_1970)
        .and_then(|days| jiff::civil::date(1970, 1, 1).checked_add(days))
    {
        Ok(date) => date.to_string(),
        Err(_) => since_1970.to_string(),
    }
}

fn nested(value: &CqlValue) -> Option<String> {
    let array = |values: Vec<String>| format!("[{}]", values.join(","));
    let object = |members: Vec<String>| format!("{{{}}}", members.join(","));
    let member = |name: &str, value| format!("{}:{}", string(name), json(value));
    Some(match value {
        CqlValue::List(values) | CqlValue::Set(values) | CqlValue::Vector(values) => {
            array(values.iter().map(json).collect())
        }
        CqlValue::Tuple(values) => {
            array(values.iter().map(|value| value.as_ref().map_or("null".into(), json)).collect())
        }
        CqlValue::Map(pairs) => object(pairs.iter().map(|(key, value)| member(&text(key), value)).collect()),
        CqlValue::UserDefinedType { fields, .. } => {
            object(fields.iter().filter_map(|(name, value)| Some(member(name, value.as_ref()?))).collect())
        }
        _ => return None,
    })
}

fn json(value: &CqlValue) -> String {
    use CqlValue::*;
    match value {
        Boolean(_) | TinyInt(_) | SmallInt(_) | Int(_) | BigInt(_) | Varint(_) | Decimal(_) => {
            text(value).into()
        }
        Float(number) if number.is_finite() => text(value).into(),
        Double(number) if number.is_finite() => text(value).into(),
        _ => nested(value).unwrap_or_else(|| string(&text(value))),
    }
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A number of any size, in two's complement with its high byte first, divided by ten `places` times.
fn decimal(bytes: &[u8], places: i32) -> String {
    let number = BigInt::from_signed_bytes_be(bytes);
    let sign = if number.sign() == Sign::Minus { "-" } else { "" };
    let digits = number.magnitude().to_string();
    match places {
        0 => format!("{sign}{digits}"),
        1..=MOST_PLACES => {
            let digits = format!("{digits:0>width$}", width = places as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => {
            let (first, rest) = digits.split_at(1);
            let point = if rest.is_empty() { "" } else { "." };
            format!("{sign}{first}{point}{rest}E{:+}", rest.len() as i64 - i64::from(places))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_any_size_are_exact() {
        for number in [0, 1, -1, 255, -256, 10i128.pow(15), -(10i128.pow(30)), i128::MAX, i128::MIN] {
            assert_eq!(decimal(&number.to_be_bytes(), 0), number.to_string());
        }
        let places = |places| decimal(&(-1250i16).to_be_bytes(), places);
        assert_eq!(
            [2, 5, -3, i32::MAX].map(places),
            ["-12.50", "-0.01250", "-1.250E+6", "-1.250E-2147483644"]
        );
    }
}
