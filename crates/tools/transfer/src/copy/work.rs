//! How a copy spends its effort: tasks and retries.

use std::time::Duration;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use unskew_base::{Env, Error, ErrorKind, Result};
use unskew_store::StoreError;

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Runs `work` in a task, which ends if the result is dropped. A call to a store that merely sat in a buffered stream
/// would stand still, with its turn held and its timeout running, whenever the stream's reader is busy.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let joined = AbortOnDropHandle::new(tokio::spawn(work));
    joined.map(|outcome| outcome.unwrap_or_else(|error| Err(Error::new(ErrorKind::Internal, error))))
}

/// The retries of one call. All that a copy sends may be sent again.
pub(crate) struct Patience<'a> {
    env: &'a Env,
    failures: u32,
}

impl<'a> Patience<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, failures: 0 }
    }

    /// The value, or `None` after a pause if the call is to be repeated.
    pub async fn judge<T>(&mut self, outcome: Result<T, StoreError>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(StoreError::Unavailable(_) | StoreError::Uncertain(_) | StoreError::Overloaded(_))
                if self.failures + 1 < ATTEMPTS =>
            {
                self.env.sleep(self.env.jitter(FIRST_PAUSE * (1 << self.failures))).await;
                self.failures += 1;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub(crate) async fn retry<T, F>(env: &Env, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut patience = Patience::new(env);
    loop {
        if let Some(value) = patience.judge(call().await).await? {
            return Ok(value);
        }
    }
}
