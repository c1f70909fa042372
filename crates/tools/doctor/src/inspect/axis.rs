//! Cuts the values of a clustering column into slices, by giving numbers to some of them in their order.

use unskew_transfer::migrate::{Column, quote};

use super::cursor::Span;

/// The printable characters of ASCII, from the space on.
const CHARACTERS: i64 = 95;
const TEXT_LENGTH: u32 = 9;

pub struct Axis {
    column: String,
    pub whole: Span,
    literal: fn(i64) -> String,
}

impl Axis {
    pub fn of(column: &Column) -> Option<Self> {
        let number = |number: i64| number.to_string();
        let (whole, literal): (Span, fn(i64) -> String) = match &*column.cql_type {
            "tinyint" => (i8::MIN.into()..=i8::MAX.into(), number),
            "smallint" => (i16::MIN.into()..=i16::MAX.into(), number),
            "int" => (i32::MIN.into()..=i32::MAX.into(), number),
            "bigint" | "timestamp" | "varint" | "decimal" | "float" | "double" => {
                (i64::MIN..=i64::MAX, number)
            }
            "date" => (0..=u32::MAX.into(), number),
            "time" => (0..=86_400_000_000_000 - 1, number),
            "timeuuid" => (0..=1 << 43, |millis| format!("minTimeuuid({millis})")),
            "uuid" => (0..=u32::MAX.into(), |high| format!("{high:08x}-0000-4000-0000-000000000000")),
            "blob" => (0..=(1 << 56) - 1, |prefix| format!("0x{prefix:014x}")),
            "text" | "ascii" => (0..=CHARACTERS.pow(TEXT_LENGTH) - 1, text),
            _ => return None,
        };
        Some(Self { column: quote(&column.name), whole, literal })
    }

    /// Tiles [`Self::whole`]. Numbers crowd around zero, so the parts grow with their distance from it.
    pub fn first_parts(&self) -> Vec<Span> {
        let distances = (6..32).map(|power| 4i64.pow(power));
        let starts = distances.clone().rev().map(|distance| -distance).chain(distances);
        let mut parts = Vec::new();
        let mut first = *self.whole.start();
        for next in starts.filter(|next| next > self.whole.start() && next <= self.whole.end()) {
            parts.push(first..=next - 1);
            first = next;
        }
        parts.push(first..=*self.whole.end());
        parts
    }

    /// The end of a `WHERE` on a token. Slices that tile [`Self::whole`] hold every value once.
    pub fn filter(&self, span: &Span) -> String {
        let Self { column, whole, literal } = self;
        let mut filter = String::new();
        if span.start() > whole.start() {
            filter += &format!(" AND {column} >= {}", literal(*span.start()));
        }
        if span.end() < whole.end() {
            filter += &format!(" AND {column} < {}", literal(span.end() + 1));
        }
        filter
    }
}

fn text(number: i64) -> String {
    let character = |place| char::from(b' ' + (number / CHARACTERS.pow(place) % CHARACTERS) as u8);
    let text: String = (0..TEXT_LENGTH).rev().map(character).collect();
    format!("'{}'", text.replace('\'', "''"))
}
