//! What the requests of one connection share, and its socket, which closes it when it holds what it does not use.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Sleep;
use tonic::transport::server::Connected;
use unskew_base::Instant;
use unskew_base::gate::Gate;
use unskew_base::tls::Stream;

use crate::answer::UNREAD;

/// How often a connection is checked. It is also the life of a surplus one.
const CHECK: Duration = Duration::from_secs(5);
/// The preface of HTTP/2. Once that has come, or anything else, the protocol has timeouts of its own.
const GREETING_BYTES: usize = 24;
const GREETING_TIME: Duration = Duration::from_secs(10);
/// HTTP holds two chunks of each stream that was ended unread, until the caller reads or cancels it.
const ABANDONED_STREAMS: usize = 256;
/// The longest that a body or an answer is excused by the others on its connection.
pub(crate) const LONGEST_TURN: Duration = Duration::from_secs(600);
const STRIDE_BYTES: usize = 512 << 10;

/// Of one direction of a connection. Its requests share the link, so one may have to wait while the others move.
#[derive(Default)]
pub(crate) struct Progress(Mutex<Stride>);

#[derive(Default)]
struct Stride {
    bytes: usize,
    began: Option<Instant>,
}

impl Progress {
    pub fn add(&self, bytes: usize) {
        let mut stride = self.0.lock();
        stride.bytes += bytes;
        if stride.bytes >= STRIDE_BYTES {
            *stride = Stride { bytes: stride.bytes % STRIDE_BYTES, began: Some(Instant::now()) };
        }
    }

    /// Whether it has completed a stride within this time.
    pub fn is_within(&self, time: Duration) -> bool {
        self.0.lock().began.is_some_and(|began| began.elapsed() < time)
    }
}

#[derive(Default)]
pub(crate) struct Connection {
    pub gate: Arc<Gate>,
    pub id: u64,
    pub from: Option<SocketAddr>,
    /// The limit on connections, if this one is past it. It then serves only probes and operators, and only briefly.
    pub past_limit: Option<usize>,
    /// Of the bodies of requests.
    pub received: Progress,
    sent: Progress,
    /// Why it is to be closed, once a stream has asked for that.
    closing: OnceLock<&'static str>,
    /// For each large answer on its way, when the caller last took a piece of it.
    answers: Mutex<Vec<Weak<Mutex<Instant>>>>,
    /// Each stream that was ended unread has a clone.
    abandoned: Arc<()>,
}

impl Connection {
    pub fn new(gate: Arc<Gate>, id: u64, past_limit: Option<usize>) -> Self {
        Self {
            gate,
            id,
            from: None,
            past_limit,
            received: Progress::default(),
            sent: Progress::default(),
            closing: OnceLock::new(),
            answers: Mutex::default(),
            abandoned: Arc::default(),
        }
    }

    /// It takes effect at the next check.
    pub fn close(&self, reason: &'static str) {
        self.closing.get_or_init(|| reason);
    }

    /// The connection is closed if the time that this returns grows too old before it is dropped.
    pub fn watch_answer(&self) -> Arc<Mutex<Instant>> {
        let taken = Arc::new(Mutex::new(Instant::now()));
        let mut answers = self.answers.lock();
        if answers.len() == answers.capacity() {
            answers.retain(|answer| answer.strong_count() > 0);
            let kept = answers.len();
            answers.reserve(kept);
        }
        answers.push(Arc::downgrade(&taken));
        taken
    }

    /// Counts a stream until what this returns is dropped.
    pub fn abandon_stream(&self) -> Arc<()> {
        self.abandoned.clone()
    }

    /// Why it must be closed, if so.
    pub fn fault(&self) -> Option<&'static str> {
        if let Some(reason) = self.closing.get() {
            return Some(reason);
        }
        let patience = if self.sent.is_within(UNREAD) { LONGEST_TURN } else { UNREAD };
        let is_unread = |taken: Arc<Mutex<Instant>>| taken.lock().elapsed() >= patience;
        if self.answers.lock().iter().filter_map(Weak::upgrade).any(is_unread) {
            return Some("it left an answer unread for too long");
        }
        (Arc::strong_count(&self.abandoned) - 1 > ABANDONED_STREAMS)
            .then_some("it left too many streams unread")
    }
}

pub(crate) struct Socket {
    stream: Stream,
    connection: Arc<Connection>,
    opened: Instant,
    received: usize,
    check: Pin<Box<Sleep>>,
    _slot: OwnedSemaphorePermit,
}

impl Socket {
    pub fn new(stream: Stream, connection: Connection, slot: OwnedSemaphorePermit) -> Self {
        Self {
            stream,
            connection: connection.into(),
            opened: Instant::now(),
            received: 0,
            check: Box::pin(tokio::time::sleep(CHECK)),
            _slot: slot,
        }
    }

    /// Whatever has to wait also waits for the next check.
    fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Poll::Ready(outcome) = operation(Pin::new(&mut self.stream), context) {
            return Poll::Ready(outcome);
        }
        loop {
            ready!(self.check.as_mut().poll(context));
            if self.must_close() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.check.as_mut().reset(Instant::now() + CHECK);
        }
    }

    fn must_close(&self) -> bool {
        let fault = self.connection.fault().inspect(|reason| tracing::warn!(reason, "cut off a client"));
        let is_silent = self.received < GREETING_BYTES && self.opened.elapsed() >= GREETING_TIME;
        fault.is_some() || is_silent || self.connection.past_limit.is_some()
    }
}

impl Connected for Socket {
    type ConnectInfo = Arc<Connection>;

    fn connect_info(&self) -> Arc<Connection> {
        self.connection.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.poll(context, |stream, context| stream.poll_read(context, buffer)))?;
        self.received = self.received.saturating_add(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.poll(context, |stream, context| stream.poll_write(context, bytes)))?;
        self.connection.sent.add(written);
        Poll::Ready(Ok(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written =
            ready!(self.poll(context, |stream, context| stream.poll_write_vectored(context, slices)))?;
        self.connection.sent.add(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(context, Stream::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(context, Stream::poll_shutdown)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};
    use tokio::sync::Semaphore;
    use unskew_base::tls::Acceptor;

    use super::*;

    /// For how many seconds a connection lasts after its client has sent so many bytes, up to 100.
    async fn lifetime(connection: Connection, sent: usize) -> u64 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let stream = Acceptor::default().accept(listener.accept().await.unwrap().0);
        let mut socket =
            Socket::new(stream, connection, Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
        client.write_all(&vec![0; sent]).await.unwrap();
        socket.read_exact(&mut vec![0; sent]).await.unwrap();
        tokio::time::pause();
        let began = Instant::now();
        let _ = tokio::time::timeout(Duration::from_secs(100), socket.read_u8()).await;
        let lasted = began.elapsed().as_secs_f64().round() as u64;
        tokio::time::resume();
        lasted
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_may_wait_its_turn_on_a_busy_connection_but_not_for_ever() {
        let connection = Connection::default();
        let began = Instant::now();
        let _answer = connection.watch_answer();
        while connection.fault().is_none() {
            connection.sent.add(STRIDE_BYTES / 4);
            tokio::time::sleep(CHECK).await;
        }
        assert_eq!(began.elapsed(), LONGEST_TURN);
    }

    #[tokio::test]
    async fn a_connection_is_closed_if_it_is_silent_surplus_or_leaves_an_answer_unread() {
        assert_eq!(lifetime(Connection::default(), GREETING_BYTES).await, 100);
        assert!((5..=15).contains(&lifetime(Connection::default(), 3).await));
        assert!(lifetime(Connection::new(Arc::default(), 0, Some(1)), GREETING_BYTES).await <= 5);
        let unread = Connection::default();
        let _answer = unread.watch_answer();
        assert!((55..=65).contains(&lifetime(unread, GREETING_BYTES).await));
    }
}
