//! The way back to a caller whose change waits in a [`KeyQueue`](crate::coalesce::KeyQueue), to be stored together with others.

use crate::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

pub struct Reply<T>(oneshot::Sender<Result<T>>);

impl<T> Reply<T> {
    /// With what the caller waits for. If the reply is dropped, the change may have happened.
    pub fn channel() -> (Self, impl Future<Output = Result<T>>) {
        let (reply, outcome) = oneshot::channel();
        let stopped = |_| Err(Error::new(ErrorKind::Unavailable, "the server stopped").uncertain());
        (Self(reply), async move { outcome.await.unwrap_or_else(stopped) })
    }

    /// Gives each caller of a batch its own outcome, or all of them the batch's failure.
    pub fn send_all(replies: impl Iterator<Item = Self>, outcomes: Result<Vec<Result<T>>>) {
        match outcomes {
            Ok(outcomes) => replies.zip(outcomes).for_each(|(reply, outcome)| drop(reply.0.send(outcome))),
            Err(error) => replies.for_each(|reply| drop(reply.0.send(Err(error.clone())))),
        }
    }
}
