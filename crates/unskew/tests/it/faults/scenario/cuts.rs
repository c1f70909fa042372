//! One server at a time is cut off from its peers, from the database, or from both. Clients still reach it.
//!
//! Every server that reaches the database must go on serving reads, whoever owns their keys.

use std::time::Duration;

use fastrand::Rng;

use super::Plan;
use crate::faults::database::{Database, PROXIED};
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::probe::{self, READS, REQUESTS};
use crate::faults::proxy::{Cut, Proxy};
use crate::faults::servers::Servers;

pub const PLAN: Plan = Plan {
    name: "cuts",
    faults: &[
        Fault::PeersCutOneWay,
        Fault::PeersCutBothWays,
        Fault::DatabaseCutOneWay,
        Fault::DatabaseCutBothWays,
        Fault::ServerIsolated,
    ],
    stops_splits: false,
};

/// What a cut may add to a read: the promised 3 s, and as much again for a machine that six servers share.
const LONGEST_DELAY: Duration = Duration::from_secs(6);
/// Enough for every server to own some.
const KEYS: usize = 3;

/// From a server to what a proxy stands before.
type Path<'a> = (usize, &'a Proxy);

pub async fn run(nemesis: &Nemesis<'_>, database: &Database, mut rng: Rng) {
    let servers = nemesis.servers;
    probe::await_service(servers, servers.all(), &REQUESTS).await;
    for round in rng.usize(..6).. {
        for &fault in PLAN.faults {
            let victim = rng.usize(PROXIED);
            let peer = rng.choice(Vec::from_iter(servers.all_but(victim))).unwrap();
            let to_database = || database.proxies.iter().map(|proxy| (victim, proxy));
            let one_way = [Cut::Requests, Cut::Replies, Cut::Reset];
            let (cut, paths): (_, Vec<Path>) = match fault {
                Fault::PeersCutOneWay => (one_way[round % 3], vec![(peer, &*servers[victim].proxy)]),
                Fault::PeersCutBothWays => (Cut::Both, among_peers(servers, victim).collect()),
                Fault::DatabaseCutOneWay => (one_way[round % 2], to_database().collect()),
                Fault::DatabaseCutBothWays => (Cut::Both, to_database().collect()),
                _ => (Cut::Both, among_peers(servers, victim).chain(to_database()).collect()),
            };
            let has_database = matches!(fault, Fault::PeersCutOneWay | Fault::PeersCutBothWays);
            let serving = servers.all().filter(|server| has_database || *server != victim);
            let lasting = hold(nemesis, cut, &paths, serving, &mut rng);
            nemesis.inject(fault, format!("{victim}, {cut:?}"), lasting).await;
            let took = probe::await_service(servers, servers.all(), &REQUESTS).await;
            nemesis.journal.note(format!("every request succeeds after {took:.1?}"));
        }
        if nemesis.is_enough() {
            return;
        }
    }
}

fn among_peers(servers: &Servers, server: usize) -> impl Iterator<Item = Path<'_>> {
    servers
        .all_but(server)
        .flat_map(move |peer| [(server, &*servers[peer].proxy), (peer, &*servers[server].proxy)])
}

/// Some cuts outlast pings and membership, and some do not. None ends before the reads are served.
async fn hold(
    nemesis: &Nemesis<'_>,
    cut: Cut,
    paths: &[Path<'_>],
    serving: impl Iterator<Item = usize> + Clone,
    rng: &mut Rng,
) {
    let uncut = probe::round(nemesis.servers, serving.clone(), &READS, KEYS).await;
    let usual = uncut.iter().map(|read| read.took).max().unwrap();
    for (server, proxy) in paths {
        proxy.cut(nemesis.servers[*server].server().pid(), cut);
    }
    let (reads, ()) =
        tokio::join!(probe::round(nemesis.servers, serving, &READS, KEYS), pause(rng, 3_000..8_000));
    let stops: usize = paths.iter().map(|(_, proxy)| proxy.heal()).sum();
    assert!(stops > 0, "the cut stopped nothing");
    for read in &reads {
        assert!(
            read.outcome.is_ok() && read.took < usual + LONGEST_DELAY,
            "{} under the cut: {read:?}",
            read.method
        );
    }
    let slowest = reads.iter().map(|read| read.took).max().unwrap();
    nemesis.journal.note(format!("reads took up to {slowest:.1?}, and {usual:.1?} before the cut"));
}
