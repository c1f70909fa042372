//! Compares the namespace with the table while the application writes to both.
//!
//! 1. List the namespace's events into the `ledger`.
//! 2. Walk the table, and fetch each page's events. A row whose event is missing or different may be halfway through
//!    a dual write, so both sides are read again after a pause.
//! 3. A listed event that no row accounted for is extra, if it still exists.
//!
//! The order matters. An event cannot be traced back to its row, since its identity need not hold the whole primary
//! key. But one that was listed before the walk began had its row by then, or has been deleted since.

mod fetch;
mod ledger;
mod report;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_client::v1::ReadRequest;

use self::fetch::{CONCURRENT_CALLS, Fetched};
use self::ledger::Ledger;
pub use self::report::{Comparison, Differences, Example};
use crate::migrate::convert::Mapped;
use crate::migrate::mapping::Key;
use crate::migrate::target::NamespaceInfo;
use crate::migrate::walk::State;
use crate::migrate::{Migration, Outcome, Progress, Tally};

/// How long the two halves of a dual write may lie apart.
const SETTLE: Duration = Duration::from_secs(1);
/// Of a row that changes between every two looks.
const RECHECKS: usize = 5;
const EXTRAS_AT_ONCE: usize = 256;
const NO_ROOM: &str = "cannot write the comparison's temporary files; set TMPDIR to a folder with room";

impl Migration<'_> {
    /// Writes nothing to either side.
    pub async fn compare(&self) -> Result<Comparison> {
        let name = &self.target.namespace;
        let namespace = self.target.find().await?.with_context(|| format!("there is no namespace {name}"))?;
        let ledger = RefCell::new(Ledger::new().context(NO_ROOM)?);
        let events = Cell::new(0);
        let show = |progress| {
            self.observer.progress(progress);
            Ok(())
        };
        self.with_ticks(self.list(&ledger, &events), || show(Progress::Namespace { events: events.get() }))
            .await?;
        self.env.sleep(SETTLE).await;

        let state = RefCell::new(State::start());
        let report = RefCell::new(Comparison::default());
        let check = async |page: Vec<Mapped>| {
            page.iter()
                .try_for_each(|(_, event)| ledger.borrow_mut().add_row(&event.key))
                .context(NO_ROOM)?;
            let tally = Tally { rows: page.len() as u64, ..Tally::default() };
            self.check(page, namespace, &report).await.map(|()| tally)
        };
        show(state.borrow().progress())?;
        self.with_ticks(self.walk(&state, namespace, check), || show(state.borrow().progress())).await?;

        let Outcome { tally, unread, .. } = state.into_inner().outcome();
        let mut report = Comparison { tally, unread, events: events.get(), ..report.into_inner() };
        // The events of rows that were not read would pass for extra.
        if !report.unread.is_empty() {
            return Ok(report);
        }
        let mut is_settled = false;
        let confirm = async |keys: Vec<Key>| {
            if !std::mem::replace(&mut is_settled, true) {
                self.env.sleep(SETTLE).await;
            }
            let found = self.get(keys.iter().collect()).await?;
            report.vanished += (keys.len() - found.len()) as u64;
            let remaining = keys.into_iter().filter(|key| found.contains_key(&key.hash()));
            remaining.for_each(|key| report.extra.add(key, String::new));
            Ok(())
        };
        ledger.into_inner().unmatched(EXTRAS_AT_ONCE, confirm).await?;
        Ok(report)
    }

    async fn list(&self, ledger: &RefCell<Ledger>, count: &Cell<u64>) -> Result<()> {
        let pace = self.pace();
        let list_one = async |series: String| {
            let mut request =
                ReadRequest { series, page_size: self.page_rows() as u32, ..Default::default() };
            loop {
                let (events, token) = self.target.read(request.clone()).await?;
                events
                    .iter()
                    .try_for_each(|event| ledger.borrow_mut().add_event(&event.key))
                    .context(NO_ROOM)?;
                count.set(count.get() + events.len() as u64);
                pace.wait(events.len()).await;
                if token.is_empty() {
                    return anyhow::Ok(());
                }
                request.page_token = token;
            }
        };
        let mut token = String::new();
        loop {
            let page = self.target.list_series(token).await?;
            stream::iter(page.series)
                .map(Ok)
                .try_for_each_concurrent(self.settings.parallel.get(), &list_one)
                .await?;
            token = page.next_page_token;
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    async fn check(
        &self,
        mut suspects: Vec<Mapped>,
        namespace: NamespaceInfo,
        report: &RefCell<Comparison>,
    ) -> Result<()> {
        let mapping = &self.converter.mapping;
        let agrees = |found: &Fetched, (_, event): &Mapped| {
            found
                .get(&event.key.hash())
                .is_some_and(|content| mapping.difference(&event.content, content).is_none())
        };
        let found = self.read_runs(&keys(&suspects)).await?;
        suspects.retain(|suspect| !agrees(&found, suspect));
        let found = self.get(keys(&suspects)).await?;
        suspects.retain(|suspect| !agrees(&found, suspect));

        for round in 1..=RECHECKS {
            if suspects.is_empty() {
                break;
            }
            self.env.sleep(SETTLE).await;
            // The table is read last: a row that has not changed since before the pause should have had its event.
            let found = self.get(keys(&suspects)).await?;
            suspects.retain(|suspect| !agrees(&found, suspect));
            let rows = stream::iter(&suspects).map(|(row, _)| self.source.read_again(row));
            let rows: Vec<_> = rows.buffered(CONCURRENT_CALLS).try_collect().await?;
            for ((_, before), row) in std::mem::take(&mut suspects).into_iter().zip(rows) {
                let now = row.and_then(|row| mapping.event(&row).ok().map(|event| (row, event)));
                match now.filter(|now| {
                    now.1.key.time >= namespace.oldest_kept(self.env.now()) && !agrees(&found, now)
                }) {
                    Some(now) if now.1 == before || round == RECHECKS => self.record(now, &found, report),
                    now => suspects.extend(now),
                }
            }
        }
        Ok(())
    }

    fn record(&self, (row, event): Mapped, found: &Fetched, report: &RefCell<Comparison>) {
        let mut report = report.borrow_mut();
        let mapping = &self.converter.mapping;
        let name = || format!("the row ({})", mapping.name_of(&row));
        match found.get(&event.key.hash()) {
            None => report.missing.add(event.key, name),
            Some(content) => report.different.add(event.key, || {
                format!("{}: {}", name(), report::difference(mapping, &event.content, content))
            }),
        }
    }
}

fn keys(page: &[Mapped]) -> Vec<&Key> {
    page.iter().map(|(_, event)| &event.key).collect()
}
