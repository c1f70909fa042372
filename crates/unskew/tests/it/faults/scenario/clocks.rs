//! Wrong and jumping wall clocks: on all the servers at once, and on one Cassandra node. Every server must go on
//! serving.

use std::net::SocketAddr;

use fastrand::Rng;
use rustix::process::Signal;

use super::Plan;
use crate::faults::clock::{Clock, TAKES_EFFECT};
use crate::faults::database::{Database, NODES};
use crate::faults::is_short;
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::probe::{self, REQUESTS};
use crate::faults::servers::{Release, Slot};
use crate::support::eventually;

pub const PLAN: Plan = Plan {
    name: "clocks",
    faults: &[
        Fault::ServerClocksSkewed,
        Fault::ServerClocksJumped,
        Fault::StartWithWrongClock,
        Fault::CassandraClockJumped,
    ],
    stops_splits: false,
};

const YEAR: f64 = 365.0 * 86_400.0;
/// In seconds. From 2 on, Cassandra drops that node's messages as too old.
const CASSANDRA_ERRORS: [f64; 4] = [1.2, -1.2, 20.0, -20.0];

pub async fn run(nemesis: &Nemesis<'_>, database: &Database, mut rng: Rng) {
    let (address, clock) = database.shiftable();
    let errors = if is_short() { &CASSANDRA_ERRORS[..1] } else { &CASSANDRA_ERRORS };
    loop {
        shift_servers(nemesis, Fault::ServerClocksSkewed, [-0.08, 0.0, 0.2], &mut rng).await;
        let jumps = [rng.choice([-5.0, 5.0]).unwrap(), YEAR, -YEAR];
        shift_servers(nemesis, Fault::ServerClocksJumped, jumps, &mut rng).await;
        let server = rng.usize(nemesis.servers.all());
        let start = start_a_year_ahead(nemesis, &nemesis.servers[server], &mut rng);
        nemesis.inject(Fault::StartWithWrongClock, server, start).await;
        for &error in errors {
            let jump = shift_cassandra(nemesis, address, &clock, error, &mut rng);
            nemesis.inject(Fault::CassandraClockJumped, format!("{error:+} s"), jump).await;
        }
        if nemesis.is_enough() {
            return;
        }
    }
}

async fn shift_servers(nemesis: &Nemesis<'_>, fault: Fault, mut errors: [f64; NODES], rng: &mut Rng) {
    let servers = nemesis.servers;
    rng.shuffle(&mut errors);
    let lasting = async {
        servers.all().for_each(|server| servers[server].clock.set(errors[server]));
        tokio::time::sleep(TAKES_EFFECT).await;
        tokio::join!(all_is_served(nemesis), pause(rng, 2_000..4_000));
        servers.all().for_each(|server| servers[server].clock.set(0.0));
    };
    nemesis.inject(fault, format!("{errors:?} s"), lasting).await;
}

async fn start_a_year_ahead(nemesis: &Nemesis<'_>, slot: &Slot, rng: &mut Rng) {
    slot.end_with(Signal::KILL).await;
    slot.clock.set(YEAR);
    slot.start(Release::Present).await;
    let log = slot.server().log();
    assert!(log.contains("clock"), "it says nothing of its clock: {log}");
    tokio::join!(all_is_served(nemesis), pause(rng, 1_000..3_000));
    slot.clock.set(0.0);
}

async fn shift_cassandra(
    nemesis: &Nemesis<'_>,
    address: SocketAddr,
    clock: &Clock,
    error: f64,
    rng: &mut Rng,
) {
    let servers = nemesis.servers;
    let names_it = |line: &str| line.contains("clock") && line.contains(&address.ip().to_string());
    clock.set(error);
    eventually("a server to name the node", async || {
        pause(rng, 200..300).await;
        servers.all().any(|server| servers[server].server().log().lines().any(names_it)).then_some(())
    })
    .await;
    pause(rng, 3_000..6_000).await;
    all_is_served(nemesis).await;
    clock.set(0.0);
    tokio::time::sleep(TAKES_EFFECT).await;
    let took = probe::await_service(servers, servers.all(), &REQUESTS).await;
    nemesis.journal.note(format!("every request succeeds {took:.1?} after it is put right"));
}

/// A busy machine may fail a request, but no clock may. They stay wrong until all requests have succeeded.
async fn all_is_served(nemesis: &Nemesis<'_>) {
    let servers = nemesis.servers;
    for probe in probe::round(servers, servers.all(), &REQUESTS, 1).await {
        assert!(!probe.outcome.as_ref().is_err_and(|error| error.message().contains("clock")), "{probe:?}");
    }
    probe::await_service(servers, servers.all(), &REQUESTS).await;
}
