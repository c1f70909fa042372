//! Numbers the values of a clustering column in their order, and cuts runs of those numbers.
//!
//! A read that fails has stepped over 100,000 tombstones, and one that finds nothing is nearly free. So a run is cut
//! into many parts at once.

use std::ops::RangeInclusive;

use unskew_cql::{Native, Type};

const PARTS: i128 = 64;
/// From the start of a `timeuuid`'s time, in 1582, to 1970. A tick is 100 ns.
const TICKS_TO_1970: i64 = 0x01B2_1DD2_1381_4000;
const DAY_OF_1970: i64 = 1 << 31;
const DAY_MICROS: i64 = 86_400_000_000;

pub type Span = RangeInclusive<i64>;

#[derive(Clone, Debug)]
pub struct Axis {
    native: Native,
    pub type_name: &'static str,
    pub whole: Span,
}

impl Axis {
    pub fn of(kind: &Type) -> Option<Self> {
        let Type::Native(native) = *kind else { return None };
        let (type_name, whole) = match native {
            Native::TinyInt => ("tinyint", i8::MIN.into()..=i8::MAX.into()),
            Native::SmallInt => ("smallint", i16::MIN.into()..=i16::MAX.into()),
            Native::Int => ("int", i32::MIN.into()..=i32::MAX.into()),
            Native::BigInt => ("bigint", i64::MIN..=i64::MAX),
            Native::VarInt => ("varint", i64::MIN..=i64::MAX),
            Native::Timestamp => ("timestamp", i64::MIN..=i64::MAX),
            Native::Date => ("date", 0..=u32::MAX.into()),
            Native::Time => ("time", 0..=DAY_MICROS * 1_000 - 1),
            Native::TimeUuid => ("timeuuid", 0..=(1 << 60) - 1),
            _ => return None,
        };
        Some(Self { native, type_name, whole })
    }

    /// Of an encoded value. All `timeuuid`s of one tick have one number.
    pub fn number(&self, value: &[u8]) -> Option<i64> {
        let number = match self.native {
            Native::Date => u32::from_be_bytes(value.try_into().ok()?).into(),
            Native::TimeUuid => {
                let high = (u128::from_be_bytes(value.try_into().ok()?) >> 64) as u64;
                ((high & 0x0fff) << 48 | (high >> 16 & 0xffff) << 32 | high >> 32) as i64
            }
            _ => {
                let (first, rest) = value.split_first().filter(|_| value.len() <= 8)?;
                rest.iter().fold(i64::from(*first as i8), |number, byte| number << 8 | i64::from(*byte))
            }
        };
        self.whole.contains(&number).then_some(number)
    }

    /// The least value that has this number.
    pub fn literal(&self, number: i64) -> String {
        if self.native != Native::TimeUuid {
            return number.to_string();
        }
        // The database orders the last eight bytes as signed.
        format!("{:08x}-{:04x}-1{:03x}-8080-808080808080", number as u32, (number >> 32) as u16, number >> 48)
    }

    /// Values crowd around the present, or around zero. So the first parts grow with their distance from there.
    pub fn first_parts(&self, span: &Span, now_micros: i64) -> Vec<Span> {
        let centre = match self.native {
            Native::Timestamp => now_micros / 1_000,
            Native::Date => DAY_OF_1970 + now_micros / DAY_MICROS,
            Native::TimeUuid => TICKS_TO_1970.saturating_add(now_micros.saturating_mul(10)),
            _ => 0,
        };
        let centre = i128::from(centre.max(*span.start()).min(*span.end()));
        let distances = (6..32).map(|power| 4i128.pow(power));
        let below = distances.clone().rev().map(|distance| centre - distance);
        cut(span, below.chain(distances.map(|distance| centre + distance)))
    }
}

/// Equal parts, ascending. A single number has none.
pub fn parts(span: &Span) -> Option<Vec<Span>> {
    let start = i128::from(*span.start());
    let length = i128::from(*span.end()) - start + 1;
    (length > 1).then(|| cut(span, (1..PARTS).map(|part| start + length * part / PARTS)))
}

/// Begins a new part at each of the ascending `starts` that is inside `span`.
fn cut(span: &Span, starts: impl Iterator<Item = i128>) -> Vec<Span> {
    let mut parts = Vec::new();
    let mut first = *span.start();
    for next in starts.filter_map(|start| i64::try_from(start).ok()) {
        if first < next && next <= *span.end() {
            parts.push(first..=next - 1);
            first = next;
        }
    }
    parts.push(first..=*span.end());
    parts
}
