//! What a user believes about a workload, its limits, and one draw from it.

use std::ops::RangeInclusive;

use fastrand::Rng;
use unskew_base::{Error, Result};

/// The workloads that a plan draws.
pub const TRIALS: usize = 200;

pub(crate) const DAY_SECONDS: f64 = 86_400.0;
const CENTURY_SECONDS: f64 = 36_500.0 * DAY_SECONDS;
/// What a row adds to its event's id, items and payload.
const ROW_BYTES: f64 = 16.0;
const PEAK_OVER_MEAN: f64 = 3.0;

const SKEW: Figure = Figure { low: 0.4, likely: 0.8, high: 1.2 };
const READ_WINDOW: Figure = Figure { low: 3_600.0, likely: DAY_SECONDS, high: 7.0 * DAY_SECONDS };
const READS_PER_SECOND: Figure = Figure { low: 10.0, likely: 100.0, high: 1_000.0 };

/// An uncertain number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figure {
    pub low: f64,
    pub likely: f64,
    pub high: f64,
}

impl Figure {
    pub fn exactly(value: f64) -> Self {
        Self { low: value, likely: value, high: value }
    }

    fn check(&self, field: &str, limits: RangeInclusive<f64>, unit: &str) -> Result<()> {
        let Self { low, likely, high } = *self;
        let invalid = |problem| Err(Error::invalid(format!("workload.{field}"), problem));
        let show = |value: f64| match value.abs() {
            size if size == 0.0 || (1e-6..1e9).contains(&size) => format!("{value}{unit}"),
            _ => format!("{value:e}{unit}"),
        };
        if let Some(value) = [likely, low, high].into_iter().find(|value| !limits.contains(value)) {
            let least = show(*limits.start());
            let most = show(*limits.end());
            return invalid(format!("{} is outside the limits of {least} to {most}", show(value)));
        }
        let pairs =
            [("low", low, "high", high), ("low", low, "likely", likely), ("likely", likely, "high", high)];
        match pairs.into_iter().find(|pair| pair.1 > pair.3) {
            Some((name, value, other, limit)) => {
                invalid(format!("{name}, {}, is above {other}, {}", show(value), show(limit)))
            }
            None => Ok(()),
        }
    }

    /// A triangular draw. People misjudge by factors, so it is on a scale of logarithms where it can be.
    fn draw(self, rng: &mut Rng) -> f64 {
        let chance = rng.f64();
        if self.low == self.high {
            return self.likely;
        }
        match self.low > 0.0 {
            true => triangular(self.low.ln(), self.likely.ln(), self.high.ln(), chance).exp(),
            false => triangular(self.low, self.likely, self.high, chance),
        }
    }
}

fn triangular(low: f64, mode: f64, high: f64, chance: f64) -> f64 {
    let width = high - low;
    match chance * width < mode - low {
        true => low + (chance * width * (mode - low)).sqrt(),
        false => high - ((1.0 - chance) * width * (high - mode)).sqrt(),
    }
}

/// An absent figure is assumed, and the plan says how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub series: Figure,
    /// Over all series.
    pub events_per_day: Figure,
    /// An event's id, items and payload.
    pub event_bytes: Figure,
    /// The exponent of Zipf's law: the series of rank `r` gets events in proportion to `r^-skew`.
    pub skew: Option<Figure>,
    pub read_window_seconds: Option<Figure>,
    /// Absent, or 0, is for ever.
    pub retention_seconds: Option<Figure>,
    pub reads_per_second: Option<Figure>,
    /// Events written a second at the peak.
    pub writes_per_second: Option<Figure>,
}

/// One way that the workload may turn out.
pub(crate) struct Scenario {
    pub series: f64,
    pub events_per_second: f64,
    pub row_bytes: f64,
    pub skew: f64,
    pub read_window_seconds: f64,
    pub retention_seconds: Option<f64>,
    pub reads_per_second: f64,
    pub peak_writes_per_second: f64,
}

impl Workload {
    pub(crate) fn check(&self) -> Result<()> {
        let figures = [
            ("series", Some(self.series), 1.0..=1e12, ""),
            ("eventsPerDay", Some(self.events_per_day), 1.0..=1e13, ""),
            ("eventBytes", Some(self.event_bytes), 1.0..=1e6, ""),
            ("skew", self.skew, 0.0..=4.0, ""),
            ("readWindow", self.read_window_seconds, 0.0..=CENTURY_SECONDS, "s"),
            ("retention", self.retention(), 1.0..=CENTURY_SECONDS, "s"),
            ("readsPerSecond", self.reads_per_second, 0.0..=1e9, ""),
            ("writesPerSecond", self.writes_per_second, 0.0..=1e9, ""),
        ];
        figures.into_iter().try_for_each(|(field, figure, limits, unit)| {
            figure.map_or(Ok(()), |figure| figure.check(field, limits, unit))
        })
    }

    fn retention(&self) -> Option<Figure> {
        self.retention_seconds.filter(|figure| *figure != Figure::exactly(0.0))
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> Scenario {
        let events_per_second = self.events_per_day.draw(rng) / DAY_SECONDS;
        let peak = self.writes_per_second.map(|figure| figure.draw(rng));
        Scenario {
            series: self.series.draw(rng).round(),
            events_per_second,
            row_bytes: self.event_bytes.draw(rng) + ROW_BYTES,
            skew: self.skew.unwrap_or(SKEW).draw(rng),
            read_window_seconds: self.read_window_seconds.unwrap_or(READ_WINDOW).draw(rng),
            retention_seconds: self.retention().map(|figure| figure.draw(rng)),
            reads_per_second: self.reads_per_second.unwrap_or(READS_PER_SECOND).draw(rng),
            peak_writes_per_second: peak.unwrap_or(PEAK_OVER_MEAN * events_per_second).max(events_per_second),
        }
    }

    /// What stands in for each absent figure.
    pub(crate) fn assumptions(&self) -> impl Iterator<Item = String> {
        let spread = |Figure { low, likely, high }| format!("{low} to {high}, and likely {likely}");
        let assumed = [
            (self.skew, format!("Skew was not given: {}.", spread(SKEW))),
            (self.read_window_seconds, "The read window was not given: 1h to 7d, and likely 1d.".into()),
            (self.retention(), "Events are kept for ever, and the disk is that of the first year.".into()),
            (self.reads_per_second, format!("Reads a second were not given: {}.", spread(READS_PER_SECOND))),
            (self.writes_per_second, format!("Peak writes were not given: {PEAK_OVER_MEAN} times the mean.")),
        ];
        assumed.into_iter().filter(|(given, _)| given.is_none()).map(|(_, sentence)| sentence)
    }
}
