//! gRPC at the least cost to the caller, for load that shares its cores with the server.
//!
//! A call is encoded once, however often it is sent. Nothing is routed, shared or sent again, and an answer stays encoded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use bytes::Bytes;
use h2::RecvStream;
use h2::client::{ResponseFuture, SendRequest};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Uri};
use prost::Message;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

/// A flag and a length come before each message.
pub const PREFIX_BYTES: usize = 5;
/// No answer has to wait for its reader.
const WIDE_WINDOW: u32 = 64 << 20;
const LARGEST_FRAME: u32 = 1 << 20;
/// The calls that were given up, and whose late answers are ignored.
const ABANDONED_CALLS: usize = 10_000;

#[derive(Clone)]
pub struct Call {
    uri: Uri,
    pub body: Bytes,
    /// As `grpc-timeout` spells it.
    pub timeout: Option<HeaderValue>,
}

impl Call {
    /// `method` is such as `Events/Read`.
    pub fn new(method: &str, message: &impl Message) -> Result<Self> {
        let mut body = vec![0];
        body.extend(u32::try_from(message.encoded_len())?.to_be_bytes());
        message.encode(&mut body)?;
        let uri = format!("http://localhost/unskew.v1.{method}").parse()?;
        Ok(Self { uri, body: body.into(), timeout: None })
    }

    fn head(&self) -> Request<()> {
        let mut head = Request::new(());
        *head.method_mut() = http::Method::POST;
        *head.uri_mut() = self.uri.clone();
        head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        if let Some(timeout) = &self.timeout {
            head.headers_mut().insert("grpc-timeout", timeout.clone());
        }
        head
    }
}

/// It is closed when its last clone is dropped.
#[derive(Clone)]
pub struct Connection {
    sender: SendRequest<Bytes>,
    shared: Arc<Shared>,
}

struct Shared {
    /// Only the first refusal's message is decoded.
    was_refused: AtomicBool,
    _driver: AbortOnDropHandle<Result<(), h2::Error>>,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        Self::with_window(address, WIDE_WINDOW).await
    }

    /// The server may send `window` bytes that have not been read.
    pub async fn with_window(address: &str, window: u32) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, driver) = h2::client::Builder::new()
            .initial_window_size(window)
            .initial_connection_window_size(window)
            .max_frame_size(LARGEST_FRAME)
            .max_concurrent_reset_streams(ABANDONED_CALLS)
            .handshake(socket)
            .await?;
        let driver = AbortOnDropHandle::new(tokio::spawn(driver));
        Ok(Self { sender, shared: Shared { was_refused: false.into(), _driver: driver }.into() })
    }

    /// The messages of the answer, each after its prefix.
    pub async fn call(&self, call: &Call) -> Result<Bytes, Status> {
        self.finish(self.begin(call).await?).await
    }

    /// As [`Self::call`], and keeps `guard` until the connection has written the request.
    pub async fn call_holding(&self, call: &Call, guard: impl Send + 'static) -> Result<Bytes, Status> {
        let body = unskew_base::guarded(call.body.clone(), guard);
        let (response, _) = self.send(call, body, true).await?;
        self.finish(self.answer(response).await?).await
    }

    /// Sends the call, and waits until its answer begins.
    pub async fn begin(&self, call: &Call) -> Result<RecvStream, Status> {
        let (response, _) = self.send(call, call.body.clone(), true).await?;
        self.answer(response).await
    }

    /// Sends the call's body, and never says that it is whole.
    pub async fn leave_unfinished(&self, call: &Call) -> Result<RecvStream, Status> {
        let (response, _body) = self.send(call, call.body.clone(), false).await?;
        self.answer(response).await
    }

    /// Reads the rest of an answer.
    pub async fn finish(&self, mut answer: RecvStream) -> Result<Bytes, Status> {
        let mut chunks = Vec::new();
        while let Some(chunk) = answer.data().await {
            let chunk = chunk.map_err(broken)?;
            answer.flow_control().release_capacity(chunk.len()).map_err(broken)?;
            chunks.push(chunk);
        }
        let trailers = answer.trailers().await.map_err(broken)?;
        self.check(&trailers.ok_or_else(|| Status::unknown("the answer has no status"))?)?;
        Ok(join(chunks))
    }

    async fn send(
        &self,
        call: &Call,
        body: Bytes,
        is_whole: bool,
    ) -> Result<(ResponseFuture, h2::SendStream<Bytes>), Status> {
        let mut sender = self.sender.clone().ready().await.map_err(broken)?;
        let (response, mut stream) = sender.send_request(call.head(), false).map_err(broken)?;
        stream.send_data(body, is_whole).map_err(broken)?;
        Ok((response, stream))
    }

    async fn answer(&self, response: ResponseFuture) -> Result<RecvStream, Status> {
        let (head, answer) = response.await.map_err(broken)?.into_parts();
        self.check(&head.headers).map(|()| answer)
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Status> {
        match headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes())) {
            None | Some(Code::Ok) => Ok(()),
            Some(Code::ResourceExhausted) if self.shared.was_refused.swap(true, Ordering::Relaxed) => {
                Err(Status::resource_exhausted(""))
            }
            Some(code) => Err(Status::from_header_map(headers).unwrap_or_else(|| Status::new(code, ""))),
        }
    }
}

/// The one message of an answer.
pub fn decode<M: Message + Default>(answer: &Bytes) -> Result<M> {
    anyhow::ensure!(answer.len() >= PREFIX_BYTES, "the answer has no message");
    Ok(M::decode(answer.slice(PREFIX_BYTES..))?)
}

fn join(mut chunks: Vec<Bytes>) -> Bytes {
    if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() }
}

fn broken(error: h2::Error) -> Status {
    Status::unavailable(format!("the call broke off: {error}"))
}
