//! A gRPC status as JSON, `{"code": "invalid_argument", "message": "..."}`, and as an HTTP status.

use bytes::Bytes;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, Response, StatusCode};
use serde_json::{Value, json};
use tonic::Status;
use tonic::body::Body;

use crate::status::{code_name, http_status};

pub(crate) fn failure(status: &Status) -> Response<Body> {
    refusal(http_status(status.code()), status)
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

pub(super) fn last_line(status: &Status) -> Bytes {
    format!("{}\n", json!({ "error": object(status) })).into()
}

fn object(status: &Status) -> Value {
    json!({ "code": code_name(status.code()), "message": status.message() })
}
