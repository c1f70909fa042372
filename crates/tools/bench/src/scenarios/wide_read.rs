//! `wide-read`: a split bucket of a million events, with the block cache off.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `packed-size` | bytes an event in blocks | as rows |
//! | `scan` | the whole bucket in packed pages | a direct scan |
//! | `scan-vs-lanes` | the same | the rows copied into 32 partitions, read in parallel and not merged |
//! | `scan-plain` | in ordinary protobuf | a direct scan |
//! | `page-10000` | the median page at a random place | a direct query |
//! | `page-100` | the same | unskew with splitting off |

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use unskew_client::Encoding;
use unskew_client::v1::SplitMode;

use super::{WIDE, bloom};
use crate::data::{Series, Tally};
use crate::report::Report;
use crate::server::UNCACHED;
use crate::target::{Namespace, Newest, Target};
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, median_seconds, median_seconds_for};

const LANES: usize = 32;
/// Each side scans again and again for this long. A turn of one short scan would run wholly beside the garbage
/// collection that the side before it left to the database.
const TURN: Duration = Duration::from_secs(2);

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNCACHED).await?;
    let namespace = Namespace::create(&server, "wide").await?;
    let direct = testbed.direct().await?;
    report.progress("loading");
    let series = Series::new("wide", 1, testbed.scaled(WIDE));
    namespace.target().load(&series).await?;
    direct.load(&series).await?;
    load_lanes(&direct, &series).await?;

    report.progress("splitting");
    let split = namespace.split(&series.name).await?;
    let sizes = [split.bytes_after, split.bytes_before].map(|bytes| bytes as f64 / series.len() as f64);
    report.cost("packed-size", "bytes/event", sizes)?;
    testbed.flush().await?;

    report.progress("reading");
    let wide = Wide { testbed, namespace, direct, series };
    wide.scans(report).await?;
    report.time("page-10000", wide.large_pages().await?)?;
    report.time("page-100", wide.small_pages().await?)?;
    bloom::measure(report)?;
    report.memory(&server)
}

struct Wide<'a> {
    testbed: &'a Testbed,
    namespace: Namespace,
    direct: Target,
    series: Series,
}

#[derive(Clone, Copy)]
enum Scan {
    Unskew(Encoding),
    Direct,
    Lanes,
}

impl Wide<'_> {
    async fn scans(&self, report: &Report) -> Result<()> {
        let sides =
            [Scan::Unskew(Encoding::Packed), Scan::Direct, Scan::Unskew(Encoding::Plain), Scan::Lanes];
        let scan = async |side| match side {
            Scan::Unskew(encoding) => self.namespace.scan_split(&self.series, encoding).await,
            Scan::Direct => self.direct.scan(&self.series).await,
            Scan::Lanes => scan_lanes(&self.direct, &self.series).await,
        };
        let turn =
            async |side| median_seconds_for(self.testbed.scaled_time(TURN), async || scan(side).await).await;
        let [packed, direct, plain, lanes] = alternate(self.testbed.rounds(5), sides, turn).await?;
        report.time("scan", [packed, direct])?;
        report.time("scan-vs-lanes", [packed, lanes])?;
        report.time("scan-plain", [plain, direct])
    }

    async fn large_pages(&self) -> Result<[f64; 2]> {
        let mut rng = Rng::with_seed(1);
        alternate(self.testbed.rounds(5), [&self.namespace.target(), &self.direct], async |target| {
            let page = async || target.page(&self.series, self.random_page(&mut rng, 10_000)).await;
            median_seconds(self.testbed.scaled(30), page).await
        })
        .await
    }

    async fn small_pages(&self) -> Result<[f64; 2]> {
        let mut rng = Rng::with_seed(2);
        alternate(self.testbed.rounds(3), [SplitMode::On, SplitMode::Off], async |mode| {
            self.namespace.set_mode(mode).await?;
            median_seconds(self.testbed.scaled(1500), async || {
                let numbers = self.random_page(&mut rng, 100);
                let newest = Newest { end: Some(self.series.time(numbers.end)), limit: Some(numbers.len()) };
                let seen = self.namespace.read(&self.series.name, newest).await?;
                seen.check_path(mode)?;
                seen.tally.check(self.series.tally(numbers))
            })
            .await
        })
        .await
    }

    fn random_page(&self, rng: &mut Rng, len: usize) -> Range<usize> {
        let len = len.min(self.series.len());
        let first = rng.usize(..=self.series.len() - len);
        first..first + len
    }
}

fn lane_name(lane: usize) -> String {
    format!("lane-{lane}")
}

async fn load_lanes(direct: &Target, series: &Series) -> Result<()> {
    const ROUND: usize = 500 * LANES;
    let direct = direct.clone();
    let series = series.clone();
    in_parallel(8, series.len().div_ceil(ROUND) * LANES, move |job| {
        let direct = direct.clone();
        let lane = job % LANES;
        let first = job / LANES * ROUND;
        let numbers = (first + lane..series.len().min(first + ROUND)).step_by(LANES);
        let flights: Vec<_> = numbers.map(|number| series.flight(number)).collect();
        async move { direct.write(&lane_name(lane), &flights).await }
    })
    .await?;
    Ok(())
}

async fn scan_lanes(direct: &Target, series: &Series) -> Result<()> {
    let direct = direct.clone();
    let tallies = in_parallel(LANES, LANES, move |lane| {
        let direct = direct.clone();
        async move { direct.read(&lane_name(lane), Newest::default()).await }
    });
    tallies.await?.into_iter().sum::<Tally>().check(series.whole())
}
