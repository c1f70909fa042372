//! A figure that is dear to find, and so is found only when somebody asks, and kept for a while.

use std::time::Duration;

use tokio::sync::{Notify, watch};
use unskew_base::{Env, Error, ErrorKind, Instant, Result};

/// No figure is found more often.
const FRESH: Duration = Duration::from_secs(2);

struct Found<T> {
    outcome: Result<T>,
    at: Instant,
    /// Before this it is not found again.
    due: Instant,
}

pub(crate) struct OnDemand<T> {
    wanted: Notify,
    last: watch::Sender<Option<Found<T>>>,
}

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self { wanted: Notify::new(), last: watch::Sender::new(None) }
    }
}

impl<T: Clone> OnDemand<T> {
    /// One that is older than `max_age` is found again if it may be, and after `patience` the last will do.
    pub async fn get(&self, env: &Env, max_age: Duration, patience: Duration) -> Result<T> {
        let mut last = self.last.subscribe();
        let is_stale = |found: &Found<T>| env.instant() >= found.due.max(found.at + max_age);
        if last.borrow().as_ref().is_none_or(is_stale) {
            self.wanted.notify_one();
            let _ = tokio::time::timeout(patience, last.changed()).await;
        }
        let unfinished = || Err(Error::new(ErrorKind::Unavailable, "it is still being measured"));
        self.last.borrow().as_ref().map_or_else(unfinished, |found| found.outcome.clone())
    }

    /// After each success it pauses `pause_factor` times as long as that took.
    pub async fn find_forever<F>(&self, env: &Env, pause_factor: u32, find: impl Fn() -> F)
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            self.wanted.notified().await;
            let began = env.instant();
            if self.last.borrow().as_ref().is_some_and(|found| began < found.due) {
                continue;
            }
            let outcome = find().await;
            let at = env.instant();
            let pause = if outcome.is_ok() { FRESH.max((at - began) * pause_factor) } else { FRESH };
            self.last.send_replace(Some(Found { outcome, at, due: at + pause }));
        }
    }
}
