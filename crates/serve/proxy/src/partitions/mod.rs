//! The partitions that lead in reads, writes, bytes, rows, time, tombstone warnings or failures, in bounded memory.
//!
//! Keeping the keys with the highest counts would fail: a key that has just turned hot is dropped before it catches up
//! with those that have been warm for long. So each key also has a score in each order, as in the sketch of Misra and
//! Gries. When a shard is full, the highest score outside its leaders is taken from all its scores, and keys with no
//! score left are dropped. A key that has more than about a thousandth of any measure is therefore kept.
//!
//! The figures that are shown are apart from the scores. They are exact from the moment at which a key was last let in.

mod advice;
mod figures;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use unskew_base::{Env, Instant};

pub use self::figures::{Figures, Measure};
use crate::statements::{Partition, Table};

const SHARDS: usize = 16;
const SHARD_KEYS: usize = 896;
/// The keys that a shard keeps in each order.
const LEADERS: usize = 64;
/// Figures cover the current period and the five before it.
const PERIOD: Duration = Duration::from_secs(10);
const PERIODS: usize = 6;
/// Of a longer key only the start is kept.
const LONGEST_KEY: usize = 1_024;
const SHOWN_OF_LONG_KEY: usize = 64;

pub struct Sketch {
    env: Env,
    started: Instant,
    shards: [Mutex<Shard>; SHARDS],
}

/// A partition's figures of the last minute.
pub struct Tally {
    pub table: Arc<Table>,
    pub key: Vec<String>,
    /// The texts of the key are only its start.
    pub is_key_cut: bool,
    pub figures: Figures,
    /// Over the last 10 to 20 seconds.
    pub reads_per_second: f64,
    pub writes_per_second: f64,
}

#[derive(Default)]
struct Shard {
    period: usize,
    /// By their hashes.
    keys: HashMap<u64, Tracked>,
}

#[derive(Clone)]
struct Tracked {
    key: Key,
    since: Instant,
    scores: [u64; Measure::ORDERS],
    /// The current period is the first.
    periods: [Figures; PERIODS],
}

#[derive(Clone)]
enum Key {
    Whole(Partition),
    Cut(Arc<Table>, Vec<String>),
}

impl Sketch {
    pub fn new(env: Env) -> Self {
        Self { started: env.instant(), env, shards: Default::default() }
    }

    pub fn add(&self, partition: &Partition, figures: Figures) {
        let now = self.env.instant();
        let mut shard = self.shards[(partition.hash() >> 32) as usize % SHARDS].lock();
        shard.advance(self.period(now));
        if shard.keys.len() >= SHARD_KEYS {
            shard.prune();
        }
        let tracked = shard.keys.entry(partition.hash()).or_insert_with(|| Tracked::new(partition, now));
        tracked.periods[0] += figures;
        tracked.scores.iter_mut().zip(figures.0).for_each(|(score, amount)| *score += amount);
    }

    /// The highest first. Those that have nothing of the measure are left out, but the order of reads has all.
    pub fn top(&self, order: Measure, limit: usize) -> Vec<Tally> {
        let now = self.env.instant();
        let mut leaders = Vec::new();
        for shard in &self.shards {
            let mut shard = shard.lock();
            shard.advance(self.period(now));
            let ranked = shard.keys.values().map(|tracked| (tracked.rank(order), tracked));
            let mut ranked: Vec<_> =
                ranked.filter(|(rank, _)| rank[0] > 0 || order == Measure::Reads).collect();
            keep_highest(&mut ranked, limit);
            leaders.extend(ranked.into_iter().map(|(rank, tracked)| (rank, Box::new(tracked.clone()))));
            drop(shard);
            keep_highest(&mut leaders, limit);
        }
        leaders.sort_by_key(|(rank, _)| Reverse(*rank));
        let previous_period = self.started + PERIOD * self.period(now).saturating_sub(1) as u32;
        leaders.into_iter().map(|(_, tracked)| tracked.tally(previous_period, now)).collect()
    }

    /// How many partitions it holds.
    pub fn tracked(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().keys.len()).sum()
    }

    fn period(&self, now: Instant) -> usize {
        ((now - self.started).as_secs() / PERIOD.as_secs()) as usize
    }
}

fn keep_highest<T>(ranked: &mut Vec<([u64; 2], T)>, limit: usize) {
    if ranked.len() > limit {
        ranked.select_nth_unstable_by_key(limit, |(rank, _)| Reverse(*rank));
        ranked.truncate(limit);
    }
}

impl Shard {
    /// Scores halve in each period, so that a key that has cooled makes room.
    fn advance(&mut self, period: usize) {
        let steps = period.saturating_sub(self.period).min(PERIODS);
        if steps == 0 {
            return;
        }
        self.period = period;
        self.keys.retain(|_, tracked| {
            tracked.periods.rotate_right(steps);
            tracked.periods[..steps].fill(Figures::default());
            tracked.scores.iter_mut().for_each(|score| *score = score.div_ceil(1 << steps));
            tracked.periods != [Figures::default(); PERIODS]
        });
    }

    fn prune(&mut self) {
        let floors: [u64; Measure::ORDERS] = std::array::from_fn(|order| {
            let mut scores: Vec<_> = self.keys.values().map(|tracked| tracked.scores[order]).collect();
            *scores.select_nth_unstable_by_key(LEADERS, |score| Reverse(*score)).1
        });
        self.keys.retain(|_, tracked| {
            tracked
                .scores
                .iter_mut()
                .zip(floors)
                .for_each(|(score, floor)| *score = score.saturating_sub(floor));
            tracked.scores != [0; Measure::ORDERS]
        });
    }
}

impl Tracked {
    fn new(partition: &Partition, since: Instant) -> Self {
        let start = |text: String| format!("{}…", &text[..text.floor_char_boundary(SHOWN_OF_LONG_KEY)]);
        let cut = |text: String| if text.len() > SHOWN_OF_LONG_KEY { start(text) } else { text };
        let key = match partition.key_bytes() {
            ..=LONGEST_KEY => Key::Whole(partition.clone()),
            _ => Key::Cut(partition.table().clone(), partition.texts().into_iter().map(cut).collect()),
        };
        Self { key, since, scores: Default::default(), periods: Default::default() }
    }

    /// The number of requests breaks a tie.
    fn rank(&self, order: Measure) -> [u64; 2] {
        let sum = |measure| self.periods.iter().map(|figures| figures[measure]).sum::<u64>();
        [sum(order), sum(Measure::Reads) + sum(Measure::Writes)]
    }

    fn tally(self, previous_period: Instant, now: Instant) -> Tally {
        let seconds = (now - previous_period.max(self.since)).as_secs_f64().max(1.0);
        let rate = |measure| (self.periods[0][measure] + self.periods[1][measure]) as f64 / seconds;
        let (table, key, is_key_cut) = match self.key {
            Key::Whole(partition) => (partition.table().clone(), partition.texts(), false),
            Key::Cut(table, texts) => (table, texts, true),
        };
        Tally {
            table,
            key,
            is_key_cut,
            figures: self.periods.into_iter().sum(),
            reads_per_second: rate(Measure::Reads),
            writes_per_second: rate(Measure::Writes),
        }
    }
}
