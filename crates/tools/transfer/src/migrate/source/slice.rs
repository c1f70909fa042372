//! Slices of one partition, as restrictions on its clustering columns.
//!
//! An [`Axis`] numbers some of a column's values in their order. The slice of a span runs from the value of its first
//! number up to that of the number after its last, and is open at the axis's ends. So spans that tile the axis hold
//! every value once.
//!
//! A span of one number can be *fixed*, and the cutting then goes on within it: along the next column if the number
//! stands for one value, and along the next character or byte if the column is a text or a blob.

use scylla::value::{CqlDate, CqlDecimal, CqlTime, CqlTimestamp, CqlTimeuuid, CqlValue, CqlVarint};
use uuid::Uuid;

use super::range::Span;
use super::schema::{Column, quote};

/// On the axis of a text or a blob: it ends here.
const END: i64 = -1;
const SURROGATES: std::ops::Range<i64> = 0xd800..0xe000;
const INFINITY: i64 = f64::INFINITY.to_bits() as i64;
const FLOAT_INFINITY: i64 = f32::INFINITY.to_bits() as i64;

#[derive(Clone, Copy)]
struct Axis {
    whole: Span,
    values: Values,
}

#[derive(Clone, Copy)]
enum Values {
    /// Each value has a number.
    All(fn(i64) -> CqlValue),
    /// Others lie between those that have one.
    Some(fn(i64) -> CqlValue),
    /// A value is a run of numbers.
    Runs(fn(&[i64]) -> CqlValue),
}

impl Axis {
    fn of(cql_type: &str) -> Option<Self> {
        use CqlValue as V;
        use Values::{All, Runs, Some as Few};
        const LONG: Span = (i64::MIN, i64::MAX);
        let (whole, values) = match cql_type {
            "boolean" => ((-1, 1), All(|n| V::Boolean(n > 0))),
            "tinyint" => ((i8::MIN.into(), i8::MAX.into()), All(|n| V::TinyInt(n as i8))),
            "smallint" => ((i16::MIN.into(), i16::MAX.into()), All(|n| V::SmallInt(n as i16))),
            "int" => ((i32::MIN.into(), i32::MAX.into()), All(|n| V::Int(n as i32))),
            "bigint" => (LONG, All(V::BigInt)),
            "timestamp" => (LONG, All(|n| V::Timestamp(CqlTimestamp(n)))),
            "date" => ((0, u32::MAX.into()), All(|n| V::Date(CqlDate(n as u32)))),
            "time" => ((0, 86_400_000_000_000 - 1), All(|n| V::Time(CqlTime(n)))),
            "varint" => (LONG, Few(|n| V::Varint(CqlVarint::from_signed_bytes_be_slice(&n.to_be_bytes())))),
            "decimal" => (
                LONG,
                Few(|n| V::Decimal(CqlDecimal::from_signed_be_bytes_slice_and_exponent(&n.to_be_bytes(), 6))),
            ),
            "float" => (
                (-FLOAT_INFINITY, FLOAT_INFINITY),
                Few(|n| V::Float(f32::from_bits(n.unsigned_abs() as u32).copysign(n as f32))),
            ),
            "double" => (
                (-INFINITY, INFINITY),
                Few(|n| V::Double(f64::from_bits(n.unsigned_abs()).copysign(n as f64))),
            ),
            // The database orders the last eight bytes of a timeuuid as signed.
            "timeuuid" => {
                ((0, (1 << 60) - 1), Few(|n| V::Timeuuid(CqlTimeuuid::from(version_1(n as u64, 0x80)))))
            }
            "uuid" => (LONG, Few(|n| V::Uuid(uuid(n)))),
            "blob" => ((END, 0xff), Runs(|run| V::Blob(run.iter().map(|n| *n as u8).collect()))),
            "ascii" => ((END, 0x7f), Runs(|run| V::Ascii(text(run)))),
            "text" => (
                (END, char::MAX as i64 - (SURROGATES.end - SURROGATES.start)),
                Runs(|run| V::Text(text(run))),
            ),
            _ => return None,
        };
        Some(Self { whole, values })
    }
}

fn version_1(ticks: u64, filler: u8) -> Uuid {
    Uuid::from_fields(
        ticks as u32,
        (ticks >> 32) as u16,
        (ticks >> 48) as u16 & 0x0fff | 0x1000,
        &[filler; 8],
    )
}

/// UUIDs are ordered by their version, and then by their time or else their first bytes.
fn uuid(number: i64) -> Uuid {
    let bits = (number ^ i64::MIN) as u64;
    match bits >> 60 {
        1 => version_1(bits, 0),
        version => Uuid::from_u64_pair((bits >> 12) << 16 | version << 12 | bits & 0x0fff, 0),
    }
}

fn text(run: &[i64]) -> String {
    let code = |n: i64| if n < SURROGATES.start { n } else { n + SURROGATES.end - SURROGATES.start };
    run.iter().filter_map(|n| char::from_u32(code(*n) as u32)).collect()
}

/// The end of a `WHERE`, and its values.
#[derive(Debug, Default, PartialEq)]
pub struct Restrictions {
    pub text: String,
    pub values: Vec<CqlValue>,
}

impl Restrictions {
    fn add(&mut self, column: &Column, operator: &str, value: Option<CqlValue>) {
        if let Some(value) = value {
            self.text += &format!(" AND {} {operator} ?", quote(&column.name));
            self.values.push(value);
        }
    }
}

/// The rows that some fixed numbers leave, and the axis along which they can be cut.
pub struct Slice<'a> {
    restrictions: Restrictions,
    column: &'a Column,
    axis: Axis,
    /// What the column's values begin with.
    prefix: Vec<i64>,
}

impl<'a> Slice<'a> {
    /// `None` if the rows cannot be cut.
    pub fn new(clustering: &'a [Column], fixed: &[i64]) -> Option<Self> {
        let mut columns = clustering.iter();
        let mut next = |restrictions| {
            let column = columns.next()?;
            Some(Self { restrictions, column, axis: Axis::of(&column.cql_type)?, prefix: Vec::new() })
        };
        let mut slice = next(Restrictions::default())?;
        for &number in fixed {
            let value = match slice.axis.values {
                Values::Runs(_) if number != END => {
                    slice.prefix.push(number);
                    continue;
                }
                Values::Runs(value) => value(&slice.prefix),
                // The least number also stands for the value of no bytes, which any type may have.
                Values::All(value) if number > slice.axis.whole.0 => value(number),
                _ => return None,
            };
            slice.restrictions.add(slice.column, "=", Some(value));
            slice = next(slice.restrictions)?;
        }
        Some(slice)
    }

    pub fn whole(&self) -> Span {
        self.axis.whole
    }

    pub fn within(mut self, (first, last): Span) -> Restrictions {
        let (least, greatest) = self.axis.whole;
        let (from, to) = match self.axis.values {
            Values::All(value) | Values::Some(value) => {
                ((first > least).then(|| value(first)), (last < greatest).then(|| value(last + 1)))
            }
            Values::Runs(value) => {
                let from = [&self.prefix[..], Some(first).filter(|first| *first != END).as_slice()].concat();
                let mut to = [&self.prefix[..], &[last]].concat();
                while to.pop_if(|number| *number == greatest).is_some() {}
                to.last_mut().into_iter().for_each(|number| *number += 1);
                [from, to].map(|run| (!run.is_empty()).then(|| value(&run))).into()
            }
        };
        self.restrictions.add(self.column, ">=", from);
        self.restrictions.add(self.column, "<", to);
        self.restrictions
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::migrate::{Role, text};

    fn slice(types: &[&str], fixed: &[i64], span: Span) -> Option<String> {
        let column =
            |of: &&str| Column { name: (*of).into(), role: Role::Clustering, cql_type: (*of).into() };
        let columns: Vec<_> = types.iter().map(column).collect();
        let found = Slice::new(&columns, fixed)?.within(span);
        Some(
            found
                .values
                .iter()
                .fold(found.text.replace('"', ""), |all, value| all.replacen('?', &text(value), 1)),
        )
    }

    #[test]
    fn a_slice_is_open_at_the_ends_of_its_axis_and_goes_on_within_a_fixed_number() {
        let [a, b] = ['a' as i64, 'b' as i64];
        assert_eq!(slice(&["tinyint"], &[], (-128, 3)).unwrap(), " AND tinyint < 4");
        assert_eq!(slice(&["int", "double"], &[7], (0, INFINITY)).unwrap(), " AND int = 7 AND double >= 0");
        assert_eq!(slice(&["text"], &[a], (END, b)).unwrap(), " AND text >= a AND text < ac");
        assert_eq!(slice(&["ascii"], &[a, 0x7f], (b, 0x7f)).unwrap(), " AND ascii >= a\x7fb AND ascii < b");
        assert_eq!(
            slice(&["text", "int"], &[a, END], (1, 1)).unwrap(),
            " AND text = a AND int >= 1 AND int < 2"
        );
        assert_eq!(
            slice(&["uuid"], &[], (i64::MIN + (4 << 60) + 0x1234, i64::MAX)).unwrap(),
            " AND uuid >= 00000000-0001-4234-0000-000000000000"
        );
        assert_eq!([slice(&["int"], &[7], (0, 0)), slice(&["timeuuid", "int"], &[7], (0, 0))], [None, None]);
    }
}
