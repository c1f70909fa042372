//! A connection to one node, for gRPC calls whose messages are already encoded.
//!
//! It tells a request that never left apart from one that may have arrived, which is what decides a retry. Servers
//! use it too, to forward requests.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, Uri, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full};
use tonic::body::Body;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;

pub use crate::connect::Credentials;
use crate::error::root_cause;
use crate::liveness::Liveness;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A node that answers no ping for this long has its connection closed.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// The server can send a page or more ahead while the caller decodes.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
/// Of a stream that a node relays, and holds in its budget.
pub const PEER_WINDOW_BYTES: u32 = 1 << 20;
/// The most that HTTP/2 allows. Scans whose callers have paused hold up all other calls once they have filled it.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
const MAX_FRAME_BYTES: u32 = 1 << 20;
/// The metadata of a status that ends a stream because it was not read in time.
pub const ENDED_UNREAD: &str = "unskew-unread";

/// A gRPC request with its one message, in its frame.
#[derive(Clone, Debug)]
pub struct Call {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub frame: Bytes,
}

impl Call {
    fn unary(path: &'static str, mut headers: HeaderMap, message: &impl prost::Message) -> Self {
        let mut frame = vec![0];
        frame.extend((message.encoded_len() as u32).to_be_bytes());
        message.encode_raw(&mut frame);
        headers.insert(header::CONTENT_TYPE, http::HeaderValue::from_static("application/grpc"));
        headers.insert(header::TE, http::HeaderValue::from_static("trailers"));
        Self { uri: Uri::from_static(path), headers, frame: frame.into() }
    }

    /// The message, unless it is compressed or the frame is not whole.
    pub fn message(&self) -> Option<&[u8]> {
        let (&[0, length @ ..], message) = self.frame.split_first_chunk::<5>()? else { return None };
        (u32::from_be_bytes(length) as usize == message.len()).then_some(message)
    }

    pub fn request(&self) -> Request<Body> {
        let mut request = Request::new(Body::new(Full::new(self.frame.clone())));
        *request.method_mut() = http::Method::POST;
        *request.version_mut() = http::Version::HTTP_2;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().remove(header::CONTENT_LENGTH);
        request
    }
}

/// The body of an answer that has wholly arrived.
#[derive(Default)]
struct BufferedBody {
    data: VecDeque<Bytes>,
    trailers: Option<HeaderMap>,
}

impl BufferedBody {
    async fn collect(mut body: Body) -> Result<Self, Status> {
        let mut whole = Self::default();
        while let Some(frame) = body.frame().await {
            match frame?.into_data() {
                Ok(data) => whole.data.push_back(data),
                Err(frame) => whole.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(whole)
    }
}

impl http_body::Body for BufferedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Poll::Ready(
            self.data
                .pop_front()
                .map(Frame::data)
                .or_else(|| self.trailers.take().map(Frame::trailers))
                .map(Ok),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.trailers.is_none()
    }
}

/// The code of a call that failed before its first message.
pub fn refusal(response: &Response<Body>) -> Option<Code> {
    response.headers().get("grpc-status").map(|code| Code::from_bytes(code.as_bytes()))
}

/// A call that got no answer.
#[derive(Clone, Debug)]
pub struct Failure {
    /// If not, the node did nothing.
    pub may_have_arrived: bool,
    /// Whether the address said that nothing listens there.
    pub was_refused: bool,
    pub cause: String,
}

impl Failure {
    /// Of a call that was kept back.
    pub fn unsent(cause: impl Into<String>) -> Self {
        Self { may_have_arrived: false, was_refused: false, cause: cause.into() }
    }

    /// Of a call that was sent, and is waited for no longer.
    pub fn abandoned(cause: impl Into<String>) -> Self {
        Self { may_have_arrived: true, was_refused: false, cause: cause.into() }
    }

    fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let never_left = |error: &(dyn std::error::Error + 'static)| {
            // After a GOAWAY, only the streams that the node has not taken on fail with it.
            let is_declined = |h2: &h2::Error| {
                h2.is_remote() && (h2.is_go_away() || h2.reason() == Some(h2::Reason::REFUSED_STREAM))
            };
            error.is::<tonic::ConnectError>()
                || error.downcast_ref().is_some_and(is_declined)
                || error.downcast_ref().is_some_and(hyper::Error::is_canceled)
        };
        let is_refusal = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
        Self {
            may_have_arrived: !causes().any(never_left),
            was_refused: causes().any(|error| error.downcast_ref().is_some_and(is_refusal)),
            cause: root_cause(error).to_string(),
        }
    }
}

/// Clones share the connection, which is made when it is first needed and again after it breaks.
#[derive(Clone, Debug)]
pub struct Link {
    channel: Channel,
    authorization: Arc<ArcSwapOption<http::HeaderValue>>,
    pub(crate) liveness: Liveness,
}

impl Link {
    /// To `HOST:PORT`, with or without the scheme that the credentials call for.
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self> {
        Self::with_window(url, credentials, STREAM_WINDOW_BYTES)
    }

    /// From one node to another.
    pub fn to_peer(url: &str, credentials: &Credentials) -> Result<Self> {
        Self::with_window(url, credentials, PEER_WINDOW_BYTES)
    }

    fn with_window(url: &str, credentials: &Credentials, stream_window: u32) -> Result<Self> {
        let channel = endpoint(url, credentials)?
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_nodelay(true)
            .http2_keep_alive_interval(PING_TIMEOUT / 4)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(stream_window)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
            .connect_lazy();
        Ok(Self { channel, authorization: credentials.authorization.clone(), liveness: Liveness::default() })
    }

    /// Sends the call once. Unless it is a stream, the whole answer has arrived when this returns.
    pub async fn send(&self, call: &Call, is_stream: bool) -> Result<Response<Body>, Failure> {
        self.exchange(call, is_stream)
            .await
            .inspect(|_| self.liveness.hear())
            .inspect_err(|_| self.mark_down())
    }

    /// Asks what needs no token and no store. Any head of an answer will do.
    pub(crate) async fn ping(&self) {
        let call = Call::unary("/grpc.health.v1.Health/Check", HeaderMap::new(), &());
        let _ = self.send(&call, true).await;
    }

    async fn exchange(&self, call: &Call, is_stream: bool) -> Result<Response<Body>, Failure> {
        let mut request = call.request();
        if let Some(value) = self.authorization.load().as_deref() {
            request.headers_mut().entry(header::AUTHORIZATION).or_insert_with(|| value.clone());
        }
        let response = self.channel.clone().oneshot(request).await.map_err(|error| Failure::of(&error))?;
        if is_stream {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let broke_off = |error: Status| Failure { may_have_arrived: true, ..Failure::of(&error) };
        let whole = BufferedBody::collect(body).await.map_err(broke_off)?;
        Ok(Response::from_parts(head, Body::new(whole)))
    }

    /// Sends one message, and decodes the one that comes back.
    pub async fn ask<A: prost::Message + Default>(
        &self,
        path: &'static str,
        headers: HeaderMap,
        message: &impl prost::Message,
    ) -> Result<Result<A, Status>, Failure> {
        let response = self.send(&Call::unary(path, headers, message), false).await?;
        if let Some(status) = Status::from_header_map(response.headers()) {
            return Ok(Err(status));
        }
        let frame = response.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let decoded = (frame.len() >= 5).then(|| A::decode(frame.slice(5..)).ok()).flatten();
        Ok(decoded.ok_or_else(|| Status::data_loss("the answer is not one of unskew's")))
    }
}

fn endpoint(url: &str, credentials: &Credentials) -> Result<Endpoint> {
    let scheme = if credentials.trust.is_some() { "https" } else { "http" };
    let wrong = || {
        Error::new(
            Code::InvalidArgument,
            format!("{url:?} is not a server address: expected {scheme}://HOST:PORT"),
        )
    };
    let full = if url.contains("://") { url.to_owned() } else { format!("{scheme}://{url}") };
    let endpoint =
        Endpoint::from_shared(full).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some(scheme));
    let endpoint = endpoint.ok_or_else(wrong)?;
    credentials.check_host(endpoint.uri().host().unwrap_or_default())?;
    let Some(trust) = credentials.trust.clone() else { return Ok(endpoint) };
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    endpoint
        .tls_config_with_verifier(ClientTlsConfig::new().domain_name(host), Arc::new(trust))
        .map_err(|_| wrong())
}
