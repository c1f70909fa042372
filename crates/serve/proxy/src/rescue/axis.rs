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
    pub whole: Span,
}

impl Axis {
    pub fn of(kind: &Type) -> Option<Self> {
        let Type::Native(native) = *kind else { return None };
        let whole = match native {
            Native::TinyInt => i8::MIN.into()..=i8::MAX.into(),
            Native::SmallInt => i16::MIN.into()..=i16::MAX.into(),
            Native::Int => i32::MIN.into()..=i32::MAX.into(),
            Native::BigInt | Native::VarInt | Native::Timestamp => i64::MIN..=i64::MAX,
            Native::Date => 0..=u32::MAX.into(),
            Native::Time => 0..=DAY_MICROS * 1_000 - 1,
            Native::TimeUuid => 0..=(1 << 60) - 1,
            _ => return None,
        };
        Some(Self { native, whole })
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

    /// Orders encoded values as the database does.
    pub fn sort_key(&self, value: &[u8]) -> Option<(i64, Vec<u8>)> {
        Some((self.number(value)?, value.iter().skip(8).map(|byte| byte ^ 0x80).collect()))
    }

    /// Of the values that have this number.
    pub fn least(&self, number: i64) -> Vec<u8> {
        self.value(number, i8::MIN)
    }

    pub fn greatest(&self, number: i64) -> Vec<u8> {
        self.value(number, i8::MAX)
    }

    /// `None` if several values have this number.
    pub fn only(&self, number: i64) -> Option<Vec<u8>> {
        Some(self.least(number)).filter(|least| *least == self.greatest(number))
    }

    /// The database orders the last eight bytes of a `timeuuid` as signed. Each of them is `filler`.
    fn value(&self, number: i64, filler: i8) -> Vec<u8> {
        let bytes = number.to_be_bytes();
        let width = match self.native {
            Native::TinyInt => 1,
            Native::SmallInt => 2,
            Native::Int | Native::Date => 4,
            Native::VarInt => {
                (number ^ (number >> 63)).checked_ilog2().map_or(0, |bit| bit as usize + 1) / 8 + 1
            }
            Native::TimeUuid => {
                return [&bytes[4..], &bytes[2..4], &[bytes[0] | 0x10, bytes[1]], &[filler as u8; 8]]
                    .concat();
            }
            _ => 8,
        };
        bytes[8 - width..].into()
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

/// Equal parts, ascending. A single number is its only part.
pub fn parts(span: &Span) -> Vec<Span> {
    let start = i128::from(*span.start());
    let length = i128::from(*span.end()) - start + 1;
    cut(span, (1..PARTS).map(|part| start + length * part / PARTS))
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
