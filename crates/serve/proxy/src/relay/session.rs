//! One client's connection and its connection to the database, from the first byte to the close.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use unskew_base::Env;

use super::link::{Link, Output, Side};
use super::nodes::{self, Socket};
use super::requests::{self, Requests};
use super::{Layer, Relay};
use crate::topology;
use crate::transport::{Framing, ReadError, Reader, Writer};
use crate::wire::{Envelope, Opcode, code};

/// The protocol's own limit.
const LARGEST_ANSWER: usize = 256 << 20;
/// How long a connection that is ending waits for the answers in flight, and then for the client to close.
const LINGER: Duration = Duration::from_secs(1);
/// A client has stalled if it takes less than `TRICKLE` bytes in a `TICK`, while more waits for it.
const TICK: Duration = Duration::from_millis(500);
const TRICKLE: u64 = 16 << 10;
/// After so many such ticks it is closed: the first number while memory is short, and the second if it took nothing.
const TICKS_UNDER_PRESSURE: u32 = 2;
const TICKS_AT_MOST: u32 = 120;

struct Release<'a>(&'a Link);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}

pub async fn run(
    relay: Arc<Relay>,
    layer: Arc<dyn Layer>,
    socket: TcpStream,
    id: u64,
    stop: CancellationToken,
) {
    nodes::keep_alive(&socket);
    let Ok(dialled) = socket.local_addr() else { return };
    let address =
        relay.config.advertise.unwrap_or(SocketAddr::new(dialled.ip().to_canonical(), dialled.port()));
    let env = &relay.env;
    let (from_client, to_client) = tokio::io::split(relay.config.tls.accept(socket));
    let budget = relay.request_budget.clone();
    let mut reader = Reader::of_requests(from_client, requests::LARGEST_BEFORE_LOGIN, budget, env.clone());
    let mut writer = Writer::of_responses(to_client, relay.answer_budget.clone());
    // A port scan or a failed TLS handshake costs the database no connection.
    let first = match stop.run_until_cancelled(within(env, requests::LOGIN_TIMEOUT, reader.next())).await {
        None | Some(None | Some(Err(ReadError::Closed))) => return,
        Some(Some(first)) => first,
    };
    match first {
        Err(error) => drop(write_one(&mut writer, requests::refusal(error)).await),
        Ok(first) => match relay.nodes.connect().await {
            None => drop(write_one(&mut writer, Some(no_database(&first))).await),
            Some((node, database, assignment)) => {
                let link = Link::new(relay.clone(), node, address);
                let _release = Release(&link);
                let requests = Requests::new(link.clone(), layer, id, assignment).read(first, &mut reader);
                link.drive(exchange(&link, requests, &mut writer, database, stop)).await;
            }
        },
    }
    within(env, LINGER, async { (writer.shutdown().await, reader.discard().await) }).await;
}

fn no_database(request: &Envelope) -> Output {
    let error = Envelope::error(request.version, code::OVERLOADED, "The proxy cannot reach the database");
    Output::Envelope(Envelope { stream: request.stream, ..error })
}

/// Ends when the client has been sent all that it will get, or cannot be sent more.
async fn exchange(
    link: &Arc<Link>,
    requests: impl Future<Output = ()>,
    to_client: &mut Writer<impl AsyncWrite + Unpin>,
    database: Box<dyn Socket>,
    stop: CancellationToken,
) {
    let relay = &link.relay;
    let (from_database, to_database) = tokio::io::split(database);
    let budget = relay.answer_budget.clone();
    let answers = Reader::of_responses(from_database, LARGEST_ANSWER, budget, relay.env.clone());
    let mut to_database = Writer::of_requests(to_database, relay.request_budget.clone());
    let written = to_client.written();
    let requests = async {
        requests.await;
        within(&relay.env, LINGER, link.until(|state| state.calls == 0)).await;
    };
    // An answer that a layer has just been given must still reach the client.
    let answers = async {
        read_answers(link, answers).await;
        link.hang_up();
        within(&relay.env, LINGER, link.until(|state| state.calls == 0)).await;
    };
    // After a failed write, what the database has already sent can still be read.
    let send_requests = async {
        drop(write(link, Side::Database, &mut to_database).await);
        relay.env.sleep(LINGER).await;
    };
    let relay_until_closed = async {
        tokio::select! {
            biased;
            () = requests => {}
            () = send_requests => {}
            () = answers => {}
            () = drain(link, stop) => {}
        }
        link.close();
        pending::<Infallible>().await
    };
    tokio::select! {
        biased;
        never = relay_until_closed => match never {},
        _ = write(link, Side::Client, to_client) => {}
        () = watch_for_stall(link, &written) => tracing::info!("closed a CQL client that does not read"),
    }
}

async fn read_answers(link: &Arc<Link>, mut reader: Reader<impl AsyncRead + Unpin>) {
    loop {
        link.until(|state| !state.is_congested(Side::Client)).await;
        let answer = match reader.next().await {
            Ok(answer) => answer,
            Err(ReadError::Closed) => return,
            Err(error) => return tracing::warn!(node = %link.node, ?error, "the database broke the protocol"),
        };
        if matches!(answer.opcode, Opcode::READY | Opcode::AUTHENTICATE) {
            reader.framing = Framing::new(answer.version, None);
        }
        if answer.opcode == Opcode::EVENT {
            topology::event(link, answer)
                .into_iter()
                .for_each(|event| link.push(Side::Client, Output::Envelope(event)));
        } else if !link.deliver(answer.clone()) && answer.opcode == Opcode::ERROR {
            // It is about the connection, and its stream id could be that of any of the client's requests.
            return link.push(Side::Client, Output::Envelope(Envelope { stream: 0, ..answer }));
        }
    }
}

/// Ends once the link is closed and its queue is empty.
async fn write(link: &Link, side: Side, writer: &mut Writer<impl AsyncWrite + Unpin>) -> io::Result<()> {
    let mut batch = Vec::new();
    loop {
        link.take(side, &mut batch).await;
        if batch.is_empty() {
            return Ok(());
        }
        for output in &batch {
            put(writer, output).await?;
        }
        writer.flush().await?;
        link.written(side, &mut batch);
    }
}

async fn write_one(writer: &mut Writer<impl AsyncWrite + Unpin>, output: Option<Output>) -> io::Result<()> {
    if let Some(output) = output {
        put(writer, &output).await?;
    }
    writer.flush().await
}

async fn put(writer: &mut Writer<impl AsyncWrite + Unpin>, output: &Output) -> io::Result<()> {
    match output {
        Output::Envelope(envelope) => writer.send(envelope).await,
        Output::Raw(bytes) => writer.send_raw(bytes).await,
        Output::Framing(framing) => writer.change_framing(*framing).await,
    }
}

/// Ends once the relay has stopped and the requests that came before are answered.
async fn drain(link: &Link, stop: CancellationToken) {
    stop.cancelled().await;
    link.change(|state| state.draining = true);
    link.until(|state| state.calls == 0 && state.in_flight() == 0).await;
}

/// Ends when the client should be closed for not reading.
async fn watch_for_stall(link: &Link, written: &AtomicU64) {
    let mut slow_ticks = 0;
    let mut idle_ticks = 0;
    while idle_ticks < TICKS_AT_MOST && (slow_ticks < TICKS_UNDER_PRESSURE || !link.relay.lacks_memory()) {
        if slow_ticks == 0 {
            link.until(|state| state.backlog(Side::Client) > 0).await;
        }
        let before = written.load(Ordering::Relaxed);
        let backlog = link.read(|state| state.backlog(Side::Client)) as u64;
        link.relay.env.sleep(TICK).await;
        let taken = written.load(Ordering::Relaxed) - before;
        let is_congested = link.read(|state| state.is_congested(Side::Client));
        let is_slow = backlog > 0 && (taken == 0 || taken < TRICKLE && is_congested);
        slow_ticks = if is_slow { slow_ticks + 1 } else { 0 };
        idle_ticks = if is_slow && taken == 0 { idle_ticks + 1 } else { 0 };
        link.set_stalled(is_slow);
    }
}

pub async fn within<T>(env: &Env, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = env.sleep(limit) => None,
    }
}
