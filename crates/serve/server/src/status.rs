//! The API's error codes, and the refusals that more than one protocol gives.

use http::StatusCode;
use tonic::{Code, Status};
use unskew_base::{Error, ErrorKind};

use crate::MAX_REQUEST_BYTES;

pub(crate) fn status(error: Error) -> Status {
    Status::new(code(error.kind), error.message)
}

pub(crate) fn code(kind: ErrorKind) -> Code {
    match kind {
        ErrorKind::InvalidArgument => Code::InvalidArgument,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::AlreadyExists,
        ErrorKind::FailedPrecondition | ErrorKind::WrongType => Code::FailedPrecondition,
        ErrorKind::Overloaded => Code::ResourceExhausted,
        ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::Uncertain => Code::Unknown,
        ErrorKind::Damaged => Code::DataLoss,
        ErrorKind::Internal => Code::Internal,
    }
}

/// As JSON, the metrics and the log spell it.
pub(crate) fn code_name(code: Code) -> &'static str {
    describe(code).0
}

pub(crate) fn http_status(code: Code) -> StatusCode {
    describe(code).1
}

fn describe(code: Code) -> (&'static str, StatusCode) {
    match code {
        Code::InvalidArgument => ("invalid_argument", StatusCode::BAD_REQUEST),
        Code::FailedPrecondition => ("failed_precondition", StatusCode::BAD_REQUEST),
        Code::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
        Code::PermissionDenied => ("permission_denied", StatusCode::FORBIDDEN),
        Code::Cancelled => ("cancelled", StatusCode::REQUEST_TIMEOUT),
        Code::DeadlineExceeded => ("deadline_exceeded", StatusCode::GATEWAY_TIMEOUT),
        Code::NotFound => ("not_found", StatusCode::NOT_FOUND),
        Code::AlreadyExists => ("already_exists", StatusCode::CONFLICT),
        Code::ResourceExhausted => ("resource_exhausted", StatusCode::TOO_MANY_REQUESTS),
        Code::Unimplemented => ("unimplemented", StatusCode::NOT_IMPLEMENTED),
        Code::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        Code::Unknown => ("unknown", StatusCode::INTERNAL_SERVER_ERROR),
        Code::DataLoss => ("data_loss", StatusCode::INTERNAL_SERVER_ERROR),
        _ => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
    }
}

/// A filter is the only message that nests.
pub(crate) fn too_deep() -> Status {
    Status::invalid_argument(format!(
        "filter: its nesting is past the limit of {}",
        unskew_events::limits::FILTER_DEPTH
    ))
}

pub(crate) fn too_large() -> Status {
    Status::invalid_argument(format!("request: is past the limit of {MAX_REQUEST_BYTES} bytes (16 MiB)"))
}

pub(crate) fn undecodable(error: prost::DecodeError) -> Status {
    // prost keeps the kind of its errors private, so only the text tells.
    let problem = error.to_string();
    if problem.ends_with("recursion limit reached") { too_deep() } else { Status::invalid_argument(problem) }
}

pub(crate) fn not_one_message() -> Status {
    Status::invalid_argument("request: must be one whole, uncompressed protobuf message")
}

pub(crate) fn too_many_connections(limit: usize) -> Status {
    Status::unavailable(format!(
        "this node is at its limit of {limit} connections, which follows from its limit on open files (ulimit -n)"
    ))
}
