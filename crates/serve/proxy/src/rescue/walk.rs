//! Reads slice after slice until the caller's page is full, and cuts up each slice that fails.
//!
//! The database's paging state holds the last row that it returned and what is left of the `LIMIT`s, and it fits any
//! slice of the same partition. So each read is given the state of the one before, and the caller gets the last. The
//! proxy has no paging state of its own, and the next page may be asked of any proxy or of the database itself.
//!
//! A slice that ends before its page is full gives no state. It is read again, with a page that its rows just fill.

use bytes::Bytes;

use super::axis::{self, Span};
use super::plan::Plan;
use super::{Caller, is_tombstone_failure};
use crate::wire::{Cursor, Envelope, Metadata, Outcome, Response, Rows};

const MAX_QUERIES: u32 = 1_000;
const MAX_FAILURES: u32 = 20;
const MAX_BYTES: usize = 8 << 20;
/// For each read, where the caller wants more or does not page.
const MAX_PAGE_ROWS: usize = 5_000;

/// Why the caller keeps its error.
#[derive(Debug)]
pub enum Stop {
    Lost,
    OverBudget,
    /// The database refused a read, or the answer cannot be had from slices.
    Unanswerable,
}

struct Walk<'a> {
    caller: &'a dyn Caller,
    plan: &'a Plan<'a>,
    /// The caller's range.
    whole: Span,
    page_size: usize,
    page: Page,
    queries: u32,
    failures: u32,
}

#[derive(Default)]
struct Page {
    count: usize,
    cells: Vec<u8>,
    /// The first answer, for its columns.
    first: Option<Envelope>,
    /// After the last row.
    paging_state: Option<Bytes>,
}

/// What is left to do with a slice.
enum Next {
    ReadOn,
    Cut,
    Leave,
    /// The statement's limit is reached.
    Finish,
}

pub async fn read_page(caller: &dyn Caller, plan: &Plan<'_>, now_micros: i64) -> Result<Envelope, Stop> {
    let page_size = plan.parameters.page_size.and_then(|size| usize::try_from(size).ok());
    let page_size = page_size.filter(|size| *size > 0).unwrap_or(usize::MAX);
    // The database does not page, and ignores a paging state, where the `LIMIT` fits in a page.
    let paging_state = plan.parameters.paging_state.filter(|_| page_size < plan.limit);
    let page = Page { paging_state: paging_state.map(Bytes::copy_from_slice), ..Page::default() };
    let mut walk =
        Walk { caller, plan, whole: plan.axis.whole.clone(), page_size, page, queries: 0, failures: 0 };
    walk.whole = walk.range().await?;
    walk.fill(plan.axis.first_parts(&walk.whole, now_micros)).await?;
    if walk.page.count == 0 && paging_state.is_none() && plan.may_return_static_row() {
        return Err(Stop::Unanswerable);
    }
    walk.answer()
}

impl Walk<'_> {
    async fn range(&mut self) -> Result<Span, Stop> {
        let mut ends = [*self.whole.start(), *self.whole.end()];
        for (end, bound) in ends.iter_mut().zip(self.plan.bounds) {
            let Some(bound) = bound else { continue };
            let answer = self.send(self.plan.value_of(bound).ok_or(Stop::Unanswerable)?).await?;
            let value = Cursor(rows(&answer)?.cells).bytes().ok().flatten();
            *end = value.and_then(|value| self.plan.axis.number(value)).ok_or(Stop::Unanswerable)?;
        }
        Ok(ends[0]..=ends[1])
    }

    async fn fill(&mut self, parts: Vec<Span>) -> Result<(), Stop> {
        // The next one last.
        let mut slices = Vec::new();
        self.stack(&mut slices, parts);
        while let Some(slice) = slices.pop() {
            match self.read(&slice).await? {
                Next::Finish => break,
                _ if self.page.count >= self.page_size => return Ok(()),
                Next::ReadOn => slices.push(slice),
                Next::Cut => self.stack(&mut slices, axis::parts(&slice).ok_or(Stop::OverBudget)?),
                Next::Leave => {}
            }
        }
        self.page.paging_state = None;
        Ok(())
    }

    fn stack(&self, slices: &mut Vec<Span>, mut ascending: Vec<Span>) {
        if !self.plan.is_descending {
            ascending.reverse();
        }
        slices.append(&mut ascending);
    }

    async fn read(&mut self, slice: &Span) -> Result<Next, Stop> {
        let has_state = self.page.paging_state.is_some();
        // With a state, the page must be smaller than the `LIMIT`, or the database would start over.
        let most = self.plan.limit - usize::from(has_state);
        let wanted = (self.page_size - self.page.count).min(MAX_PAGE_ROWS).min(most);
        let Some(answer) = self.query(slice, wanted).await? else { return Ok(Next::Cut) };
        let found = rows(&answer)?;
        if found.metadata.paging_state.is_some() || found.count == 0 || found.count == wanted {
            return self.take(&answer, wanted);
        }
        let Some(again) = self.query(slice, found.count).await? else { return Ok(Next::Cut) };
        let is_unchanged = rows(&again)?.cells == found.cells;
        Ok(match self.take(&again, found.count)? {
            Next::ReadOn if is_unchanged => Next::Leave,
            next => next,
        })
    }

    /// Adds the rows of an answer to the page, unless they are too few to come with a state.
    fn take(&mut self, answer: &Envelope, wanted: usize) -> Result<Next, Stop> {
        let found = rows(answer)?;
        let first = self.page.first.get_or_insert_with(|| answer.clone());
        if rows(first)?.metadata.specs != found.metadata.specs || found.count > wanted {
            return Err(Stop::Unanswerable);
        }
        let next = match found.metadata.paging_state {
            Some(_) => Next::ReadOn,
            None if found.count == 0 => return Ok(Next::Leave),
            None if found.count < wanted => return Ok(Next::ReadOn),
            None if self.plan.has_limit() => Next::Finish,
            None => return Err(Stop::Unanswerable),
        };
        self.page.count += found.count;
        self.page.cells.extend_from_slice(found.cells);
        self.page.paging_state = found.metadata.paging_state.map(Bytes::copy_from_slice);
        if self.page.cells.len() > MAX_BYTES { Err(Stop::OverBudget) } else { Ok(next) }
    }

    /// `None` if it failed on tombstones.
    async fn query(&mut self, slice: &Span, page_size: usize) -> Result<Option<Envelope>, Stop> {
        let query = self.plan.slice(&self.whole, slice, page_size, self.page.paging_state.as_deref());
        let answer = self.send(query).await?;
        let has_failed = is_tombstone_failure(&answer);
        self.failures += u32::from(has_failed);
        Ok((!has_failed).then_some(answer))
    }

    async fn send(&mut self, query: Envelope) -> Result<Envelope, Stop> {
        if self.queries >= MAX_QUERIES || self.failures >= MAX_FAILURES {
            return Err(Stop::OverBudget);
        }
        self.queries += 1;
        self.caller.send(query).await.map_err(|_| Stop::Lost)
    }

    /// It describes its columns even if the caller asked to skip that, since the caller's description may be stale.
    fn answer(&self) -> Result<Envelope, Stop> {
        let first = rows(self.page.first.as_ref().ok_or(Stop::Unanswerable)?)?;
        let metadata = Metadata { paging_state: self.page.paging_state.as_deref(), ..first.metadata };
        let warning =
            format!("The read failed on tombstones, and unskew answered it with {} others", self.queries);
        let page = Rows { metadata, count: self.page.count, cells: &self.page.cells };
        Ok(Envelope::rows(self.plan.version, &page, &[&warning]))
    }
}

fn rows(answer: &Envelope) -> Result<Rows<'_>, Stop> {
    match Response::parse(answer).map(|response| response.outcome) {
        Ok(Outcome::Rows(rows)) => Ok(rows),
        _ => Err(Stop::Unanswerable),
    }
}
