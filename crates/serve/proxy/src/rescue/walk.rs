//! Reads slice after slice until the caller's page is full, and cuts up each slice that fails.
//!
//! The database's paging state holds the last row that it returned and what is left of the `LIMIT`s, and it fits any
//! slice of the same partition. So each read is given the state of the one before, and the caller gets the last. The
//! proxy has no paging state of its own, and the next page may be asked of any proxy or of the database itself.
//!
//! A slice that ends before its page is full gives no state. It is read again, with a page that its rows just fill.

use bytes::Bytes;
use unskew_cql::{Operator, Restriction, Subject};
use xxhash_rust::xxh3::xxh3_64;

use super::plan::{Operand, Plan};
use super::slice::{Rule, Slice, Slicer};
use super::{Caller, Stop, is_tombstone_failure};
use crate::statements::Column;
use crate::wire::{Cursor, Envelope, Failure, Metadata, Outcome, Response, Rows, code};

const MAX_QUERIES: u32 = 1_000;
const MAX_FAILURES: usize = 20;
const MAX_BYTES: usize = 8 << 20;
/// For each read, where the caller wants more or does not page.
const MAX_PAGE_ROWS: usize = 5_000;

/// What a rescue has learnt, so that the next one of the same read need not fail on the same slices.
#[derive(Clone)]
pub struct Trail {
    /// The slices depend on it.
    pub now_micros: i64,
    /// The conditions of each slice that has failed, hashed.
    pub failed: Vec<u64>,
}

struct Walk<'a> {
    caller: &'a dyn Caller,
    plan: &'a Plan<'a>,
    trail: &'a mut Trail,
    page_size: usize,
    page: Page,
    queries: u32,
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

pub async fn read_page(caller: &dyn Caller, plan: &Plan<'_>, trail: &mut Trail) -> Result<Envelope, Stop> {
    let page_size = plan.parameters.page_size.and_then(|size| usize::try_from(size).ok());
    let page_size = page_size.filter(|size| *size > 0).unwrap_or(usize::MAX);
    // The database does not page, and ignores a paging state, where the `LIMIT` fits in a page.
    let paging_state = plan.parameters.paging_state.filter(|_| page_size < plan.limit);
    let page = Page { paging_state: paging_state.map(Bytes::copy_from_slice), ..Page::default() };
    let now_micros = trail.now_micros;
    let mut walk = Walk { caller, plan, trail, page_size, page, queries: 0 };
    let rules = walk.rules().await?;
    walk.fill(&Slicer { columns: &plan.table.clustering, rules, is_reversed: plan.is_reversed, now_micros })
        .await?;
    if walk.page.count == 0 && paging_state.is_none() && plan.may_return_static_row() {
        return Err(Stop::Unsupported);
    }
    walk.answer()
}

impl Walk<'_> {
    /// Up to the first column that cannot be cut.
    async fn rules(&mut self) -> Result<Vec<Rule>, Stop> {
        let mut rules = Vec::new();
        for column in &self.plan.table.clustering {
            match self.rule(column).await {
                Ok(rule) => rules.push(rule),
                Err(Stop::Unsupported) => break,
                Err(stop) => return Err(stop),
            }
        }
        Ok(rules)
    }

    async fn rule(&mut self, column: &Column) -> Result<Rule, Stop> {
        if self.plan.is_fixed(column) {
            return Ok(Rule::Equal);
        }
        let mut found = Vec::new();
        for restriction in self.plan.restrictions(column) {
            found.push((restriction.operator, self.values(column, restriction).await?));
        }
        let rule = match found[..] {
            [(Operator::In | Operator::InList, _)] => Rule::one_of(&column.kind, found.remove(0).1),
            _ => Rule::range(&column.kind, found),
        };
        rule.ok_or(Stop::Unsupported)
    }

    /// Those after an `IN`, those of a tuple, or the only one.
    async fn values(&mut self, column: &Column, restriction: &Restriction) -> Result<Vec<Vec<u8>>, Stop> {
        let mut values = Vec::new();
        for operand in self.plan.operands(column, restriction).ok_or(Stop::Unsupported)? {
            match operand {
                Operand::Known(value) => values.push(value),
                Operand::Ask(query) => values.extend(cells(rows(&self.send(query).await?)?.cells, 1)?),
            }
        }
        match (&restriction.subject, &values[..]) {
            (Subject::Columns(names), [tuple]) => cells(tuple, names.len()),
            _ => Ok(values),
        }
    }

    async fn fill(&mut self, slicer: &Slicer<'_>) -> Result<(), Stop> {
        // The next one last.
        let mut slices = slicer.cut(&Slice::default()).ok_or(Stop::Unsupported)?;
        slices.reverse();
        while let Some(slice) = slices.pop() {
            let name = self.name(&slice);
            let has_failed = self.trail.failed.contains(&name);
            match if has_failed { Next::Cut } else { self.read(&slice).await? } {
                Next::Finish => break,
                _ if self.page.count >= self.page_size => return Ok(()),
                Next::ReadOn => slices.push(slice),
                Next::Cut => {
                    self.trail.failed.extend((!has_failed).then_some(name));
                    let parts = slicer.cut(&slice).filter(|_| self.trail.failed.len() < MAX_FAILURES);
                    slices.extend(parts.ok_or(Stop::OverBudget)?.into_iter().rev());
                }
                Next::Leave => {}
            }
        }
        self.page.paging_state = None;
        Ok(())
    }

    fn name(&self, slice: &Slice) -> u64 {
        xxh3_64(slice.conditions(&self.plan.table.clustering).unwrap_or_default().concat().as_bytes())
    }

    async fn read(&mut self, slice: &Slice) -> Result<Next, Stop> {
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
            return Err(Stop::Failed);
        }
        let next = match found.metadata.paging_state {
            Some(_) => Next::ReadOn,
            None if found.count == 0 => return Ok(Next::Leave),
            None if found.count < wanted => return Ok(Next::ReadOn),
            None if self.plan.has_limit() => Next::Finish,
            None => return Err(Stop::Failed),
        };
        self.page.count += found.count;
        self.page.cells.extend_from_slice(found.cells);
        self.page.paging_state = found.metadata.paging_state.map(Bytes::copy_from_slice);
        if self.page.cells.len() > MAX_BYTES { Err(Stop::OverBudget) } else { Ok(next) }
    }

    /// `None` if it failed on tombstones.
    async fn query(&mut self, slice: &Slice, page_size: usize) -> Result<Option<Envelope>, Stop> {
        let query = self.plan.slice(slice, page_size, self.page.paging_state.as_deref());
        let answer = self.send(query.ok_or(Stop::Unsupported)?).await?;
        Ok(Some(answer).filter(|answer| !is_tombstone_failure(answer)))
    }

    async fn send(&mut self, query: Envelope) -> Result<Envelope, Stop> {
        if self.queries >= MAX_QUERIES {
            return Err(Stop::OverBudget);
        }
        self.queries += 1;
        self.caller.send(query).await.map_err(|_| Stop::Lost)
    }

    /// It describes its columns even if the caller asked to skip that, since the caller's description may be stale.
    fn answer(&self) -> Result<Envelope, Stop> {
        let first = rows(self.page.first.as_ref().ok_or(Stop::Failed)?)?;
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
        Ok(Outcome::Error(Failure { code: code::INVALID | code::SYNTAX | code::UNAUTHORIZED, .. })) => {
            Err(Stop::Unsupported)
        }
        _ => Err(Stop::Failed),
    }
}

/// The first `count` of a row or a tuple, none of which may be null.
fn cells(encoded: &[u8], count: usize) -> Result<Vec<Vec<u8>>, Stop> {
    let mut rest = Cursor(encoded);
    (0..count).map(|_| rest.bytes().ok().flatten().map(Vec::from).ok_or(Stop::Unsupported)).collect()
}
