//! A connection's socket and its two buffers.
//!
//! No command runs while replies wait for the client, which keeps the output small. But some clients write a whole
//! pipeline before they read, and would then wait for ever. So the wire goes on reading, up to a bound, and gives the
//! client up once nothing has moved for a while. Only that slow path has a timer.
//!
//! The buffers count in the node's budget in whole steps. So ordinary traffic never touches the gate, and still works while
//! others have used everything.
//!
//! A lack of room never drops a reply: the socket stops reading instead. Pipelines that have filled the share between them
//! would then wait for each other, so one at a time may read on past it, until the node's memory is short. One that waits in
//! vain has the rest of its requests thrown away, so that it gets to read its replies.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::SemaphorePermit;
use unskew_base::gate::{Class, Flow, Reservation};
use unskew_base::tls::Stream;
use unskew_base::{Error, Instant, Result};

use crate::failure::Failure;
use crate::reply::{Output, Reply};
use crate::server::Server;

/// The room for a read, and for one that follows a read which filled it.
const SMALL_READ: usize = 8 << 10;
const LARGE_READ: usize = 64 << 10;
/// Replies are sent when they reach this size, and an empty buffer keeps no more than twice as much.
const CHUNK: usize = 64 << 10;
const STEP: usize = 128 << 10;
/// A closing connection waits this long for the next bytes, and this long in all.
const QUIET: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(2);
/// How often a connection that has no room asks again.
const RETRY: Duration = Duration::from_millis(250);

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
    /// Whether input has come since the last parse, while replies waited.
    has_new_input: bool,
    /// Whether the client has ever sent on while replies waited.
    has_read_ahead: bool,
    /// The connection's, among those of all ports.
    id: u64,
    share: Option<Share>,
    /// Counts what it holds although the share had no room for it.
    excess: Option<Reservation>,
    /// While it reads on past its share.
    overdraft: Option<SemaphorePermit<'a>>,
    /// The bytes of requests that were thrown away, once it has waited for room in vain.
    discarded: Option<usize>,
}

struct Share {
    /// The reservation may be for less.
    bytes: usize,
    reservation: Reservation,
    /// When it last grew, or a reply was sent.
    since: Instant,
}

impl<'a> BufferedSocket<'a> {
    pub fn new(server: &'a Server, stream: Stream, id: u64) -> Self {
        Self {
            output: Output::default(),
            server,
            stream,
            input: Vec::new(),
            used: 0,
            is_ended: false,
            has_new_input: false,
            has_read_ahead: false,
            id: !id,
            share: None,
            excess: None,
            overdraft: None,
            discarded: None,
        }
    }

    /// Lets `parse` take from the front of the input.
    pub fn take<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &self.input[self.used..];
        let parsed = parse(&mut rest);
        self.has_new_input = false;
        self.used = self.input.len() - rest.len();
        parsed
    }

    /// Waits for more input. `buffered` is what the rest of the connection has in memory.
    pub async fn fill(&mut self, buffered: usize) -> Result<(), End> {
        if self.discarded.is_some() {
            let problem =
                "this node is overloaded: it had no room for the rest of the pipeline, which did not run";
            return Err(End::Refused(Failure::refused(problem)));
        }
        if self.has_new_input {
            return Ok(());
        }
        self.make_room();
        if let Err(refusal) = self.hold(buffered) {
            Box::pin(self.wait_for_room(buffered, refusal)).await?;
        }
        let patience = self.server.config.stall_timeout;
        let read = self.stream.read_buf(&mut self.input);
        let read = match &self.share {
            None => read.await,
            Some(share) => {
                Box::pin(tokio::time::timeout_at(share.since + patience, read)).await.map_err(|_| {
                    let problem = format!(
                        "a large request, transaction or watch has stalled past the limit of {patience:?}"
                    );
                    End::Refused(Failure::refused(problem))
                })?
            }
        };
        match read? {
            0 => Err(End::Done),
            _ => Ok(()),
        }
    }

    /// A pipeline that has begun waits for the others to end. Any other request is refused at once.
    async fn wait_for_room(&mut self, buffered: usize, refusal: Error) -> Result<(), End> {
        let Server { env, config, .. } = self.server;
        let due = env.instant() + config.stall_timeout;
        self.overdraft = None;
        while self.has_read_ahead && env.instant() < due {
            env.sleep(RETRY).await;
            if self.hold(buffered).is_ok() {
                return Ok(());
            }
        }
        Err(End::Refused(refusal.into()))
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
        if let Some(share) = self.share.as_mut().filter(|_| sent > 0) {
            share.since = self.server.env.instant();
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
        let Server { env, config, overdraft, sets, .. } = self.server;
        let due = env.instant() + config.stall_timeout;
        loop {
            self.make_room();
            let has_turn = self.overdraft.is_some();
            let has_room = self.discarded.is_some()
                || if has_turn { !sets.gate().is_memory_short() } else { self.hold(buffered).is_ok() };
            self.count_excess(buffered);
            let left = due.saturating_duration_since(env.instant());
            tokio::select! {
                biased;
                outcome = poll_fn(|context| self.poll_move(context, sent, has_room)) => return Ok(outcome?),
                Ok(permit) = overdraft.acquire(), if !has_room && !has_turn => self.overdraft = Some(permit),
                () = env.sleep(RETRY), if !has_room && RETRY < left => {}
                () = env.sleep(left) => break self.give_up(has_room),
            }
        }
    }

    fn poll_move(
        &mut self,
        context: &mut Context<'_>,
        sent: &mut usize,
        has_room: bool,
    ) -> Poll<io::Result<Poll<()>>> {
        let before = *sent;
        let outcome = self.poll_send(context, sent)?;
        if outcome.is_pending() && *sent == before {
            let waiting = self.discarded.unwrap_or(self.input.len() - self.used);
            let room = self.server.config.connection_bytes.saturating_sub(waiting).min(LARGE_READ);
            if !has_room || room == 0 || self.is_ended {
                return Poll::Pending;
            }
            let mut reader = (&mut self.stream).take(room as u64);
            self.is_ended = ready!(pin!(reader.read_buf(&mut self.input)).poll(context))? == 0;
            self.has_read_ahead = true;
            self.has_new_input = true;
            if let Some(discarded) = &mut self.discarded {
                *discarded += self.input.len();
                self.input.clear();
            }
        }
        Poll::Ready(Ok(outcome))
    }

    /// After nothing has moved for too long. That is the client's fault only if it could have sent.
    fn give_up(&mut self, had_room: bool) -> Result<Poll<()>, End> {
        if had_room {
            return Err(End::CutOff(format!("it read no reply for {:?}", self.server.config.stall_timeout)));
        }
        self.input = Vec::new();
        self.used = 0;
        self.overdraft = None;
        self.discarded = Some(0);
        Ok(Poll::Pending)
    }

    /// Huge replies and commands count for less, as any buffer does, so that they do not get everyone else refused.
    fn count_excess(&mut self, buffered: usize) {
        let held = self.share.as_ref().map_or(0, |share| share.bytes);
        let existing = (buffered + self.output.bytes.len()).min(self.server.config.connection_bytes);
        let excess = ((existing + self.input.len()) / STEP * STEP).saturating_sub(held);
        if excess == 0 {
            self.excess = None;
            return;
        }
        let flow = Flow { class: Class::Transfer, namespace: "(unread)", key: self.id };
        self.excess.get_or_insert_with(|| self.server.sets.gate().work(flow).reservation()).resize(excess);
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
        self.share = None;
        self.excess = None;
        self.overdraft = None;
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

    /// Takes the room that a large reply needs if the client is slow.
    pub fn expect_reply(&mut self, bytes: usize, buffered: usize) -> Result<()> {
        if bytes < STEP { Ok(()) } else { self.hold(buffered + bytes + STEP) }
    }

    /// Gives back the room of requests that have been read, and will count as commands.
    pub fn release(&mut self, buffered: usize) {
        let bytes = self.in_steps(buffered);
        if bytes <= self.share.as_ref().map_or(0, |share| share.bytes) {
            self.excess = None;
            self.overdraft = None;
        } else if self.excess.is_some() {
            self.count_excess(buffered);
        }
        if bytes == 0 {
            self.share = None;
        } else if let Some(share) = self.share.as_mut().filter(|share| share.bytes > bytes) {
            share.bytes = bytes;
            share.reservation.resize(bytes.min(share.reservation.bytes()));
        }
    }

    fn hold(&mut self, buffered: usize) -> Result<()> {
        let bytes = self.in_steps(buffered);
        if bytes <= self.share.as_ref().map_or(0, |share| share.bytes) {
            self.release(buffered);
            return Ok(());
        }
        // What it has must not count against it, and stays if it gets no more.
        let own = self.share.iter_mut().map(|share| &mut share.reservation).chain(&mut self.excess);
        let mut held: Vec<_> = own.map(|own| (own.bytes(), own)).collect();
        held.iter_mut().for_each(|(_, own)| own.resize(0));
        let grown = self.server.sets.gate().buffer(self.id, bytes);
        let reservation =
            grown.inspect_err(|_| held.into_iter().for_each(|(bytes, own)| own.resize(bytes)))?;
        self.excess = None;
        self.overdraft = None;
        self.share = Some(Share { bytes, reservation, since: self.server.env.instant() });
        Ok(())
    }

    fn in_steps(&self, buffered: usize) -> usize {
        (buffered + self.input.len() + self.output.bytes.len()) / STEP * STEP
    }
}
