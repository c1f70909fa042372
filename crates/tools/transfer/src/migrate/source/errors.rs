//! Which of the database's errors are worth another attempt.

use anyhow::{Context, Error, Result};
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use unskew_base::Retries;

/// Waits before another attempt, or gives the error back if there should be none.
pub(super) async fn pause(retries: &mut Retries<'_>, error: Error) -> Result<()> {
    if may_pass(&error) && retries.wait().await {
        Ok(())
    } else {
        Err(error).context("cannot read the table")
    }
}

pub(super) fn database_error(error: &Error) -> Option<&DbError> {
    match error.downcast_ref()? {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(error, _)) => Some(error),
        _ => None,
    }
}

fn may_pass(error: &Error) -> bool {
    use DbError::*;
    error.is::<ExecutionError>()
        && !matches!(
            database_error(error),
            Some(Invalid | SyntaxError | ConfigError | Unauthorized | AuthenticationError | ProtocolError)
        )
}
