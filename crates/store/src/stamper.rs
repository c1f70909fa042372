//! Hands out the stamps that order changes, and refuses to while this node's clock is wrong.
//!
//! A sample of the database's clock was taken at some moment between the request and the reply, so it gives a range
//! for that clock, and the monotonic clock carries the range forward. Each stamp compares the wall clock with the
//! nearer end of the range. A jump is therefore caught by the very next stamp, and a slow sample only widens the
//! range: it can never cause a refusal.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::{Env, Error, ErrorKind, Instant, Result, Tasks, micros};

use crate::{Stamp, Store};

/// How far this node's clock may be from the database's.
pub const MAX_CLOCK_ERROR: Duration = Duration::from_millis(250);
const SAMPLE_EVERY: Duration = Duration::from_secs(2);
/// The database's clock counts milliseconds.
const RESOLUTION: i64 = 1_000;
/// Two clocks may drift apart by one part in this many, which is the fastest that NTP slews.
const DRIFT: i64 = 2_000;

pub struct Stamper {
    env: Env,
    state: Mutex<State>,
}

struct State {
    last: i64,
    /// `None` where the store has no clock of its own.
    anchor: Option<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    time: i64,
    sent: Instant,
    received: Instant,
}

impl Sample {
    async fn take(store: &dyn Store, env: &Env) -> crate::Result<Option<Self>> {
        let sent = env.instant();
        let time = store.time().await?;
        Ok(time.map(|time| Self { time, sent, received: env.instant() }))
    }

    /// The least that the database's clock can show at `instant`.
    fn earliest(&self, instant: Instant) -> i64 {
        let passed = micros(instant.saturating_duration_since(self.received));
        self.time + passed - passed / DRIFT
    }

    /// The most that the database's clock can show at `instant`.
    fn latest(&self, instant: Instant) -> i64 {
        let passed = micros(instant.saturating_duration_since(self.sent));
        self.time + RESOLUTION + passed + passed / DRIFT
    }

    /// Whether `newer` has nothing to add: it allows every time that this sample allows.
    fn is_within(&self, newer: &Self) -> bool {
        let now = newer.received;
        newer.earliest(now) <= self.earliest(now) && self.latest(now) <= newer.latest(now)
    }
}

impl Stamper {
    /// Samples the store's clock once, and from then on in a task of `tasks`.
    pub async fn start(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> Result<Arc<Self>> {
        let anchor = Sample::take(&*store, &env).await?;
        let last = store.greatest_stamp().map_or(i64::MIN, |stamp| stamp.0);
        let stamper = Arc::new(Self { env, state: Mutex::new(State { last, anchor }) });
        if anchor.is_some() {
            tasks.spawn("clock guard", Arc::clone(&stamper).guard(store));
        }
        Ok(stamper)
    }

    /// A stamp above all earlier ones.
    pub fn stamp(&self) -> Result<Stamp> {
        let mut state = self.state.lock();
        let now = self.checked_now(state.anchor)?;
        state.last = now.max(state.last.saturating_add(1));
        Ok(Stamp(state.last))
    }

    fn checked_now(&self, anchor: Option<Sample>) -> Result<i64> {
        let Some(anchor) = anchor else { return Ok(self.env.now()) };
        // The thread may be paused between any two readings, so the wall clock's lies between two monotonic ones.
        let (before, now, after) = (self.env.instant(), self.env.now(), self.env.instant());
        let (behind, ahead) = (anchor.earliest(before) - now, now - anchor.latest(after));
        if behind.max(ahead) <= micros(MAX_CLOCK_ERROR) {
            return Ok(now);
        }
        let message = format!(
            "this node's clock is {} ms {} the database's, and the limit is {} ms; it refuses writes until they agree",
            behind.max(ahead).unsigned_abs().div_ceil(1_000),
            if ahead > behind { "ahead of" } else { "behind" },
            MAX_CLOCK_ERROR.as_millis(),
        );
        Err(Error::new(ErrorKind::FailedPrecondition, message))
    }

    async fn guard(self: Arc<Self>, store: Arc<dyn Store>) {
        let mut was_right = true;
        loop {
            let anchor = self.state.lock().anchor;
            let checked = self.checked_now(anchor);
            match &checked {
                Err(error) if was_right => tracing::error!("{error}"),
                Ok(_) if !was_right => tracing::info!("this node's clock agrees with the database's again"),
                _ => {}
            }
            was_right = checked.is_ok();
            self.env.sleep(SAMPLE_EVERY).await;
            match Sample::take(&*store, &self.env).await {
                Ok(Some(sample)) if anchor.is_some_and(|anchor| anchor.is_within(&sample)) => {}
                Ok(sample) => self.state.lock().anchor = sample,
                Err(error) => tracing::debug!(%error, "the database's clock could not be read"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Intercepted, MemoryStore, Verdict};

    #[tokio::test(start_paused = true)]
    async fn stamps_rise_and_a_clock_jump_is_refused_at_once_until_the_clocks_agree() {
        let (database, tasks) = (Env::simulated(0), Tasks::default());
        let node = database.fork();
        let stamper = Stamper::start(MemoryStore::new(&database), node.clone(), &tasks).await.unwrap();
        let first = stamper.stamp().unwrap();
        node.shift_clock(-250_000);
        assert_eq!(stamper.stamp(), Ok(Stamp(first.0 + 1)));
        node.shift_clock(-50_000);
        let error = stamper.stamp().unwrap_err();
        assert_eq!(error.kind, ErrorKind::FailedPrecondition);
        assert!(error.message.contains("300 ms behind") && error.message.contains("250 ms"), "{error}");
        node.shift_clock(3_600_300_000);
        assert!(stamper.stamp().unwrap_err().message.contains("ahead of"));
        node.shift_clock(-3_600_000_000);
        assert_eq!(stamper.stamp(), Ok(Stamp(first.0 + 2)));

        database.shift_clock(1_000_000);
        node.sleep(2 * SAMPLE_EVERY).await;
        assert!(stamper.stamp().is_err());
        database.shift_clock(-1_000_000);
        node.sleep(2 * SAMPLE_EVERY).await;
        assert_eq!(stamper.stamp(), Ok(Stamp(node.now())));
    }

    #[tokio::test(start_paused = true)]
    async fn slow_samples_never_cause_a_refusal() {
        let (env, tasks) = (Env::simulated(1), Tasks::default());
        let chance = env.clone();
        let store = Intercepted::new(MemoryStore::new(&env), move |_| {
            let [there, back] = [(); 2].map(|()| Duration::from_secs(3).mul_f64(chance.fraction()));
            async move {
                tokio::time::sleep(there).await;
                Verdict::HoldReply(Box::pin(tokio::time::sleep(back)))
            }
        });
        let stamper = Stamper::start(store, env.clone(), &tasks).await.unwrap();
        for _ in 0..500 {
            env.sleep(Duration::from_millis(130)).await;
            assert_eq!(stamper.stamp(), Ok(Stamp(env.now())));
        }
    }
}
