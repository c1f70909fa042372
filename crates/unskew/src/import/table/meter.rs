//! Shows how far the import of a table is, and how long the rest should take.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration};
use unskew_transfer::migrate::{Observer, Progress};

use crate::output::{self, ProgressLine};
use crate::units::count;

/// The rate is that of so many ticks. It falls when only a few large partitions are left to read.
const TICKS: usize = 10;

pub struct ProgressMeter {
    line: ProgressLine,
    /// The rows that had been read at each of the last ticks.
    ticks: RefCell<VecDeque<(Instant, u64)>>,
}

impl ProgressMeter {
    pub fn new() -> Result<Self> {
        Ok(Self { line: ProgressLine::new("{wide_msg}", Duration::ZERO)?, ticks: RefCell::default() })
    }

    pub fn finish(&self) {
        self.line.bar.finish_and_clear();
    }

    /// In rows a second. The first tick has none.
    fn rate(&self, rows: u64) -> Option<f64> {
        let mut ticks = self.ticks.borrow_mut();
        // The count starts again when sorted events are stored.
        ticks.retain(|(_, before)| *before <= rows);
        let rate = ticks.front().map(|(then, before)| (rows - before) as f64 / then.elapsed().as_secs_f64());
        ticks.push_back((Instant::now(), rows));
        if ticks.len() > TICKS {
            ticks.pop_front();
        }
        rate
    }
}

impl Observer for ProgressMeter {
    fn note(&self, line: &str) {
        self.line.bar.suspend(|| output::note(output::escape(line)));
    }

    fn progress(&self, progress: Progress) {
        let line = match progress {
            Progress::Table { rows, left } => self.rate(rows).map(|rate| describe(rows, left, rate)),
            Progress::Namespace { events } => {
                Some(format!("listed {} of the namespace", count(events, "event")))
            }
        };
        if let Some(line) = line {
            self.line.show(line);
        }
    }
}

fn describe(rows: u64, left: Option<u64>, rate: f64) -> String {
    let done = format!("{}, {} a second", count(rows, "row"), HumanCount(rate as u64));
    let estimate = left.and_then(|left| Some((left, Duration::try_from_secs_f64(left as f64 / rate).ok()?)));
    match estimate {
        Some((left, time)) => {
            let percent = (100.0 * rows as f64 / (rows as f64 + left as f64)).min(99.0) as u8;
            format!(
                "{done}, about {percent}% done and {} left",
                HumanDuration(time.max(Duration::from_secs(1)))
            )
        }
        None => format!("{done}, no estimate of the rest"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_is_of_the_rows_and_is_left_out_when_nothing_shows_it() {
        let done = "52,000 rows, 2,000 a second";
        assert_eq!(describe(52_000, Some(18_000), 2e3), format!("{done}, about 74% done and 9 seconds left"));
        assert_eq!(describe(52_000, None, 2e3), format!("{done}, no estimate of the rest"));
        assert!(describe(52_000, Some(1), 0.0).ends_with("no estimate of the rest"));
    }
}
