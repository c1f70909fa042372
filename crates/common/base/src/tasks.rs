//! The owner of background tasks: it starts them, shows their panics, cancels them and joins them.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gate::Work;
use crate::{Error, ErrorKind, Result};

/// Dropping the owner cancels all its tasks, without waiting for them.
#[derive(Debug)]
pub struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
    abort: CancellationToken,
}

impl Default for Tasks {
    fn default() -> Self {
        let abort = CancellationToken::new();
        Self { tracker: TaskTracker::new(), stop: abort.child_token(), abort }
    }
}

impl Tasks {
    /// Starts a task that is cancelled at shutdown. Its queries are background work.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_until(self.stop.clone(), name, Box::pin(task));
    }

    /// Starts a task that shutdown waits for. Its queries are of the caller's flow, but not of its request.
    pub fn spawn_to_end(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let flow = Work::current().as_ref().map(Work::shared);
        self.spawn_until(self.abort.clone(), name, Box::pin(Work::run_in(flow, task.boxed())));
    }

    /// Tasks are boxed, so that the runtime's code is compiled once and not for each.
    fn spawn_until(&self, stop: CancellationToken, name: &'static str, task: BoxFuture<'static, ()>) {
        self.tracker.spawn(async move {
            if let Some(Err(_)) = stop.run_until_cancelled(AssertUnwindSafe(task).catch_unwind()).await {
                tracing::error!(task = name, "a background task panicked");
            }
        });
    }

    /// Runs `work` to its end even if the caller hangs up, as part of the caller's request. Shutdown waits for it.
    pub async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if self.stop.is_cancelled() {
            return Err(Error::new(ErrorKind::Unavailable, "the server is shutting down"));
        }
        let (reply, outcome) = oneshot::channel();
        let task = self.spawn_joinable(Box::pin(work.map(|result| drop(reply.send(result)))));
        task.await.map_err(|error| Error::new(ErrorKind::Internal, error).uncertain())?;
        outcome
            .await
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the server stopped").uncertain()))
    }

    fn spawn_joinable(&self, task: BoxFuture<'static, ()>) -> JoinHandle<Option<()>> {
        self.tracker.spawn(self.abort.clone().run_until_cancelled_owned(Work::run_in(Work::current(), task)))
    }

    /// Cancels the background tasks, lets work under [`Self::finish`] end, and joins both.
    pub async fn shutdown(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// Stops everything where it stands, as a crash would.
    pub fn abort(&self) {
        self.abort.cancel();
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.abort();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn shutdown_cancels_loops_and_waits_for_work_whose_caller_left() {
        let tasks = Tasks::default();
        tasks.spawn("endless", std::future::pending());
        let (done, mut was_done) = tokio::sync::oneshot::channel();
        let work = tasks.finish(async move {
            tokio::time::sleep(Duration::from_secs(5)).await;
            Ok(done.send(()))
        });
        assert!(tokio::time::timeout(Duration::from_secs(1), work).await.is_err());
        tasks.shutdown().await;
        assert_eq!(was_done.try_recv(), Ok(()));
        assert_eq!(tasks.finish(async { Ok(()) }).await.unwrap_err().kind, ErrorKind::Unavailable);
    }
}
