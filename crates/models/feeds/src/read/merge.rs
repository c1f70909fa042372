//! Several shelves of references, read as one, in order and without repeats.
//!
//! Of many authors, each has only a few posts on a page. So a shelf is first asked for a few rows, and for more only
//! when they run out. Popular authors are read by many at once, who share the query.

use std::collections::VecDeque;

use unskew_base::Result;
use unskew_base::format::Record;
use unskew_store::{Order, Page, Partition, Position, Query, Row, Span};

use crate::feed::{Feed, gather};
use crate::stored::{self, Reference, Shelf};

const READS_AT_ONCE: usize = 64;
const MOST_ROWS: usize = 1_024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ShelfRead {
    namespace: i64,
    partition: Partition,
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
    /// The time of the oldest row so far, once one has turned out to be of the first release.
    unstamped_to: Option<i64>,
}

pub(crate) struct Merge<'a> {
    feed: &'a Feed,
    pub order: Order,
    pub span: Span,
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
            unstamped_to: None,
        };
        // With no floor of the reader's own, and a rounded size, the reads of most first pages are the same.
        let shared = span.beyond(Span::ALL.far(order).clone(), order.reversed());
        let rows = (2 * size / authors.len().max(1) + 3).next_power_of_two().min(size + 1);
        let mut sources = vec![source(Shelf::Home(account), &span, size + 1)];
        sources.extend(authors.iter().map(|author| source(Shelf::Merged(*author), &shared, rows)));
        sources.retain(|_| !span.is_empty());
        Self { feed, order, span, sources }
    }

    /// References that have been read already, newest first.
    pub fn of(feed: &'a Feed, shelf: Shelf, rows: Vec<Row>) -> Self {
        let mut sources = vec![Source { shelf, rest: None, rows: 0, held: rows.into(), unstamped_to: None }];
        sources.retain(|source| !source.held.is_empty());
        Self { feed, order: Order::Descending, span: Span::ALL, sources }
    }

    pub fn is_finished(&self) -> bool {
        self.sources.is_empty()
    }

    /// The next `count` references, each with a shelf that has it, or all that are left. It stops after a cut.
    pub async fn take(&mut self, count: usize) -> Result<Vec<(Shelf, Row)>> {
        let mut taken = Vec::new();
        let is_cut = |(_, row): &(Shelf, Row)| stored::is_cut(&row.position);
        while taken.len() < count && !self.is_finished() && !taken.last().is_some_and(is_cut) {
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
    fn pop(&mut self) -> Option<(Shelf, Row)> {
        let heads = self.sources.iter().filter_map(|source| Some((source.shelf, source.held.front()?)));
        let (shelf, first) =
            heads.min_by(|a, b| self.order.compare::<Position>(&a.1.position, &b.1.position))?;
        let first = first.clone();
        for source in &mut self.sources {
            source.held.pop_front_if(|row| row.position == first.position);
        }
        Some((shelf, first))
    }
}

impl Source {
    async fn refill(&mut self, feed: &Feed, order: Order) -> Result<()> {
        let Some(span) = self.rest.take() else { return Ok(()) };
        let page = feed.read_shared(self.shelf.partition(), span, order, self.rows).await?;
        (self.held, self.rest, self.rows) = (page.rows.into(), page.rest, MOST_ROWS.min(4 * self.rows));
        if order == Order::Descending && matches!(self.shelf, Shelf::Merged(_)) {
            self.assume_cut()?;
        }
        Ok(())
    }

    /// The first release trimmed an author's shelf and left no sign, so one with its rows is taken to end in a cut.
    fn assume_cut(&mut self) -> Result<()> {
        for row in self.held.iter().filter(|row| !stored::is_cut(&row.position)) {
            if self.unstamped_to.is_some() || Reference::from_bytes(&row.value)?.delivered == 0 {
                self.unstamped_to = Some(row.position.time);
            }
        }
        let end = self.unstamped_to.filter(|_| self.rest.is_none());
        self.held.extend(end.map(|time| stored::cut(Position::at(time), 0)));
        Ok(())
    }
}

impl Feed {
    /// A page of the table of timelines, through a query that all who want it now share.
    pub async fn read_shared(
        &self,
        partition: Partition,
        span: Span,
        order: Order,
        rows: usize,
    ) -> Result<Page> {
        let namespace = &self.namespace;
        let query =
            Query { span: span.clone(), order, rows, ..Query::new(&namespace.timelines, partition.clone()) };
        let route =
            unskew_cluster::route(&namespace.name, &format!("{}({})", partition.key, partition.bucket));
        let is_ascending = order == Order::Ascending;
        let read = ShelfRead { namespace: namespace.id, partition, span, is_ascending, rows };
        let mut scan = self.node.backend.scan(query);
        let query = move || async move {
            let rows = scan.next().await?.unwrap_or_default();
            Ok(Page { rows, rest: scan.rest() })
        };
        self.node.shelves.read(read, Some(route), query).await
    }
}
