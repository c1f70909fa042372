//! `sets`: large sets of 60-byte URIs, on the embedded engine, through the Redis protocol.
//!
//! - `intersect`: a warm `SINTERCARD` of two sets of a million out of ten million, against Redis.
//! - `intersect-cold`: the first one after a restart that has not loaded them, from disk, against the same warm figure of Redis.
//! - `add-to-large`: one new member in the set of all ten million, against a set of a thousand.
//! - `bitmap-size`: bytes a member in the two sets, against the 2 that are promised.
//! - `dictionary-size`: the store's bytes a string, beside what Redis needs in memory for a member.

use anyhow::{Result, ensure};
use fastrand::Rng;
use unskew_client::v1;

use crate::data::uri;
use crate::files;
use crate::redis::{Connection, Redis};
use crate::report::Report;
use crate::server::RespServer;
use crate::testbed::Testbed;
use crate::timing::{alternate, median_seconds, seconds};

const ALL: usize = 10_000_000;
const SMALL: usize = 1_000;
const HOT_KEYS: u32 = 1_000;
const BATCH: usize = 50_000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let all = testbed.scaled(ALL);
    let mut rng = Rng::with_seed(1);
    let redis = Redis::start(&testbed.folder()?, false).await?;
    let mut server = testbed.resp_server(&[]).await?;
    let mut sides = [Connection::open(server.port).await?, Connection::open(redis.port).await?];
    report.progress("loading");
    let [a, b] = [(); 2].map(|()| (0..all).map(|_| rng.u8(..10) == 0).collect::<Vec<_>>());
    for first in (0..all).step_by(BATCH) {
        let batch = first..all.min(first + BATCH);
        add(&mut sides[0], "all", batch.clone()).await?;
        for side in &mut sides {
            add(side, "a", batch.clone().filter(|number| a[*number])).await?;
            add(side, "b", batch.clone().filter(|number| b[*number])).await?;
        }
    }
    let shared = a.iter().zip(&b).filter(|(a, b)| **a && **b).count();
    let intersect = async |side: &mut Connection| side.expect(["SINTERCARD", "2", "a", "b"], shared).await;

    report.progress("intersecting");
    let times = alternate(testbed.rounds(5), [0, 1], async |side| {
        median_seconds([50, 1][side], async || intersect(&mut sides[side]).await).await
    })
    .await?;
    report.time("intersect", times)?;

    report.progress("adding");
    add(&mut sides[0], "small", (0..all).step_by(all.div_ceil(SMALL))).await?;
    let mut next = all;
    let count = testbed.scaled(100);
    let adds = alternate(testbed.rounds(7), ["all", "small"], async |key| {
        let time = median_seconds(count, async || {
            next += 1;
            sides[0].expect(["SADD", key, &uri(next)], 1).await
        });
        let time = time.await?;
        // Each set keeps its size.
        sides[0]
            .expect(["SREM".into(), key.into()].into_iter().chain((next + 1 - count..=next).map(uri)), count)
            .await?;
        Ok(time)
    });
    report.time("add-to-large", adds.await?)?;

    let request = v1::SetRequest { namespace: "redis".into(), key: "a".into() };
    let described = server.server.client.sets().describe(request).await?.into_inner();
    report.cost(
        "bitmap-size",
        "bytes/member",
        [described.bitmap_bytes as f64 / described.count as f64, 2.0],
    )?;
    report.memory(&server.server)?;
    let in_redis = sides[1].call(["MEMORY", "USAGE", "a", "SAMPLES", "0"]).await?.parse::<f64>()?
        / described.count as f64;
    crowd_out(&server, &mut sides[0]).await?;
    server = testbed.restart_resp(server).await?;
    files::drop_from_page_cache(server.folder()?)?;
    let mut fresh = Connection::open(server.port).await?;
    report.time("intersect-cold", [seconds(intersect(&mut fresh)).await?, times[1]])?;
    report.cost(
        "dictionary-size",
        "bytes/string",
        [files::size(server.folder()?)? as f64 / next as f64, in_redis],
    )
}

/// Reads other keys until no set is among the hottest, which a server loads when it starts.
async fn crowd_out(server: &RespServer, connection: &mut Connection) -> Result<()> {
    let request = v1::HotKeysRequest {
        namespace: String::new(),
        limit: HOT_KEYS,
        order: v1::HotKeyOrder::Reads.into(),
    };
    let mut cluster = server.server.client.cluster();
    let is_set = |key: &v1::HotKey| !key.key.starts_with("other-");
    while cluster.hot_keys(request.clone()).await?.into_inner().keys.iter().any(is_set) {
        for number in 0..HOT_KEYS {
            connection.expect(["SCARD", &format!("other-{number}")], 0).await?;
        }
    }
    Ok(())
}

async fn add(side: &mut Connection, key: &str, numbers: impl Iterator<Item = usize>) -> Result<()> {
    let members: Vec<_> = numbers.map(uri).collect();
    ensure!(!members.is_empty(), "the scale is too small for this scenario");
    side.expect(["SADD", key].into_iter().chain(members.iter().map(String::as_str)), members.len()).await
}
