//! Sorts the driver's errors by what may have happened.
//!
//! Where the database has one code for several causes, its words tell them apart. They are read in this file alone.

use std::time::Duration;

use scylla::errors::{ConnectionPoolError, DbError, ExecutionError, PrepareError, RequestAttemptError};

use crate::StoreError;

/// How Cassandra and ScyllaDB say, under one error code, that a table or its keyspace is not there.
const MISSING: [&str; 3] = ["does not exist", "unconfigured table", "can't find a"];
/// A `ReadFailure` stands for any fault of a replica, such as a corrupt file. Only its message gives the reason.
const TOMBSTONES: &str = "READ_TOO_MANY_TOMBSTONES";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No node began the request.
    NotSent,
    /// Its caller's deadline passed before it was sent.
    Late,
    /// Too few replicas are up. A plain write did not happen; a conditional one may have.
    NoQuorum,
    /// The database is shedding load, perhaps after some replica took the write.
    Busy,
    /// A timeout, a broken connection or a failed replica.
    Unknown,
    Tombstones,
    MissingTable,
    Refused,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
    /// How long the attempt was at the database.
    pub took: Duration,
}

impl Fault {
    pub fn new(cause: Cause, message: impl ToString) -> Self {
        Self { cause, message: message.to_string(), took: Duration::ZERO }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.cause, Cause::NotSent | Cause::NoQuorum | Cause::Busy | Cause::Unknown)
    }

    /// Whether a plain write that ended so may have reached a replica.
    pub fn may_have_written(&self) -> bool {
        matches!(self.cause, Cause::Busy | Cause::Unknown)
    }

    /// Whether an older ScyllaDB refused a conditional write, because the keyspace has tablets.
    pub fn blames_tablets(&self) -> bool {
        self.message.contains("tablets")
    }

    /// The error of a request that changed nothing.
    pub fn into_error(self, table: &str) -> StoreError {
        match self.cause {
            Cause::NotSent | Cause::NoQuorum | Cause::Unknown => StoreError::Unavailable(self.message),
            Cause::Late | Cause::Busy => StoreError::Overloaded(self.message),
            Cause::Tombstones => StoreError::Tombstones(self.message),
            Cause::MissingTable => StoreError::MissingTable(table.into()),
            Cause::Refused => StoreError::Refused(self.message),
        }
    }
}

impl From<ExecutionError> for Fault {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::LastAttemptError(error) => error.into(),
            ExecutionError::PrepareError(error) => error.into(),
            ExecutionError::BadQuery(_) => Self::new(Cause::Refused, error),
            ExecutionError::EmptyPlan => Self::new(Cause::NotSent, "no node of the data centre is known"),
            ExecutionError::ConnectionPoolError(error) => error.into(),
            _ => Self::new(Cause::Unknown, error),
        }
    }
}

impl From<PrepareError> for Fault {
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::AllAttemptsFailed { first_attempt } => first_attempt.into(),
            PrepareError::ConnectionPoolError(error) => error.into(),
            _ => Self::new(Cause::NotSent, error),
        }
    }
}

impl From<ConnectionPoolError> for Fault {
    fn from(error: ConnectionPoolError) -> Self {
        let cause = match error {
            ConnectionPoolError::Broken { last_connection_error } => last_connection_error.to_string(),
            other => other.to_string(),
        };
        Self::new(Cause::NotSent, format!("no node of the database can be reached ({cause})"))
    }
}

impl From<RequestAttemptError> for Fault {
    fn from(error: RequestAttemptError) -> Self {
        match error {
            RequestAttemptError::DbError(error, message) => Self::new(cause(&error, &message), message),
            RequestAttemptError::SerializationError(_) | RequestAttemptError::CqlRequestSerialization(_) => {
                Self::new(Cause::Refused, error)
            }
            RequestAttemptError::UnableToAllocStreamId => Self::new(Cause::NotSent, error),
            _ => Self::new(Cause::Unknown, error),
        }
    }
}

/// ScyllaDB takes that consistency level for writes only.
pub fn refuses_each_quorum(error: &StoreError) -> bool {
    matches!(error, StoreError::Refused(message) if message.contains("EACH_QUORUM"))
}

fn cause(error: &DbError, message: &str) -> Cause {
    match error {
        DbError::Invalid if MISSING.iter().any(|words| message.to_lowercase().contains(words)) => {
            Cause::MissingTable
        }
        DbError::Invalid
        | DbError::SyntaxError
        | DbError::ConfigError
        | DbError::AlreadyExists { .. }
        | DbError::AuthenticationError
        | DbError::Unauthorized => Cause::Refused,
        DbError::IsBootstrapping | DbError::Unprepared { .. } => Cause::NotSent,
        DbError::Unavailable { .. } => Cause::NoQuorum,
        DbError::Overloaded | DbError::RateLimitReached { .. } => Cause::Busy,
        DbError::ReadFailure { .. } if message.contains(TOMBSTONES) => Cause::Tombstones,
        _ => Cause::Unknown,
    }
}
