//! The socket of gRPC and HTTP.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::{FutureExt, stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::Connected;
use unskew_base::tls::{Acceptor, Stream};
use unskew_base::{Error, ErrorKind, Result};

use crate::front::Front;

/// After a failed accept, which is mostly a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);
/// The calls of one connection that may be cancelled before the server has seen them, as when their deadlines pass while
/// it is paused. One more closes the connection. No socket's buffer holds so many.
const RESETS: usize = 100_000;

pub(crate) async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let failed =
        |error| Error::new(ErrorKind::FailedPrecondition, format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

/// Serves until it is told to stop, and the last connection has closed.
pub(crate) async fn listen(listener: TcpListener, tls: Acceptor, front: Front, stop: CancellationToken) {
    let connections = stream::unfold((listener, tls), |(listener, tls)| async {
        let accepted = listener.accept().await;
        if let Err(error) = &accepted {
            tracing::warn!(%error, "could not accept a connection");
            tokio::time::sleep(PAUSE).await;
        }
        Some((accepted.map(|(socket, _)| Connection(tls.accept(socket))), (listener, tls)))
    });
    let front = Arc::new(front);
    let service =
        tower::service_fn(move |request| front.clone().serve(request).map(Ok::<_, Infallible>).boxed());
    let served = tonic::transport::Server::builder()
        .accept_http1(true)
        .initial_stream_window_size(2 << 20)
        .initial_connection_window_size(16 << 20)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(4_096)
        .http2_max_pending_accept_reset_streams(Some(RESETS))
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .serve_with_incoming_shutdown(service, connections, stop.cancelled());
    if let Err(error) = served.await {
        tracing::error!(%error, "the listener failed");
    }
}

/// A stream, as tonic takes it.
struct Connection(Stream);

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
