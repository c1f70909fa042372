//! The time that all nodes share: the median of the database's clocks. It touches nothing.
//!
//! A node never knows that median, only bounds on it. Bounds are enough to order changes: a change is stamped with the
//! latest time possible, and acknowledged once the earliest time possible is past its stamp.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Instant, micros};

use super::bounds::Bounds;
use super::{ClockFault, MAX_CLOCK_ERROR};

/// A clock that has been silent for so long may have been set meanwhile.
const FORGET_AFTER: Duration = Duration::from_secs(30);
/// Every node that reaches the database notices within this time that the reference has stepped.
const NOTICE: Duration = Duration::from_secs(2);
/// A time further than this from what was expected needs a second witness.
const IMPLAUSIBLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Reference {
    /// By the database's node, as of its last answer.
    clocks: BTreeMap<Arc<str>, Bounds>,
    believed: Option<Bounds>,
    /// What was believed before a step, and until when other nodes may still believe it.
    before_step: Option<(Bounds, Instant)>,
    /// The median, while it is not believed.
    doubted: Option<Bounds>,
}

impl Reference {
    pub fn record(&mut self, clock: Arc<str>, reading: Bounds) {
        self.clocks.entry(clock).and_modify(|known| *known = reading.narrowed_by(*known)).or_insert(reading);
    }

    /// Decides what to believe after a round of readings from `panel`. `own` is this machine's clock. Returns by how
    /// much the reference has stepped.
    pub fn decide(&mut self, panel: &[Arc<str>], own: Bounds) -> i64 {
        self.clocks.retain(|clock, heard| panel.contains(clock) && own.at < heard.at + FORGET_AFTER);
        let Some(median) = self.median(panel.len(), own.at) else { return 0 };
        let median = self.settled(median);
        let is_near = |other: Bounds| median.lead_over(other).abs() <= micros(IMPLAUSIBLE);
        let has_witness = is_near(own) || self.believed.map_or(self.clocks.len() > 1, is_near);
        // Bounds that are too wide to use would pass for a witness of any time between them.
        if !has_witness || is_too_wide(median) {
            self.doubted = Some(median);
            return 0;
        }
        self.doubted = None;
        let Some(before) = self.believed.replace(median) else { return 0 };
        let step = median.lead_over(before);
        if step != 0 {
            let recent = self.before_step.filter(|(_, until)| own.at < *until);
            let before = recent.map_or(before, |(older, _)| before.joined_with(older));
            self.before_step = Some((before, own.at + NOTICE));
        }
        step
    }

    /// Bounds on the median of `panel` clocks, whatever the silent ones show. Where most are silent, as behind a port
    /// forward, the others decide.
    fn median(&self, panel: usize, at: Instant) -> Option<Bounds> {
        let heard = self.clocks.values().map(|clock| clock.extrapolated_to(at));
        let (mut earliest, mut latest): (Vec<_>, Vec<_>) =
            heard.map(|now| (now.earliest, now.latest)).unzip();
        earliest.sort_unstable_by(|a, b| b.cmp(a));
        latest.sort_unstable();
        let voters = if 2 * latest.len() > panel { panel } else { latest.len() };
        Some(Bounds { earliest: *earliest.get(voters / 2)?, latest: *latest.get(voters / 2)?, at })
    }

    /// Where the clocks are split with no majority, those that have stayed with the reference decide.
    fn settled(&self, median: Bounds) -> Bounds {
        let Some(believed) = self.believed.filter(|_| is_too_wide(median)) else { return median };
        let clocks = self.clocks.values().map(|clock| clock.extrapolated_to(median.at));
        let steady = clocks.filter(|clock| clock.lead_over(believed).abs() <= micros(MAX_CLOCK_ERROR));
        steady.reduce(Bounds::joined_with).map_or(median, |steady| steady.narrowed_by(believed))
    }

    /// The best guess at the time, also while changes are refused.
    pub fn guess(&self, at: Instant) -> Option<Bounds> {
        Some(self.believed.or(self.doubted)?.extrapolated_to(at))
    }

    /// Bounds that hold what every other node takes for the reference, or why there are none to use.
    pub fn bounds(&self, at: Instant) -> Result<Bounds, ClockFault> {
        let believed = match (self.doubted, self.believed) {
            (Some(median), _) if is_too_wide(median) => return Err(ClockFault::NoMajority),
            (Some(_), Some(_)) => return Err(ClockFault::Jumped),
            (_, None) => return Err(ClockFault::NoWitness),
            (None, Some(believed)) => believed.extrapolated_to(at),
        };
        match self.before_step.filter(|(_, until)| at < *until) {
            _ if is_too_wide(believed) => Err(ClockFault::Silent),
            Some((before, _)) if is_too_wide(believed.joined_with(before)) => Err(ClockFault::Stepped),
            Some((before, _)) => Ok(believed.joined_with(before)),
            None => Ok(believed),
        }
    }

    /// No node has given a stamp above this under the reference as it was before its last step.
    pub fn greatest_before_step(&self, at: Instant) -> Option<i64> {
        self.before_step.map(|(before, until)| before.extrapolated_to(at.min(until)).latest)
    }

    /// How far each of the database's clocks is ahead of `time`, at least.
    pub fn leads_over(&self, time: Bounds) -> impl Iterator<Item = (Arc<str>, i64)> {
        self.clocks
            .iter()
            .map(move |(name, clock)| (name.clone(), clock.extrapolated_to(time.at).lead_over(time)))
    }
}

fn is_too_wide(bounds: Bounds) -> bool {
    bounds.width() > 2 * micros(MAX_CLOCK_ERROR)
}
