//! Spares a node the reading of every heartbeat while nothing changes.
//!
//! Whoever has news rings the *bell*, a row that holds the time. That is a node whose own heartbeat has changed or whose
//! lease has ended, and one that finds a heartbeat changed or overdue. While the bell is recent, all nodes read all
//! heartbeats. Otherwise each reads the bell and the heartbeats of the next few members, and takes the rest to be as
//! they were. A run of silent members has a live one before it, which notices.

use std::time::Duration;

use unskew_base::{Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_2};

use crate::heartbeat::{self, Heartbeat, MemberSnapshot};

const WATCHED: usize = 3;
const OVERDUE: Duration = Duration::from_secs(2);
/// The ringer's round and the wait for a listener's next one each take less than a lease. The rest is for their clocks.
const RINGING: Duration = Duration::from_secs(8);

/// What this node's last whole round wrote and found.
#[derive(Default)]
pub(crate) struct Watch {
    own: Option<Heartbeat>,
    /// The live ones, by incarnation and without their times.
    others: Vec<Heartbeat>,
}

impl Watch {
    pub fn is_news(&self, own: &Heartbeat) -> bool {
        self.own.as_ref() != Some(own)
    }

    /// Finds the members, after `own` was written, with the bell if `has_rung`.
    pub async fn read(
        &mut self,
        backend: &Backend,
        own: &Heartbeat,
        has_rung: bool,
        has_lease: impl Fn() -> bool,
    ) -> Result<MemberSnapshot> {
        if !has_rung
            && let Some(snapshot) = self.unchanged(backend, own).await?
            && has_lease()
        {
            return Ok(snapshot);
        }
        let snapshot = heartbeat::read(backend, &own.address).await?;
        let others = snapshot.live().filter(|beat| beat.incarnation != own.incarnation);
        let has_overdue = others.clone().any(|beat| snapshot.time - beat.time > micros(OVERDUE));
        let others: Vec<_> = others.map(|beat| Heartbeat { time: 0, ..beat.clone() }).collect();
        let all_will_read = has_rung || snapshot.time - snapshot.rung < micros(RINGING - heartbeat::DEAD);
        if (has_overdue || others != self.others) && !all_will_read || !has_rung && !has_lease() {
            heartbeat::write(backend, [], true).await?;
        }
        *self = Self { own: Some(own.clone()), others };
        Ok(snapshot)
    }

    async fn unchanged(&self, backend: &Backend, own: &Heartbeat) -> Result<Option<MemberSnapshot>> {
        let all_ring = backend.store_version() >= STORE_VERSION_2
            && self.others.iter().all(|beat| beat.known_version() >= STORE_VERSION_2);
        if self.others.len() <= WATCHED || !all_ring || !backend.store.sees_every_change() {
            return Ok(None);
        }
        let next = self.others.partition_point(|beat| beat.incarnation < own.incarnation);
        let watched: Vec<_> =
            self.others.iter().cycle().skip(next).take(WATCHED).map(|beat| beat.incarnation).collect();
        let mut snapshot = heartbeat::read_some(backend, &own.address, &watched).await?;
        let is_quiet = snapshot.time - snapshot.rung >= micros(RINGING)
            && snapshot.live().filter(|beat| snapshot.time - beat.time <= micros(OVERDUE)).count() == WATCHED;
        let as_before = |beat: &Heartbeat| Heartbeat { time: snapshot.time, ..beat.clone() };
        snapshot.heartbeats = self.others.iter().chain([own]).map(as_before).collect();
        Ok(is_quiet.then_some(snapshot))
    }
}
