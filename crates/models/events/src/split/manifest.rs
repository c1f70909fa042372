//! A generation's map of its bucket.
//!
//! Ranges tile the bucket up to `upto`, empty ones included. They are stored in sections, which never change, so a
//! read of an ultra-wide bucket loads only those that it crosses. The manifest itself only names the sections.

use bytes::Bytes;
use prost::Message;
use unskew_base::format::Record;
use unskew_store::{Position, Row, Span};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::namespace::Strategy;

#[derive(Clone, PartialEq, Message)]
pub struct Manifest {
    #[prost(uint32, tag = "1")]
    pub generation: u32,
    #[prost(sint64, tag = "2")]
    pub upto: i64,
    #[prost(enumeration = "Strategy", tag = "3")]
    pub strategy: i32,
    #[prost(message, repeated, tag = "4")]
    pub(crate) sections: Vec<SectionRef>,
}

impl Manifest {
    pub fn events(&self) -> u64 {
        self.sections.iter().map(|section| section.events).sum()
    }

    /// The size of the events as rows.
    pub fn bytes_before(&self) -> u64 {
        self.sections.iter().map(|section| section.bytes).sum()
    }

    /// The size of their copies.
    pub fn bytes_after(&self) -> u64 {
        self.sections.iter().map(|section| section.copied_bytes).sum()
    }

    pub fn pieces(&self) -> u32 {
        self.sections.iter().map(|section| section.pieces).sum()
    }

    pub fn reused_pieces(&self) -> u32 {
        self.sections.iter().map(|section| section.reused_pieces).sum()
    }

    /// The blocks whose events have no rows.
    pub fn sealed_pieces(&self) -> u32 {
        self.sections.iter().map(|section| section.sealed_pieces).sum()
    }

    /// The size of those events as rows.
    pub fn sealed_bytes(&self) -> u64 {
        self.sections.iter().map(|section| section.sealed_bytes).sum()
    }

    /// Where a draft ends so far.
    pub(crate) fn reached(&self, bucket_start: i64) -> Position {
        self.sections.last().map_or(Position::at(bucket_start), |section| section.bounds.span().end)
    }

    pub(crate) fn sections_in(&self, span: &Span) -> &[SectionRef] {
        &self.sections[overlapping(&self.sections, span, |section| &section.bounds)]
    }
}

/// Where a section is stored, and its totals.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct SectionRef {
    #[prost(message, required, tag = "1")]
    pub bounds: Bounds,
    #[prost(int64, tag = "2")]
    pub attempt: i64,
    #[prost(int64, tag = "3")]
    pub number: i64,
    #[prost(fixed64, tag = "4")]
    pub checksum: u64,
    #[prost(uint32, tag = "5")]
    pub ranges: u32,
    #[prost(uint64, tag = "6")]
    pub events: u64,
    #[prost(uint64, tag = "7")]
    pub bytes: u64,
    #[prost(uint64, tag = "8")]
    pub copied_bytes: u64,
    #[prost(uint32, tag = "9")]
    pub pieces: u32,
    #[prost(uint32, tag = "10")]
    pub reused_pieces: u32,
    #[prost(uint32, tag = "11")]
    pub sealed_pieces: u32,
    #[prost(uint64, tag = "12")]
    pub sealed_bytes: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Section {
    /// Adjacent, in order, and at least one.
    #[prost(message, repeated, tag = "1")]
    pub ranges: Vec<Range>,
}

impl Record for Section {
    const NAME: &'static str = "manifest section";
}

impl Section {
    pub fn indexes_in(&self, span: &Span) -> std::ops::Range<usize> {
        overlapping(&self.ranges, span, |range| &range.bounds)
    }

    pub fn name(&self, attempt: i64, number: i64, checksum: u64) -> SectionRef {
        let first = self.ranges[0].span();
        let last = self.ranges[self.ranges.len() - 1].span();
        let copied = self.ranges.iter().filter(|range| range.piece.is_some());
        let sealed = self.ranges.iter().filter(|range| range.sealed);
        SectionRef {
            bounds: Span { start: first.start, end: last.end }.into(),
            attempt,
            number,
            checksum,
            ranges: self.ranges.len() as u32,
            events: self.ranges.iter().map(|range| range.digest.events).sum(),
            bytes: self.ranges.iter().map(|range| range.digest.bytes).sum(),
            copied_bytes: self.ranges.iter().filter_map(|range| range.piece).map(|piece| piece.bytes).sum(),
            pieces: copied.clone().count() as u32,
            reused_pieces: copied.filter(|range| range.reused).count() as u32,
            sealed_pieces: sealed.clone().count() as u32,
            sealed_bytes: sealed.map(|range| range.digest.bytes).sum(),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Range {
    #[prost(message, required, tag = "1")]
    pub bounds: Bounds,
    /// Of the rows that the plan saw.
    #[prost(message, required, tag = "2")]
    pub digest: Digest,
    /// The times of the first and the last event.
    #[prost(sint64, tag = "3")]
    pub first_time: i64,
    #[prost(sint64, tag = "4")]
    pub last_time: i64,
    /// If not, the range is read from the rows. Only a node of store version 1 leaves one so.
    #[prost(bool, tag = "5")]
    pub copied: bool,
    /// Absent in an empty range.
    #[prost(message, optional, tag = "6")]
    pub piece: Option<Piece>,
    /// An encoded [`super::Summary`], which only filtered reads open.
    #[prost(bytes = "bytes", tag = "7")]
    pub summary: Bytes,
    /// Taken over from the generation before.
    #[prost(bool, tag = "8")]
    pub reused: bool,
    /// Unless it is amended, its block is all that is left of it.
    #[prost(bool, tag = "9")]
    pub sealed: bool,
    /// Of a sealed range, a bit for each event that a backfill wrote, lowest first. Zeros at the end are left out.
    #[prost(bytes = "bytes", tag = "10")]
    pub backfills: Bytes,
}

impl Range {
    pub fn span(&self) -> Span {
        self.bounds.span()
    }

    /// Whether `span` holds every event of the range.
    pub fn lies_in(&self, span: &Span) -> bool {
        span.covers(&self.span().intersect(&Span::times(self.first_time, self.last_time + 1)))
    }
}

/// Where the copy of a range is stored.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Piece {
    #[prost(int64, tag = "1")]
    pub attempt: i64,
    #[prost(int32, tag = "2")]
    pub lane: i32,
    #[prost(int64, tag = "3")]
    pub number: i64,
    #[prost(uint64, tag = "4")]
    pub bytes: u64,
    /// Of the stored bytes.
    #[prost(fixed64, tag = "5")]
    pub checksum: u64,
}

/// The checksum of a set of rows. It is a sum, so that the digests of adjacent ranges add up.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Digest {
    #[prost(uint64, tag = "1")]
    pub events: u64,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
    #[prost(fixed64, tag = "3")]
    pub checksum: u64,
}

impl Digest {
    pub fn of(rows: &[Row]) -> Self {
        let mut digest = Self::default();
        rows.iter().for_each(|row| digest.add_row(row));
        digest
    }

    pub fn add_row(&mut self, row: &Row) {
        let identity = xxh3_64_with_seed(&row.position.id, row.position.time as u64);
        self.add(Self {
            events: 1,
            bytes: row.size() as u64,
            checksum: xxh3_64_with_seed(&row.value, identity),
        });
    }

    pub fn add(&mut self, other: Self) {
        self.events += other.events;
        self.bytes += other.bytes;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}

/// A stored [`Span`]. It has ids as well as times, because a million events can share one instant.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Bounds {
    #[prost(sint64, tag = "1")]
    start_time: i64,
    #[prost(bytes = "bytes", tag = "2")]
    start_id: Bytes,
    #[prost(sint64, tag = "3")]
    end_time: i64,
    #[prost(bytes = "bytes", tag = "4")]
    end_id: Bytes,
}

impl Bounds {
    pub fn span(&self) -> Span {
        let start = Position::new(self.start_time, self.start_id.clone());
        Span { start, end: Position::new(self.end_time, self.end_id.clone()) }
    }
}

impl From<Span> for Bounds {
    fn from(Span { start, end }: Span) -> Self {
        Self { start_time: start.time, start_id: start.id, end_time: end.time, end_id: end.id }
    }
}

fn overlapping<T>(tiles: &[T], span: &Span, bounds: impl Fn(&T) -> &Bounds) -> std::ops::Range<usize> {
    if span.is_empty() {
        return 0..0;
    }
    let first = tiles.partition_point(|tile| bounds(tile).span().end <= span.start);
    first..first + tiles[first..].partition_point(|tile| bounds(tile).span().start < span.end)
}
