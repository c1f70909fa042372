//! Three streams of faults that run side by side: on Cassandra's nodes, on the servers, and on replies.
//!
//! Each of the first two hits one node at a time, so a quorum stays, in rounds of a freeze and a kill.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::Plan;
use crate::faults::database::{Database, NODES};
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::proxy::Proxy;
use crate::faults::servers::Release;
use crate::faults::work::BAITS;

pub const PLAN: Plan = Plan {
    name: "crashes",
    faults: &[
        Fault::CassandraFrozen,
        Fault::CassandraKilled,
        Fault::ServerFrozen,
        Fault::ServerKilled,
        Fault::CassandraReplyLost,
        Fault::ServerReplyLost,
    ],
    stops_splits: false,
};

pub async fn run(nemesis: &Nemesis<'_>, database: &Database, mut rng: Rng) {
    let fronts =
        nemesis.servers.all().map(|server| (Fault::ServerReplyLost, &*nemesis.servers[server].proxy));
    let proxies: Vec<_> =
        database.proxies.iter().map(|proxy| (Fault::CassandraReplyLost, proxy)).chain(fronts).collect();
    let [first, second, third] = [(); 3].map(|()| rng.fork());
    tokio::select! {
        _ = async { tokio::join!(on_cassandra(nemesis, database, first), on_servers(nemesis, second)) } => {}
        () = on_replies(&proxies, third) => {}
        () = spare_the_last_start(nemesis) => {}
    }
    for (fault, proxy) in proxies {
        proxy.arm(None);
        nemesis.count(fault, proxy.lost_replies());
    }
}

async fn on_cassandra(nemesis: &Nemesis<'_>, database: &Database, mut rng: Rng) {
    while !nemesis.is_enough() {
        let [frozen, killed] = [(); 2].map(|()| rng.usize(..NODES));
        // Some freezes outlast the connections' pings, and some do not.
        let freeze = async {
            database.signal(frozen, Signal::STOP);
            pause(&mut rng, 3_000..9_000).await;
            database.signal(frozen, Signal::CONT);
        };
        nemesis.inject(Fault::CassandraFrozen, frozen, freeze).await;
        pause(&mut rng, 2_000..3_000).await;
        let kill = async {
            database.kill(killed).await;
            pause(&mut rng, 500..2_000).await;
            database.revive().await;
        };
        nemesis.inject(Fault::CassandraKilled, killed, kill).await;
        pause(&mut rng, 2_000..4_000).await;
    }
}

pub async fn on_servers(nemesis: &Nemesis<'_>, mut rng: Rng) {
    let servers = nemesis.servers;
    while !nemesis.is_enough() {
        let [frozen, killed] = [(); 2].map(|()| rng.usize(servers.all()));
        pause(&mut rng, 1_000..4_000).await;
        let kill = async {
            servers[killed].end_with(Signal::KILL).await;
            pause(&mut rng, 500..3_000).await;
            servers[killed].start(Release::Present).await;
        };
        nemesis.inject(Fault::ServerKilled, killed, kill).await;
        pause(&mut rng, 1_000..4_000).await;
        // Some freezes outlast the node's membership, and some do not.
        let freeze = async {
            servers[frozen].server().signal(Signal::STOP);
            pause(&mut rng, 2_000..9_000).await;
            servers[frozen].server().signal(Signal::CONT);
        };
        nemesis.inject(Fault::ServerFrozen, frozen, freeze).await;
    }
}

async fn on_replies(proxies: &[(Fault, &Proxy)], mut rng: Rng) {
    loop {
        pause(&mut rng, 400..1_600).await;
        rng.choice(proxies).unwrap().1.arm(rng.choice(BAITS));
    }
}

/// Ends the load once no further round will begin, and the last fault of each stream has struck.
async fn spare_the_last_start(nemesis: &Nemesis<'_>) {
    loop {
        let has_all_struck =
            nemesis.has_struck(Fault::CassandraKilled) && nemesis.has_struck(Fault::ServerFrozen);
        nemesis.want_load(!(nemesis.is_enough() && has_all_struck));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
