//! What is known of a clock that cannot be read exactly.

use unskew_base::{Instant, micros};

/// Two clocks may drift apart by one part in this many.
const DRIFT: i64 = 5_000;

/// At the instant `at`, the clock showed a time in `earliest..=latest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bounds {
    pub earliest: i64,
    pub latest: i64,
    pub at: Instant,
}

impl Bounds {
    /// The bounds at a later instant. They widen as the clocks may drift.
    pub fn extrapolated_to(self, at: Instant) -> Self {
        let passed = micros(at.saturating_duration_since(self.at));
        let drift = passed / DRIFT;
        Self { earliest: self.earliest + passed - drift, latest: self.latest + passed + drift, at }
    }

    pub fn middle(self) -> i64 {
        self.earliest.midpoint(self.latest)
    }

    pub fn width(self) -> i64 {
        self.latest - self.earliest
    }

    /// How far these lie ahead of `other` at least: negative if behind, and 0 if the two overlap.
    pub fn lead_over(self, other: Self) -> i64 {
        let other = other.extrapolated_to(self.at);
        (self.earliest - other.latest).max(0) + (self.latest - other.earliest).min(0)
    }

    /// These, narrowed by what `older` bounds still tell. If the two disagree, the clock was set, and these alone hold.
    pub fn narrowed_by(self, older: Self) -> Self {
        let older = older.extrapolated_to(self.at);
        let earliest = self.earliest.max(older.earliest);
        let latest = self.latest.min(older.latest);
        if earliest <= latest { Self { earliest, latest, ..self } } else { self }
    }

    /// The narrowest bounds that hold both.
    pub fn joined_with(self, other: Self) -> Self {
        let other = other.extrapolated_to(self.at);
        Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest), ..self }
    }
}
