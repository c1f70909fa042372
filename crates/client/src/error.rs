//! One error type for every call, with a gRPC code to act on and a message to show.

use std::fmt::Display;

use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
}

impl Error {
    /// The server's code. A call that got no answer is `Unknown` if it may have changed something, and otherwise
    /// `Unavailable`. An answer that cannot be decoded is `DataLoss`.
    pub fn code(&self) -> Code {
        self.code
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the same call may succeed later. It may also have taken effect already, so repeat only a call that is
    /// safe to repeat.
    pub fn may_pass(&self) -> bool {
        use Code::{Aborted, Cancelled, DeadlineExceeded, ResourceExhausted, Unavailable, Unknown};
        matches!(
            self.code,
            Unavailable | ResourceExhausted | DeadlineExceeded | Aborted | Cancelled | Unknown
        )
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Error { code, message: message.into() }
    }

    pub(crate) fn unreadable(cause: impl Display) -> Self {
        Error::new(Code::DataLoss, format!("cannot read the server's answer: {cause}"))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // Only a status made on this side, from a transport error, has a source.
        match std::error::Error::source(&status) {
            Some(source) => {
                let code = if status.code() == Code::Unknown { Code::Unavailable } else { status.code() };
                Error::new(code, format!("the call to the server broke off: {}", root_cause(source)))
            }
            None if status.message().is_empty() => Error::new(status.code(), status.code().description()),
            None => Error::new(status.code(), status.message()),
        }
    }
}

/// The outer layers of a transport error say only "transport error".
pub(crate) fn root_cause<'a>(mut error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
