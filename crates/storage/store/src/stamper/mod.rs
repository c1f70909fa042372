//! Hands out the stamps that order changes.
//!
//! A stamp only grows. It is not the time: [`Env::now`] decides what has expired, and follows a clock that is put
//! right.
//!
//! The nodes of a shared store take both from the [`reference`], which the monotonic clock carries from one reading to
//! the next. A machine's own clock then matters only as a witness. The embedded engine has nothing but that clock.

mod bounds;
mod fault;
mod reference;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use unskew_base::{Env, Error, Instant, Result, Tasks, micros};

use self::bounds::Bounds;
pub use self::fault::ClockFault;
use self::reference::Reference;
use crate::{Stamp, Store, StoreError};

/// How far a node's idea of the time may be from the reference. A clock that is further off is reported.
pub const MAX_CLOCK_ERROR: Duration = Duration::from_millis(250);
/// Between half of this and all of it.
const READ_EVERY: Duration = Duration::from_millis(650);
const READ_TIMEOUT: Duration = Duration::from_secs(1);
/// The database's clock counts milliseconds, so it takes a few readings to narrow the bounds.
const FIRST_READINGS: usize = 4;
const START_TIMEOUT: Duration = Duration::from_secs(12);
/// What [`Stamper::clock_errors`] calls this machine's clock.
const OWN_CLOCK: &str = "this machine";

pub struct Stamper {
    env: Env,
    store: Arc<dyn Store>,
    state: Mutex<State>,
}

struct State {
    last: i64,
    source: Source,
}

enum Source {
    /// The greatest time that the clock has shown. Stamps run on from there while the clock is behind it.
    OwnClock(i64, Instant),
    Database(Box<Shared>),
}

struct Shared {
    reference: Reference,
    /// This machine's clock at the last round of readings.
    own: Bounds,
    /// Stamps up to this one were given before a step forward was noticed, and may be too low.
    outdated: i64,
}

impl Stamper {
    /// Where the store has clocks, it reads them, goes on doing so in a task of `tasks`, and has `env` follow them.
    pub async fn start(store: Arc<dyn Store>, env: Env, tasks: &Tasks) -> Result<Arc<Self>> {
        let last = store.greatest_stamp().map_or(0, |stamp| stamp.0);
        let is_shared = !store.clocks().is_empty();
        let source = match is_shared {
            true => Source::Database(Box::new(Shared {
                reference: Reference::default(),
                own: own_clock(&env),
                outdated: i64::MIN,
            })),
            false => Source::OwnClock(last, env.instant()),
        };
        let stamper = Arc::new(Self { env, store, state: Mutex::new(State { last, source }) });
        if is_shared {
            stamper.read_first().await?;
            tasks.spawn("clock readings", Arc::clone(&stamper).read_forever());
        }
        Ok(stamper)
    }

    /// A stamp above all earlier ones, and above that of every change that any node has [outlasted](Self::outlast).
    pub fn stamp(&self) -> Result<Stamp> {
        let mut state = self.state.lock();
        state.last = self.next(&mut state)?;
        Ok(Stamp(state.last))
    }

    /// Why [`Self::stamp`] refuses, if it does.
    pub fn clock_fault(&self) -> Option<ClockFault> {
        self.next(&mut self.state.lock()).err()
    }

    fn next(&self, state: &mut State) -> Result<i64, ClockFault> {
        let above_last = state.last.saturating_add(1);
        match &mut state.source {
            Source::OwnClock(greatest, shown) => {
                let own = own_clock(&self.env);
                in_range(own.latest)?;
                let carried = *greatest + micros(own.at - *shown);
                let next = in_range(own.latest.max(carried).max(above_last))?;
                if own.latest > carried {
                    *greatest = own.latest;
                    *shown = own.at;
                }
                Ok(next)
            }
            Source::Database(shared) => {
                let bounds = shared.reference.bounds(self.env.instant())?;
                let before_step = shared.reference.greatest_before_step(bounds.at).unwrap_or(i64::MIN);
                let next = bounds.latest.max(before_step).max(above_last);
                if next - bounds.latest > 2 * micros(MAX_CLOCK_ERROR) {
                    return Err(ClockFault::WentBack);
                }
                in_range(next)
            }
        }
    }

    /// The greatest stamp that it has given, or has been told of.
    pub fn greatest(&self) -> Stamp {
        Stamp(self.state.lock().last)
    }

    /// Tells it of a stamp that an earlier process gave.
    pub fn resume_above(&self, stamp: Stamp) {
        let State { last, source } = &mut *self.state.lock();
        if stamp.0 > *last {
            *last = stamp.0;
            if let Source::OwnClock(..) = source {
                *source = Source::OwnClock(stamp.0, self.env.instant());
            }
        }
    }

    /// Waits until every node's next stamp is above `stamp`. A change is acknowledged only after this, so that one
    /// which is sent later wins. Its own round trip has usually taken that long.
    pub async fn outlast(&self, stamp: Stamp) -> Result<()> {
        if self.may_have_slept() {
            self.read_round(READ_TIMEOUT).await.map_err(|error| Error::from(error).uncertain())?;
        }
        while let Some(left) = self.left_of(stamp).map_err(|fault| Error::from(fault).uncertain())? {
            self.env.sleep(left).await;
        }
        Ok(())
    }

    /// The monotonic clock stands still while a machine is suspended. That looks like a jump of its other clock.
    fn may_have_slept(&self) -> bool {
        let Source::Database(shared) = &self.state.lock().source else { return false };
        own_clock(&self.env).lead_over(shared.own) > micros(MAX_CLOCK_ERROR)
    }

    fn left_of(&self, stamp: Stamp) -> Result<Option<Duration>, ClockFault> {
        let Source::Database(shared) = &self.state.lock().source else { return Ok(None) };
        let left = stamp.0 + 1 - shared.reference.bounds(self.env.instant())?.earliest;
        match left {
            _ if stamp.0 <= shared.outdated => Err(ClockFault::Stepped),
            _ if left > 5 * micros(MAX_CLOCK_ERROR) => Err(ClockFault::WentBack),
            ..=0 => Ok(None),
            _ => Ok(Some(Duration::from_micros(left.unsigned_abs()))),
        }
    }

    /// By how many microseconds, at least, this machine's clock and each of the database's is ahead of the reference.
    pub fn clock_errors(&self) -> Vec<(Arc<str>, i64)> {
        let Source::Database(shared) = &self.state.lock().source else { return Vec::new() };
        let own = own_clock(&self.env);
        let Some(time) = shared.reference.guess(own.at) else { return Vec::new() };
        shared.reference.leads_over(time).chain([(OWN_CLOCK.into(), own.lead_over(time))]).collect()
    }

    async fn read_first(&self) -> Result<()> {
        let deadline = self.env.instant() + START_TIMEOUT;
        let mut timeout = READ_TIMEOUT;
        while let Err(error) = self.read_round(timeout).await {
            if self.env.instant() >= deadline {
                return Err(error.into());
            }
            self.env.sleep(MAX_CLOCK_ERROR).await;
            timeout = (2 * timeout).min(START_TIMEOUT);
        }
        for _ in 1..FIRST_READINGS {
            // The first round has done what a start needs.
            let _ = self.read_round(MAX_CLOCK_ERROR).await;
        }
        Ok(())
    }

    async fn read_forever(self: Arc<Self>) {
        let mut reported = Reported::default();
        loop {
            reported.update(self.clock_fault(), self.clock_errors());
            self.store.avoid(&Vec::from_iter(reported.wrong.iter().cloned()));
            self.env.sleep(self.env.jitter(READ_EVERY)).await;
            if let Err(error) = self.read_round(READ_TIMEOUT).await {
                tracing::debug!(%error, "none of the database's clocks could be read");
            }
        }
    }

    /// Fails if no clock answers.
    async fn read_round(&self, timeout: Duration) -> crate::Result<()> {
        let panel = self.store.clocks();
        let readings = join_all(panel.iter().map(|clock| self.read(clock, timeout))).await;
        let mut outcome = Err(StoreError::Unavailable("it is closed".into()));
        let State { last, source: Source::Database(shared) } = &mut *self.state.lock() else {
            return outcome;
        };
        for (clock, reading) in panel.iter().zip(readings) {
            let heard = reading.map(|reading| shared.reference.record(clock.clone(), reading));
            outcome = outcome.or(heard);
        }
        outcome?;
        shared.own = own_clock(&self.env);
        if shared.reference.decide(&panel, shared.own) > micros(MAX_CLOCK_ERROR) {
            shared.outdated = *last;
        }
        if let Some(time) = shared.reference.guess(shared.own.at) {
            self.env.follow(time.middle(), time.at);
        }
        Ok(())
    }

    /// The clock was read between the request and the reply.
    async fn read(&self, clock: &str, timeout: Duration) -> crate::Result<Bounds> {
        let sent = self.env.instant();
        let late = |_| StoreError::Unavailable(format!("{clock} did not tell the time"));
        let (earliest, latest) =
            tokio::time::timeout(timeout, self.store.time(clock)).await.map_err(late)??.into_inner();
        let at = self.env.instant();
        Ok(Bounds { earliest, ..Bounds { earliest, latest, at: sent }.extrapolated_to(at) })
    }
}

/// The thread may be paused between the two readings, which can only make the clock seem behind.
fn own_clock(env: &Env) -> Bounds {
    let time = env.own_clock();
    Bounds { earliest: time, latest: time, at: env.instant() }
}

fn in_range(stamp: i64) -> Result<i64, ClockFault> {
    if Stamp::ORDINARY.contains(&stamp) { Ok(stamp) } else { Err(ClockFault::OutOfRange) }
}

/// What the log has said, so that it says each thing once.
#[derive(Default)]
struct Reported {
    fault: Option<ClockFault>,
    wrong: BTreeSet<Arc<str>>,
}

impl Reported {
    fn update(&mut self, fault: Option<ClockFault>, errors: Vec<(Arc<str>, i64)>) {
        self.wrong.retain(|wrong| errors.iter().any(|(clock, _)| clock == wrong));
        for (clock, lead) in errors {
            let is_wrong = lead.abs() > micros(MAX_CLOCK_ERROR);
            if is_wrong && self.wrong.insert(clock.clone()) {
                let side = if lead > 0 { "ahead of" } else { "behind" };
                let millis = lead.abs() / 1_000;
                tracing::warn!("the clock of {clock} is {millis} ms {side} the database's time");
            } else if !is_wrong && self.wrong.remove(&clock) {
                tracing::info!("the clock of {clock} agrees with the database's time again");
            }
        }
        match fault {
            _ if fault == self.fault => {}
            Some(fault) => tracing::error!("{}", Error::from(fault)),
            None => tracing::info!("the time is known again, and changes are taken"),
        }
        self.fault = fault;
    }
}
