//! What the one port serves: gRPC by its content type, the probes by their paths, and JSON otherwise.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode};
use tonic::body::Body;
use tonic_health::server::HealthReporter;
use unskew_base::{Env, Result};
use unskew_events::Events;

use crate::grpc::Services;
use crate::json::Gateway;

#[derive(Clone)]
pub(crate) struct Front {
    events: Arc<Events>,
    grpc: Services,
    json: Arc<Gateway>,
}

pub(crate) fn routes(events: Arc<Events>, health: HealthReporter, env: Env) -> Result<Front> {
    let grpc = Services::new(&events, health)?;
    Ok(Front { json: Arc::new(Gateway::new(grpc.clone(), env)?), events, grpc })
}

impl tower::Service<Request<Body>> for Front {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let content_type = request.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        if content_type.is_some_and(|value| value.starts_with(b"application/grpc")) {
            return self.grpc.call(request).map(Ok).boxed();
        }
        let (status, text) = match request.uri().path() {
            "/healthz" => (StatusCode::OK, "ok\n"),
            "/readyz" if self.events.is_ready() => (StatusCode::OK, "ready\n"),
            "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "the store does not answer\n"),
            _ => return self.json.clone().call(request).map(Ok).boxed(),
        };
        std::future::ready(Ok(crate::json::response(
            status,
            "text/plain; charset=utf-8",
            Body::new(text.to_owned()),
        )))
        .boxed()
    }
}
