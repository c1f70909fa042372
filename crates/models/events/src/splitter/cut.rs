//! Cuts the rows of a span into ranges of about a block each, which tile it.

use unskew_block::MAX_EVENTS;
use unskew_store::{Order, Position, Row, Span};

use crate::split::Range;

/// A full range can still grow by a quarter to end on an instant, and by a quarter to take in a small remainder.
const RANGE_EVENTS: u64 = MAX_EVENTS as u64 * 5 / 8;

pub(crate) struct Planned {
    pub range: Range,
    /// Oldest first. A range that is kept has none.
    pub rows: Vec<Row>,
}

pub(crate) struct Cutter {
    block_bytes: usize,
    /// It waits for the next, which may be too small to stand alone.
    full: Option<Planned>,
    open: Planned,
}

impl Cutter {
    pub fn new(span: Span, block_bytes: usize) -> Self {
        Self { block_bytes, full: None, open: Planned::empty(span) }
    }

    /// Takes the next row, and returns a range if one is complete.
    pub fn push(&mut self, row: Row) -> Option<Planned> {
        let complete = self.cut_before(&row).and_then(|cut| {
            let span = self.open.range.span();
            let next = Planned::empty(span.beyond(cut.clone(), Order::Ascending));
            self.open.range.bounds = Span { end: cut, ..span }.into();
            self.full.replace(std::mem::replace(&mut self.open, next))
        });
        self.open.add(row);
        complete
    }

    /// The last one or two ranges.
    pub fn finish(self) -> Vec<Planned> {
        match self.full {
            Some(full) if !fills(&self.open.range, self.block_bytes, 1) => vec![full.join(self.open)],
            full => full.into_iter().chain([self.open]).collect(),
        }
    }

    /// Where the open range ends, if `row` is to begin the next. Amendments are whole instants, so cuts avoid ties.
    fn cut_before(&self, row: &Row) -> Option<Position> {
        let open = &self.open.range;
        if row.position.time > open.last_time {
            fills(open, self.block_bytes, 4).then(|| Position::at(row.position.time))
        } else {
            fills(open, self.block_bytes, 5).then(|| row.position.detached())
        }
    }
}

/// Whether `range` has reached this many quarters of the size of a block.
pub(super) fn fills(range: &Range, block_bytes: usize, quarters: u64) -> bool {
    4 * range.digest.bytes >= quarters * block_bytes as u64
        || 4 * range.digest.events >= quarters * RANGE_EVENTS
}

impl Planned {
    fn empty(span: Span) -> Self {
        Self { range: Range { bounds: span.into(), ..Range::default() }, rows: Vec::new() }
    }

    fn add(&mut self, row: Row) {
        if self.rows.is_empty() {
            self.range.first_time = row.position.time;
        }
        self.range.last_time = row.position.time;
        self.range.digest.add_row(&row);
        self.rows.push(row);
    }

    fn join(mut self, Self { range, rows }: Self) -> Self {
        self.range.bounds = Span { end: range.span().end, ..self.range.span() }.into();
        self.range.last_time = range.last_time;
        self.range.digest.add(range.digest);
        self.rows.extend(rows);
        self
    }
}
