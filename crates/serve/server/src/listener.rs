//! The socket of gRPC and HTTP.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use unskew_base::gate::Gate;
use unskew_base::tls::Acceptor;
use unskew_base::{Error, ErrorKind, Instant, Result};

use crate::connection::{Connection, Socket};
use crate::front::Front;
use crate::status::too_many_connections;

/// After a failed accept, which is mostly a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);
/// The calls of one connection that may be cancelled before the server has seen them, as when their deadlines pass while
/// it is paused. One more closes the connection. No socket's buffer holds so many.
const RESETS: usize = 100_000;
/// So many connections past the limit are kept for a moment, to be told why and to let an operator in.
const SURPLUS: usize = 32;
/// That they are refused is logged once in this time.
const QUIET: Duration = Duration::from_secs(60);
/// What a caller may send before it is read, outside the budget. A body is read or refused as soon as it comes.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;

pub(crate) struct Limits {
    pub gate: Arc<Gate>,
    pub connections: usize,
    /// One for each connection, of any port.
    pub slots: Arc<Semaphore>,
}

impl Limits {
    pub fn new(gate: Arc<Gate>, connections: usize) -> Self {
        let connections = connections.min(Semaphore::MAX_PERMITS);
        Self { gate, connections, slots: Semaphore::new(connections).into() }
    }
}

pub(crate) async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let failed =
        |error| Error::new(ErrorKind::FailedPrecondition, format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

/// Serves until it is told to stop, and the last connection has closed.
pub(crate) async fn listen(
    listener: TcpListener,
    tls: Acceptor,
    limits: Limits,
    front: Front,
    stop: CancellationToken,
) {
    let surplus = Semaphore::new(SURPLUS).into();
    let accepting = Accepting { listener, tls, limits, surplus, accepted: 0, warned: None };
    let connections = stream::unfold(accepting, |mut accepting| async {
        Some((Ok::<_, Infallible>(accepting.next().await), accepting))
    });
    let front = Arc::new(front);
    let service =
        tower::service_fn(move |request| front.clone().serve(request).map(Ok::<_, Infallible>).boxed());
    let served = tonic::transport::Server::builder()
        .accept_http1(true)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(4_096)
        .http2_max_pending_accept_reset_streams(Some(RESETS))
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .serve_with_incoming_shutdown(service, connections, stop.cancelled());
    if let Err(error) = served.await {
        tracing::error!(%error, "the listener failed");
    }
}

struct Accepting {
    listener: TcpListener,
    tls: Acceptor,
    limits: Limits,
    surplus: Arc<Semaphore>,
    accepted: u64,
    warned: Option<Instant>,
}

impl Accepting {
    async fn next(&mut self) -> Socket {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    if let Some(socket) = self.open(stream) {
                        return socket;
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    fn open(&mut self, stream: TcpStream) -> Option<Socket> {
        let slot = self.limits.slots.clone().try_acquire_owned().ok();
        let past_limit = slot.is_none().then_some(self.limits.connections);
        if past_limit.is_some() && self.warned.is_none_or(|warned| warned.elapsed() >= QUIET) {
            self.warned = Some(Instant::now());
            tracing::warn!("{}", too_many_connections(self.limits.connections).message());
        }
        let Some(slot) = slot.or_else(|| self.surplus.clone().try_acquire_owned().ok()) else {
            self.refuse(stream);
            return None;
        };
        self.accepted += 1;
        let mut connection = Connection::new(self.limits.gate.clone(), self.accepted, past_limit);
        connection.from = stream.peer_addr().ok();
        Some(Socket::new(self.tls.accept(stream), connection, slot))
    }

    /// A new socket has room for a few lines, so this does not wait. A client that expects TLS could not read them.
    fn refuse(&self, stream: TcpStream) {
        if let (false, Ok(mut stream)) = (self.tls.is_on(), stream.into_std()) {
            let refusal = too_many_connections(self.limits.connections);
            let text = format!(
                "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n{}\n",
                refusal.message()
            );
            drop(stream.write_all(text.as_bytes()));
        }
    }
}
