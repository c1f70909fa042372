//! The promises under faults. `cargo xtask faults` starts what these tests need: see `docs/internals/faults.md`.
//!
//! In a [`trial`], [`work`] records a [`history`] while a [`scenario`] strikes, and [`check`] judges it afterwards.

mod check;
mod clock;
pub mod database;
mod history;
mod nemesis;
mod probe;
mod proxy;
mod scenario;
mod servers;
mod trial;
mod work;

use std::str::FromStr;
use std::time::Duration;

use unskew_store::{Location, Quorum};

use self::database::{Database, NODES};
use self::nemesis::Nemesis;
use self::scenario::outages::Outages;
use self::scenario::{clocks, crashes, cuts, data_centres, disk, sealing, upgrade};
use self::servers::{Release, Servers};
use self::trial::Trial;
use crate::support::SmallDisk;

fn variable<T: FromStr>(name: &str) -> T {
    let value = std::env::var(name).ok().and_then(|text| text.parse().ok());
    value.unwrap_or_else(|| panic!("{name} is unset or wrong; run this test by `cargo xtask faults`"))
}

fn is_short() -> bool {
    variable("UNSKEW_TEST_SHORT")
}

fn is_chosen(scenario: &str) -> bool {
    variable::<String>("UNSKEW_TEST_SCENARIOS").split(',').any(|name| name == scenario)
}

/// For how long crashes strike. Other scenarios get a third of it.
fn duration() -> Duration {
    Duration::from_secs(variable("UNSKEW_TEST_SECONDS"))
}

/// The scenarios share one history, so what an earlier one wrote is still checked in the last.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs `cargo xtask faults`"]
async fn no_promise_is_broken_in_one_data_centre() {
    let database = Database::find().await;
    let stores = (0..NODES).map(|server| Location::Cql(database.location(server, 0..NODES)));
    let release = if is_chosen("upgrade") { Release::Earlier } else { Release::Present };
    let servers = Servers::start(stores, release).await;
    let mut trial = Trial::begin(&servers, NODES).await;
    if is_chosen("upgrade") {
        trial.under(&upgrade::PLAN, Duration::ZERO, upgrade::run).await;
    }
    if is_chosen("crashes") {
        trial
            .under(&crashes::PLAN, duration(), async |nemesis, rng| {
                crashes::run(nemesis, &database, rng).await
            })
            .await;
    }
    if is_chosen("sealing") {
        let work = trial.work.clone();
        let run = async |nemesis: &Nemesis, rng| sealing::run(nemesis, &database, &work.sealed, rng).await;
        trial.under(&sealing::PLAN, duration() / 2, run).await;
    }
    if is_chosen("cuts") {
        trial
            .under(&cuts::PLAN, duration() / 3, async |nemesis, rng| cuts::run(nemesis, &database, rng).await)
            .await;
    }
    if is_chosen("clocks") {
        trial
            .under(&clocks::PLAN, duration() / 3, async |nemesis, rng| {
                clocks::run(nemesis, &database, rng).await
            })
            .await;
    }
    if !is_chosen("outages") {
        return trial.judge().await;
    }
    let work = trial.work.clone();
    let outages = Outages { database: &database, servers: &servers, journal: &work.journal };
    outages.freeze(NODES).await;
    trial.judge().await;
    outages.kill(NODES).await;
    if !is_short() {
        outages.revive().await;
        outages.kill(NODES - 1).await;
        outages.revive().await;
        outages.freeze(NODES - 1).await;
        trial.judge().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs `cargo xtask faults`"]
async fn no_promise_is_broken_in_two_data_centres() {
    let database = Database::find().await;
    // At a local quorum the promises hold within a data centre, so only the first takes the workload.
    for (quorum, callees) in
        [(Quorum::Each, NODES), (Quorum::Local, data_centres::FIRST.len()), (Quorum::Global, NODES)]
    {
        let stores = (0..NODES).map(|server| data_centres::location(&database, server, quorum));
        let servers = Servers::start(stores, Release::Present).await;
        let mut trial = Trial::begin(&servers, callees).await;
        trial.work.journal.note(format!("the quorum is {quorum:?}"));

        trial
            .under(&data_centres::PLAN, duration() / 6, async |nemesis, rng| {
                data_centres::run(nemesis, &database, quorum, rng).await
            })
            .await;
        trial.judge().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs `cargo xtask faults`"]
async fn no_promise_is_broken_on_a_full_disk() {
    let disk = SmallDisk::mount(disk::MEBIBYTES).expect("a tmpfs can be mounted");
    let servers = Servers::start([Location::Embedded(disk.path.join("store"))], Release::Present).await;
    let mut trial = Trial::begin(&servers, 1).await;
    trial.under(&disk::PLAN, duration() / 6, async |nemesis, rng| disk::run(nemesis, &disk, rng).await).await;
    trial.judge().await;
}
