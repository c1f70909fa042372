//! The database's order among the values of one type.

use std::cmp::Ordering;
use std::net::IpAddr;

use num_bigint::{BigInt, Sign};
use scylla::value::{CqlDecimal, CqlValue};
use uuid::Uuid;

use crate::files::times::ids::ticks;
use crate::migrate::mapping::integer;

pub fn compare(a: &CqlValue, b: &CqlValue) -> Ordering {
    use CqlValue::*;
    match (a, b) {
        (Ascii(a), Ascii(b)) | (Text(a), Text(b)) => a.cmp(b),
        (Blob(a), Blob(b)) => a.cmp(b),
        (Boolean(a), Boolean(b)) => a.cmp(b),
        (Varint(a), Varint(b)) => num_bigint::BigInt::from_signed_bytes_be(a.as_signed_bytes_be_slice())
            .cmp(&num_bigint::BigInt::from_signed_bytes_be(b.as_signed_bytes_be_slice())),
        (Decimal(a), Decimal(b)) => decimals(a, b),
        (Float(a), Float(b)) => floats((*a).into(), (*b).into()),
        (Double(a), Double(b)) => floats(*a, *b),
        (Uuid(a), Uuid(b)) => uuid_key(a).cmp(&uuid_key(b)),
        (Timeuuid(a), Timeuuid(b)) => a.cmp(b),
        (Inet(a), Inet(b)) => octets(a).cmp(&octets(b)),
        (Timestamp(a), Timestamp(b)) => a.0.cmp(&b.0),
        (Date(a), Date(b)) => a.0.cmp(&b.0),
        (Time(a), Time(b)) => a.0.cmp(&b.0),
        (Duration(a), Duration(b)) => {
            (a.months, a.days, a.nanoseconds).cmp(&(b.months, b.days, b.nanoseconds))
        }
        _ => integer(a).cmp(&integer(b)).then_with(|| sequences(&parts(a), &parts(b))),
    }
}

/// The values that a value holds, in the order in which they count.
fn parts(value: &CqlValue) -> Vec<Option<&CqlValue>> {
    match value {
        CqlValue::List(all) | CqlValue::Set(all) | CqlValue::Vector(all) => all.iter().map(Some).collect(),
        CqlValue::Map(pairs) => pairs.iter().flat_map(|(key, value)| [Some(key), Some(value)]).collect(),
        CqlValue::Tuple(fields) => fields.iter().map(Option::as_ref).collect(),
        CqlValue::UserDefinedType { fields, .. } => fields.iter().map(|field| field.1.as_ref()).collect(),
        _ => Vec::new(),
    }
}

fn sequences(a: &[Option<&CqlValue>], b: &[Option<&CqlValue>]) -> Ordering {
    let mut orders = a.iter().zip(b).map(|pair| match pair {
        (Some(a), Some(b)) => compare(a, b),
        (a, b) => a.is_some().cmp(&b.is_some()),
    });
    orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
}

/// By their digits, since an exponent may be too large to multiply out.
pub fn decimals(a: &CqlDecimal, b: &CqlDecimal) -> Ordering {
    let split = |number: &CqlDecimal| {
        let (bytes, places) = number.as_signed_be_bytes_slice_and_exponent();
        let unscaled = BigInt::from_signed_bytes_be(bytes);
        let digits = unscaled.magnitude().to_string();
        (unscaled.sign(), (digits.len() as i64 - i64::from(places), digits.trim_end_matches('0').to_owned()))
    };
    match (split(a), split(b)) {
        ((Sign::Plus, a), (Sign::Plus, b)) => a.cmp(&b),
        ((Sign::Minus, a), (Sign::Minus, b)) => b.cmp(&a),
        ((a, _), (b, _)) => a.cmp(&b),
    }
}

/// There is one NaN, and it is the greatest.
fn floats(a: f64, b: f64) -> Ordering {
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}

fn uuid_key(id: &Uuid) -> (usize, u64, u64) {
    let (high, low) = id.as_u64_pair();
    let version = id.get_version_num();
    (version, if version == 1 { ticks(*id) } else { high }, low)
}

fn octets(address: &IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
