//! Two helpers that every part uses.

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::{ErrorKind, Result};

/// The outputs in order, with `at_once` of the futures running.
pub(crate) async fn gather<T>(
    futures: Vec<impl Future<Output = Result<T>>>,
    at_once: usize,
) -> Result<Vec<T>> {
    stream::iter(futures).buffered(at_once).try_collect().await
}

/// `None` for an error of the kind that is expected.
pub(crate) fn ignoring<T>(kind: ErrorKind, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == kind => Ok(None),
        outcome => outcome.map(Some),
    }
}
