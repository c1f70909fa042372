//! Walks the token ring: a few workers each take a range, and hand its pages on as events.
//!
//! A worker reads ahead on its own copy of the range, and publishes that copy only when the page has been dealt
//! with. So [`State`] is at every moment a true checkpoint.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use unskew_base::RateLimiter;

use crate::migrate::convert::Mapped;
use crate::migrate::source::{Range, Reader, Remainder};
use crate::migrate::target::NamespaceInfo;
use crate::migrate::{Migration, Outcome, Progress, Settings, Tally, ttl};

const PAGE_ROWS: usize = 2_000;
/// With more, the fault is hardly that of single partitions.
const MOST_UNREAD: usize = 100;
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub tally: Tally,
    pub ranges: Vec<Range>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    /// Whether the rows so far are only sorted, in the folder beside the checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sorting: bool,
    /// Of the partition in which each worker stands.
    #[serde(skip)]
    remainders: HashMap<usize, Remainder>,
}

impl State {
    pub fn start() -> Self {
        Self {
            tally: Tally::default(),
            ranges: Range::ring(),
            unread: Vec::new(),
            is_sorting: false,
            remainders: HashMap::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        Progress::Table { rows: self.tally.read(), left: self.rows_left() }
    }

    /// Tokens are hashes, so the rest of the ring should hold as many rows for its size as the part that is done. The
    /// partitions that are being read belong to that part.
    fn rows_left(&self) -> Option<u64> {
        let mut in_partitions = 0.0;
        for remainder in self.remainders.values() {
            in_partitions += match remainder {
                Remainder::Few => 0.0,
                Remainder::About(rows) => *rows as f64,
                Remainder::Unknown => return None,
            };
        }
        let share: f64 = self.ranges.iter().map(Range::share).sum();
        let in_ring = (self.tally.read() as f64 + in_partitions) * share / (1.0 - share);
        (self.tally.read() > 0 && share < 1.0).then_some((in_partitions + in_ring) as u64)
    }

    pub fn outcome(&self) -> Outcome {
        Outcome { tally: self.tally, earlier: 0, unread: self.unread.clone() }
    }
}

impl Migration<'_> {
    /// Gives every page that is left in `state` to `visit`, which says what became of its rows.
    pub(super) async fn walk(
        &self,
        state: &RefCell<State>,
        namespace: NamespaceInfo,
        visit: impl AsyncFn(Vec<Mapped>) -> Result<Tally>,
    ) -> Result<()> {
        let taken = Cell::new(0);
        let pace = self.pace();
        let take = || {
            let at = taken.replace(taken.get() + 1);
            state.borrow().ranges.get(at).map(|range| (at, range.clone()))
        };
        let work = async |worker| {
            let mut reader = Reader::new(&self.source, self.observer, self.page_rows());
            while let Some((at, mut range)) = take() {
                while let Some(page) = reader.next(&mut range).await? {
                    ttl::refuse_rows(&page, &self.converter.mapping, self.env.now(), &self.target.namespace)?;
                    pace.wait(page.rows.len()).await;
                    let (mapped, mut tally) =
                        self.converter.map(page.rows, namespace.oldest_kept(self.env.now()))?;
                    if !mapped.is_empty() {
                        tally += visit(mapped).await?;
                    }
                    let mut state = state.borrow_mut();
                    page.unread.map_or(Ok(()), |name| self.pass_over(name, &mut state))?;
                    state.ranges[at].clone_from(&range);
                    state.remainders.insert(worker, reader.remainder(&range));
                    state.tally += tally;
                }
            }
            Ok(())
        };
        try_join_all((0..self.settings.parallel.get()).map(work)).await.map(drop)
    }

    fn pass_over(&self, partition: String, state: &mut State) -> Result<()> {
        ensure!(
            state.unread.len() < MOST_UNREAD,
            "the database fails the reads of over {MOST_UNREAD} partitions; see its log"
        );
        self.observer.note(&format!(
            "the database fails every read of a part of {partition}; going on with the others"
        ));
        state.unread.push(partition);
        Ok(())
    }

    pub(super) fn pace(&self) -> RateLimiter {
        RateLimiter::new(&self.env, NonZeroU32::new(self.settings.rate))
    }

    /// Small enough that every worker gets a turn each second.
    pub(super) fn page_rows(&self) -> usize {
        let Settings { rate, parallel, .. } = self.settings;
        if rate == 0 { PAGE_ROWS } else { (rate as usize / parallel).clamp(1, PAGE_ROWS) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_partition_counts_in_what_is_left_however_little_of_the_ring_is() {
        let mut state = State::start();
        assert_eq!(state.rows_left(), None);
        state.tally.rows = 52_000;
        state.ranges.truncate(128);
        assert!(state.rows_left().unwrap().abs_diff(52_000) <= 1);
        state.ranges.clear();
        state.remainders.insert(0, Remainder::About(18_000));
        assert_eq!(state.rows_left(), Some(18_000));
        state.remainders.insert(1, Remainder::Unknown);
        assert_eq!(state.rows_left(), None);
    }
}
