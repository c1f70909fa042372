//! `live`: split buckets that still change.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `writes` | batches of 100 at the present time, to a split bucket | a namespace with splitting off, never split |
//! | `amended-scan` | a scan of a million events after edits in 1% of the blocks | the same events, unedited |

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unskew_base::Env;
use unskew_client::v1::{EventsSettings, SplitMode};
use unskew_client::{Encoding, time};

use super::WIDE;
use super::write::Load;
use crate::data::{BUCKET, Event, Series, Tally};
use crate::report::Report;
use crate::server::{Server, UNTHROTTLED};
use crate::target::Namespace;
use crate::testbed::Testbed;
use crate::timing::{alternate, seconds};

const HOUR: i64 = 3600 * 1_000_000;
const LOAD: Load = Load { batch: 100, callers: 16, series: 1 };
const HISTORY: usize = 100_000;
const EVENTS_A_RUN: usize = 50_000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNTHROTTLED).await?;
    report.progress("writing");
    report.rate("writes", "events/s", writes(testbed, &server).await?)?;
    report.progress("loading, splitting and reading");
    report.time("amended-scan", amended_scans(testbed, &server).await?)?;
    report.memory(&server)
}

async fn writes(testbed: &Testbed, server: &Server) -> Result<[f64; 2]> {
    let env = Env::system();
    let settings = bucket_around(env.now())?;
    let split = Namespace::create_with(server, "live", settings).await?;
    let unsplit = Namespace::create_with(server, "unsplit", settings).await?;
    unsplit.set_mode(SplitMode::Off).await?;
    let sides = [&split.target(), &unsplit.target()];
    let past = env.now() - HOUR / 2;
    for target in sides {
        LOAD.rate(target, past, testbed.scaled(HISTORY)).await?;
    }
    let published = split.split(&LOAD.series_name(0)).await?;
    let upto = time::micros(&published.upto.unwrap_or_default())?;
    ensure!(published.events > 0 && upto <= env.now(), "the live bucket was not packed up to a past time");

    let events = testbed.scaled(EVENTS_A_RUN);
    let mut free_from = 0;
    alternate(testbed.rounds(9), sides, async |target| {
        let start = env.now().max(free_from);
        free_from = start + (events + LOAD.batch) as i64;
        LOAD.rate(target, start, events).await
    })
    .await
}

/// Buckets of about the default width, of which one holds the hour before `now` and the hour after.
fn bucket_around(now: i64) -> Result<EventsSettings> {
    let mut widths = (0..1000).map(|hours| BUCKET + hours * HOUR);
    let width =
        widths.find(|width| (now - HOUR) / width == (now + HOUR) / width).context("the clock is not set")?;
    let width = Some(time::duration(Duration::from_micros(width.cast_unsigned())));
    Ok(EventsSettings { slice: width, bucket: width, ..Default::default() })
}

async fn amended_scans(testbed: &Testbed, server: &Server) -> Result<[f64; 2]> {
    let namespace = Namespace::create(server, "amended").await?;
    let clean = Series::new("clean", 1, testbed.scaled(WIDE));
    let mut edited = clean.clone();
    edited.name = "edited".into();
    namespace.target().load(&clean).await?;
    namespace.target().load(&edited).await?;
    let (_, split) = tokio::try_join!(namespace.split(&clean.name), namespace.split(&edited.name))?;
    testbed.flush().await?;

    let (edits, expected) = spread_edits(&edited, split.blocks.div_ceil(100) as usize);
    alternate(testbed.rounds(9), [true, false], async |amended| {
        if !amended {
            return seconds(namespace.scan_split(&clean, Encoding::Packed)).await;
        }
        // Written each time, in case the server has packed the edits into a new generation.
        namespace.write(&edited.name, &edits).await?;
        seconds(async {
            let seen = namespace.scan(namespace.request(&edited.name), Encoding::Packed).await?;
            seen.tally.check(expected)
        })
        .await
    })
    .await
}

/// New versions of `count` evenly spaced events, and the tally of the series with them in place.
fn spread_edits(series: &Series, count: usize) -> (Vec<Event>, Tally) {
    let numbers = (0..count).map(|edit| (2 * edit + 1) * series.len() / (2 * count));
    let edits: Vec<_> = numbers.clone().map(|number| Event::flight(2, number, series.time(number))).collect();
    let replaced = numbers.map(|number| series.tally(number..number + 1)).sum();
    let expected = series.whole() - replaced + edits.iter().map(Event::tally).sum();
    (edits, expected)
}
