//! Time and chance, passed in so that a test can move the clock and replay a seed.
//!
//! Monotonic time is Tokio's, which a test pauses. A simulated wall clock follows it, so one `sleep` moves both.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
pub use tokio::time::Instant;

/// 2027-01-15, where a simulated wall clock starts.
const SIMULATED_START: i64 = 1_800_000_000_000_000;
const UNSET: i64 = i64::MIN;

/// A duration in microseconds, saturating.
pub fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

/// One process's clocks and random numbers. Clones share them.
#[derive(Clone, Debug)]
pub struct Env(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    /// When the simulation began; `None` outside one.
    simulated_since: Option<Instant>,
    shift: AtomicI64,
    origin: Instant,
    /// What the clock that is followed showed at `origin`, or [`UNSET`].
    followed: AtomicI64,
    rng: Mutex<fastrand::Rng>,
}

#[expect(clippy::disallowed_methods, reason = "the one place that reaches the system's clock and entropy")]
impl Env {
    pub fn system() -> Self {
        Self::new(None, fastrand::Rng::new())
    }

    /// A replayable environment, for a runtime whose time is paused.
    pub fn simulated(seed: u64) -> Self {
        Self::new(Some(Instant::now()), fastrand::Rng::with_seed(seed))
    }

    /// The environment of another process on the same time line, with its own clock error and generator.
    pub fn fork(&self) -> Self {
        Self::new(self.0.simulated_since, self.0.rng.lock().fork())
    }

    fn new(simulated_since: Option<Instant>, rng: fastrand::Rng) -> Self {
        Self(Arc::new(Inner {
            simulated_since,
            shift: AtomicI64::new(0),
            origin: Instant::now(),
            followed: AtomicI64::new(UNSET),
            rng: Mutex::new(rng),
        }))
    }

    /// The time, in microseconds since 1970: that of the clock which is followed, or else this machine's. It can jump.
    pub fn now(&self) -> i64 {
        match self.0.followed.load(Ordering::Relaxed) {
            UNSET => self.own_clock(),
            at_origin => at_origin + micros(self.0.origin.elapsed()),
        }
    }

    /// Makes [`Self::now`] follow a clock that showed `time` at the instant `at`, whatever this machine's does.
    pub fn follow(&self, time: i64, at: Instant) {
        self.0.followed.store(time - micros(at - self.0.origin), Ordering::Relaxed);
    }

    /// This machine's wall clock.
    pub fn own_clock(&self) -> i64 {
        let clock = match self.0.simulated_since {
            Some(since) => SIMULATED_START + micros(since.elapsed()),
            None => SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, micros),
        };
        clock + self.0.shift.load(Ordering::Relaxed)
    }

    /// Moves this environment's wall clock, as a faulty time service would.
    pub fn shift_clock(&self, micros: i64) {
        self.0.shift.fetch_add(micros, Ordering::Relaxed);
    }

    /// The monotonic clock.
    pub fn instant(&self) -> Instant {
        Instant::now()
    }

    pub async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    pub fn random(&self) -> u64 {
        self.0.rng.lock().u64(..)
    }

    /// A uniform number in `[0, 1)`.
    pub fn fraction(&self) -> f64 {
        self.0.rng.lock().f64()
    }

    /// Between half of `duration` and all of it, so that processes which failed together retry apart.
    pub fn jitter(&self, duration: Duration) -> Duration {
        duration.mul_f64(0.5 + self.fraction() / 2.0)
    }

    /// Runs a long computation off the threads that serve requests. A simulation runs it in place, to stay
    /// replayable.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        if self.0.simulated_since.is_some() {
            return work();
        }
        match tokio::task::spawn_blocking(work).await {
            Ok(output) => output,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and is about to drop this future.
            Err(_) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_simulation_replays_and_its_wall_clock_follows_sleep() {
        let a = Env::simulated(7);
        let b = Env::simulated(7);
        assert_eq!(a.random(), b.random());
        let other = a.fork();
        other.shift_clock(5);
        a.sleep(Duration::from_secs(3)).await;
        assert_eq!(a.now(), SIMULATED_START + 3_000_000);
        assert_eq!(other.now(), a.now() + 5);
        other.follow(7, other.instant());
        a.sleep(Duration::from_secs(1)).await;
        assert_eq!((other.now(), other.own_clock()), (1_000_007, a.now() + 5));
    }
}
