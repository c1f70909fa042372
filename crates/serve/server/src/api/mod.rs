//! The gRPC services.

mod cluster;
mod convert;
mod erased;
mod event_settings;
mod events;
mod feeds;
mod filter;
mod namespaces;
mod pages;
mod records;
mod sets;
mod sizing;
mod splits;

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tonic::body::Body;
use tonic::service::Routes;
use tonic::{Code, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use tower::ServiceExt;
use unskew_base::{Error, ErrorKind, Result};
use unskew_client::link::Call;
use unskew_proto::v1::{
    cluster_server, events_server, feeds_server, namespaces_server, records_server, sets_server,
    sizing_server, splits_server,
};

pub use self::sizing::plan;
use crate::MAX_REQUEST_BYTES;
use crate::node::LocalNode;
use crate::routing::Traffic;

pub(crate) const SERVICES: [&str; 8] = [
    feeds_server::SERVICE_NAME,
    cluster_server::SERVICE_NAME,
    records_server::SERVICE_NAME,
    sets_server::SERVICE_NAME,
    events_server::SERVICE_NAME,
    namespaces_server::SERVICE_NAME,
    sizing_server::SERVICE_NAME,
    splits_server::SERVICE_NAME,
];

type Answer<T> = std::result::Result<tonic::Response<T>, Status>;

/// Implements the services of data.
#[derive(Clone)]
struct Handler(Arc<LocalNode>);

#[derive(Clone)]
pub(crate) struct Services(Arc<Routes>);

impl Services {
    pub fn new(node: &Arc<LocalNode>, traffic: &Arc<Traffic>, health: HealthReporter) -> Result<Self> {
        let handler = Handler(node.clone());
        let cluster = cluster::ClusterHandler::new(node.clone(), traffic.clone());
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(unskew_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let internal = |error| Error::new(ErrorKind::Internal, error);
        let routes = Routes::new(
            events_server::EventsServer::new(handler.clone()).max_decoding_message_size(MAX_REQUEST_BYTES),
        )
        .add_service(
            records_server::RecordsServer::new(handler.clone()).max_decoding_message_size(MAX_REQUEST_BYTES),
        )
        .add_service(
            sets_server::SetsServer::new(handler.clone()).max_decoding_message_size(MAX_REQUEST_BYTES),
        )
        .add_service(cluster_server::ClusterServer::new(cluster).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(
            feeds_server::FeedsServer::new(handler.clone()).max_decoding_message_size(MAX_REQUEST_BYTES),
        )
        .add_service(namespaces_server::NamespacesServer::new(handler.clone()))
        .add_service(sizing_server::SizingServer::new(handler.clone()))
        .add_service(splits_server::SplitsServer::new(handler))
        .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
        .add_service(reflection().build_v1().map_err(internal)?)
        .add_service(reflection().build_v1alpha().map_err(internal)?);
        Ok(Self(Arc::new(routes.prepare())))
    }

    pub fn call(&self, request: Request<Body>) -> impl Future<Output = Response<Body>> + Send + use<> {
        let routes = Routes::clone(&self.0);
        async move {
            let Ok(response) = routes.oneshot(request).await;
            match Status::from_header_map(response.headers()).and_then(blame_request) {
                Some(status) => status.into_http(),
                None => response,
            }
        }
    }
}

/// Reads a request to its end, and leaves its message encoded.
pub(crate) async fn read_call(request: Request<Body>) -> Result<Call, Status> {
    let (head, body) = request.into_parts();
    match Limited::new(body, MAX_REQUEST_BYTES + 5).collect().await {
        Ok(collected) => Ok(Call { uri: head.uri, headers: head.headers, frame: collected.to_bytes() }),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(Status::from_error(error)),
    }
}

/// An uncompressed message, as gRPC sends it.
pub(crate) fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

/// tonic reports a request that it cannot take as the server's fault, or with a code of its own.
fn blame_request(status: Status) -> Option<Status> {
    let message = status.message();
    match status.code() {
        Code::Internal if message.contains("recursion limit") => Some(too_deep()),
        Code::Internal if message.starts_with("failed to decode") => Some(Status::invalid_argument(message)),
        Code::OutOfRange => {
            Some(Status::invalid_argument(format!("request: {}", message.trim_start_matches("Error, "))))
        }
        _ => None,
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

/// The name of a namespace that users may change. The parts of a feed are there to be read, and only it changes them.
fn changeable(namespace: &str) -> Result<&str> {
    unskew_catalog::check_name("namespace", namespace).map(|()| namespace)
}

async fn answer<T>(work: impl Future<Output = Result<T>>) -> Answer<T> {
    work.await.map(tonic::Response::new).map_err(status)
}
