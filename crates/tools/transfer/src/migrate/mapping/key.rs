//! CQL values as a series or an id. Applications repeat this encoding in their own writes, so it never changes;
//! `docs/guides/migrating.md` states it.
//!
//! Ids order by their bytes, so a number takes a fixed width, and a negative one counts up from the least.

use std::borrow::Cow;

use num_bigint::BigInt;
use scylla::value::CqlValue;

use super::text::{EPOCH_DAY, text};
use crate::columns;
use crate::files::times::ids::ordered_timeuuid;

/// Twenty digits hold every signed and unsigned 64-bit number.
const LIMIT: i128 = 10i128.pow(20);
const PLACES: u32 = 18;

pub fn join(parts: Vec<Cow<'_, str>>) -> String {
    columns::join(parts).into_owned()
}

pub fn id_part(value: &CqlValue) -> Result<Cow<'_, str>, &'static str> {
    Ok(Cow::Owned(match value {
        CqlValue::Timestamp(time) => ordered(time.0.into())?,
        CqlValue::Date(date) => ordered((i64::from(date.0) - EPOCH_DAY).into())?,
        CqlValue::Time(time) => ordered(time.0.into())?,
        CqlValue::Varint(_) => ordered(integer(value).ok_or(TOO_LARGE)?)?,
        CqlValue::Decimal(number) => {
            let (bytes, places) = number.as_signed_be_bytes_slice_and_exponent();
            let fixed = fixed_point(bytes, places).ok_or("does not fit an id's 20 digits and 18 places")?;
            let one = 10i128.pow(PLACES);
            format!("{}.{:018}", ordered(fixed.div_euclid(one))?, fixed.rem_euclid(one))
        }
        CqlValue::Float(number) => float((*number).into()),
        CqlValue::Double(number) => float(*number),
        CqlValue::Timeuuid(id) => ordered_timeuuid((*id).into()),
        CqlValue::Blob(bytes) => hex::encode(bytes),
        _ => match integer(value) {
            Some(number) => ordered(number)?,
            None => return Ok(text(value)),
        },
    }))
}

const TOO_LARGE: &str = "has more than the 20 digits that fit an id";

fn ordered(number: i128) -> Result<String, &'static str> {
    match number {
        _ if !(-LIMIT..LIMIT).contains(&number) => Err(TOO_LARGE),
        0.. => Ok(format!("{number:020}")),
        _ => Ok(format!("-{:020}", LIMIT + number)),
    }
}

fn float(number: f64) -> String {
    let bits = number.to_bits();
    format!("{:016x}", if number.is_sign_negative() { !bits } else { bits | 1 << 63 })
}

fn fixed_point(bytes: &[u8], places: i32) -> Option<i128> {
    let unscaled = signed(bytes)?;
    let shift = i64::from(PLACES) - i64::from(places);
    let factor = 10i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    if shift >= 0 {
        unscaled.checked_mul(factor)
    } else {
        (unscaled % factor == 0).then(|| unscaled / factor)
    }
}

pub fn integer(value: &CqlValue) -> Option<i128> {
    match value {
        CqlValue::TinyInt(number) => Some((*number).into()),
        CqlValue::SmallInt(number) => Some((*number).into()),
        CqlValue::Int(number) => Some((*number).into()),
        CqlValue::BigInt(number) => Some((*number).into()),
        CqlValue::Varint(number) => signed(number.as_signed_bytes_be_slice()),
        _ => None,
    }
}

fn signed(bytes: &[u8]) -> Option<i128> {
    BigInt::from_signed_bytes_be(bytes).try_into().ok()
}

#[cfg(test)]
mod tests {
    use scylla::value::{CqlDecimal, CqlVarint};

    use super::*;

    fn id(value: CqlValue) -> String {
        id_part(&value).unwrap().into()
    }

    #[track_caller]
    fn assert_rising<const N: usize>(values: [CqlValue; N]) {
        let ids = values.map(id);
        assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    }

    #[test]
    fn ids_keep_the_order_of_numbers() {
        assert_rising([i64::MIN, -10, -9, -1, 0, 9, 10, i64::MAX].map(CqlValue::BigInt));
        assert_rising([f64::NEG_INFINITY, -2.0, -0.5, -0.0, 0.0, 1e-9, 10.0].map(CqlValue::Double));
        let decimal = |(unscaled, places): (i32, i32)| {
            CqlValue::Decimal(CqlDecimal::from_signed_be_bytes_slice_and_exponent(
                &unscaled.to_be_bytes(),
                places,
            ))
        };
        assert_rising([(-2, 0), (-15, 1), (-125, 2), (0, 0), (10, 19), (95, 1), (1, -1)].map(decimal));
        let varint =
            |number: i128| CqlValue::Varint(CqlVarint::from_signed_bytes_be_slice(&number.to_be_bytes()));
        assert_rising([-LIMIT, -1, u64::MAX.into(), LIMIT - 1].map(varint));
        assert!(id_part(&varint(LIMIT)).is_err() && id_part(&decimal((1, 19))).is_err());
    }

    #[test]
    fn the_examples_of_the_manual_hold() {
        assert_eq!(id(CqlValue::Int(42)), "00000000000000000042");
        assert_eq!(id(CqlValue::BigInt(-1)), "-99999999999999999999");
        let timeuuid = CqlValue::Timeuuid("d2177dd0-eaa2-11de-a572-001b779c76e3".parse().unwrap());
        assert_eq!(id(timeuuid), "1deeaa2d2177dd0-25f2809bf71cf663");
        assert_eq!(id(CqlValue::Double(1.0)), "bff0000000000000");
    }

    #[test]
    fn joined_parts_stay_apart() {
        let joined = |parts: &[&str]| join(parts.iter().map(|part| Cow::from(*part)).collect());
        assert_eq!(joined(&["a:b"]), "a:b");
        assert_eq!(
            [["a:b", "c"], ["a", "b:c"], ["a\\", "b"]].map(|parts| joined(&parts)),
            [r"a\:b:c", r"a:b\:c", r"a\\:b"]
        );
    }
}
