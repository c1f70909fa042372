//! Telling a node that cannot be reached to stop caching.
//!
//! Such a node still reads the heartbeats, and uses its cache only for a lease after each such read. So a writer
//! *marks* it in its own heartbeats. The mark is *in force* once the node has answered it in a heartbeat, or once every
//! lease from before the mark has run out. From then on the node caches nothing, and the writer need not tell it.
//!
//! The node obeys for as long as the writer's heartbeats are fresh, which the writer knows only while its own lease is
//! unbroken. After a break it places its marks anew.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::{Env, Instant};

use crate::Holder;
use crate::heartbeat::{Heartbeat, LEASE, Mark, MemberSnapshot};

/// From the storing of a mark to the end of the leases before it, and a margin.
const LAPSE: Duration = LEASE.saturating_add(Duration::from_millis(500));

#[derive(Default)]
pub(crate) struct Marks(Mutex<BTreeMap<Holder, Progress>>);

struct Progress {
    /// Random, so that an answer to an earlier mark does not count.
    id: u64,
    stored: Option<Instant>,
    is_in_force: bool,
}

impl Progress {
    fn new(env: &Env) -> Self {
        Self { id: env.random(), stored: None, is_in_force: false }
    }
}

impl Marks {
    /// Tells whether the mark is new.
    pub fn place(&self, holder: &Holder, env: &Env) -> bool {
        let mut marks = self.0.lock();
        let is_new = !marks.contains_key(holder);
        if is_new {
            marks.insert(holder.clone(), Progress::new(env));
        }
        is_new
    }

    pub fn place_again(&self, env: &Env) {
        self.0.lock().values_mut().for_each(|progress| *progress = Progress::new(env));
    }

    pub fn retain(&self, keep: impl Fn(&Holder) -> bool) {
        self.0.lock().retain(|holder, _| keep(holder));
    }

    pub fn is_in_force(&self, holder: &Holder) -> bool {
        self.0.lock().get(holder).is_some_and(|progress| progress.is_in_force)
    }

    pub fn in_force(&self) -> Vec<Holder> {
        let marks = self.0.lock();
        marks.iter().filter(|(_, progress)| progress.is_in_force).map(|(holder, _)| holder.clone()).collect()
    }

    /// Whether one of the next rounds may put a mark in force.
    pub fn are_awaited(&self, now: Instant) -> bool {
        let is_recent = |stored: Instant| now < stored + 2 * LAPSE;
        self.0.lock().values().any(|progress| !progress.is_in_force && progress.stored.is_some_and(is_recent))
    }

    /// Adds the marks to a heartbeat, and returns the decoys that go with them.
    pub fn publish(&self, beat: &mut Heartbeat) -> Vec<Heartbeat> {
        let marks = self.0.lock();
        let mark =
            |(holder, progress): (&Holder, &Progress)| Mark { target: holder.incarnation, id: progress.id };
        beat.marks = marks.iter().map(mark).collect();
        let first_release = marks.keys().filter(|holder| holder.is_of_first_release());
        first_release.map(|holder| Heartbeat::decoy(holder, beat.incarnation)).collect()
    }

    /// Takes note of a round that had `written` in the store by the time `stored`, and then read `snapshot`.
    pub fn review(&self, written: &Heartbeat, stored: Instant, snapshot: &MemberSnapshot) {
        let mut marks = self.0.lock();
        for (holder, progress) in marks.iter_mut().filter(|(_, progress)| !progress.is_in_force) {
            if written.marks.iter().all(|mark| mark.id != progress.id) {
                continue;
            }
            let Some(beat) = snapshot.heartbeats.iter().find(|beat| beat.incarnation == holder.incarnation)
            else {
                continue;
            };
            // A heartbeat may be stored at a local quorum, which a read in another data centre can miss. There only an
            // answer counts, where the node can give one.
            let may_lapse = beat.data_centre == written.data_centre || holder.is_of_first_release();
            let has_lapsed = stored >= *progress.stored.get_or_insert(stored) + LAPSE;
            progress.is_in_force = beat.obeyed.contains(&progress.id) || (may_lapse && has_lapsed);
            if progress.is_in_force {
                let peer = &*holder.address;
                tracing::warn!(peer, "another node cannot be reached, and caches no records until it can");
            }
        }
    }
}
