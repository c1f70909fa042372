//! Keeps the splitter to a share of the time: it takes small steps, one at a time, and rests in proportion to each.
//! A store that is slow because others need it thereby gets longer rests.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::Env;

/// Shorter rests are saved up, because the timer cannot keep them.
const SHORTEST_REST: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(2);

pub(super) struct Throttle {
    env: Env,
    /// Rest for each unit of work.
    rest: f64,
    turns: Semaphore,
    /// In seconds. It is negative after a rest that ran long.
    owed: Mutex<f64>,
}

impl Throttle {
    pub fn new(env: Env, duty: f64) -> Self {
        let rest = 1.0 / duty.clamp(0.001, 1.0) - 1.0;
        Self { env, rest, turns: Semaphore::new(steps_at_once(rest)), owed: Mutex::new(0.0) }
    }

    pub fn steps_at_once(&self) -> usize {
        steps_at_once(self.rest)
    }

    /// How many rows to read in one step.
    pub fn rows(&self) -> usize {
        if self.rest > 0.0 { 400 } else { 5_000 }
    }

    pub async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        let _turn = self.turns.acquire().await;
        let began = self.env.instant();
        let output = work.await;
        let ended = self.env.instant();
        let owed = self.add_owed((ended - began).as_secs_f64() * self.rest);
        if owed >= SHORTEST_REST.as_secs_f64() {
            self.env.sleep(Duration::from_secs_f64(owed)).await;
            self.add_owed(-(self.env.instant() - ended).as_secs_f64());
        }
        output
    }

    fn add_owed(&self, seconds: f64) -> f64 {
        let mut owed = self.owed.lock();
        *owed = (*owed + seconds).clamp(-SHORTEST_REST.as_secs_f64(), LONGEST_REST.as_secs_f64());
        *owed
    }
}

fn steps_at_once(rest: f64) -> usize {
    if rest > 0.0 { 1 } else { 4 }
}
