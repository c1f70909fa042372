//! Open-loop load: requests start on a fixed schedule, whether or not earlier ones have been answered.
//!
//! A caller that waits for its answer slows down with the server, and so hides a stall. Here a latency counts from when
//! the request was due, which includes up to a millisecond of the timer's own. The generator's memory is bounded by a
//! limit on the requests in flight, and what that limit leaves unsent is counted.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};
use unskew_client::Code;

pub const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Schedule {
    /// Requests a second.
    pub rate: f64,
    pub length: Duration,
    pub most_in_flight: usize,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Served,
    /// With `resource_exhausted`.
    Refused(String),
    /// With another code, or with no answer in time.
    Failed(Code, String),
    /// It was answered, and the answer failed its check.
    Wrong(String),
    Unsent,
}

impl Outcome {
    pub fn of(result: Result<()>) -> Self {
        let Err(error) = result else { return Self::Served };
        match error.downcast_ref::<unskew_client::Error>().map(unskew_client::Error::code) {
            Some(Code::ResourceExhausted) => Self::Refused(error.to_string()),
            Some(code) => Self::Failed(code, error.to_string()),
            None => Self::Wrong(format!("{error:#}")),
        }
    }
}

pub struct Completed<L> {
    pub label: L,
    pub outcome: Outcome,
    /// From when it was due.
    pub seconds: f64,
    /// When it ended, from the start of the schedule.
    pub at: Duration,
}

impl Schedule {
    /// Starts the requests that `next` makes, at least one, and tells `note` of each as it ends.
    pub async fn run<L: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
        self,
        mut next: impl FnMut(usize) -> (L, F),
        mut note: impl FnMut(Completed<L>),
    ) -> Result<()> {
        let began = Instant::now();
        let mut running = JoinSet::new();
        for number in 0..((self.rate * self.length.as_secs_f64()).ceil() as usize).max(1) {
            let due = began + Duration::from_secs_f64(number as f64 / self.rate);
            match due > Instant::now() {
                true => sleep_until(due).await,
                false => tokio::task::consume_budget().await,
            }
            while let Some(ended) = running.try_join_next() {
                note(ended?);
            }
            let (label, request) = next(number);
            let end = move |outcome| Completed {
                label,
                outcome,
                seconds: due.elapsed().as_secs_f64(),
                at: began.elapsed(),
            };
            if running.len() >= self.most_in_flight {
                note(end(Outcome::Unsent));
                continue;
            }
            running.spawn(async move {
                let silence =
                    |_| Outcome::Failed(Code::DeadlineExceeded, format!("no answer in {TIMEOUT:?}"));
                end(timeout_at(due + TIMEOUT, request).await.map_or_else(silence, Outcome::of))
            });
        }
        while let Some(ended) = running.join_next().await {
            note(ended?);
        }
        Ok(())
    }
}

/// The requests that were not served, counted by the sort of cause, with the first message of each sort.
#[derive(Default)]
pub struct Failures(BTreeMap<String, (usize, String)>);

impl Failures {
    const WRONG: &str = "wrong";

    pub fn add(&mut self, outcome: Outcome) {
        let (sort, message) = match outcome {
            Outcome::Served => return,
            Outcome::Refused(message) => ("refused".into(), message),
            Outcome::Failed(code, message) => (format!("failed as {code:?}"), message),
            Outcome::Wrong(message) => (Self::WRONG.into(), message),
            Outcome::Unsent => ("not sent".into(), "the generator was at its limit in flight".into()),
        };
        self.0.entry(sort).or_insert((0, message)).0 += 1;
    }

    pub fn count(&self) -> usize {
        self.0.values().map(|(count, _)| count).sum()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(sort, (count, first))| format!("{count} {sort}, first: {first}"))
    }

    /// A slow or failed request is a figure to report. A wrong answer is a failure of the run.
    pub fn check_answers(&self) -> Result<()> {
        match self.0.get(Self::WRONG) {
            Some((count, first)) => anyhow::bail!("{count} answers were wrong, first: {first}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ten_that_take(time: Duration, most_in_flight: usize) -> Vec<Completed<usize>> {
        let request = |number| {
            (number, async move {
                tokio::time::sleep(time).await;
                anyhow::ensure!(number != 1, "one");
                Ok(())
            })
        };
        let schedule = Schedule { rate: 10.0, length: Duration::from_secs(1), most_in_flight };
        let mut all = vec![];
        schedule.run(request, |ended| all.push(ended)).await.unwrap();
        all.sort_by_key(|ended| ended.label);
        all
    }

    #[tokio::test(start_paused = true)]
    async fn slow_answers_do_not_delay_the_schedule_and_each_request_is_accounted_for() {
        let all = ten_that_take(Duration::from_secs(5), 8).await;
        assert_eq!((all.len(), all[7].at.as_millis(), all[7].seconds.round()), (10, 5_700, 5.0));
        assert_eq!([&all[7].outcome, &all[8].outcome], [&Outcome::Served, &Outcome::Unsent]);
        let mut failures = Failures::default();
        all.into_iter().for_each(|ended| failures.add(ended.outcome));
        assert_eq!(failures.count(), 3);
        assert_eq!(failures.check_answers().unwrap_err().to_string(), "1 answers were wrong, first: one");

        let all = ten_that_take(2 * TIMEOUT, 10).await;
        assert!(all.iter().all(|ended| matches!(ended.outcome, Outcome::Failed(Code::DeadlineExceeded, _))));
    }
}
