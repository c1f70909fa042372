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
use unskew_base::Result;

use crate::grpc::Services;
use crate::json::Gateway;
use crate::node::Node;
use crate::router::{Router, Traffic};

#[derive(Clone)]
pub(crate) struct Front {
    grpc: Router,
    json: Arc<Gateway>,
}

pub(crate) fn routes(node: Arc<Node>, health: HealthReporter) -> Result<Front> {
    let (env, traffic) = (node.backend.env.clone(), Arc::new(Traffic::new(&node)));
    let grpc = Router { services: Services::new(&node, &traffic, health)?, node, traffic };
    Ok(Front { json: Arc::new(Gateway::new(grpc.clone(), env)?), grpc })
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
            return self.grpc.clone().call(request).map(Ok).boxed();
        }
        if let Some(asset) = unskew_dashboard::asset(request.uri().path()) {
            let body = Body::new(http_body_util::Full::new(bytes::Bytes::from_static(asset.body)));
            let mut response = crate::json::response(StatusCode::OK, asset.content_type, body);
            let policy = http::HeaderValue::from_static(unskew_dashboard::CONTENT_SECURITY_POLICY);
            response.headers_mut().insert(http::header::CONTENT_SECURITY_POLICY, policy);
            return std::future::ready(Ok(response)).boxed();
        }
        let (status, text) = match request.uri().path() {
            "/healthz" => (StatusCode::OK, "ok"),
            "/readyz" => self
                .grpc
                .node
                .unready()
                .map_or((StatusCode::OK, "ready"), |why| (StatusCode::SERVICE_UNAVAILABLE, why)),
            _ => return self.json.clone().call(request).map(Ok).boxed(),
        };
        std::future::ready(Ok(crate::json::response(
            status,
            "text/plain; charset=utf-8",
            Body::new(format!("{text}\n")),
        )))
        .boxed()
    }
}
