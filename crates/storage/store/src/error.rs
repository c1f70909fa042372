//! How a store operation fails.

use std::fmt::Display;

use unskew_base::{Error, ErrorKind};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Nothing happened, and a retry may work.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A change may have happened, wholly or in part, or may still happen.
    #[error("the store may have applied the change: {0}")]
    Uncertain(String),
    /// Too many operations are in flight. Nothing happened.
    #[error("the store is overloaded: {0}")]
    Overloaded(String),
    /// The table does not exist. A change may also get this from a lagging node that has not heard of it.
    #[error("the store has no table {0}")]
    MissingTable(String),
    /// A read met too many deleted rows. A narrower span may succeed.
    #[error("the read failed on too many deleted rows: {0}")]
    Tombstones(String),
    /// Nothing happened, and a retry will not help.
    #[error("the store refused: {0}")]
    Refused(String),
}

impl StoreError {
    /// Adds what was being read to a failure that may be peculiar to it.
    pub(crate) fn during(self, work: impl Display) -> Self {
        match self {
            Self::Unavailable(cause) => Self::Unavailable(format!("{cause} ({work})")),
            Self::Tombstones(cause) => Self::Tombstones(format!("{cause} ({work})")),
            other => other,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::Unavailable(_) | StoreError::MissingTable(_) | StoreError::Tombstones(_) => {
                ErrorKind::Unavailable
            }
            StoreError::Uncertain(_) => ErrorKind::Uncertain,
            StoreError::Overloaded(_) => ErrorKind::Overloaded,
            StoreError::Refused(_) => ErrorKind::FailedPrecondition,
        };
        Self::new(kind, error)
    }
}
