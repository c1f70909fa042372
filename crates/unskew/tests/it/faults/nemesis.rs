//! What a scenario strikes with, and the count of its faults.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::servers::Servers;
use super::work::Journal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    CassandraFrozen,
    CassandraKilled,
    ServerFrozen,
    ServerKilled,
    CassandraReplyLost,
    ServerReplyLost,
    PeersCutOneWay,
    PeersCutBothWays,
    DatabaseCutOneWay,
    DatabaseCutBothWays,
    ServerIsolated,
    ServerClocksSkewed,
    ServerClocksJumped,
    StartWithWrongClock,
    CassandraClockJumped,
    DiskFull,
    DataCentreKilled,
    DataCentreFrozen,
    Upgrade,
    Rollback,
    EarlierReleaseWakes,
    EarlierReleaseStarts,
}

pub struct Nemesis<'a> {
    pub servers: &'a Servers,
    pub journal: &'a Journal,
    is_enough: &'a dyn Fn() -> bool,
    wants_load: Cell<bool>,
    /// How many faults last now.
    striking: Cell<usize>,
    struck: RefCell<BTreeMap<Fault, usize>>,
}

pub async fn pause(rng: &mut Rng, millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(rng.u64(millis))).await;
}

impl<'a> Nemesis<'a> {
    pub fn new(servers: &'a Servers, journal: &'a Journal, is_enough: &'a dyn Fn() -> bool) -> Self {
        Self {
            servers,
            journal,
            is_enough,
            wants_load: Cell::new(true),
            striking: Cell::new(0),
            struck: RefCell::default(),
        }
    }

    /// Whether to begin no further round.
    pub fn is_enough(&self) -> bool {
        (self.is_enough)()
    }

    pub fn wants_load(&self) -> bool {
        self.wants_load.get()
    }

    /// On few cores, a Cassandra node starts much sooner without the load.
    pub fn want_load(&self, is_wanted: bool) {
        self.wants_load.set(is_wanted);
    }

    pub fn has_struck(&self, fault: Fault) -> bool {
        self.struck.borrow().contains_key(&fault)
    }

    pub fn is_striking(&self) -> bool {
        self.striking.get() > 0
    }

    pub fn struck(&self) -> BTreeMap<Fault, usize> {
        self.struck.borrow().clone()
    }

    pub fn count(&self, fault: Fault, times: usize) {
        *self.struck.borrow_mut().entry(fault).or_default() += times;
    }

    /// `lasting` causes the fault, and ends it.
    pub async fn inject(&self, fault: Fault, target: impl Display, lasting: impl Future<Output = ()>) {
        self.count(fault, 1);
        self.striking.update(|count| count + 1);
        self.journal.note(format!("{fault:?}: {target}"));
        lasting.await;
        self.journal.note(format!("{fault:?} is over"));
        self.striking.update(|count| count - 1);
    }
}
