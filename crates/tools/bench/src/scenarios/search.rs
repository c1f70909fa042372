//! `search`: questions about a bucket of a million events.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `count` | a count of the split bucket | the same request with splitting off |
//! | `filter` | the same with a filter that matches 1%, spread evenly | the same request with splitting off |
//! | `partial-p99` | how long after its time budget a partial page arrives, with splitting off | the promised 20 ms |

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use unskew_client::time;
use unskew_client::v1::{AggregateRequest, Filter, ReadRequest, SplitMode, filter};

use super::WIDE;
use crate::data::{RARE_ITEM, Series, Tally};
use crate::report::Report;
use crate::server::UNTHROTTLED;
use crate::target::{Namespace, ReadStats};
use crate::testbed::Testbed;
use crate::timing::{alternate, median_seconds, p99};

const BUDGET: Duration = Duration::from_millis(20);
const PROMISED_OVERRUN: Duration = Duration::from_millis(20);
/// An early page counts as this late, which keeps the ratio finite.
const LEAST_OVERRUN: Duration = Duration::from_micros(100);
const PARTIAL_PAGES: usize = 300;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNTHROTTLED).await?;
    let namespace = Namespace::create(&server, "search").await?;
    report.progress("loading and splitting");
    let series = Series::new("wide", 1, testbed.scaled(WIDE));
    namespace.target().load(&series).await?;
    namespace.split(&series.name).await?;
    testbed.flush().await?;

    report.progress("searching");
    let matches = (0..series.len()).step_by(100).map(|number| series.tally(number..number + 1)).sum();
    let search = Search { namespace, series, matches };
    let sides =
        [(SplitMode::On, false), (SplitMode::On, true), (SplitMode::Off, false), (SplitMode::Off, true)];
    let [count, filter, count_off, filter_off] =
        alternate(testbed.rounds(3), sides, async |(mode, filtered)| {
            search.namespace.set_mode(mode).await?;
            let repeats = if mode == SplitMode::On { 9 } else { 1 };
            median_seconds(repeats, async || search.count(filtered).await).await
        })
        .await?;
    report.time("count", [count, count_off])?;
    report.time("filter", [filter, filter_off])?;

    search.namespace.set_mode(SplitMode::Off).await?;
    let mut overruns = Vec::new();
    while overruns.len() < testbed.scaled(PARTIAL_PAGES) {
        overruns.extend(search.overruns(testbed.scaled_time(BUDGET)).await?);
    }
    report.time("partial-p99", [p99(overruns), PROMISED_OVERRUN.as_secs_f64()])?;
    report.memory(&server)
}

struct Search {
    namespace: Namespace,
    series: Series,
    matches: Tally,
}

impl Search {
    async fn count(&self, filtered: bool) -> Result<()> {
        let request = AggregateRequest {
            namespace: self.namespace.name.into(),
            series: self.series.name.to_string(),
            filter: filtered.then(rare_filter),
            ..Default::default()
        };
        let count = self.namespace.client.events().aggregate(request).await?.into_inner().count;
        let expected = if filtered { self.matches.events } else { self.series.len() };
        ensure!(count == expected as u64, "a count was {count}, not {expected}");
        Ok(())
    }

    /// Reads all the matches under a budget, and returns how late each partial page was, in seconds.
    /// The filter keeps a page from filling before its time is up.
    async fn overruns(&self, budget: Duration) -> Result<Vec<f64>> {
        let mut request = ReadRequest {
            filter: Some(rare_filter()),
            page_size: 100_000,
            time_budget: Some(time::duration(budget)),
            ..self.namespace.request(&self.series.name)
        };
        let mut seen = ReadStats::default();
        let mut overruns = Vec::new();
        loop {
            let began = Instant::now();
            let page = self.namespace.client.read(request.clone()).await?;
            if page.partial() {
                overruns.push(began.elapsed().saturating_sub(budget).max(LEAST_OVERRUN).as_secs_f64());
            }
            seen.visit(&page)?;
            request.page_token = page.next_page_token().into();
            if request.page_token.is_empty() {
                break;
            }
        }
        seen.tally.check(self.matches)?;
        ensure!(!overruns.is_empty(), "no page was partial with a budget of {budget:?}");
        Ok(overruns)
    }
}

fn rare_filter() -> Filter {
    let equals = filter::Equals { item: RARE_ITEM.0.into(), value: RARE_ITEM.1.into() };
    Filter { condition: Some(filter::Condition::Equals(equals)) }
}
