//! JSON by `POST /unskew.v1.SERVICE/METHOD`, in protobuf's JSON mapping.
//!
//! The body is translated to the protobuf message that gRPC would have carried, so the two protocols share their
//! queries and cannot behave differently. The method's descriptor drives that, and a new method needs nothing here.
//! A stream is answered as JSON Lines, and an error in the middle of it as a last line `{"error": {...}}`.

mod bounds;
mod errors;
mod messages;

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use prost_reflect::MessageDescriptor;
use tonic::Status;
use tonic::body::Body;
use unskew_base::Env;

pub use self::bounds::restore_bounds;
pub(crate) use self::errors::failure;
use crate::body::{discard, read_body};
use crate::call::{Call, Caller, Encoded, Method, Reply, Service};
use crate::{MAX_REQUEST_BYTES, gzip};

const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson";
/// Larger messages are translated off the threads that serve requests.
const SMALL_BYTES: usize = 64 << 10;

pub(crate) struct Json {
    service: Arc<dyn Service>,
    env: Env,
}

impl Json {
    pub fn new(service: Arc<dyn Service>, env: Env) -> Self {
        Self { service, env }
    }

    pub async fn serve(
        &self,
        method: Option<&Arc<Method>>,
        caller: Caller,
        request: Request<Body>,
    ) -> Response<Body> {
        let (http_status, status) = match method {
            None => (
                StatusCode::NOT_FOUND,
                Status::unimplemented("no such method; the paths are POST /unskew.v1.SERVICE/METHOD"),
            ),
            _ if request.method() != http::Method::POST => {
                (StatusCode::METHOD_NOT_ALLOWED, Status::invalid_argument("the HTTP method must be POST"))
            }
            _ if !is_json(&request) => (
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                Status::invalid_argument(format!("the content-type must be {JSON}")),
            ),
            Some(method) => {
                return self
                    .call(method.clone(), caller, request)
                    .await
                    .unwrap_or_else(|status| failure(&status));
            }
        };
        discard(request.into_body()).await;
        errors::refusal(http_status, &status)
    }

    async fn call(
        &self,
        method: Arc<Method>,
        caller: Caller,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let input = method.descriptor.input();
        let output = method.descriptor.output();
        let json = self.read(request).await?;
        let request = translate(&self.env, json, |json| messages::from_json(input, json)).await?;
        match self.service.dispatch(Call { method, caller, request }).await? {
            Reply::Unary(answer) => {
                let line = to_json(self.env.clone(), output, answer).await?;
                Ok(response(StatusCode::OK, JSON, Body::new(Full::new(line))))
            }
            Reply::Stream(answers) => {
                let env = self.env.clone();
                json_lines(
                    answers.and_then(move |answer| to_json(env.clone(), output.clone(), answer)).boxed(),
                )
                .await
            }
        }
    }

    async fn read(&self, request: Request<Body>) -> Result<Bytes, Status> {
        let encoding = request.headers().get(CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let body = read_body(request.into_body()).await?;
        if is_gzip { Ok(gzip::inflate(body, &self.env, MAX_REQUEST_BYTES).await?.into()) } else { Ok(body) }
    }
}

async fn to_json(env: Env, descriptor: MessageDescriptor, answer: Encoded) -> Result<Bytes, Status> {
    translate(&env, answer.message(), |message| messages::to_json(descriptor, message)).await
}

async fn translate<T: Send + 'static>(
    env: &Env,
    input: Bytes,
    work: impl FnOnce(Bytes) -> T + Send + 'static,
) -> T {
    if input.len() <= SMALL_BYTES { work(input) } else { env.compute(|| work(input)).await }
}

/// Waits for the first line, so that an error before it still gets its HTTP status.
async fn json_lines(mut lines: BoxStream<'static, Result<Bytes, Status>>) -> Result<Response<Body>, Status> {
    let first = lines.next().await.unwrap_or_else(|| Err(Status::internal("no reply")))?;
    let rest = stream::unfold(Some(lines), |lines| async {
        let mut lines = lines?;
        Some(match lines.next().await? {
            Ok(line) => (line, Some(lines)),
            Err(status) => (errors::last_line(&status), None),
        })
    });
    let frames = stream::iter([first]).chain(rest.fuse()).map(Frame::data).map(Ok::<_, Infallible>);
    Ok(response(StatusCode::OK, JSON_LINES, Body::new(StreamBody::new(frames))))
}

/// No form can send this type, so even a browser too old to name its origin cannot call the server unasked.
fn is_json(request: &Request<Body>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type
        .and_then(|value| value.split(';').next())
        .is_some_and(|value| value.trim().eq_ignore_ascii_case(JSON))
}

pub(crate) fn response(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
