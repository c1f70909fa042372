//! `recent-read`: what unskew costs a series that needs none of its help.
//!
//! `newest-100` is reads a second from 32 callers, over 5,000 ordinary series, against a direct query. On one node of
//! Cassandra, `newest-100-remote` is the same with half a millisecond each way between it and both its clients.

use anyhow::Result;
use fastrand::Rng;

use crate::data::Series;
use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::{Namespace, Target};
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, seconds};

const SERIES: usize = 5000;
const EVENTS_A_SERIES: usize = 150;
const CALLERS: usize = 32;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let mut server = testbed.server(DEFAULTS).await?;
    let namespace = Namespace::create(&server, "recent").await?;
    let unskew = namespace.target();
    let direct = testbed.direct().await?;
    report.progress("loading");
    let all = Series::many(testbed.scaled(SERIES), EVENTS_A_SERIES);
    unskew.load_many(&all).await?;
    direct.load_many(&all).await?;
    testbed.flush().await?;

    report.progress("reading");
    report.rate("newest-100", "reads/s", rates(testbed, &all, [&unskew, &direct]).await?)?;
    if let Some(keyspace) = testbed.keyspace().ok().filter(|keyspace| keyspace.nodes().len() == 1) {
        report.progress("reading at a distance");
        let (_relay, remote) = keyspace.at_a_distance().await?;
        server.store = remote.location();
        server = testbed.restart(server, DEFAULTS).await?;
        let unskew = Namespace { client: server.client.clone(), ..namespace }.target();
        let direct = Target::Cql(remote.rows().await?.into());
        report.rate("newest-100-remote", "reads/s", rates(testbed, &all, [&unskew, &direct]).await?)?;
    }
    report.memory(&server)
}

async fn rates(testbed: &Testbed, all: &[Series], sides: [&Target; 2]) -> Result<[f64; 2]> {
    let mut order = all.to_vec();
    let mut rng = Rng::with_seed(1);
    alternate(testbed.rounds(7), sides, async |target| {
        rng.shuffle(&mut order);
        let target = target.clone();
        let order = order.clone();
        let reads = in_parallel(CALLERS, order.len(), move |number| {
            let target = target.clone();
            let series = order[number].clone();
            async move { target.newest_100(&series, series.len()).await }
        });
        Ok(all.len() as f64 / seconds(reads).await?)
    })
    .await
}
