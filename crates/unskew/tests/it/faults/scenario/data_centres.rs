//! Two data centres, of which the second is lost with its Cassandra node and its server: killed, and then frozen.
//!
//! The first must go on reading events, and writing them unless that takes each data centre, and everything must come
//! back with the second.

use std::ops::Range;

use fastrand::Rng;
use rustix::process::Signal;
use unskew_store::{CqlLocation, Location, Quorum};

use super::Plan;
use crate::faults::database::{Database, NODES};
use crate::faults::nemesis::{Fault, Nemesis, pause};
use crate::faults::probe::{self, REQUESTS};
use crate::faults::servers::Release;

pub const PLAN: Plan = Plan {
    name: "data centres",
    faults: &[Fault::DataCentreKilled, Fault::DataCentreFrozen],
    stops_splits: true,
};
/// The numbers of the Cassandra nodes in each, and of the servers.
pub const FIRST: Range<usize> = 0..SECOND;
const SECOND: usize = NODES - 1;

pub fn location(database: &Database, server: usize, quorum: Quorum) -> Location {
    let location = database.location(server, if server == SECOND { SECOND..NODES } else { FIRST });
    Location::Cql(CqlLocation { keyspace: format!("{}_{quorum:?}", location.keyspace), quorum, ..location })
}

pub async fn run(nemesis: &Nemesis<'_>, database: &Database, quorum: Quorum, mut rng: Rng) {
    let server = &nemesis.servers[SECOND];
    recover(nemesis, &mut rng).await;
    loop {
        let freeze = async {
            database.signal(SECOND, Signal::STOP);
            server.server().signal(Signal::STOP);
            carry_on(nemesis, quorum, &mut rng).await;
            database.signal(SECOND, Signal::CONT);
            server.server().signal(Signal::CONT);
        };
        nemesis.inject(Fault::DataCentreFrozen, "the second", freeze).await;
        recover(nemesis, &mut rng).await;
        let kill = async {
            tokio::join!(database.kill(SECOND), server.end_with(Signal::KILL));
            carry_on(nemesis, quorum, &mut rng).await;
            nemesis.want_load(false);
            database.revive().await;
            nemesis.want_load(true);
            server.start(Release::Present).await;
        };
        nemesis.inject(Fault::DataCentreKilled, "the second", kill).await;
        recover(nemesis, &mut rng).await;
        if nemesis.is_enough() {
            return;
        }
    }
}

async fn carry_on(nemesis: &Nemesis<'_>, quorum: Quorum, rng: &mut Rng) {
    pause(rng, 6_000..10_000).await;
    let probes = probe::round(nemesis.servers, FIRST.take(1), &REQUESTS, 1).await;
    let (served, failed): (Vec<_>, Vec<_>) = probes.iter().partition(|probe| probe.outcome.is_ok());
    nemesis.journal.note(format!("served: {:?}", Vec::from_iter(served.iter().map(|probe| probe.method))));
    nemesis.journal.note(format!("failed: {failed:?}"));
    let writes = (quorum != Quorum::Each).then_some("Events/Write");
    let surviving: Vec<_> = ["Events/Read", "Events/Scan"].into_iter().chain(writes).collect();
    probe::await_service(nemesis.servers, FIRST, &surviving).await;
}

async fn recover(nemesis: &Nemesis<'_>, rng: &mut Rng) {
    let took = probe::await_service(nemesis.servers, nemesis.servers.all(), &REQUESTS).await;
    nemesis.journal.note(format!("every request succeeds after {took:.1?}"));
    pause(rng, 5_000..8_000).await;
}
