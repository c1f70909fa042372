//! How a copy spends its effort: tasks and retries.

use std::time::Duration;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use unskew_base::{Backoff, Env, Error, ErrorKind, Result, Retries};
use unskew_store::StoreError;

const BACKOFF: Backoff = Backoff::starting_at(Duration::from_millis(200)).retries(5);

/// Runs `work` in a task, which ends if the result is dropped. A call to a store that merely sat in a buffered stream
/// would stand still, with its turn held and its timeout running, whenever the stream's reader is busy.
pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let joined = AbortOnDropHandle::new(tokio::spawn(work));
    joined.map(|outcome| outcome.unwrap_or_else(|error| Err(Error::new(ErrorKind::Internal, error))))
}

/// The retries of one call. All that a copy sends may be sent again.
pub(super) struct StoreRetries<'a>(Retries<'a>);

impl<'a> StoreRetries<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self(BACKOFF.start(env))
    }

    /// Waits before another attempt, or gives the error back if there should be none.
    pub async fn after(&mut self, error: impl Into<Error>) -> Result<()> {
        use ErrorKind::{Overloaded, Unavailable, Uncertain};
        let error = error.into();
        let may_pass = matches!(error.kind, Unavailable | Uncertain | Overloaded);
        if may_pass && self.0.wait().await { Ok(()) } else { Err(error) }
    }
}

pub(super) async fn retry<T, F>(env: &Env, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut retries = StoreRetries::new(env);
    loop {
        match call().await {
            Ok(value) => return Ok(value),
            Err(error) => retries.after(error).await?,
        }
    }
}
