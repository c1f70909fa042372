//! `huge`: a bucket of 500 MB, with the block cache off. The baseline is one direct scan.
//!
//! `scan` reads it whole once split. `split-time` runs from the request for an unthrottled split to
//! its publication, with the wait for writers.

use anyhow::Result;
use unskew_client::Encoding;

use crate::data::Series;
use crate::report::Report;
use crate::server::UNCACHED;
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::{alternate, median_seconds, seconds};

const EVENTS: usize = 500_000_000 / 215;

#[derive(Clone, Copy)]
enum Side {
    Split,
    Direct,
    Scan,
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNCACHED).await?;
    let namespace = Namespace::create(&server, "huge").await?;
    let direct = testbed.direct().await?;
    report.progress("loading");
    let series = Series::new("huge", 1, testbed.scaled(EVENTS));
    namespace.target().load(&series).await?;
    direct.load(&series).await?;
    testbed.flush().await?;

    report.progress("splitting and reading");
    let sides = [Side::Split, Side::Direct, Side::Scan];
    let [split, direct, scan] = alternate(testbed.rounds(2), sides, async |side| match side {
        Side::Split => {
            namespace.drop_split(&series.name).await?;
            let time = seconds(namespace.split(&series.name)).await?;
            testbed.flush().await?;
            Ok(time)
        }
        Side::Direct => seconds(direct.scan(&series)).await,
        Side::Scan => median_seconds(3, async || namespace.scan_split(&series, Encoding::Packed).await).await,
    })
    .await?;
    report.time("scan", [scan, direct])?;
    report.time("split-time", [split, direct])?;
    report.memory(&server)
}
