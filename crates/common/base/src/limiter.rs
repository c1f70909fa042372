//! A bound on the work that runs at once, with a queue that refuses instead of growing stale.
//!
//! No one length suits a queue. A quick store clears ten thousand requests in a moment, and before a slow one they would
//! wait for longer than any caller does. So a short queue is always allowed, and a long one only while it moves.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, ErrorKind, Instant, Result};

const RUNNING: usize = 256;
const SHORT_QUEUE: usize = 1_024;
const LONGEST_QUEUE: usize = 16_384;
/// A queue whose head has waited this long does not move.
const STALLED: Duration = Duration::from_millis(250);

pub struct ConcurrencyLimiter {
    /// What is limited, in the plural.
    what: &'static str,
    running: Arc<Semaphore>,
    queue: Mutex<Queue>,
}

struct Queue {
    length: usize,
    /// When the head joined, or else the last to get a permit before it.
    since: Instant,
}

/// A place in the queue, and when it was taken.
struct Waiter<'a>(&'a ConcurrencyLimiter, Instant);

impl ConcurrencyLimiter {
    pub fn new(what: &'static str) -> Self {
        Self {
            what,
            running: Arc::new(Semaphore::new(RUNNING)),
            queue: Mutex::new(Queue { length: 0, since: Instant::now() }),
        }
    }

    /// Refuses as [`Self::acquire`] would, for a caller that has work to do first.
    pub fn check(&self) -> Result<()> {
        self.check_in(&self.queue.lock())
    }

    /// The right to run, until it is dropped.
    pub async fn acquire(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(permit) = self.running.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let waiter = self.join()?;
        let permit = self.running.clone().acquire_owned().await;
        waiter.note_progress();
        permit.map_err(|error| Error::new(ErrorKind::Internal, error))
    }

    fn join(&self) -> Result<Waiter<'_>> {
        let mut queue = self.queue.lock();
        let now = Instant::now();
        self.check_in(&queue)?;
        if queue.length == 0 {
            queue.since = now;
        }
        queue.length += 1;
        Ok(Waiter(self, now))
    }

    fn check_in(&self, queue: &Queue) -> Result<()> {
        let limit = match queue.length {
            LONGEST_QUEUE.. => LONGEST_QUEUE,
            SHORT_QUEUE.. if queue.since.elapsed() >= STALLED => SHORT_QUEUE,
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::Overloaded,
            format!("this node is at its limit of {limit} waiting {}", self.what),
        ))
    }
}

impl Waiter<'_> {
    /// Only a permit shows that the queue moves. One who gives up may leave from anywhere in it.
    fn note_progress(&self) {
        let mut queue = self.0.queue.lock();
        queue.since = queue.since.max(self.1);
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().length -= 1;
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    /// Offers `each_milli` jobs a millisecond for `millis`. Gives how many were served, and the longest that one took.
    async fn offer(job: Duration, each_milli: usize, millis: usize) -> (usize, Duration) {
        let limiter = Arc::new(ConcurrencyLimiter::new("jobs"));
        let mut jobs = JoinSet::new();
        for _ in 0..millis {
            for limiter in vec![limiter.clone(); each_milli] {
                jobs.spawn(async move {
                    let began = Instant::now();
                    let permit = limiter.acquire().await;
                    assert!(permit.is_ok() || began.elapsed().is_zero(), "a refusal comes at once");
                    let _permit = permit.ok()?;
                    sleep(job).await;
                    Some(began.elapsed())
                });
            }
            sleep(Duration::from_millis(1)).await;
        }
        let served: Vec<_> = jobs.join_all().await.into_iter().flatten().collect();
        (served.len(), served.into_iter().max().unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_served_and_a_lasting_excess_is_refused_at_full_throughput() {
        assert_eq!(offer(Duration::from_millis(5), 1_000, 10).await.0, 10_000);
        // The capacity is one job a millisecond.
        let (served, longest) = offer(Duration::from_millis(256), 10, 6_000).await;
        assert!((6_000..7_400).contains(&served) && longest < Duration::from_secs(3), "{served} {longest:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_newcomer_who_gives_up_does_not_make_a_standing_queue_move() {
        let limiter = ConcurrencyLimiter::new("jobs");
        let _patient: Vec<_> = (0..SHORT_QUEUE).map(|_| limiter.join().unwrap()).collect();
        sleep(STALLED / 2).await;
        drop(limiter.join().unwrap());
        sleep(STALLED / 2).await;
        assert!(limiter.check().is_err());
    }
}
