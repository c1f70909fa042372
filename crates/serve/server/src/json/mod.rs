//! JSON by `POST /unskew.v1.SERVICE/METHOD`, in protobuf's JSON mapping.
//!
//! The descriptors drive it: the body becomes a gRPC request to the service in this process, and the reply becomes
//! JSON again. So a new method needs nothing here. A stream is answered as JSON Lines, and an error in the middle of
//! it as a last line `{"error": {...}}`.

mod bounds;
mod errors;
mod frames;
mod messages;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::Status;
use tonic::body::Body;
use unskew_base::{Env, Error, ErrorKind};

pub use self::bounds::restore_bounds;
pub(crate) use self::errors::{code_name, failure};
use crate::routing::Router;
use crate::{MAX_REQUEST_BYTES, gzip};

const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson";
/// Larger messages are translated off the threads that serve requests.
const SMALL_BYTES: usize = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Gateway {
    descriptors: DescriptorPool,
    router: Router,
    env: Env,
}

impl Gateway {
    pub fn new(router: Router, env: Env) -> unskew_base::Result<Self> {
        let descriptors = DescriptorPool::decode(unskew_proto::FILE_DESCRIPTOR_SET);
        Ok(Self {
            descriptors: descriptors.map_err(|error| Error::new(ErrorKind::Internal, error))?,
            router,
            env,
        })
    }

    pub async fn call(self: Arc<Self>, request: Request<Body>) -> Response<Body> {
        let (http_status, status) = match self.method(request.uri().path()) {
            None => (
                StatusCode::NOT_FOUND,
                Status::unimplemented("no such method; the paths are POST /unskew.v1.SERVICE/METHOD"),
            ),
            _ if request.method() != Method::POST => {
                (StatusCode::METHOD_NOT_ALLOWED, Status::invalid_argument("the HTTP method must be POST"))
            }
            _ if !is_json(&request) => (
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                Status::invalid_argument(format!("the content-type must be {JSON}")),
            ),
            Some(method) => {
                return self.forward(method, request).await.unwrap_or_else(|status| failure(&status));
            }
        };
        discard(request.into_body()).await;
        errors::refusal(http_status, &status)
    }

    fn method(&self, path: &str) -> Option<MethodDescriptor> {
        let (service, method) = path.strip_prefix('/')?.split_once('/')?;
        self.descriptors.get_service_by_name(service)?.methods().find(|known| known.name() == method)
    }

    async fn forward(
        self: Arc<Self>,
        method: MethodDescriptor,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let input = method.input();
        let mut json = read_body(body).await?;
        if head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"))
        {
            json = gzip::inflate(json, &self.env, MAX_REQUEST_BYTES).await?.into();
        }
        let message = self.translate(json, move |json| messages::from_json(input, json)).await?;
        let mut replies = frames::replies(self.router.clone().call(frames::request(head, &message)).await)?;

        let output = method.output();
        let is_stream = method.is_server_streaming();
        let to_json = move |reply: Result<Bytes, Status>| {
            let gateway = self.clone();
            let output = output.clone();
            async move { gateway.translate(reply?, move |reply| messages::to_json(output, reply)).await }
        };
        let first =
            to_json(replies.next().await.unwrap_or_else(|| Err(Status::internal("no reply")))).await?;
        if !is_stream {
            return Ok(response(StatusCode::OK, JSON, Body::new(http_body_util::Full::new(first))));
        }
        let rest = replies.then(to_json).map(|line| line.unwrap_or_else(|status| errors::last_line(&status)));
        let lines = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
        Ok(response(StatusCode::OK, JSON_LINES, Body::new(axum::body::Body::from_stream(lines))))
    }

    async fn translate(
        &self,
        input: Bytes,
        translate: impl FnOnce(Bytes) -> Result<Vec<u8>, Status> + Send + 'static,
    ) -> Result<Bytes, Status> {
        let output = if input.len() <= SMALL_BYTES {
            translate(input)
        } else {
            self.env.compute(|| translate(input)).await
        };
        output.map(Bytes::from)
    }
}

/// No form can send this type, so even a browser too old to name its origin cannot call the server unasked.
fn is_json(request: &Request<Body>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type
        .and_then(|value| value.split(';').next())
        .is_some_and(|value| value.trim().eq_ignore_ascii_case(JSON))
}

async fn read_body(mut body: Body) -> Result<Bytes, Status> {
    match Limited::new(&mut body, MAX_REQUEST_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            discard(body).await;
            Err(crate::api::too_large())
        }
        Err(error) => Err(Status::invalid_argument(format!("request: cannot be read: {error}"))),
    }
}

/// Comes before a refusal. A client that is still sending would otherwise see a reset, and not the reason.
pub(crate) async fn discard(body: Body) {
    let mut rest = Limited::new(body, 8 * MAX_REQUEST_BYTES);
    let _ = tokio::time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}

pub(crate) fn response(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
