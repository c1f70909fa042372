//! How long a read may take before it is hedged: the 98th percentile of recent reads of its class.

use std::collections::HashMap;
use std::time::Duration;

use crate::Shape;

pub const SHORTEST: Duration = Duration::from_millis(5);
/// Also the delay of a class about which too little is known.
pub const LONGEST: Duration = Duration::from_secs(1);
const PERCENTILE: usize = 98;
const WINDOW: usize = 256;
const UPDATE_EVERY: usize = 32;

/// Reads that should take about as long as each other. The size of an answer is not known beforehand, so this goes by
/// the kind of table and the rows asked for, in steps of four times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(Shape, u32);

impl Class {
    pub fn of(shape: Shape, rows: usize) -> Self {
        Self(shape, rows.max(1).ilog(4))
    }
}

#[derive(Debug, Default)]
pub struct Delays(HashMap<Class, Recent>);

#[derive(Debug, Default)]
struct Recent {
    /// A ring.
    latencies: Vec<Duration>,
    next: usize,
    delay: Option<Duration>,
}

impl Delays {
    pub fn of(&self, class: Class) -> Duration {
        self.0.get(&class).and_then(|recent| recent.delay).unwrap_or(LONGEST)
    }

    /// A hedged read counts with its whole time, so the delay rises when the whole cluster slows down.
    pub fn record(&mut self, class: Class, latency: Duration) {
        let recent = self.0.entry(class).or_default();
        match recent.latencies.get_mut(recent.next) {
            Some(oldest) => *oldest = latency,
            None => recent.latencies.push(latency),
        }
        recent.next = (recent.next + 1) % WINDOW;
        if recent.next.is_multiple_of(UPDATE_EVERY) {
            let mut latencies = recent.latencies.clone();
            let rank = latencies.len() * PERCENTILE / 100;
            recent.delay = Some((*latencies.select_nth_unstable(rank).1).clamp(SHORTEST, LONGEST));
        }
    }
}
