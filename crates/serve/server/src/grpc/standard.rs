//! gRPC's standard services, health and reflection, which tonic implements.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::{self, HealthServer};
use tonic_health::server::{HealthReporter, HealthService};
use tonic_reflection::pb::{v1, v1alpha};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;
use unskew_base::{Env, Error, ErrorKind, Result};

use super::MessageReader;
use crate::call::Service;

/// Their requests are a name, and are outside the budget.
const REQUEST_BYTES: usize = 16 << 10;
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

type TonicService = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

/// What gRPC's health service says, of the server and of each of its services.
#[derive(Clone)]
pub(crate) struct Health {
    reporter: HealthReporter,
    services: &'static [&'static str],
}

impl Health {
    pub async fn unready(services: &'static [&'static str]) -> Self {
        let health = Self { reporter: HealthReporter::new(), services };
        health.report(false).await;
        health
    }

    pub async fn report(&self, is_ready: bool) {
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in [""].iter().chain(self.services) {
            self.reporter.set_service_status(service, status).await;
        }
    }

    /// Keeps reporting whether the service is ready.
    pub async fn follow(self, service: Arc<dyn Service>, env: Env) {
        let mut reported = true;
        loop {
            if service.unready().is_none() != reported {
                reported = !reported;
                self.report(reported).await;
            }
            env.sleep(HEALTH_INTERVAL).await;
        }
    }
}

pub(super) struct StandardServices {
    health: TonicService,
    reflection: TonicService,
    alpha_reflection: TonicService,
}

impl StandardServices {
    pub fn new(health: &Health) -> Result<Self> {
        let standard = [
            health_server::SERVICE_NAME,
            v1::server_reflection_server::SERVICE_NAME,
            v1alpha::server_reflection_server::SERVICE_NAME,
        ];
        let served = [health.services, &standard].concat();
        let health = HealthServer::new(HealthService::from_health_reporter(health.reporter.clone()));
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure();
            served
                .iter()
                .fold(builder, |builder, name| builder.with_service_name(*name))
                .register_encoded_file_descriptor_set(v1::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(v1alpha::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(unskew_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let internal = |error| Error::new(ErrorKind::Internal, error);
        Ok(Self {
            health: TonicService::new(health.max_decoding_message_size(REQUEST_BYTES)),
            reflection: TonicService::new(
                reflection().build_v1().map_err(internal)?.max_decoding_message_size(REQUEST_BYTES),
            ),
            alpha_reflection: TonicService::new(
                reflection().build_v1alpha().map_err(internal)?.max_decoding_message_size(REQUEST_BYTES),
            ),
        })
    }

    /// Any other service is `unimplemented`.
    pub async fn serve(&self, mut request: Request<Body>, inflate_on: Option<Env>) -> Response<Body> {
        let service = match request.uri().path().split('/').nth(1).unwrap_or_default() {
            health_server::SERVICE_NAME => &self.health,
            v1::server_reflection_server::SERVICE_NAME => &self.reflection,
            v1alpha::server_reflection_server::SERVICE_NAME => &self.alpha_reflection,
            _ => return Status::unimplemented("").into_http(),
        };
        if inflate_on.is_some() {
            request.headers_mut().remove(CONTENT_LENGTH);
            request = request.map(|body| inflated(MessageReader::new(body, REQUEST_BYTES, inflate_on, None)));
        }
        let Ok(response) = service.clone().oneshot(request).await;
        Status::from_header_map(response.headers())
            .and_then(blame_request)
            .map_or(response, Status::into_http)
    }
}

/// tonic reports a request that it cannot read as the server's fault. These services have no other way to fail so.
fn blame_request(status: Status) -> Option<Status> {
    matches!(status.code(), Code::Internal | Code::OutOfRange)
        .then(|| Status::invalid_argument(status.message()))
}

fn inflated(messages: MessageReader) -> Body {
    let frames = stream::try_unfold(messages, |mut messages| async move {
        Ok::<_, Status>(messages.next().await?.map(|message| (Frame::data(message.frame), messages)))
    });
    Body::new(StreamBody::new(frames))
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http_body_util::Full;

    use super::*;

    #[tokio::test]
    async fn a_malformed_check_of_health_is_the_fault_of_its_caller() {
        let services = StandardServices::new(&Health::unready(&[]).await).unwrap();
        let body = Body::new(Full::new(Bytes::from_static(&[0, 0, 0, 0, 2, 0x0a, 9])));
        let request = Request::post("/grpc.health.v1.Health/Check").body(body).unwrap();
        let status = Status::from_header_map(services.serve(request, None).await.headers());
        assert_eq!(status.unwrap().code(), Code::InvalidArgument);
    }
}
