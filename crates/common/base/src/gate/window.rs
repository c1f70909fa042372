//! How much large and background work may be at the store, found from how long small reads take beside it.
//!
//! A small read passes the gate at once, but then waits in the database behind whatever is there already. How much that
//! may be depends on the database's cores and disks, which no setting knows. So the window shrinks while small reads are
//! slower than they are without such work, and grows while they are not. It counts queries and not their cost, since each
//! takes one of the database's threads.
//!
//! Reads that are slow for another reason shrink it too, but only until it is shut. Their time then counts as the usual
//! one, and it opens again.

use std::time::Duration;

use crate::Instant;

/// Small reads may take this many times their usual time, and `SLACK` more.
const SLOWDOWN: f64 = 2.0;
const SLACK: Duration = Duration::from_millis(1);
/// The window changes after so many reads and so much time.
const READS: usize = 16;
/// The rest of a round is not measured.
const MOST_READS: usize = 1_024;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);
/// Reads that take longer to fill a round are too rare to measure, or to hold other work back for.
const LONGEST_ROUND: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Window {
    /// `None` is no limit.
    size: Option<f64>,
    /// The seconds that a slow small read takes while the window is shut or unused.
    usual: Option<f64>,
    round: Option<Round>,
}

struct Round {
    began: Instant,
    reads: Vec<Duration>,
    /// The most queries that were in flight.
    peak: usize,
}

impl Window {
    pub fn has_room(&self, running: usize) -> bool {
        self.size.is_none_or(|size| running < size as usize)
    }

    pub fn open_if_unneeded(&mut self) {
        if self.round.take_if(|round| round.began.elapsed() >= LONGEST_ROUND).is_some() {
            self.size = None;
        }
    }

    /// A small read that `began` has ended, beside `running` large and background queries.
    pub fn observe(&mut self, began: Instant, running: usize) {
        self.open_if_unneeded();
        let now = Instant::now();
        let round = self.round.get_or_insert(Round::at(began));
        // It met the window of an earlier round.
        if began < round.began {
            return;
        }
        if round.reads.len() < MOST_READS {
            round.reads.push(now - began);
        }
        round.peak = round.peak.max(running);
        if round.reads.len() >= READS && now - round.began >= SHORTEST_ROUND {
            let Round { mut reads, peak, .. } = std::mem::replace(round, Round::at(now));
            // Most reads slip through even a busy database, so the 90th percentile counts.
            let slow = reads.len() * 9 / 10;
            self.adjust(reads.select_nth_unstable(slow).1.as_secs_f64().max(1e-6), peak as f64);
        }
    }

    fn adjust(&mut self, seconds: f64, peak: f64) {
        let is_alone = peak == 0.0 || self.size.is_some_and(|size| size < 2.0);
        if is_alone || self.usual.is_some_and(|usual| seconds < usual) {
            self.usual = Some(self.usual.map_or(seconds, |usual| usual.midpoint(seconds)));
        }
        if peak == 0.0 {
            return;
        }
        let allowed = SLOWDOWN * self.usual.unwrap_or(0.0) + SLACK.as_secs_f64();
        let factor = (allowed / seconds).clamp(0.25, 1.5);
        // A window that is not filled says nothing about a larger one.
        let size = self.size.unwrap_or(f64::MAX);
        let size =
            if factor < 1.0 { size.min(peak) * factor } else { size.max(size.min(peak + 1.0) * factor) };
        self.size = Some(size.max(1.0));
    }
}

impl Round {
    fn at(began: Instant) -> Self {
        Self { began, reads: Vec::new(), peak: 0 }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use futures::{StreamExt, stream};
    use tokio::sync::Semaphore;
    use tokio::time::sleep;

    use super::*;
    use crate::gate::{Class, Flow, Gate};

    const MILLI: Duration = Duration::from_millis(1);

    /// It serves queries in the order in which they come, beside a hog that always wants more.
    struct Database {
        gate: Arc<Gate>,
        cores: Semaphore,
        /// The milliseconds that every query takes besides.
        distance: AtomicU32,
        large_reads: AtomicU32,
    }

    impl Database {
        fn with_hog(class: Class, cores: usize) -> Arc<Self> {
            let cores = Semaphore::new(cores);
            let database =
                Arc::new(Self { gate: Arc::default(), cores, distance: 0.into(), large_reads: 0.into() });
            let shared = database.clone();
            tokio::spawn(stream::iter(0..).for_each_concurrent(100, move |key| {
                let database = shared.clone();
                async move {
                    database.query(Flow { class, namespace: "hog", key }, 8, 4 * MILLI).await;
                    database.large_reads.fetch_add(1, Relaxed);
                }
            }));
            database
        }

        async fn query(&self, flow: Flow<'_>, cost: usize, time: Duration) {
            let _permit = self.gate.work(flow).run(self.gate.permit(cost)).await.unwrap();
            sleep(self.distance.load(Relaxed) * MILLI).await;
            let _core = self.cores.acquire().await;
            sleep(time).await;
        }

        /// For a second: the longest of the small reads, and the hog's queries.
        async fn second(&self) -> (Duration, u32) {
            let end = Instant::now() + Duration::from_secs(1);
            let before = self.large_reads.load(Relaxed);
            let mut longest = Duration::ZERO;
            while Instant::now() < end {
                let began = Instant::now();
                let read = |_| self.query(Flow::of(Class::SmallRead), 1, 2 * MILLI);
                stream::iter(0..2).for_each_concurrent(None, read).await;
                longest = longest.max(began.elapsed());
                sleep(10 * MILLI).await;
            }
            (longest, self.large_reads.load(Relaxed) - before)
        }

        async fn settled(&self) -> (Duration, u32) {
            for _ in 0..6 {
                self.second().await;
            }
            self.second().await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hog_keeps_a_small_database_busy_and_leaves_no_queue_in_it() {
        for class in [Class::LargeRead, Class::Background] {
            let database = Database::with_hog(class, 4);
            sleep(100 * MILLI).await;
            let (at_first, _) = database.second().await;
            let (later, served) = database.settled().await;
            assert!(at_first > 30 * MILLI && later < 10 * MILLI, "{at_first:?} and then {later:?}");
            assert!(served > 800, "{served} of 1,000");
            sleep(LONGEST_ROUND + 100 * MILLI).await;
            assert!(database.second().await.0 > 30 * MILLI, "it is held back for nobody");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn rare_reads_hold_nothing_back() {
        let database = Database::with_hog(Class::LargeRead, 4);
        for _ in 0..60 {
            sleep(500 * MILLI).await;
            database.query(Flow::of(Class::SmallRead), 1, MILLI).await;
            assert_eq!(database.gate.state.lock().shares.window.size, None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hog_that_is_not_why_reads_are_slow_gets_its_whole_share() {
        let database = Database::with_hog(Class::LargeRead, 1_000);
        for distance in [0, 20] {
            database.distance.store(distance, Relaxed);
            let (_, served) = database.settled().await;
            let whole_share = 32 * 1_000 / (4 + distance);
            assert!(served > whole_share * 9 / 10, "{served} of {whole_share}");
        }
    }
}
