//! Timing that is fair to both sides: they take turns, after a warm-up, and the medians count.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

/// A round runs each side once.
#[derive(Clone, Copy)]
pub struct Rounds {
    /// Rounds that start within this time do not count. A JVM needs seconds of load to settle.
    pub warm_up: Duration,
    pub timed: usize,
}

/// Runs the sides in turn, and returns the median of each one's figures.
pub async fn alternate<S: Copy, const N: usize>(
    rounds: Rounds,
    sides: [S; N],
    mut run: impl AsyncFnMut(S) -> Result<f64>,
) -> Result<[f64; N]> {
    let warm_at = Instant::now() + rounds.warm_up;
    while Instant::now() < warm_at {
        for side in sides {
            run(side).await?;
        }
    }
    let mut figures = [const { Vec::new() }; N];
    for _ in 0..rounds.timed {
        for (side, figures) in sides.into_iter().zip(&mut figures) {
            figures.push(run(side).await?);
        }
    }
    Ok(figures.map(median))
}

/// How long `work` takes, in seconds.
pub async fn seconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let start = Instant::now();
    work.await?;
    Ok(start.elapsed().as_secs_f64())
}

/// The median time of `count` calls, one after another.
pub async fn median_seconds(count: usize, mut call: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::with_capacity(count);
    for _ in 0..count {
        times.push(seconds(call()).await?);
    }
    Ok(median(times))
}

/// The median time of as many calls as begin within `length`, and of at least one.
pub async fn median_seconds_for(length: Duration, mut call: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let end = Instant::now() + length;
    let mut times = Vec::new();
    while times.is_empty() || Instant::now() < end {
        times.push(seconds(call()).await?);
    }
    Ok(median(times))
}

/// Runs jobs `0..jobs` on `callers` tasks, each taking the next job when it is free.
pub async fn in_parallel<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
    callers: usize,
    jobs: usize,
    job: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let shared = Arc::new((AtomicUsize::new(0), job));
    let mut tasks = JoinSet::new();
    for _ in 0..callers {
        let shared = shared.clone();
        tasks.spawn(async move {
            let (next, job) = &*shared;
            let mut results = Vec::new();
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < jobs
            {
                results.push(job(number).await?);
                // A job on fjall never waits, and a task that never waits cannot be cancelled.
                tokio::task::consume_budget().await;
            }
            anyhow::Ok(results)
        });
    }
    let mut results = Vec::with_capacity(jobs);
    while let Some(done) = tasks.join_next().await {
        results.extend(done??);
    }
    Ok(results)
}

/// Has each of `callers` tasks call again and again for `length`, at least once, and returns the number of calls.
pub async fn keep_calling<F: Future<Output = Result<()>> + Send>(
    callers: usize,
    length: Duration,
    call: impl Fn() -> F + Send + Sync + 'static,
) -> Result<u64> {
    let end = Instant::now() + length;
    let call = Arc::new(call);
    let caller = move |_| {
        let call = call.clone();
        async move {
            let mut calls = 0;
            while calls == 0 || Instant::now() < end {
                call().await?;
                calls += 1;
            }
            Ok(calls)
        }
    };
    Ok(in_parallel(callers, callers, caller).await?.into_iter().sum())
}

/// A runtime on one thread, which other load does not delay and which wakes no second thread. It ends when this is dropped.
pub struct OwnThread {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl OwnThread {
    pub fn start() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        let thread = Self { runtime: runtime.handle().clone(), _stop: stop };
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(thread)
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runtime.spawn(work).await?
    }
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

/// The least figure that 99% of them do not exceed.
pub fn p99(figures: Vec<f64>) -> f64 {
    quantile(figures, 0.99)
}

/// The least figure that this share of them do not exceed.
pub fn quantile(mut figures: Vec<f64>, share: f64) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() as f64 * share).ceil() as usize - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sides_take_turns_and_an_outlier_does_not_count() {
        let mut order = String::new();
        let mut figures = [1.0, 20.0, 900.0, 10.0, 2.0, 30.0].into_iter();
        let medians = alternate(Rounds { warm_up: Duration::ZERO, timed: 3 }, ['a', 'b'], async |side| {
            order.push(side);
            Ok(figures.next().unwrap())
        });
        assert_eq!(medians.await.unwrap(), [2.0, 20.0]);
        assert_eq!(order, "ababab");
    }

    #[tokio::test]
    async fn each_job_runs_once_and_a_failure_is_returned() {
        let mut done = in_parallel(3, 10, async |job| Ok(job)).await.unwrap();
        done.sort_unstable();
        assert_eq!(done, Vec::from_iter(0..10));
        let failing = async |job| if job == 7 { anyhow::bail!("seven") } else { Ok(()) };
        assert_eq!(in_parallel(3, 10, failing).await.unwrap_err().to_string(), "seven");
    }

    #[test]
    fn percentiles() {
        assert_eq!(median(vec![4.0, 1.0]), 2.5);
        assert_eq!(p99((1..=200).rev().map(f64::from).collect()), 198.0);
        assert_eq!(p99(vec![3.0]), 3.0);
    }
}
