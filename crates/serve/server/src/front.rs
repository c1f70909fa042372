//! What the one port serves: gRPC by its content type; the probes, the metrics and the dashboard by their paths; and JSON
//! otherwise.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::dashboard::Asset;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use tonic::Status;
use tonic::body::Body;
use tonic_health::server::HealthReporter;
use unskew_base::Result;

use crate::api::Services;
use crate::guard::Guard;
use crate::json::{self, Gateway};
use crate::metrics::{self, Protocol};
use crate::node::LocalNode;
use crate::routing::{Router, Traffic};
use crate::{MAX_REQUEST_BYTES, gzip};

/// What is inflated for a caller without a token, who can only ask about health.
const STRANGER_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct Front(Arc<Routes>);

struct Routes {
    grpc: Router,
    json: Arc<Gateway>,
}

impl Front {
    pub fn new(node: Arc<LocalNode>, guard: Guard, health: HealthReporter) -> Result<Self> {
        let env = node.backend.env.clone();
        let traffic = Arc::new(Traffic::new(&node));
        let grpc =
            Router { services: Services::new(&node, &traffic, health)?, node, traffic, guard: guard.into() };
        Ok(Self(Arc::new(Routes { json: Arc::new(Gateway::new(grpc.clone(), env)?), grpc })))
    }

    async fn grpc(self, request: Request<Body>) -> Response<Body> {
        let router = &self.0.grpc;
        let timer = router.node.metrics.requests.start(Protocol::Grpc, request.uri().path());
        timer.stop_with(match router.guard.browsers.check(&request) {
            Ok(()) => match self.inflated(request) {
                Ok(request) => router.clone().call(request).await,
                Err(status) => gzip::refusal(status),
            },
            Err(status) => status.into_http(),
        })
    }

    fn inflated(&self, request: Request<Body>) -> Result<Request<Body>, Status> {
        let Router { node, guard, .. } = &self.0.grpc;
        if !gzip::is_encoded(&request) {
            return Ok(request);
        }
        let limit =
            if guard.identify(request.headers()).is_ok() { MAX_REQUEST_BYTES } else { STRANGER_BYTES };
        gzip::plain(request, &node.backend.env, limit)
    }

    async fn http(self, request: Request<Body>) -> Response<Body> {
        let Router { node, traffic, .. } = &self.0.grpc;
        match request.uri().path() {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => node.unready().map_or_else(
                || text(StatusCode::OK, "ready"),
                |why| text(StatusCode::SERVICE_UNAVAILABLE, why),
            ),
            "/metrics" => match self.check(&request) {
                Ok(()) => json::response(
                    StatusCode::OK,
                    metrics::CONTENT_TYPE,
                    Body::new(metrics::render(node, traffic).await),
                ),
                Err(status) => json::failure(&status),
            },
            path if let Some(asset) = crate::dashboard::asset(path) => file(asset),
            path => {
                let timer = node.metrics.requests.start(Protocol::Json, path);
                timer.stop_with(match self.check(&request) {
                    Ok(()) => self.0.json.clone().call(request).await,
                    Err(status) => json::discard(request.into_body()).map(|()| json::failure(&status)).await,
                })
            }
        }
    }

    /// Turns a stranger away before any work is done. The router sees to the rights.
    fn check(&self, request: &Request<Body>) -> Result<(), Status> {
        let guard = &self.0.grpc.guard;
        guard.browsers.check(request).and_then(|()| guard.identify(request.headers()).map(drop))
    }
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
        match content_type.is_some_and(|value| value.starts_with(b"application/grpc")) {
            true => self.clone().grpc(request).map(Ok).boxed(),
            false => self.clone().http(request).map(Ok).boxed(),
        }
    }
}

fn text(status: StatusCode, line: &str) -> Response<Body> {
    json::response(status, "text/plain; charset=utf-8", Body::new(format!("{line}\n")))
}

/// The dashboard's files hold no data, so they need no token.
fn file(Asset { content_type, body, .. }: Asset) -> Response<Body> {
    let mut response =
        json::response(StatusCode::OK, content_type, Body::new(Full::new(Bytes::from_static(body))));
    for (name, value) in
        [(CONTENT_SECURITY_POLICY, crate::dashboard::CONTENT_SECURITY_POLICY), (CACHE_CONTROL, "no-cache")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
