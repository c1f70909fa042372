//! A connection's socket and its two buffers.
//!
//! No command runs while replies wait for the client, which keeps the output small. But some clients write a whole
//! pipeline before they read, and would then wait for ever. So the wire goes on reading, up to a bound, and gives the
//! client up once nothing has moved for a while. Only that slow path has a timer.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use unskew_base::tls::Stream;

use crate::budget::Reservation;
use crate::failure::Failure;
use crate::reply::{Output, Reply};
use crate::server::Server;

/// The room for a read, and for one that follows a read which filled it.
const SMALL_READ: usize = 8 << 10;
const LARGE_READ: usize = 64 << 10;
/// Replies are sent when they reach this size, and an empty buffer keeps no more than twice as much.
const CHUNK: usize = 64 << 10;
/// A closing connection waits this long for the next bytes, and this long in all.
const QUIET: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(2);

/// Why a connection ends.
pub enum End {
    /// In good order, once the replies are sent.
    Done,
    /// With a last error, after the replies.
    Refused(Failure),
    /// At once, for a reason that goes to the log.
    CutOff(String),
    /// The socket failed.
    Lost,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Lost
    }
}

pub struct BufferedSocket<'a> {
    pub output: Output,
    server: &'a Server,
    stream: Stream,
    input: Vec<u8>,
    /// How much of the input has been parsed.
    used: usize,
    is_ended: bool,
    reservation: Reservation,
}

impl<'a> BufferedSocket<'a> {
    pub fn new(server: &'a Server, stream: Stream) -> Self {
        Self {
            output: Output::default(),
            server,
            stream,
            input: Vec::new(),
            used: 0,
            is_ended: false,
            reservation: server.budget.reservation(),
        }
    }

    /// Lets `parse` take from the front of the input.
    pub fn take<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &self.input[self.used..];
        let parsed = parse(&mut rest);
        self.used = self.input.len() - rest.len();
        parsed
    }

    /// Waits for more input. `buffered` is what the rest of the connection has in memory.
    pub async fn fill(&mut self, buffered: usize) -> Result<(), End> {
        self.make_room();
        if !self.fits(buffered) {
            return Err(End::Refused(Failure::refused(self.over_budget())));
        }
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(End::Done),
            _ => Ok(()),
        }
    }

    pub fn is_full(&self) -> bool {
        self.output.bytes.len() >= CHUNK
    }

    /// Sends all the output.
    pub async fn flush(&mut self, buffered: usize) -> Result<(), End> {
        let mut sent = 0;
        let mut outcome = poll_fn(|context| Poll::Ready(self.poll_send(context, &mut sent))).await?;
        while outcome.is_pending() {
            outcome = Box::pin(self.wait(buffered, &mut sent)).await?;
        }
        self.output.bytes.clear();
        self.output.bytes.shrink_to(2 * CHUNK);
        Ok(())
    }

    /// Writes on from `sent`, to the end.
    fn poll_send(&mut self, context: &mut Context<'_>, sent: &mut usize) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.output.bytes[*sent..] {
            match ready!(Pin::new(&mut self.stream).poll_write(context, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => *sent += written,
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Waits until something was written or read, and tells whether all is sent.
    async fn wait(&mut self, buffered: usize, sent: &mut usize) -> Result<Poll<()>, End> {
        self.make_room();
        if !self.fits(buffered) {
            return Err(End::CutOff(self.over_budget()));
        }
        let Server { env, config, .. } = self.server;
        let before = *sent;
        let room = config.connection_bytes.saturating_sub(self.input.len() - self.used).min(LARGE_READ);
        let moved = poll_fn(|context| {
            let outcome = self.poll_send(context, sent)?;
            if outcome.is_pending() && *sent == before {
                if room == 0 || self.is_ended {
                    return Poll::Pending;
                }
                let mut reader = (&mut self.stream).take(room as u64);
                self.is_ended = ready!(pin!(reader.read_buf(&mut self.input)).poll(context))? == 0;
            }
            Poll::Ready(Ok(outcome))
        });
        tokio::select! {
            biased;
            outcome = moved => outcome,
            () = env.sleep(config.stall_timeout) => Err(End::CutOff(format!("it read no reply for {:?}", config.stall_timeout))),
        }
    }

    /// Closing a socket with unread input resets it, which can destroy the last replies. So this reads on for a moment.
    pub async fn close(mut self, end: End) -> Result<(), End> {
        match end {
            End::Done => {}
            End::Refused(failure) => self.output.reply(&Reply::Error(failure)),
            End::CutOff(_) | End::Lost => return Err(end),
        }
        // It goes on reading, for a client that is still writing its pipeline.
        self.input = Vec::new();
        self.used = 0;
        self.reservation.resize(0);
        self.flush(0).await?;
        self.stream.shutdown().await?;
        let env = &self.server.env;
        let mut ignored = vec![0; SMALL_READ];
        let deadline = env.instant() + LINGER;
        while env.instant() < deadline {
            tokio::select! {
                biased;
                read = self.stream.read(&mut ignored) => if read? == 0 { break },
                () = env.sleep(QUIET) => break,
            }
        }
        Ok(())
    }

    fn make_room(&mut self) {
        let was_filled = self.used > 0 && self.input.len() == self.input.capacity();
        // Moving no more than was used keeps the copying linear.
        if self.used >= self.input.len() - self.used {
            self.input.drain(..std::mem::take(&mut self.used));
            self.input.shrink_to(2 * self.input.len().max(CHUNK));
        }
        self.input.reserve(if was_filled { LARGE_READ } else { SMALL_READ });
    }

    fn fits(&mut self, buffered: usize) -> bool {
        self.reservation.resize(buffered + self.input.len() + self.output.bytes.len())
    }

    fn over_budget(&self) -> String {
        format!("the connections are at their limit of {} buffered bytes", self.server.config.total_bytes)
    }
}
