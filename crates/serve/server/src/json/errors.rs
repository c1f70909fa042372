//! A gRPC status as JSON, `{"code": "invalid_argument", "message": "..."}`, and as an HTTP status.

use bytes::Bytes;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, Response, StatusCode};
use serde_json::{Value, json};
use tonic::body::Body;
use tonic::{Code, Status};

pub(crate) fn failure(status: &Status) -> Response<Body> {
    refusal(describe(status.code()).1, status)
}

pub(super) fn refusal(http_status: StatusCode, status: &Status) -> Response<Body> {
    let mut response = super::response(http_status, super::JSON, Body::new(format!("{}\n", object(status))));
    if http_status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    // For the metrics.
    response.extensions_mut().insert(status.code());
    response
}

pub(crate) fn code_name(code: Code) -> &'static str {
    describe(code).0
}

pub(super) fn last_line(status: &Status) -> Bytes {
    format!("{}\n", json!({ "error": object(status) })).into()
}

fn object(status: &Status) -> Value {
    json!({ "code": describe(status.code()).0, "message": status.message() })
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
