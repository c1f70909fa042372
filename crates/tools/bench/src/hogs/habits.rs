//! What a hog's callers do.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::HeaderValue;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::{Habit, Node, Outcomes, Running};
use crate::grpc::{Call, Connection, PREFIX_BYTES};

/// Between a refusal and the caller's next request.
const BACKOFF: Duration = Duration::from_millis(250);
/// What HTTP/2 starts with.
const NARROW_WINDOW: u32 = 65_535;
const CALLERS_A_CONNECTION: usize = 50;
const SERVER_PAUSE: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Log(Arc<Mutex<Outcomes>>);

impl Log {
    fn note<T>(&self, outcome: &Result<T, Status>) {
        self.0.lock().add(outcome);
    }

    async fn note_and_back_off<T>(&self, outcome: Result<T, Status>) {
        self.note(&outcome);
        if outcome.is_err() {
            sleep(BACKOFF).await;
        }
    }

    /// Never lets go of what the request got.
    async fn note_and_hold<T>(&self, outcome: Result<T, Status>) {
        self.note(&outcome);
        pending().await
    }
}

impl Habit {
    pub(super) async fn start(&self, node: &Node, callers: usize, running: &mut Running) -> Result<()> {
        let mut shared = node.connect().await?;
        if let Habit::Impatient(call) = self {
            shared.call(call).await?;
            running.connection = Some(shared.clone());
            running.callers.spawn(Paused::new(node).await?.resume_after(SERVER_PAUSE));
        }
        for number in 0..callers {
            if matches!(self, Habit::Calls(_)) && number > 0 && number.is_multiple_of(CALLERS_A_CONNECTION) {
                shared = node.connect().await?;
            }
            let log = Log(running.outcomes.clone());
            let caller = Caller { node: node.clone(), shared: shared.clone(), number, log };
            running.callers.spawn(caller.run(self.clone()));
        }
        Ok(())
    }
}

struct Caller {
    node: Node,
    shared: Connection,
    number: usize,
    log: Log,
}

impl Caller {
    async fn run(self, habit: Habit) {
        let outcome = match habit {
            Habit::Calls(calls) => self.keep_calling(&calls).await,
            Habit::PausedStream(calls) => self.pause_stream(&calls[self.number % calls.len()]).await,
            Habit::UnfinishedBody(call) if self.number.is_multiple_of(2) => self.stop_in_grpc(&call).await,
            Habit::UnfinishedBody(call) => self.stop_in_json(&call).await,
            Habit::Impatient(call) => self.give_up(call).await,
            Habit::RedisConnection => self.stay_connected().await,
            Habit::RedisCommands(command) => self.keep_commanding(&command).await,
            Habit::UnreadReplies(pipeline) => self.leave_replies(&pipeline).await,
        };
        if let Err(error) = outcome {
            self.log.note::<()>(&Err(Status::unknown(format!("{error:#}"))));
        }
    }

    async fn keep_calling(&self, calls: &[Call]) -> Result<()> {
        for call in calls.iter().cycle().skip(self.number) {
            self.log.note_and_back_off(self.shared.call(call).await).await;
        }
        Ok(())
    }

    async fn pause_stream(&self, call: &Call) -> Result<()> {
        let connection = Connection::with_window(&self.node.address, NARROW_WINDOW).await?;
        let first_bytes = async {
            let mut answer = connection.begin(call).await?;
            match answer.data().await {
                Some(Ok(_)) => Ok(answer),
                _ => connection.finish(answer).await.and(Err(Status::unknown("the stream is empty"))),
            }
        };
        self.log.note_and_hold(first_bytes.await).await;
        Ok(())
    }

    /// However the server gets rid of an unfinished body, that counts as a refusal.
    async fn stop_in_grpc(&self, call: &Call) -> Result<()> {
        let connection = self.node.connect().await?;
        let end = connection.leave_unfinished(call).await.err().context("an unfinished body was served")?;
        self.log.note_and_hold::<()>(Err(Status::resource_exhausted(end.message()))).await;
        Ok(())
    }

    async fn stop_in_json(&self, call: &Call) -> Result<()> {
        let length = u32::from_be_bytes(call.body[1..PREFIX_BYTES].try_into()?);
        let head = format!(
            "POST /unskew.v1.Events/Write HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             content-length: {length}\r\n\r\n"
        );
        let mut socket = BufReader::new(TcpStream::connect(&self.node.address).await?);
        socket.write_all(head.as_bytes()).await?;
        let mut answer = String::new();
        // The server may close the connection at any point.
        let _ = socket.write_all(&call.body[PREFIX_BYTES..]).await;
        let _ = socket.read_line(&mut answer).await;
        self.log.note_and_hold::<()>(Err(Status::resource_exhausted(answer.trim_end()))).await;
        Ok(())
    }

    async fn give_up(&self, mut call: Call) -> Result<()> {
        call.timeout = Some(HeaderValue::try_from(format!("{}m", DEADLINE.as_millis()))?);
        let _ = timeout(DEADLINE, self.shared.call(&call)).await;
        self.log.note(&Ok(()));
        Ok(())
    }

    async fn stay_connected(&self) -> Result<()> {
        let mut socket = self.redis().await?;
        self.log.note_and_hold(redis_reply(&mut socket, b"PING\r\n").await).await;
        Ok(())
    }

    async fn keep_commanding(&self, command: &Bytes) -> Result<()> {
        let mut socket = self.redis().await?;
        loop {
            let reply = redis_reply(&mut socket, command).await;
            // A request that finds no memory is refused, and its connection closed.
            if reply.is_err() {
                socket = self.redis().await?;
            }
            self.log.note_and_back_off(reply).await;
        }
    }

    async fn leave_replies(&self, pipeline: &Bytes) -> Result<()> {
        let mut socket = self.redis().await?;
        self.log.note_and_hold(redis_reply(&mut socket, pipeline).await).await;
        Ok(())
    }

    async fn redis(&self) -> Result<BufReader<TcpStream>> {
        Ok(BufReader::new(TcpStream::connect(("127.0.0.1", self.node.redis_port)).await?))
    }
}

/// Reads only the first line of the reply.
async fn redis_reply(socket: &mut BufReader<TcpStream>, request: &[u8]) -> Result<(), Status> {
    let mut reply = String::new();
    // A connection that is refused may be closed by now, with the reason waiting to be read.
    let _ = socket.write_all(request).await;
    socket.read_line(&mut reply).await.map_err(|error| Status::unknown(error.to_string()))?;
    let reply = reply.trim_end();
    if reply.starts_with("-REFUSED") || reply == "-ERR max number of clients reached" {
        return Err(Status::resource_exhausted(reply));
    }
    if reply.starts_with(['+', ':', '$']) {
        Ok(())
    } else {
        Err(Status::unknown(format!("the reply is {reply:?}")))
    }
}

/// The server stands still until this is dropped.
struct Paused(Pid);

impl Paused {
    /// The signal takes a moment to reach every thread.
    const STOPPING: Duration = Duration::from_millis(20);

    async fn new(node: &Node) -> Result<Self> {
        let paused = Self(Pid::from_raw(node.pid.try_into()?).context("the server has no process id")?);
        kill_process(paused.0, Signal::STOP)?;
        sleep(Self::STOPPING).await;
        Ok(paused)
    }

    async fn resume_after(self, pause: Duration) {
        sleep(pause).await;
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}
