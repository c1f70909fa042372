//! Several shelves of references, read as one, in order and without repeats.
//!
//! Of many authors, each has only a few posts on a page. So a shelf is first asked for a few rows, and for more only
//! when they run out. Popular authors are read by many at once, who share the query.

use std::collections::VecDeque;

use unskew_base::Result;
use unskew_store::{Order, Page, Position, Query, Row, Span};

use crate::node::{Feed, gather};
use crate::stored::Shelf;

const READS_AT_ONCE: usize = 64;
const MOST_ROWS: usize = 1_024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ShelfRead {
    namespace: i64,
    shelf: Shelf,
    span: Span,
    is_ascending: bool,
    rows: usize,
}

struct Source {
    shelf: Shelf,
    /// What is still unread.
    rest: Option<Span>,
    /// How many rows the next read asks for.
    rows: usize,
    held: VecDeque<Row>,
}

pub(crate) struct Merge<'a> {
    feed: &'a Feed,
    order: Order,
    span: Span,
    /// None of them is finished.
    sources: Vec<Source>,
}

impl<'a> Merge<'a> {
    /// A home timeline and the merged posts of `authors`, for a page of about `size`.
    pub fn new(feed: &'a Feed, account: u64, authors: &[u64], span: Span, order: Order, size: usize) -> Self {
        let source = |shelf, span: &Span, rows| Source {
            shelf,
            rest: Some(span.clone()),
            rows,
            held: VecDeque::new(),
        };
        // With no floor of the reader's own, and a rounded size, the reads of most first pages are the same.
        let shared = span.beyond(Span::ALL.far(order).clone(), order.reversed());
        let rows = (2 * size / authors.len().max(1) + 3).next_power_of_two().min(size + 1);
        let mut sources = vec![source(Shelf::Home(account), &span, size + 1)];
        sources.extend(authors.iter().map(|author| source(Shelf::Merged(*author), &shared, rows)));
        sources.retain(|_| !span.is_empty());
        Self { feed, order, span, sources }
    }

    pub fn is_finished(&self) -> bool {
        self.sources.is_empty()
    }

    /// The next `count` references, or all that are left.
    pub async fn take(&mut self, count: usize) -> Result<Vec<Row>> {
        let mut taken = Vec::new();
        while taken.len() < count && !self.is_finished() {
            let empty = self.sources.iter_mut().filter(|source| source.held.is_empty());
            let reads: Vec<_> = empty.map(|source| source.refill(self.feed, self.order)).collect();
            if reads.is_empty() {
                drop(reads);
                taken.extend(self.pop());
            } else {
                gather(reads, READS_AT_ONCE).await?;
            }
            self.sources.retain(|source| match source.held.front() {
                Some(next) => self.span.contains(&next.position),
                None => source.rest.is_some(),
            });
        }
        Ok(taken)
    }

    /// Takes the first reference from every source that has it. All hold rows.
    fn pop(&mut self) -> Option<Row> {
        let heads = self.sources.iter().filter_map(|source| source.held.front());
        let first = heads.min_by(|a, b| self.order.compare::<Position>(&a.position, &b.position))?.clone();
        for source in &mut self.sources {
            source.held.pop_front_if(|row| row.position == first.position);
        }
        Some(first)
    }
}

impl Source {
    async fn refill(&mut self, feed: &Feed, order: Order) -> Result<()> {
        let Some(span) = self.rest.take() else { return Ok(()) };
        let (namespace, shelf, rows) = (&feed.namespace, self.shelf, self.rows);
        let query =
            Query { span: span.clone(), order, rows, ..Query::new(&namespace.timelines, shelf.partition()) };
        let route = unskew_cluster::route(&namespace.name, &format!("{shelf:?}"));
        let read =
            ShelfRead { namespace: namespace.id, shelf, span, is_ascending: order == Order::Ascending, rows };
        let mut scan = feed.node.backend.scan(query);
        let query = move || async move {
            let rows = scan.next().await?.unwrap_or_default();
            Ok(Page { rows, rest: scan.rest() })
        };
        let page = feed.node.shelves.read(read, Some(route), query).await?;
        (self.held, self.rest, self.rows) = (page.rows.into(), page.rest, MOST_ROWS.min(4 * rows));
        Ok(())
    }
}
