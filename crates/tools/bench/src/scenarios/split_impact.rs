//! `split-impact`: a million events are split at the default throttle while other series are read.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `neighbour-p99` | those reads while the split is at work | with no split |
//! | `split-time` | the whole split | ten direct scans |
//!
//! Reads are sent on a schedule, answered or not, so a stall counts once for each read that it holds up.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::WIDE;
use crate::data::Series;
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::{Namespace, Target};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, median, p99, seconds};

const NEIGHBOURS: usize = 1000;
const READ_EVERY: Duration = Duration::from_millis(4);
const QUIET_TIME: Duration = Duration::from_secs(8);

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(DEFAULTS).await?;
    let namespace = Namespace::create(&server, "impact").await?;
    let direct = testbed.direct().await?;
    report.progress("loading");
    let wide = Series::new("wide", 1, testbed.scaled(WIDE));
    let neighbours = Series::many(testbed.scaled(NEIGHBOURS), 100);
    let unskew = namespace.target();
    unskew.load(&wide).await?;
    unskew.load_many(&neighbours).await?;
    direct.load(&wide).await?;
    testbed.flush().await?;

    report.progress("reading and splitting");
    let [scan] =
        alternate(testbed.rounds(2), [&direct], async |direct| seconds(direct.scan(&wide)).await).await?;
    let quiet = async || {
        sleep(testbed.scaled_time(QUIET_TIME)).await;
        Ok(())
    };
    // The scans warmed the store for the split, and this warms it for the neighbours.
    p99_during(&unskew, &neighbours, quiet()).await?;
    let rounds = Rounds { warm_up: Duration::ZERO, ..testbed.rounds(2) };
    let mut split_times = Vec::new();
    let [without, with] = alternate(rounds, [false, true], async |splitting| {
        if !splitting {
            return p99_during(&unskew, &neighbours, quiet()).await;
        }
        namespace.drop_split(&wide.name).await?;
        let began = Instant::now();
        let split = namespace.start_split(&wide.name).await?;
        split.working().await?;
        let p99 = p99_during(&unskew, &neighbours, split.published()).await?;
        split_times.push(began.elapsed().as_secs_f64());
        Ok(p99)
    })
    .await?;
    unskew.scan(&wide).await?;
    report.time("neighbour-p99", [with, without])?;
    report.time("split-time", [median(split_times), 10.0 * scan])?;
    report.memory(&server)
}

/// Reads random neighbours until `work` ends, and at least once.
async fn p99_during<T>(
    unskew: &Target,
    neighbours: &[Series],
    work: impl Future<Output = Result<T>>,
) -> Result<f64> {
    let mut work = pin!(work);
    let mut rng = Rng::with_seed(1);
    let mut reads = JoinSet::new();
    let mut schedule = tokio::time::interval(READ_EVERY);
    schedule.reset();
    loop {
        let unskew = unskew.clone();
        let series = neighbours[rng.usize(..neighbours.len())].clone();
        let read = async move { unskew.newest_100(&series, series.len()).await };
        reads.spawn(seconds(read));
        tokio::select! {
            outcome = &mut work => break outcome.map(drop)?,
            _ = schedule.tick() => {}
        }
    }
    Ok(p99(reads.join_all().await.into_iter().collect::<Result<_>>()?))
}
