//! Keeps the splitter to a share of the time: it takes small steps, and pauses in proportion to each. A store that is slow
//! because others need it thereby gets longer pauses.
//!
//! The namespaces that have jobs get equal parts of that share. Each takes its steps one at a time, and waits for no other.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::{Counted, Env, KeyCounts};

/// Shorter pauses are saved up, because the timer cannot keep them.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Throttles {
    env: Env,
    duty: f64,
    /// By the namespace's id.
    paces: KeyCounts<i64, Option<Arc<Pace>>>,
}

/// A job's hold on its namespace's part of the time.
pub(super) struct Throttle<'a> {
    all: &'a Throttles,
    pace: Arc<Pace>,
    _job: Counted<i64, Option<Arc<Pace>>>,
}

struct Pace {
    permits: Semaphore,
    /// In seconds. It is negative after a pause that ran long.
    owed: Mutex<f64>,
}

impl Throttles {
    pub fn new(env: Env, duty: f64) -> Self {
        Self { env, duty: duty.clamp(0.001, 1.0), paces: KeyCounts::default() }
    }

    pub fn of(&self, namespace_id: i64) -> Throttle<'_> {
        let job = self.paces.count(namespace_id);
        let new = || Arc::new(Pace { permits: Semaphore::new(self.steps_at_once()), owed: Mutex::new(0.0) });
        Throttle { all: self, pace: job.with(|pace| pace.get_or_insert_with(new).clone()), _job: job }
    }

    fn pauses(&self) -> bool {
        self.duty < 1.0
    }

    fn steps_at_once(&self) -> usize {
        if self.pauses() { 1 } else { 4 }
    }
}

impl Throttle<'_> {
    pub fn steps_at_once(&self) -> usize {
        self.all.steps_at_once()
    }

    /// How many rows to read in one step.
    pub fn rows(&self) -> usize {
        if self.all.pauses() { 400 } else { 5_000 }
    }

    pub async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        let _permit = self.pace.permits.acquire().await;
        let began = self.all.env.instant();
        let output = work.await;
        if self.all.pauses() {
            self.pause_after(self.all.env.instant() - began).await;
        }
        output
    }

    async fn pause_after(&self, worked: Duration) {
        let Throttles { env, duty, paces } = self.all;
        let namespaces = paces.keys() as f64;
        let add_owed = |seconds: f64| {
            let mut owed = self.pace.owed.lock();
            let longest = LONGEST_PAUSE.as_secs_f64() * namespaces;
            *owed = (*owed + seconds).clamp(-SHORTEST_PAUSE.as_secs_f64(), longest);
            *owed
        };
        let began = env.instant();
        let owed = add_owed(worked.as_secs_f64() * (namespaces / duty - 1.0));
        if owed >= SHORTEST_PAUSE.as_secs_f64() {
            env.sleep(Duration::from_secs_f64(owed)).await;
            add_owed(-(env.instant() - began).as_secs_f64());
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn namespaces_get_equal_parts_of_the_duty_however_many_jobs_they_have() {
        let env = Env::simulated(0);
        let throttles = Throttles::new(env.clone(), 0.5);
        let steps = Mutex::new([0, 0]);
        let job = async |namespace: usize| {
            let throttle = throttles.of(namespace as i64);
            loop {
                throttle.step(async { env.sleep(Duration::from_millis(100)).await }).await;
                steps.lock()[namespace] += 1;
            }
        };
        let jobs = join_all([0; 20].into_iter().chain([1]).map(job));
        assert!(tokio::time::timeout(Duration::from_millis(10_200), jobs).await.is_err());
        assert_eq!(*steps.lock(), [25, 25]);
    }
}
