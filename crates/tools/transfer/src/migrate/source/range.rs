//! The part of the table that is still to be read, as a checkpoint holds it.
//!
//! A [`Piece`] is a span of tokens and the database's paging state within it, so it advances inside a partition too.
//!
//! Pages count live rows, so even a page of one row can cross more tombstones than the database allows. Such a piece
//! is cut up: by token until one is left, then by the clustering columns. Each part that can hold rows before
//! the paging state keeps that state, so no row is read twice.

use serde::{Deserialize, Serialize};

use super::schema::Column;
use super::slice::Slice;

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
    /// The numbers that make the [`Slice`] in which `clustering` lies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<i64>,
    /// `None` is all rows.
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

    /// The ring in one piece.
    pub fn whole() -> Self {
        Self(vec![Piece::of((i64::MIN + 1, i64::MAX))])
    }

    /// Replaces the next piece with its parts. If it has none, the rest of its partition is dropped, and the error is
    /// its token.
    pub(super) fn cut(&mut self, clustering: &[Column]) -> Result<(), i64> {
        let Some(piece) = self.0.pop() else { return Ok(()) };
        let Some(parts) = piece.parts(clustering) else {
            self.0.retain(|other| other.tokens != piece.tokens);
            return Err(piece.tokens.0);
        };
        self.0.extend(parts.into_iter().rev());
        Ok(())
    }

    /// The share of the ring that is left.
    pub fn share(&self) -> f64 {
        self.0.iter().map(|piece| piece.tokens.1.abs_diff(piece.tokens.0) as f64 / RING).sum()
    }
}

impl Piece {
    fn of(tokens: Span) -> Self {
        Self { tokens, fixed: Vec::new(), clustering: None, paging: None }
    }

    /// Smaller pieces that hold the same rows, if there are any.
    fn parts(&self, clustering: &[Column]) -> Option<Vec<Self>> {
        let (first, last) = self.tokens;
        if first < last && self.paging.is_some() {
            return Some(vec![Self { tokens: (first, first), ..self.clone() }, Self::of((first + 1, last))]);
        }
        if first < last {
            return Some(cut(self.tokens, PARTS).map(Self::of).collect());
        }
        let mut fixed = self.fixed.clone();
        fixed.extend(self.clustering.filter(|span| span.0 == span.1).map(|span| span.0));
        let whole = Slice::new(clustering, &fixed)?.whole();
        let span = self.clustering.filter(|span| span.0 < span.1).unwrap_or(whole);
        Some(
            cut(span, PARTS)
                .map(|span| Self { fixed: fixed.clone(), clustering: Some(span), ..self.clone() })
                .collect(),
        )
    }
}

fn cut((first, last): Span, parts: usize) -> impl Iterator<Item = Span> {
    let length = i128::from(last) - i128::from(first) + 1;
    let edge = move |part: usize| i128::from(first) + length * part as i128 / parts as i128;
    let spans = (0..parts).map(move |part| (edge(part), edge(part + 1) - 1));
    spans.filter(|(first, last)| first <= last).map(|(first, last)| (first as i64, last as i64))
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
        let parts = piece.parts(&[]).unwrap();
        assert_eq!(parts, [Piece { tokens: (5, 5), ..piece.clone() }, Piece::of((6, 90))]);
        assert_eq!(parts[0].parts(&[]), None);
        let int =
            [Column { name: "c".into(), role: crate::migrate::Role::Clustering, cql_type: "int".into() }];
        let slices = parts[0].parts(&int).unwrap();
        assert!(slices.len() == PARTS && slices.iter().all(|slice| slice.paging == piece.paging));
        assert_eq!(Piece { clustering: Some((3, 3)), ..parts[0].clone() }.parts(&int), None);
    }
}
