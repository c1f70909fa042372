//! The part of the table that is still to be read, as a checkpoint holds it.
//!
//! A [`Piece`] is a span of tokens and the database's paging state within it, so it advances inside a partition too.
//!
//! Pages count live rows, so even a page of one row can cross more tombstones than the database allows. Such a piece
//! is cut up: by token until one is left, then by the first clustering column. Each part that can hold rows before
//! the paging state keeps that state, so no row is read twice.

use scylla::value::{CqlDate, CqlTime, CqlTimestamp, CqlTimeuuid, CqlValue};
use serde::{Deserialize, Serialize};

/// The ranges into which the ring is first cut.
const RANGES: usize = 256;
/// A read that fails is far dearer than one that finds nothing, so a piece is cut in many parts at once.
const PARTS: usize = 16;
const RING: f64 = u64::MAX as f64;

/// The first and the last of a run of numbers.
pub type Span = (i64, i64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Piece {
    /// It begins with the token of the last row read, if there is one.
    pub tokens: Span,
    /// Values of the first clustering column, on its [`Axis`]. `None` is all of them.
    pub clustering: Option<Span>,
    pub paging: Option<Vec<u8>>,
}

/// Pieces that one worker reads, the next one last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range(pub Vec<Piece>);

impl Range {
    /// The whole ring. No key has the least token.
    pub fn ring() -> Vec<Self> {
        cut((i64::MIN + 1, i64::MAX), RANGES).map(|tokens| Self(vec![Piece::of(tokens)])).collect()
    }

    /// The share of the ring that is left.
    pub fn share(&self) -> f64 {
        self.0.iter().map(|piece| piece.tokens.1.abs_diff(piece.tokens.0) as f64 / RING).sum()
    }
}

impl Piece {
    fn of(tokens: Span) -> Self {
        Self { tokens, clustering: None, paging: None }
    }

    /// Smaller pieces that hold the same rows, if there are any.
    pub fn parts(&self, axis: Option<Axis>) -> Option<Vec<Self>> {
        let (first, last) = self.tokens;
        if first < last && self.paging.is_some() {
            return Some(vec![Self { tokens: (first, first), ..self.clone() }, Self::of((first + 1, last))]);
        }
        if first < last {
            return Some(cut(self.tokens, PARTS).map(Self::of).collect());
        }
        let span = self.clustering.or(axis.map(Axis::whole)).filter(|span| span.0 < span.1)?;
        Some(cut(span, PARTS).map(|span| Self { clustering: Some(span), ..self.clone() }).collect())
    }
}

fn cut((first, last): Span, parts: usize) -> impl Iterator<Item = Span> {
    let length = i128::from(last) - i128::from(first) + 1;
    let edge = move |part: usize| i128::from(first) + length * part as i128 / parts as i128;
    let spans = (0..parts).map(move |part| (edge(part), edge(part + 1) - 1));
    spans.filter(|(first, last)| first <= last).map(|(first, last)| (first as i64, last as i64))
}

/// A type of clustering column whose values can be numbered in their order.
#[derive(Clone, Copy, Debug)]
pub enum Axis {
    Int,
    BigInt,
    Timestamp,
    Date,
    Time,
    Timeuuid,
}

impl Axis {
    pub fn of(cql_type: &str) -> Option<Self> {
        Some(match cql_type {
            "int" => Self::Int,
            "bigint" => Self::BigInt,
            "timestamp" => Self::Timestamp,
            "date" => Self::Date,
            "time" => Self::Time,
            "timeuuid" => Self::Timeuuid,
            _ => return None,
        })
    }

    fn whole(self) -> Span {
        match self {
            Self::Int => (i32::MIN.into(), i32::MAX.into()),
            Self::BigInt | Self::Timestamp => (i64::MIN, i64::MAX),
            Self::Date => (0, u32::MAX.into()),
            Self::Time => (0, 86_400_000_000_000 - 1),
            Self::Timeuuid => (0, (1 << 60) - 1),
        }
    }

    /// The least and the greatest value of a span.
    pub fn bounds(self, (first, last): Span) -> [CqlValue; 2] {
        // The database orders the last eight bytes of a timeuuid as signed.
        [(first, 0x80), (last, 0x7f)].map(|(number, filler)| match self {
            Self::Int => CqlValue::Int(number as i32),
            Self::BigInt => CqlValue::BigInt(number),
            Self::Timestamp => CqlValue::Timestamp(CqlTimestamp(number)),
            Self::Date => CqlValue::Date(CqlDate(number as u32)),
            Self::Time => CqlValue::Time(CqlTime(number)),
            Self::Timeuuid => {
                let low = number as u32;
                let middle = (number >> 32) as u16;
                let high = (number >> 48) as u16;
                CqlValue::Timeuuid(CqlTimeuuid::from_fields(low, middle, high | 0x1000, &[filler; 8]))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_tile_their_span() {
        for span in [(i64::MIN + 1, i64::MAX), (-3, 4), (7, 7), (i64::MAX - 17, i64::MAX)] {
            let parts: Vec<_> = cut(span, PARTS).collect();
            assert_eq!((parts[0].0, parts[parts.len() - 1].1), span);
            assert!(parts.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0), "{parts:?}");
        }
        assert!((Range::ring().iter().map(Range::share).sum::<f64>() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn only_the_partition_being_read_keeps_the_paging_state() {
        let piece = Piece { paging: Some(vec![1]), ..Piece::of((5, 90)) };
        let parts = piece.parts(None).unwrap();
        assert_eq!(parts, [Piece { tokens: (5, 5), ..piece.clone() }, Piece::of((6, 90))]);
        assert_eq!(parts[0].parts(None), None);
        let slices = parts[0].parts(Some(Axis::Int)).unwrap();
        assert!(slices.len() == PARTS && slices.iter().all(|slice| slice.paging == piece.paging));
        assert_eq!(Piece { clustering: Some((3, 3)), ..parts[0].clone() }.parts(Some(Axis::Int)), None);
    }
}
