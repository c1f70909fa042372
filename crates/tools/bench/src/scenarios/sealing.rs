//! `sealing`: a bucket of a million events whose rows are deleted, with the block cache off.
//!
//! | measure | unskew | baseline |
//! |---|---|---|
//! | `disk` | all the namespace's bytes on disk, and the store's registers, after a flush and a compaction | a plain table |
//! | `largest-partition` | by Cassandra's own count | the same |
//! | `disk-chat` | as `disk`, for chat messages | the same |
//! | `seal-time` | the comparison and the delete, unthrottled | a direct scan |
//! | `page-100` | the median page at a random place | the bucket split and not sealed |
//! | `first-change` | the median edit in a range that has had none | the same |
//! | `import` | events a second from memory into blocks | direct batches of 100, 16 at once |

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use unskew_client::v1::{EventsSettings, SplitMode, SplitSettings};
use unskew_client::{Encoding, time};

use super::WIDE;
use crate::data::{Event, Series};
use crate::files;
use crate::report::Report;
use crate::server::{Server, UNCACHED};
use crate::target::{Namespace, Newest, Target};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, in_parallel, median_seconds, seconds};

const BATCH: usize = 100;
const CALLERS: usize = 16;
const REGISTERS: &str = "unskew_meta";

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(UNCACHED).await?;
    let direct = testbed.direct().await?;
    let series = Series::new("wide", 1, testbed.scaled(WIDE));
    let sealed = create(testbed, &server, "sealed").await?;
    let split = Namespace::create(&server, "split").await?;

    report.progress("loading and splitting");
    direct.load(&series).await?;
    for namespace in [&split, &sealed] {
        namespace.target().load(&series).await?;
        namespace.split(&series.name).await?;
    }
    report.progress("sealing");
    let sealing = sealed.seal_time(&series.name).await?;
    sealed.scan_split(&series, Encoding::Packed).await?;
    let sizes = disk(testbed, sealed.name).await?;
    report.time("seal-time", [sealing, seconds(direct.scan(&series)).await?])?;
    match sizes {
        Some(sizes) => {
            report.cost("disk", "MB", sizes.map(|bytes| bytes as f64 / 1e6))?;
            report.cost("largest-partition", "MiB", largest_partitions(testbed, sealed.name).await?)?;
            report.cost("disk-chat", "MB", chat(testbed, &server, &direct, sizes[1]).await?)?;
        }
        None => report.progress(
            "the sizes are left out: they need --flush-command, and a Cassandra whose files can be read here",
        ),
    }

    report.progress("reading and editing");
    report.time("page-100", pages(testbed, &series, [&sealed, &split]).await?)?;
    report.time("first-change", first_changes(testbed, &series, [&sealed, &split]).await?)?;
    report.progress("importing");
    report.rate("import", "events/s", imports(testbed, &sealed, &direct, &series).await?)?;
    report.memory(&server)
}

async fn create(testbed: &Testbed, server: &Server, name: &'static str) -> Result<Namespace> {
    let split = SplitSettings {
        seal_after: Some(time::duration(Duration::from_secs(1))),
        threshold_bytes: Some(testbed.scaled(10 << 20) as u64),
        ..Default::default()
    };
    Namespace::create_with(server, name, EventsSettings { split: Some(split), ..Default::default() }).await
}

fn is_of(table: &str, namespace: &str) -> bool {
    table.split('_').nth(1) == Some(namespace) || table.starts_with(REGISTERS)
}

fn is_direct(table: &str) -> bool {
    table.starts_with("direct")
}

/// The namespace's bytes, and the baseline's.
async fn disk(testbed: &Testbed, namespace: &str) -> Result<Option<[u64; 2]>> {
    testbed.flush().await?;
    let folders = testbed.data_folders().await?;
    if folders.is_empty() {
        return Ok(None);
    }
    let table = |folder: &PathBuf| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let ours: Vec<_> = folders.iter().filter(|folder| is_of(&table(folder), namespace)).collect();
    let theirs: Vec<_> = folders.iter().filter(|folder| is_direct(&table(folder))).collect();
    for folder in ours.iter().chain(&theirs) {
        testbed.keyspace()?.compact(folder).await?;
    }
    let size = |folders: Vec<&PathBuf>| {
        folders.into_iter().map(|folder| files::size(folder)).sum::<io::Result<u64>>()
    };
    Ok(Some([size(ours)?, size(theirs)?]))
}

async fn largest_partitions(testbed: &Testbed, namespace: &str) -> Result<[f64; 2]> {
    let keyspace = testbed.keyspace()?;
    Ok([
        keyspace.largest_partition(|table| is_of(table, namespace)).await?,
        keyspace.largest_partition(is_direct).await?,
    ])
}

/// The baseline's table has `earlier` bytes of other events.
async fn chat(testbed: &Testbed, server: &Server, direct: &Target, earlier: u64) -> Result<[f64; 2]> {
    let series = Series::of(Event::message, "chat", 2, testbed.scaled(WIDE));
    let namespace = create(testbed, server, "chat").await?;
    direct.load(&series).await?;
    namespace.import(&series.name, &series.events(0..series.len())).await?;
    namespace.scan_split(&series, Encoding::Packed).await?;
    let [ours, theirs] = disk(testbed, namespace.name).await?.unwrap_or_default();
    Ok([ours as f64 / 1e6, theirs.saturating_sub(earlier) as f64 / 1e6])
}

async fn pages(testbed: &Testbed, series: &Series, sides: [&Namespace; 2]) -> Result<[f64; 2]> {
    let mut rng = Rng::with_seed(1);
    alternate(testbed.rounds(5), sides, async |namespace| {
        median_seconds(testbed.scaled(1_000), async || {
            let len = series.len().min(100);
            let first = rng.usize(..=series.len() - len);
            let newest = Newest { end: Some(series.time(first + len)), limit: Some(len) };
            let seen = namespace.read(&series.name, newest).await?;
            seen.check_path(SplitMode::On)?;
            seen.tally.check(series.tally(first..first + len))
        })
        .await
    })
    .await
}

/// Each edit is some blocks away from the last, and writes the event as it was.
async fn first_changes(testbed: &Testbed, series: &Series, sides: [&Namespace; 2]) -> Result<[f64; 2]> {
    let edits = testbed.scaled(101);
    let mut numbers = (0..series.len()).step_by(series.len() / edits).flat_map(|number| [number; 2]);
    let rounds = Rounds { warm_up: Duration::ZERO, timed: edits };
    alternate(rounds, sides, async |namespace| {
        let event = series.event(numbers.next().unwrap_or_default());
        seconds(namespace.write(&series.name, &[event])).await
    })
    .await
}

/// Both sides encode the events while they are timed.
async fn imports(
    testbed: &Testbed,
    namespace: &Namespace,
    direct: &Target,
    like: &Series,
) -> Result<[f64; 2]> {
    let events: Arc<[Event]> = like.events(0..like.len()).into();
    let mut round = 0;
    let rounds = Rounds { warm_up: Duration::ZERO, ..testbed.rounds(3) };
    alternate(rounds, [true, false], async |is_unskew| {
        round += 1;
        let name: Arc<str> = format!("import-{round}").into();
        testbed.flush().await?;
        let took = match is_unskew {
            true => seconds(namespace.import(&name, &events)).await?,
            false => seconds(write_directly(direct, &name, &events)).await?,
        };
        if is_unskew {
            let seen = namespace.scan(namespace.request(&name), Encoding::Packed).await?;
            ensure!(seen.rows == 0, "an imported bucket has {} rows", seen.rows);
            seen.tally.check(like.whole())?;
        }
        Ok(events.len() as f64 / took)
    })
    .await
}

async fn write_directly(direct: &Target, series: &Arc<str>, events: &Arc<[Event]>) -> Result<()> {
    let shared = (direct.clone(), series.clone(), events.clone());
    let write = move |number: usize| {
        let (direct, series, events) = shared.clone();
        async move { direct.write(&series, &events[number * BATCH..events.len().min((number + 1) * BATCH)]).await }
    };
    in_parallel(CALLERS, events.len().div_ceil(BATCH), write).await.map(drop)
}
