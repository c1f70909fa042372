//! Keeps the splitter to a share of the time: it takes small steps, one at a time, and pauses in proportion to each.
//! A store that is slow because others need it thereby gets longer pauses.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::Env;

/// Shorter pauses are saved up, because the timer cannot keep them.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Throttle {
    env: Env,
    /// The pause for each unit of work.
    pause_ratio: f64,
    permits: Semaphore,
    /// In seconds. It is negative after a pause that ran long.
    owed: Mutex<f64>,
}

impl Throttle {
    pub fn new(env: Env, duty: f64) -> Self {
        let pause_ratio = 1.0 / duty.clamp(0.001, 1.0) - 1.0;
        Self { env, pause_ratio, permits: Semaphore::new(steps_at_once(pause_ratio)), owed: Mutex::new(0.0) }
    }

    pub fn steps_at_once(&self) -> usize {
        steps_at_once(self.pause_ratio)
    }

    /// How many rows to read in one step.
    pub fn rows(&self) -> usize {
        if self.pause_ratio > 0.0 { 400 } else { 5_000 }
    }

    pub async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        let _permit = self.permits.acquire().await;
        let began = self.env.instant();
        let output = work.await;
        let ended = self.env.instant();
        let owed = self.add_owed((ended - began).as_secs_f64() * self.pause_ratio);
        if owed >= SHORTEST_PAUSE.as_secs_f64() {
            self.env.sleep(Duration::from_secs_f64(owed)).await;
            self.add_owed(-(self.env.instant() - ended).as_secs_f64());
        }
        output
    }

    fn add_owed(&self, seconds: f64) -> f64 {
        let mut owed = self.owed.lock();
        *owed = (*owed + seconds).clamp(-SHORTEST_PAUSE.as_secs_f64(), LONGEST_PAUSE.as_secs_f64());
        *owed
    }
}

fn steps_at_once(pause_ratio: f64) -> usize {
    if pause_ratio > 0.0 { 1 } else { 4 }
}
