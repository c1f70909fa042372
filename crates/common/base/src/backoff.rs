//! The pauses between the attempts at something that may fail for a passing reason.
//!
//! `backon` doubles them and counts them. The jitter and the sleep are [`Env`]'s, so that a seed replays.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::Env;

/// A policy: pauses that double, each shortened at random by up to a half.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    /// With no limit on the length of a pause, or on their number.
    pub const fn starting_at(first: Duration) -> Self {
        Self(ExponentialBuilder::new().with_min_delay(first).without_max_delay().without_max_times())
    }

    pub const fn up_to(self, longest: Duration) -> Self {
        Self(self.0.with_max_delay(longest))
    }

    /// Allows this many attempts after the first.
    pub const fn retries(self, retries: usize) -> Self {
        Self(self.0.with_max_times(retries))
    }

    /// Begins the retries of one call.
    pub fn start(self, env: &Env) -> Retries<'_> {
        Retries { env, pauses: self.0.build().peekable() }
    }

    /// The pause that follows this many earlier ones, for a caller that keeps the count itself.
    pub fn pause_after(self, env: &Env, pauses: u32) -> Duration {
        // No pause that anyone outlives still doubles after so many.
        let pause = self.0.build().take(pauses.min(64) as usize + 1).last();
        env.jitter(pause.unwrap_or_default())
    }
}

/// What is left of a [`Backoff`] for one call.
pub struct Retries<'a> {
    env: &'a Env,
    pauses: std::iter::Peekable<backon::ExponentialBackoff>,
}

impl Retries<'_> {
    pub fn are_used_up(&mut self) -> bool {
        self.pauses.peek().is_none()
    }

    /// Sleeps before the next attempt. False, at once, if there is to be none.
    pub async fn wait(&mut self) -> bool {
        let Some(pause) = self.pauses.next() else { return false };
        self.env.sleep(self.env.jitter(pause)).await;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_the_longest_and_then_run_out() {
        let env = Env::simulated(1);
        let backoff = Backoff::starting_at(SECOND).up_to(5 * SECOND);
        let mut retries = backoff.retries(5).start(&env);
        for (earlier, most) in (0..).zip([1, 2, 4, 5, 5]) {
            let expected = most * SECOND / 2..=most * SECOND;
            let began = env.instant();
            assert!(!retries.are_used_up() && retries.wait().await);
            assert!(expected.contains(&began.elapsed()));
            assert!(expected.contains(&backoff.pause_after(&env, earlier)));
        }
        assert!(retries.are_used_up() && !retries.wait().await);
        assert!((5 * SECOND / 2..=5 * SECOND).contains(&backoff.pause_after(&env, u32::MAX)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_seed_replays_its_pauses() {
        let pause = |seed| Backoff::starting_at(SECOND).pause_after(&Env::simulated(seed), 3);
        assert_eq!(pause(1), pause(1));
        assert_ne!(pause(1), pause(2));
    }
}
