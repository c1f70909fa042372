//! `wide-read`: a split bucket of a million events, with the block cache off.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `packed-size` | bytes on disk for an event in blocks, on CQL | as a row of the direct client |
//! | `scan` | the whole bucket in packed pages | a direct scan |
//! | `scan-vs-lanes` | the same | the rows copied into 32 partitions, read in parallel and not merged |
//! | `scan-plain` | in ordinary protobuf | a direct scan |
//! | `scan-cold` | with the files dropped from the page cache | a direct scan, likewise |
//! | `scan-chat` | a bucket of chat messages in packed pages | a direct scan |
//! | `page-10000` | the median page at a random place | a direct query |
//! | `page-cold` | the same, with the files dropped from the page cache | a direct query, likewise |
//! | `page-100` | the same | unskew with splitting off |

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use unskew_client::Encoding;
use unskew_client::v1::SplitMode;

use super::{WIDE, bloom};
use crate::data::{Event, Series, Tally};
use crate::files;
use crate::report::Report;
use crate::server::UNCACHED;
use crate::target::{Namespace, Newest, Target};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, in_parallel, median_seconds, median_seconds_for, seconds};

const LANES: usize = 32;
const LOCAL_FILES: &str = "--flush-command, and a Cassandra whose files can be read here";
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

    report.progress("splitting");
    namespace.split(&series.name).await?;
    testbed.flush().await?;
    packed_size(testbed, report, series.len()).await?;
    load_lanes(&direct, &series).await?;
    testbed.flush().await?;

    report.progress("reading");
    let wide = Wide { testbed, namespace, direct, series };
    wide.scans(report).await?;
    report.time("page-10000", wide.large_pages().await?)?;
    wide.cold(report).await?;
    report.time("scan-chat", wide.chat_scans().await?)?;
    // It leaves splitting off.
    report.time("page-100", wide.small_pages().await?)?;
    bloom::measure(report)?;
    report.memory(&server)
}

/// The tables must hold only these events.
async fn packed_size(testbed: &Testbed, report: &Report, events: usize) -> Result<()> {
    let folders = testbed.data_folders().await?;
    let size_of = |prefix| {
        let is_named = |folder: &&PathBuf| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
        };
        folders.iter().filter(is_named).map(|folder| files::size(folder)).sum::<io::Result<u64>>()
    };
    match [size_of("splits_")?, size_of("direct-")?] {
        [0, _] | [_, 0] => report.progress(&format!("packed-size is left out: it needs {LOCAL_FILES}")),
        sizes => {
            report.cost("packed-size", "bytes/event", sizes.map(|bytes| bytes as f64 / events as f64))?
        }
    }
    Ok(())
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

const PACKED_AND_DIRECT: [Scan; 2] = [Scan::Unskew(Encoding::Packed), Scan::Direct];

impl Wide<'_> {
    async fn scans(&self, report: &Report) -> Result<()> {
        let sides =
            [Scan::Unskew(Encoding::Packed), Scan::Direct, Scan::Unskew(Encoding::Plain), Scan::Lanes];
        let turn = async |side| self.turn(&self.series, side).await;
        let [packed, direct, plain, lanes] = alternate(self.testbed.rounds(5), sides, turn).await?;
        report.time("scan", [packed, direct])?;
        report.time("scan-vs-lanes", [packed, lanes])?;
        report.time("scan-plain", [plain, direct])
    }

    async fn chat_scans(&self) -> Result<[f64; 2]> {
        let series = Series::of(Event::message, "chat", 2, self.series.len());
        self.namespace.target().load(&series).await?;
        self.direct.load(&series).await?;
        self.namespace.split(&series.name).await?;
        self.testbed.flush().await?;
        alternate(self.testbed.rounds(5), PACKED_AND_DIRECT, async |side| self.turn(&series, side).await)
            .await
    }

    async fn turn(&self, series: &Series, side: Scan) -> Result<f64> {
        median_seconds_for(self.testbed.scaled_time(TURN), async || self.scan(series, side).await).await
    }

    async fn scan(&self, series: &Series, side: Scan) -> Result<()> {
        match side {
            Scan::Unskew(encoding) => self.namespace.scan_split(series, encoding).await,
            Scan::Direct => self.direct.scan(series).await,
            Scan::Lanes => scan_lanes(&self.direct, series).await,
        }
    }

    async fn cold(&self, report: &Report) -> Result<()> {
        let folders = self.testbed.data_folders().await?;
        if folders.is_empty() {
            report.progress(&format!("scan-cold and page-cold are left out: they need {LOCAL_FILES}"));
            return Ok(());
        }
        let evict = || folders.iter().try_for_each(|folder| files::drop_from_page_cache(folder));
        let rounds = |timed| Rounds { warm_up: Duration::ZERO, ..self.testbed.rounds(timed) };
        let scans = alternate(rounds(3), PACKED_AND_DIRECT, async |side| {
            evict()?;
            seconds(self.scan(&self.series, side)).await
        });
        report.time("scan-cold", scans.await?)?;
        let mut rng = Rng::with_seed(3);
        let unskew = self.namespace.target();
        let pages = alternate(rounds(51), [&unskew, &self.direct], async |target| {
            evict()?;
            seconds(target.page(&self.series, self.random_page(&mut rng, 10_000))).await
        });
        report.time("page-cold", pages.await?)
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
        let flights: Vec<_> = numbers.map(|number| series.event(number)).collect();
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
