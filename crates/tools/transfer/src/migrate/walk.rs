//! Walks the token ring: a few workers each take a range, and hand its pages on as events.
//!
//! A worker reads ahead on its own copy of the range, and publishes that copy only when the page has been dealt
//! with. So [`State`] is at every moment a true checkpoint.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use unskew_base::RateLimiter;

use crate::migrate::mapping::Event;
use crate::migrate::source::{Range, Reader, Row};
use crate::migrate::target::NamespaceInfo;
use crate::migrate::{Migration, Progress, Settings, Tally};

const PAGE_ROWS: usize = 2_000;
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub tally: Tally,
    pub ranges: Vec<Range>,
}

impl State {
    pub fn start() -> Self {
        Self { tally: Tally::default(), ranges: Range::ring() }
    }

    pub fn progress(&self) -> Progress {
        let left: f64 = self.ranges.iter().map(Range::share).sum();
        Progress::Table { rows: self.tally.rows, share: (1.0 - left).clamp(0.0, 1.0) }
    }
}

/// A row, and the event that it becomes.
pub type Mapped = (Row, Event);

impl Migration<'_> {
    /// Gives every page that is left in `state` to `visit`, which says how many of its rows were bad.
    pub(super) async fn walk(
        &self,
        state: &RefCell<State>,
        namespace: NamespaceInfo,
        visit: impl AsyncFn(Vec<Mapped>) -> Result<u64>,
    ) -> Result<()> {
        let taken = Cell::new(0);
        let pace = self.pace();
        let take = || {
            let at = taken.replace(taken.get() + 1);
            state.borrow().ranges.get(at).map(|range| (at, range.clone()))
        };
        let work = async |_| {
            let mut reader = Reader::new(&self.source, self.observer, self.page_rows());
            while let Some((at, mut range)) = take() {
                while let Some(rows) = reader.next(&mut range).await? {
                    pace.wait(rows.len()).await;
                    let (mapped, mut tally) = self.map(rows, namespace)?;
                    let count = mapped.len() as u64;
                    let bad = if mapped.is_empty() { 0 } else { visit(mapped).await? };
                    tally += Tally { rows: count - bad, bad, ..Tally::default() };
                    let mut state = state.borrow_mut();
                    state.ranges[at].clone_from(&range);
                    state.tally += tally;
                }
            }
            Ok(())
        };
        try_join_all((0..self.settings.parallel.get()).map(work)).await.map(drop)
    }

    pub(super) fn pace(&self) -> RateLimiter {
        RateLimiter::new(&self.env, NonZeroU32::new(self.settings.rate))
    }

    /// Small enough that every worker gets a turn each second.
    pub(super) fn page_rows(&self) -> usize {
        let Settings { rate, parallel, .. } = self.settings;
        if rate == 0 { PAGE_ROWS } else { (rate as usize / parallel).clamp(1, PAGE_ROWS) }
    }

    /// The events of a page, and a count of the rows that make none.
    fn map(&self, rows: Vec<Row>, namespace: NamespaceInfo) -> Result<(Vec<Mapped>, Tally)> {
        let mut mapped = Vec::with_capacity(rows.len());
        let mut tally = Tally::default();
        let oldest = self.oldest_kept(namespace);
        for row in rows {
            if self.mapping.is_static_only(&row) {
                tally.static_only += 1;
                continue;
            }
            match self.mapping.event(&row) {
                Ok(event) if event.key.time < oldest => tally.expired += 1,
                Ok(event) => mapped.push((row, event)),
                Err(problem) => {
                    self.bad_row(&row, &problem)?;
                    tally.bad += 1;
                }
            }
        }
        Ok((mapped, tally))
    }

    pub(super) fn oldest_kept(&self, namespace: NamespaceInfo) -> i64 {
        namespace.retention.map_or(i64::MIN, |retention| self.env.now() - retention)
    }

    pub(super) fn bad_row(&self, row: &Row, problem: &str) -> Result<()> {
        let line = format!("the row ({}): {problem}", self.mapping.name_of(row));
        if !self.settings.skip_bad_rows {
            bail!("{line} (--skip-bad-rows goes on without such rows)");
        }
        self.observer.note(&format!("skipped {line}"));
        Ok(())
    }

    /// Calls `tick` every second until `work` ends.
    pub(super) async fn with_ticks<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        tick: impl Fn() -> Result<()>,
    ) -> Result<T> {
        let mut work = Box::pin(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                () = self.env.sleep(TICK) => tick()?,
            }
        }
    }
}
