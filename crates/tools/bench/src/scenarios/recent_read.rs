//! `recent-read`: what unskew costs a series that needs none of its help.
//!
//! `newest-100` is reads a second from 32 callers, over 5,000 ordinary series, against a direct query.

use anyhow::Result;
use fastrand::Rng;

use crate::data::Series;
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, seconds};

const SERIES: usize = 5000;
const EVENTS_A_SERIES: usize = 150;
const CALLERS: usize = 32;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(DEFAULTS).await?;
    let unskew = Namespace::create(&server, "recent").await?.target();
    let direct = testbed.direct().await?;
    report.progress("loading");
    let all = Series::many(testbed.scaled(SERIES), EVENTS_A_SERIES);
    unskew.load_many(&all).await?;
    direct.load_many(&all).await?;
    testbed.flush().await?;

    report.progress("reading");
    let mut order = all.to_vec();
    let mut rng = Rng::with_seed(1);
    let rates = alternate(testbed.rounds(7), [&unskew, &direct], async |target| {
        rng.shuffle(&mut order);
        let target = target.clone();
        let order = order.clone();
        let reads = in_parallel(CALLERS, order.len(), move |number| {
            let target = target.clone();
            let series = order[number].clone();
            async move { target.newest_100(&series, series.len()).await }
        });
        Ok(all.len() as f64 / seconds(reads).await?)
    });
    report.rate("newest-100", "reads/s", rates.await?)
}
