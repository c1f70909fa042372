//! How long a migration tries again, on either side.

use std::time::Duration;

use anyhow::{Result, bail};
use unskew_base::{Backoff, Env};
use unskew_client::Error;

use super::progress::Observer;

/// The pauses add up to 100 s at most.
pub(super) const BACKOFF: Backoff = Backoff::starting_at(Duration::from_millis(100)).retries(10);
/// A server that has frozen gives no error of its own.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// For a call to the server that can be repeated.
pub(crate) async fn retrying<T>(
    env: &Env,
    observer: &dyn Observer,
    call: impl AsyncFn() -> Result<T, Error>,
) -> Result<T> {
    let mut retries = BACKOFF.start(env);
    loop {
        let error = match tokio::time::timeout(CALL_TIMEOUT, call()).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error,
            Err(_) => bail!("the server gave no answer in {} s", CALL_TIMEOUT.as_secs()),
        };
        if retries.are_used_up() || !error.may_pass() {
            return Err(error.into());
        }
        observer.note(&format!("trying again: {error}"));
        retries.wait().await;
    }
}
