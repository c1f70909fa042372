//! The series of one draw, in classes of similar rank, so that a billion series cost little more than a thousand.
//!
//! A series' events arrive at random at its rate, so the events in a partition follow Poisson's law. A partition
//! with none does not exist, which is why sparse series fill partitions less than linearly.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::sizes::Sizes;
use super::workload::Scenario;

/// Each class begins at a rank this much greater than the last.
const RANK_STEP: f64 = 1.25;
const DRAWS_PER_CLASS: usize = 24;

pub(crate) struct SeriesClass {
    pub series: f64,
    /// Events a second in each of them.
    pub rate: f64,
}

pub(crate) struct Population {
    pub draw: Scenario,
    /// Busiest first.
    pub classes: Vec<SeriesClass>,
}

impl Population {
    pub fn new(draw: Scenario) -> Self {
        let mut classes = Vec::new();
        let mut first = 1.0_f64;
        while first <= draw.series {
            let next = (first * RANK_STEP).ceil().min(draw.series + 1.0);
            let middle = (first * (next - 1.0)).sqrt();
            classes.push(SeriesClass { series: next - first, rate: middle.powf(-draw.skew) });
            first = next;
        }
        let total: f64 = classes.iter().map(|class| class.series * class.rate).sum();
        classes.iter_mut().for_each(|class| class.rate *= draw.events_per_second / total);
        Self { draw, classes }
    }

    /// The p99 size of partitions that take `seconds` of a series' events, as if each had the mean of its class.
    pub fn rough_p99(&self, seconds: f64) -> f64 {
        let class_size = |class: &SeriesClass| {
            let mean = class.rate * seconds;
            let exists = occupied(class.rate * seconds);
            (self.draw.row_bytes * mean / exists, class.series * exists)
        };
        self.classes.iter().map(class_size).collect::<Sizes>().quantile(0.99)
    }

    /// The sizes of such partitions, with the luck of arrivals.
    pub fn sizes(&self, seconds: f64, rng: &mut Rng) -> Sizes {
        let draws = self.classes.iter().flat_map(|class| std::iter::repeat_n(class, DRAWS_PER_CLASS));
        let size = |class: &SeriesClass| {
            let mean = class.rate * seconds;
            (self.draw.row_bytes * events_if_any(mean, rng), class.series * occupied(mean))
        };
        draws.map(size).collect()
    }

    /// The classes whose buckets of `seconds` are larger than `bytes`.
    pub fn wider_than(&self, bytes: f64, seconds: f64) -> impl Iterator<Item = &SeriesClass> {
        self.classes.iter().take_while(move |class| class.rate * seconds * self.draw.row_bytes > bytes)
    }
}

/// The chance that a partition with `mean` events has any.
pub(crate) fn occupied(mean: f64) -> f64 {
    -(-mean).exp_m1()
}

/// A draw from Poisson's law, given that it is not 0.
fn events_if_any(mean: f64, rng: &mut Rng) -> f64 {
    if mean > 50.0 {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        return (mean + normal * mean.sqrt()).round().max(1.0);
    }
    let mut left = rng.f64() * occupied(mean);
    let mut events = 1.0;
    let mut chance = mean * (-mean).exp();
    while left > chance && events < 200.0 {
        left -= chance;
        events += 1.0;
        chance *= mean / events;
    }
    events
}
