//! Several timelines, read as one, in order and without repeats.
//!
//! Of many authors, each has only a few posts on a page. So a timeline is first asked for a few rows, and for more only
//! when they run out. Popular authors are read by many at once, who share the query.

use std::collections::VecDeque;

use unskew_base::Result;
use unskew_base::format::Record;
use unskew_store::{Order, Position, Row, Span};

use crate::stored::{self, Reference, Timeline};
use crate::support::gather;
use crate::timelines::Timelines;

const READS_AT_ONCE: usize = 64;
const MOST_ROWS: usize = 1_024;

struct Source {
    timeline: Timeline,
    /// What is still unread.
    rest: Option<Span>,
    /// How many rows the next read asks for.
    rows: usize,
    buffered: VecDeque<Row>,
    /// The time of the oldest row so far, once one has turned out to be of the first release.
    unstamped_to: Option<i64>,
}

pub(super) struct Merge<'a> {
    timelines: &'a Timelines,
    pub order: Order,
    pub span: Span,
    /// None of them is finished.
    sources: Vec<Source>,
}

impl<'a> Merge<'a> {
    /// A home timeline and the merged posts of `authors`, for a page of about `size`.
    pub fn new(
        timelines: &'a Timelines,
        account: u64,
        authors: &[u64],
        span: Span,
        order: Order,
        size: usize,
    ) -> Self {
        let source = |timeline, span: &Span, rows| Source {
            timeline,
            rest: Some(span.clone()),
            rows,
            buffered: VecDeque::new(),
            unstamped_to: None,
        };
        // With no floor of the reader's own, and a rounded size, the reads of most first pages are the same.
        let shared = span.beyond(Span::ALL.far(order).clone(), order.reversed());
        let rows = (2 * size / authors.len().max(1) + 3).next_power_of_two().min(size + 1);
        let mut sources = vec![source(Timeline::Home(account), &span, size + 1)];
        sources.extend(authors.iter().map(|author| source(Timeline::Merged(*author), &shared, rows)));
        sources.retain(|_| !span.is_empty());
        Self { timelines, order, span, sources }
    }

    /// References that have been read already, newest first.
    pub fn of(timelines: &'a Timelines, timeline: Timeline, rows: Vec<Row>) -> Self {
        let mut sources =
            vec![Source { timeline, rest: None, rows: 0, buffered: rows.into(), unstamped_to: None }];
        sources.retain(|source| !source.buffered.is_empty());
        Self { timelines, order: Order::Descending, span: Span::ALL, sources }
    }

    pub fn is_finished(&self) -> bool {
        self.sources.is_empty()
    }

    /// The next `count` references, each with a timeline that has it, or all that are left. It stops after a cut.
    pub async fn take(&mut self, count: usize) -> Result<Vec<(Timeline, Row)>> {
        let mut taken = Vec::new();
        let is_cut = |(_, row): &(Timeline, Row)| stored::is_cut(&row.position);
        while taken.len() < count && !self.is_finished() && !taken.last().is_some_and(is_cut) {
            let empty = self.sources.iter_mut().filter(|source| source.buffered.is_empty());
            let reads: Vec<_> = empty.map(|source| source.refill(self.timelines, self.order)).collect();
            if reads.is_empty() {
                drop(reads);
                taken.extend(self.pop());
            } else {
                gather(reads, READS_AT_ONCE).await?;
            }
            self.sources.retain(|source| match source.buffered.front() {
                Some(next) => self.span.contains(&next.position),
                None => source.rest.is_some(),
            });
        }
        Ok(taken)
    }

    /// Takes the first reference from every source that has it. All hold rows.
    fn pop(&mut self) -> Option<(Timeline, Row)> {
        let heads =
            self.sources.iter().filter_map(|source| Some((source.timeline, source.buffered.front()?)));
        let (timeline, first) =
            heads.min_by(|a, b| self.order.compare::<Position>(&a.1.position, &b.1.position))?;
        let first = first.clone();
        for source in &mut self.sources {
            source.buffered.pop_front_if(|row| row.position == first.position);
        }
        Some((timeline, first))
    }
}

impl Source {
    async fn refill(&mut self, timelines: &Timelines, order: Order) -> Result<()> {
        let Some(span) = self.rest.take() else { return Ok(()) };
        let page = timelines.read_shared(self.timeline.partition(), span, order, self.rows).await?;
        self.buffered = page.rows.into();
        self.rest = page.rest;
        self.rows = MOST_ROWS.min(4 * self.rows);
        if order == Order::Descending && matches!(self.timeline, Timeline::Merged(_)) {
            self.assume_cut()?;
        }
        Ok(())
    }

    /// The first release trimmed an author's timeline and left no sign, so one with its rows is taken to end in a cut.
    fn assume_cut(&mut self) -> Result<()> {
        for row in self.buffered.iter().filter(|row| !stored::is_cut(&row.position)) {
            if self.unstamped_to.is_some() || Reference::from_bytes(&row.value)?.delivered == 0 {
                self.unstamped_to = Some(row.position.time);
            }
        }
        let end = self.unstamped_to.filter(|_| self.rest.is_none());
        self.buffered.extend(end.map(|time| stored::cut(Position::at(time), 0)));
        Ok(())
    }
}
