//! Spaces rows out to a rate.
//!
//! Each batch books its share of time after those before it, and waits for the end of that share. Time that has passed
//! unused pays for the batch, and only a little more is saved up, so a stall is not followed by a flood.

use std::num::NonZeroU32;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Env, Instant};

/// The most unused time that is saved up. With none, small batches would lose whatever a timer oversleeps.
const BURST: Duration = Duration::from_millis(100);

/// One rate, for all the workers that share it.
pub struct RateLimiter {
    env: Env,
    rate: Option<NonZeroU32>,
    booked_until: Mutex<Instant>,
}

impl RateLimiter {
    /// `rate` is in rows a second, and `None` is no limit.
    pub fn new(env: &Env, rate: Option<NonZeroU32>) -> Self {
        Self { env: env.clone(), rate, booked_until: Mutex::new(env.instant()) }
    }

    pub async fn wait(&self, rows: usize) {
        let delay = self.book(rows);
        if !delay.is_zero() {
            self.env.sleep(delay).await;
        }
    }

    fn book(&self, rows: usize) -> Duration {
        let Some(rate) = self.rate.filter(|_| rows > 0) else { return Duration::ZERO };
        let now = self.env.instant();
        let share = Duration::from_secs(rows as u64) / rate.get();
        let mut until = self.booked_until.lock();
        *until = (*until + share).max(now.checked_sub(BURST).unwrap_or(now));
        until.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn batches_queue_up_and_a_stall_saves_little() {
        let env = Env::simulated(1);
        let limiter = RateLimiter::new(&env, NonZeroU32::new(100));
        let delays = |batches: [usize; 3]| batches.map(|rows| limiter.book(rows).as_millis());
        assert_eq!(delays([50, 0, 50]), [500, 0, 1_000]);
        env.sleep(Duration::from_secs(60)).await;
        assert_eq!(delays([50, 10, 50]), [0, 0, 500]);
        assert_eq!(RateLimiter::new(&env, None).book(1_000), Duration::ZERO);
    }
}
