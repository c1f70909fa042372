//! The rows of a span, oldest first, read the way that the store likes best.
//!
//! A table is stored newest first, and a scan against that order is the slower and goes one query at a time. So once a
//! round has shown how dense the rows are, the next stretches of time are each read newest first, several at once, and
//! turned round. Where a guess is wrong, at a burst or a gap, the plain scan takes over, for longer with each miss.

use futures::future::try_join_all;
use unskew_base::Result;
use unskew_store::{Order, Position, Reach, Row, Span};

use super::job::Job;
use crate::layout::RowScan;

/// A window is meant to fill this share of a round.
const FILL: f64 = 0.9;
/// One that takes more rounds is given up, which bounds the memory.
const MAX_ROUNDS: usize = 3;

pub(super) struct WindowedScan<'a> {
    job: &'a Job<'a>,
    rest: Span,
    /// In use until its rounds have run out.
    plain: RowScan,
    plain_rounds: u32,
    misses: u32,
    /// The rows that one round brings, and the time that is expected to hold them.
    round_rows: usize,
    round_time: f64,
    mean_row: Option<usize>,
}

impl<'a> WindowedScan<'a> {
    pub fn new(job: &'a Job<'a>, rest: Span) -> Self {
        let plain = scan(job, rest.clone(), Order::Ascending);
        Self { job, rest, plain, plain_rounds: 2, misses: 0, round_rows: 0, round_time: 0.0, mean_row: None }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Some rows, or none. [`Self::is_done`] alone tells the end.
    pub async fn next(&mut self) -> Result<Vec<Row>> {
        if self.plain_rounds > 0 || self.round_time < 1.0 {
            return self.next_plain().await;
        }
        let start = self.rest.start.time;
        let spans = self.spans();
        let expected = spans.len() * self.round_rows;
        let mut rows = Vec::new();
        let windows = try_join_all(spans.iter().map(|span| self.window(span.clone()))).await?;
        let is_whole = windows.iter().all(Option::is_some);
        for (window, span) in windows.into_iter().map_while(|window| window).zip(spans) {
            rows.extend(window.into_iter().rev());
            self.rest.start = span.end;
        }
        if is_whole && rows.len() >= expected / 4 {
            self.misses = self.misses.saturating_sub(1);
            self.round_time =
                (self.rest.start.time - start) as f64 * self.round_rows as f64 / rows.len().max(1) as f64;
        } else {
            self.misses = (self.misses + 2).min(8);
            self.plain_rounds = 1 << self.misses;
        }
        self.plain = scan(self.job, self.rest.clone(), Order::Ascending);
        Ok(rows)
    }

    async fn next_plain(&mut self) -> Result<Vec<Row>> {
        let throttle = &self.job.throttle;
        let rows = throttle.step(self.plain.next(throttle.rows())).await?;
        let time =
            rows.first().zip(rows.last()).map_or(0, |(first, last)| last.position.time - first.position.time);
        self.rest = self.plain.rest().clone();
        self.round_rows = rows.len();
        self.round_time = time as f64;
        self.mean_row = self.plain.mean_row();
        self.plain_rounds = self.plain_rounds.saturating_sub(1);
        Ok(rows)
    }

    fn spans(&self) -> Vec<Span> {
        let width = (self.round_time * FILL).ceil() as i64;
        let mut rest = self.rest.clone();
        let spans = std::iter::from_fn(|| {
            let end = Position::at(rest.start.time.saturating_add(width)).min(rest.end.clone());
            (!rest.is_empty()).then(|| Span { start: std::mem::replace(&mut rest.start, end.clone()), end })
        });
        spans.take(self.job.throttle.steps_at_once()).collect()
    }

    /// Newest first, unless there are too many.
    async fn window(&self, span: Span) -> Result<Option<Vec<Row>>> {
        let throttle = &self.job.throttle;
        let mut scan = scan(self.job, span, Order::Descending);
        let mut rows = Vec::new();
        scan.expect(self.mean_row);
        for _ in 0..MAX_ROUNDS {
            rows.extend(throttle.step(scan.next(throttle.rows())).await?);
            if scan.is_done() {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}

fn scan(job: &Job<'_>, span: Span, order: Order) -> RowScan {
    RowScan::new(job.backend, &job.bucket, span, order, Reach::Everywhere)
}
