//! Errors, sorted by what the caller should do next.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request is wrong. Nothing happened; correct it.
    InvalidArgument,
    NotFound,
    AlreadyExists,
    /// The request is refused in the present state. Nothing happened; change the state.
    FailedPrecondition,
    /// A call on sets met a key with a plain value. Nothing happened.
    WrongType,
    /// A stated limit on work in flight was reached. Nothing happened; retry later.
    Overloaded,
    /// The store could not be used. Nothing happened; retry.
    Unavailable,
    /// A change may have happened, wholly or in part. Retry it to be sure.
    Uncertain,
    /// Stored data cannot be understood.
    Damaged,
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// A wrong request, naming the field at fault.
    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, format!("{field}: {problem}"))
    }

    /// Refuses a field that is past a stated limit.
    pub fn at_most(field: impl Display, found: usize, limit: usize, unit: &str) -> Result<()> {
        if found > limit {
            return Err(Self::invalid(field, format!("{found} {unit} is past the limit of {limit}")));
        }
        Ok(())
    }

    pub fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    /// The same failure, met after a change was already on its way.
    pub fn uncertain(self) -> Self {
        match self.kind {
            ErrorKind::Uncertain => self,
            _ => Self::new(ErrorKind::Uncertain, format!("the change may have been applied: {self}")),
        }
    }

    /// The same failure, met while preparing a change that was then not made.
    pub fn not_applied(self) -> Self {
        match self.kind {
            ErrorKind::Uncertain => {
                Self::new(ErrorKind::Unavailable, format!("nothing was changed ({self})"))
            }
            _ => self,
        }
    }
}
