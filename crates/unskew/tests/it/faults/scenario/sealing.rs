//! One Cassandra node stays down, and the servers are killed and frozen, until buckets have been imported, thawed and sealed.

use std::sync::atomic::Ordering;

use fastrand::Rng;

use super::{Plan, crashes};
use crate::faults::database::{Database, NODES};
use crate::faults::nemesis::{Fault, Nemesis};
use crate::faults::work::sealed::Lives;
use crate::support::eventually;

pub const PLAN: Plan = Plan {
    name: "sealing",
    faults: &[Fault::CassandraKilled, Fault::ServerFrozen, Fault::ServerKilled],
    stops_splits: false,
};

pub async fn run(nemesis: &Nemesis<'_>, database: &Database, lives: &Lives, mut rng: Rng) {
    let node = rng.usize(..NODES);
    let counts = || [&lives.imports, &lives.seals].map(|count| count.load(Ordering::Relaxed));
    let down = async {
        database.kill(node).await;
        let before = counts();
        crashes::on_servers(nemesis, rng).await;
        let has_grown = async || (counts()[0] > before[0] && counts()[1] > before[1]).then_some(());
        eventually("an import and a seal with a node down", has_grown).await;
        database.revive().await;
    };
    nemesis.inject(Fault::CassandraKilled, node, down).await;
}
