//! Three seeded streams of faults that run side by side: on Cassandra's nodes, on the servers, and on replies.
//!
//! Each of the first two hits one node at a time, so a quorum stays, in rounds of a freeze and a kill.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::proxy::Proxy;
use super::stage::{Database, NODES};
use super::work::{BAITS, Journal};
use crate::support::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    CassandraFrozen,
    CassandraKilled,
    ServerFrozen,
    ServerKilled,
    CassandraReplyLost,
    ServerReplyLost,
}

pub struct Nemesis<'a> {
    pub database: &'a Database,
    pub fronts: &'a [Arc<Proxy>],
    pub journal: &'a Journal,
    /// Whether to begin no further round.
    pub is_enough: &'a dyn Fn() -> bool,
    /// How many nodes are frozen or dead now.
    pub ailing: &'a Cell<usize>,
    pub struck: &'a RefCell<BTreeMap<Fault, usize>>,
}

async fn pause(rng: &mut Rng, millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(rng.u64(millis))).await;
}

impl Nemesis<'_> {
    /// Returns how often each fault struck. Every node is then running again.
    pub async fn run(self, servers: &mut Vec<Server>, rng: &mut Rng) -> BTreeMap<Fault, usize> {
        let [first, second, third] = [(); 3].map(|()| rng.fork());
        tokio::select! {
            _ = async { tokio::join!(self.on_cassandra(first), self.on_servers(servers, second)) } => {}
            () = self.on_replies(third) => {}
        }
        self.proxies().for_each(|proxy| proxy.arm(None));
        let mut struck = self.struck.borrow().clone();
        struck.insert(Fault::CassandraReplyLost, self.database.proxies.iter().map(Proxy::cuts).sum());
        struck.insert(Fault::ServerReplyLost, self.fronts.iter().map(|proxy| proxy.cuts()).sum());
        struck
    }

    async fn strike(&self, fault: Fault, node: usize, lasting: impl Future<Output = ()>) {
        *self.struck.borrow_mut().entry(fault).or_default() += 1;
        self.ailing.set(self.ailing.get() + 1);
        self.journal.note(format!("{fault:?}: node {node}"));
        lasting.await;
        self.journal.note(format!("{fault:?}: node {node} is back"));
        self.ailing.set(self.ailing.get() - 1);
    }

    async fn on_cassandra(&self, mut rng: Rng) {
        while !(self.is_enough)() {
            let [frozen, killed] = [(); 2].map(|()| rng.usize(..NODES));
            // Some freezes outlast the connections' pings, and some do not.
            let freeze = async {
                self.database.signal(frozen, Signal::STOP);
                pause(&mut rng, 3_000..9_000).await;
                self.database.signal(frozen, Signal::CONT);
            };
            self.strike(Fault::CassandraFrozen, frozen, freeze).await;
            pause(&mut rng, 2_000..3_000).await;
            let kill = async {
                self.database.kill(killed).await;
                pause(&mut rng, 500..2_000).await;
                self.database.revive().await;
            };
            self.strike(Fault::CassandraKilled, killed, kill).await;
            pause(&mut rng, 2_000..4_000).await;
        }
    }

    async fn on_servers(&self, servers: &mut Vec<Server>, mut rng: Rng) {
        while !(self.is_enough)() {
            let [frozen, killed] = [(); 2].map(|()| rng.usize(..NODES));
            pause(&mut rng, 1_000..4_000).await;
            let kill = async {
                let server = servers.remove(killed);
                let address = server.address().to_owned();
                server.end_with(Signal::KILL).await;
                pause(&mut rng, 500..3_000).await;
                servers.insert(killed, self.database.serve(killed, &address).await);
            };
            self.strike(Fault::ServerKilled, killed, kill).await;
            pause(&mut rng, 1_000..4_000).await;
            // Some freezes outlast the node's membership, and some do not.
            let freeze = async {
                servers[frozen].signal(Signal::STOP);
                pause(&mut rng, 2_000..9_000).await;
                servers[frozen].signal(Signal::CONT);
            };
            self.strike(Fault::ServerFrozen, frozen, freeze).await;
        }
    }

    fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.database.proxies.iter().chain(self.fronts.iter().map(|proxy| &**proxy))
    }

    async fn on_replies(&self, mut rng: Rng) {
        loop {
            pause(&mut rng, 400..1_600).await;
            self.proxies().nth(rng.usize(..2 * NODES)).unwrap().arm(rng.choice(BAITS));
        }
    }
}
