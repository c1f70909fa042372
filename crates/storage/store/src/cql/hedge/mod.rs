//! Hedged reads: one that is slower than its like is sent again through another coordinator, and the first answer
//! counts.
//!
//! Cassandra itself works around a slow replica, but not around a slow coordinator. The driver's speculative execution
//! cannot be used, because it settles the delay and the number of attempts before the first is sent, and so keeps no
//! budget. Here each read earns a fraction of a token, and a second attempt spends a whole one.
//!
//! One frozen node of three would get a third of the reads, which no budget covers. So a coordinator that loses
//! several races in a row is shunned. It gets one read a second, which is hedged, until it answers one in time.

mod delay;
mod route;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::{Either, select};
use parking_lot::Mutex;
use unskew_base::{Env, Instant};
use uuid::Uuid;

use self::delay::{Class, Delays};

/// The most second attempts that can be saved up. It covers the reads in flight when a node freezes.
const BURST: u32 = 200;
/// What a second attempt costs. A read earns the budget's percentage.
const PRICE: u32 = 100;
const LOSSES_TO_SHUN: u32 = 3;
const PROBE_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Hedger {
    env: Env,
    percent: u32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    savings: u32,
    delays: Delays,
    /// The coordinators that have not answered in time since they lost a race.
    slow_nodes: BTreeMap<Uuid, SlowNode>,
    reads: u64,
    hedged: u64,
}

#[derive(Debug)]
struct SlowNode {
    losses: u32,
    next_probe: Instant,
}

/// One attempt's choice of a coordinator.
#[derive(Debug)]
pub struct Choice {
    hedger: Arc<Hedger>,
    /// In a second attempt, the coordinator of the first.
    rival: Option<Uuid>,
    chosen: OnceLock<Uuid>,
}

impl Choice {
    /// Takes `node` as the coordinator, unless another would be better.
    fn accept(&self, node: Uuid) -> bool {
        let is_fit = self.rival != Some(node) && self.hedger.admits(node, self.rival.is_none());
        if is_fit {
            self.settle_for(node);
        }
        is_fit
    }

    fn settle_for(&self, node: Uuid) {
        let _ = self.chosen.set(node);
    }
}

impl Hedger {
    pub fn new(env: Env, percent: u8) -> Arc<Self> {
        Arc::new(Self { env, percent: percent.into(), state: Mutex::default() })
    }

    /// Calls `send` once or twice. It fails only if every attempt does, and then as the first did.
    async fn race<T, E, F>(self: &Arc<Self>, class: Class, send: impl Fn(Arc<Choice>) -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let choice = |rival| Arc::new(Choice { hedger: self.clone(), rival, chosen: OnceLock::new() });
        let began = self.env.instant();
        let delay = self.begin(class);
        let first_choice = choice(None);
        let first = pin!(send(first_choice.clone()));
        let (outcome, first_lost) = match select(first, pin!(self.wait_for_budget(delay))).await {
            Either::Left((outcome, _)) => (outcome, false),
            Either::Right(((), first)) => {
                match select(first, Box::pin(send(choice(first_choice.chosen.get().copied())))).await {
                    Either::Left((Ok(answer), _)) => (Ok(answer), false),
                    Either::Left((Err(error), second)) => (second.await.map_err(|_| error), true),
                    Either::Right((Ok(answer), _)) => (Ok(answer), true),
                    Either::Right((Err(_), first)) => (first.await, false),
                }
            }
        };
        if outcome.is_ok() {
            self.end(class, self.env.instant() - began, first_choice.chosen.get(), first_lost);
        }
        outcome
    }

    /// Returns how long the first attempt has to itself.
    fn begin(&self, class: Class) -> Duration {
        let mut state = self.state.lock();
        state.reads += 1;
        state.savings = (state.savings + self.percent).min(BURST * PRICE);
        state.delays.of(class)
    }

    /// A read that finds the budget spent asks again, less and less often, since other reads go on earning.
    async fn wait_for_budget(&self, mut delay: Duration) {
        loop {
            self.env.sleep(delay).await;
            delay = delay::LONGEST.min(2 * delay);
            let mut state = self.state.lock();
            if state.savings >= PRICE {
                state.savings -= PRICE;
                state.hedged += 1;
                return;
            }
        }
    }

    fn end(&self, class: Class, elapsed: Duration, first: Option<&Uuid>, first_lost: bool) {
        let mut state = self.state.lock();
        state.delays.record(class, elapsed);
        let Some(node) = first else { return };
        if !first_lost {
            state.slow_nodes.remove(node);
            return;
        }
        let next_probe = self.env.instant() + PROBE_EVERY;
        let slow = state.slow_nodes.entry(*node).or_insert(SlowNode { losses: 0, next_probe });
        *slow = SlowNode { losses: slow.losses.saturating_add(1), next_probe };
        if slow.losses == LOSSES_TO_SHUN {
            let reads = state.reads;
            let hedged = state.hedged;
            tracing::debug!(%node, reads, hedged, "reads avoid a slow coordinator");
        }
    }

    /// A shunned node is probed only while there is a token to hedge the probe with.
    fn admits(&self, node: Uuid, may_probe: bool) -> bool {
        let State { savings, slow_nodes, .. } = &mut *self.state.lock();
        let Some(shunned) = slow_nodes.get_mut(&node).filter(|slow| slow.losses >= LOSSES_TO_SHUN) else {
            return true;
        };
        let now = self.env.instant();
        let is_probe = may_probe && now >= shunned.next_probe && *savings >= PRICE;
        if is_probe {
            shunned.next_probe = now + PROBE_EVERY;
        }
        is_probe
    }
}
