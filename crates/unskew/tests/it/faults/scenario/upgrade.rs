//! A rolling upgrade from the earlier release, with a step back on the way.
//!
//! The last old server sleeps through the move of the store version, and wakes. Later it is started once more. Both
//! times the workload goes on through it, and it must refuse or be right.

use fastrand::Rng;
use rustix::process::Signal;

use super::Plan;
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::probe::{self, REQUESTS};
use crate::faults::servers::Release;
use crate::support::eventually;

pub const PLAN: Plan = Plan {
    name: "upgrade",
    faults: &[Fault::Upgrade, Fault::Rollback, Fault::EarlierReleaseWakes, Fault::EarlierReleaseStarts],
    stops_splits: false,
};

pub async fn run(nemesis: &Nemesis<'_>, mut rng: Rng) {
    let mut order = [0, 1, 2];
    rng.shuffle(&mut order);
    let [first, second, last] = order;
    let steps = [
        (Fault::Upgrade, first, Release::Present),
        (Fault::Rollback, first, Release::Earlier),
        (Fault::Upgrade, first, Release::Present),
        (Fault::Upgrade, second, Release::Present),
    ];
    for (fault, server, release) in steps {
        nemesis.inject(fault, server, replace(nemesis, server, release, &mut rng)).await;
    }
    assert_eq!(store_version(nemesis, first).await, Some(1));
    nemesis.inject(Fault::EarlierReleaseWakes, last, sleep_through_the_move(nemesis, last, &mut rng)).await;
    nemesis.inject(Fault::EarlierReleaseStarts, last, start_again(nemesis, last, &mut rng)).await;
    probe::await_service(nemesis.servers, nemesis.servers.all(), &REQUESTS).await;
    pause(&mut rng, 4_000..6_000).await;
}

/// Leaves the mixed cluster at work for a while.
async fn replace(nemesis: &Nemesis<'_>, server: usize, release: Release, rng: &mut Rng) {
    let servers = nemesis.servers;
    assert!(servers[server].end_with(Signal::TERM).await.success());
    servers[server].start(release).await;
    tokio::join!(probe::await_service(servers, servers.all(), &REQUESTS), pause(rng, 5_000..9_000));
}

async fn sleep_through_the_move(nemesis: &Nemesis<'_>, old: usize, rng: &mut Rng) {
    let servers = nemesis.servers;
    servers[old].server().signal(Signal::STOP);
    for server in servers.all_but(old) {
        eventually("the store version to move", async || {
            pause(rng, 400..600).await;
            store_version(nemesis, server).await.filter(|version| *version > 1)
        })
        .await;
    }
    nemesis.journal.note("the store version has moved".into());
    pause(rng, 3_000..5_000).await;
    servers[old].server().signal(Signal::CONT);
    tokio::join!(probe::await_service(servers, servers.all_but(old), &REQUESTS), pause(rng, 8_000..12_000));
    servers[old].end_with(Signal::KILL).await;
}

async fn start_again(nemesis: &Nemesis<'_>, old: usize, rng: &mut Rng) {
    let slot = &nemesis.servers[old];
    match slot.try_start(Release::Earlier).await {
        Ok(()) => {
            nemesis.journal.note(format!("it starts, and says that it is {:?}", slot.readiness()));
            pause(rng, 8_000..12_000).await;
            slot.end_with(Signal::KILL).await;
        }
        Err(log) => {
            let refusal = log.lines().last().unwrap_or_default();
            assert!(refusal.contains("version"), "{log}");
            nemesis.journal.note(format!("it refuses to start: {refusal}"));
        }
    }
    slot.start(Release::Present).await;
}

async fn store_version(nemesis: &Nemesis<'_>, server: usize) -> Option<u64> {
    let (_, members) = nemesis.servers[server].server().post("Cluster/Members", "{}");
    serde_json::from_str::<serde_json::Value>(&members).ok()?["storeVersion"].as_u64()
}
