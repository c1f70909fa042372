//! Reads a span page by page, and gets past deleted rows.
//!
//! Cassandra fails a read that steps over 100,000 tombstones, and the same rows can be read in narrower spans. So
//! a span that fails is cut into pieces: by time, or by the bytes of the id once one instant is left. The cuts wait
//! on a stack, and no read crosses one, so a span that has failed is never tried again.

use std::sync::Arc;

use crate::{Order, Position, Query, Result, Row, Span, Store, StoreError};

pub(crate) const PIECES: usize = 16;
/// Sixteen levels reach one instant, and two more pass each byte of a prefix that its ids share.
const MAX_DEPTH: u32 = 16 + 2 * 512;
/// Tombstones leave some pieces readable. A replica that fails every read does not.
pub(crate) const MAX_FAILURES_IN_A_ROW: u32 = 48;

pub struct Scan {
    store: Arc<dyn Store>,
    /// Its span is the piece being read.
    query: Query,
    /// How often the span was divided to make that piece.
    depth: u32,
    /// The later pieces, the next on top: where each ends, and its depth.
    later: Vec<(Position, u32)>,
    queries: u32,
    met_tombstones: bool,
    /// Whether the next read may leave out the bounds.
    is_whole: bool,
}

impl Scan {
    pub fn new(store: Arc<dyn Store>, query: Query) -> Self {
        Self { store, query, depth: 0, later: Vec::new(), queries: 0, met_tombstones: false, is_whole: false }
    }

    /// Says that the partition has no row outside the span. The first read then has no bounds, which is quicker.
    pub fn covers_the_partition(&mut self) {
        self.is_whole = true;
    }

    /// Makes one successful read, which may hold no rows. `None` means that all is read.
    ///
    /// A call that fails or is dropped loses no rows, and the next one goes on from the same place.
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        self.read().await.map_err(|error| {
            let Query { table, partition, .. } = &self.query;
            error.during(format_args!("reading {:?} in {}", partition.key, table.name))
        })
    }

    #[expect(clippy::disallowed_methods, reason = "this is what gets past deleted rows")]
    async fn read(&mut self) -> Result<Option<Vec<Row>>> {
        if self.query.span.is_empty() {
            return Ok(None);
        }
        let mut failures = 0;
        loop {
            self.queries = self.queries.saturating_add(1);
            let unbounded =
                std::mem::take(&mut self.is_whole).then(|| Query { span: Span::ALL, ..self.query.clone() });
            match self.store.read(unbounded.as_ref().unwrap_or(&self.query)).await {
                Ok(page) => {
                    self.advance(page.rest.map(|rest| rest.intersect(&self.query.span)));
                    return Ok(Some(page.rows));
                }
                Err(error @ StoreError::Tombstones(_)) => {
                    self.met_tombstones = true;
                    failures += 1;
                    if failures >= MAX_FAILURES_IN_A_ROW || !self.divide() {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Sets the most rows that the following reads return.
    pub fn set_rows(&mut self, rows: usize) {
        self.query.rows = rows.max(1);
    }

    /// All that is still unread.
    pub fn rest(&self) -> Option<Span> {
        let Query { span, order, .. } = &self.query;
        let rest = match self.later.first() {
            Some((far, _)) => span.beyond(far.clone(), order.reversed()),
            None => span.clone(),
        };
        (!rest.is_empty()).then_some(rest)
    }

    /// The reads sent so far, failed ones included.
    pub fn queries(&self) -> u32 {
        self.queries
    }

    pub fn met_tombstones(&self) -> bool {
        self.met_tombstones
    }

    /// Reads to the end. It is for spans that are known to be small.
    pub async fn collect(mut self) -> Result<Vec<Row>> {
        let mut all = Vec::new();
        while let Some(mut rows) = self.next().await? {
            all.append(&mut rows);
        }
        Ok(all)
    }

    fn advance(&mut self, rest: Option<Span>) {
        let Query { span, order, .. } = &mut self.query;
        if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
            *span = rest;
            return;
        }
        *span = span.beyond(span.far(*order).clone(), *order);
        if let Some((far, depth)) = self.later.pop() {
            *span = span.beyond(far, order.reversed());
            self.depth = depth;
        }
    }

    /// Narrows the current piece to its first part, if it can be divided.
    fn divide(&mut self) -> bool {
        let Query { span, order, .. } = &mut self.query;
        let mut cuts = cuts(span);
        if *order == Order::Ascending {
            cuts.reverse();
        }
        let Some(nearest) = cuts.pop().filter(|_| self.depth < MAX_DEPTH) else { return false };
        self.depth += 1;
        self.later.push((span.far(*order).clone(), self.depth));
        self.later.extend(cuts.into_iter().map(|cut| (cut, self.depth)));
        *span = span.beyond(nearest, order.reversed());
        true
    }
}

/// Ascending positions strictly inside `span`. There are none if it holds a single position.
pub(crate) fn cuts(span: &Span) -> Vec<Position> {
    let Span { start, end } = span;
    let end_time = i128::from(end.time) + i128::from(!end.id.is_empty());
    let times = steps(start.time.into(), end_time).filter_map(|time| i64::try_from(time).ok());
    let by_time = inside(span, times.map(Position::at));
    if !by_time.is_empty() {
        return by_time;
    }
    (0..=start.id.len())
        .map(|index| cuts_at_byte(span, index))
        .find(|cuts| !cuts.is_empty())
        .unwrap_or_default()
}

/// The cuts of one instant whose ids differ from the start's in the byte at `index`.
fn cuts_at_byte(span: &Span, index: usize) -> Vec<Position> {
    let Span { start, end } = span;
    let prefix = &start.id[..index];
    let byte = |position: &Position| position.id.get(index).map_or(0, |byte| i128::from(*byte));
    let high = if end.time == start.time && end.id.starts_with(prefix) { byte(end) } else { 256 };
    let bytes = steps(byte(start), high).filter_map(|byte| u8::try_from(byte).ok());
    inside(span, bytes.map(|byte| Position::new(start.time, [prefix, &[byte]].concat())))
}

fn steps(low: i128, high: i128) -> impl Iterator<Item = i128> {
    (0..=PIECES as i128).map(move |step| low + (high - low) * step / PIECES as i128)
}

fn inside(span: &Span, positions: impl Iterator<Item = Position>) -> Vec<Position> {
    let mut cuts: Vec<_> = positions.filter(|cut| span.start < *cut && *cut < span.end).collect();
    cuts.dedup();
    cuts
}

#[cfg(test)]
mod tests;
