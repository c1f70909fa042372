//! `deleted`: a series whose newest 50,000 events were deleted one by one.
//!
//! `newest-100` is the median time to read the newest that are left, once the bucket is packed,
//! against a direct query, which walks the tombstones.

use anyhow::Result;

use crate::data::Series;
use crate::report::Report;
use crate::server::UNTHROTTLED;
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::{alternate, median_seconds};

const DELETED: usize = 50_000;
const KEPT: usize = 5000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNTHROTTLED).await?;
    let namespace = Namespace::create(&server, "deleted").await?;
    let direct = testbed.direct().await?;
    report.progress("loading and deleting");
    let series = Series::new("queue", 1, KEPT + testbed.scaled(DELETED));
    let sides = [&namespace.target(), &direct];
    for target in sides {
        target.load(&series).await?;
        for flights in series.events(KEPT..series.len()).chunks(500) {
            target.delete(&series.name, flights).await?;
        }
    }
    namespace.split(&series.name).await?;
    testbed.flush().await?;

    report.progress("reading");
    let times = alternate(testbed.rounds(5), sides, async |target| {
        median_seconds(testbed.scaled(20), async || target.newest_100(&series, KEPT).await).await
    });
    report.time("newest-100", times.await?)
}
