//! A warning that repeats at most every ten seconds, so that a dead broker or a bad producer cannot flood the log.

use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::{Env, Instant};

const QUIET: Duration = Duration::from_secs(10);

/// When it was last logged, and how often it was held back since.
#[derive(Default)]
pub struct Warning(Mutex<(Option<Instant>, u64)>);

impl Warning {
    pub fn raise(&self, env: &Env, text: impl Display) {
        if let Some(unlogged) = self.admit(env.instant()) {
            tracing::warn!(unlogged, "{text}");
        }
    }

    fn admit(&self, now: Instant) -> Option<u64> {
        let (last, unlogged) = &mut *self.0.lock();
        if last.is_some_and(|last| now < last + QUIET) {
            *unlogged += 1;
            return None;
        }
        *last = Some(now);
        Some(std::mem::take(unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_told_with_the_next_warning() {
        let warning = Warning::default();
        let start = Env::system().instant();
        let admitted = [0, 1, 9, 10, 11].map(|second| warning.admit(start + Duration::from_secs(second)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), None]);
    }
}
