//! One client: read what it has sent, run that as a batch, and send the replies together.
//!
//! Commands on the data are gathered as they are parsed. Anything that is answered on the spot, such as an error or
//! `MULTI`, first runs what has been gathered, so that the replies stay in order. `running` does that, and `control`
//! has the commands that steer the connection.

mod control;
mod running;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use unskew_base::access::Denial;

use crate::admission::Admission;
use crate::arguments::is;
use crate::audit;
use crate::commands::{Command, Control, Rejection, Run, Session};
use crate::parse::{Parser, weight};
use crate::reply::Reply;
use crate::server::Server;
use crate::socket::{BufferedSocket, End};
use crate::transaction::Transaction;

/// A batch ends at this many requests, or with the one that reaches this weight.
const BATCH_REQUESTS: usize = 2_048;
const BATCH_WEIGHT: usize = 1 << 20;
/// The limit on a request from a client that has yet to show its token.
const UNAUTHENTICATED_WEIGHT: usize = 16 << 10;

struct Connection<'a> {
    server: &'a Server,
    socket: BufferedSocket<'a>,
    parser: Parser,
    session: Session,
    admission: Admission,
    transaction: Option<Transaction>,
    gathered: Vec<Command>,
    /// The weight of the commands that are running, and of their answers.
    running_weight: usize,
}

pub async fn run(server: Arc<Server>, stream: TcpStream, id: u64, stop: CancellationToken) {
    let Ok(peer) = stream.peer_addr() else { return };
    let mut connection = Connection::new(&server, stream, id, peer);
    let Err(end) = audit::on_behalf_of(connection.session.actor(), connection.serve_requests(&stop)).await;
    if let Err(End::CutOff(reason)) = Box::pin(connection.into_socket().close(end)).await {
        tracing::warn!(%peer, ?reason, "cut off a Redis client");
    }
}

fn request_limit(server: &Server, session: &Session) -> usize {
    if session.is_authenticated() { server.config.connection_bytes } else { UNAUTHENTICATED_WEIGHT }
}

impl<'a> Connection<'a> {
    fn new(server: &'a Server, stream: TcpStream, id: u64, peer: SocketAddr) -> Self {
        let session = Session::new(server, id, peer);
        Self {
            server,
            socket: BufferedSocket::new(server, server.config.tls.accept(stream), id),
            parser: Parser::new(request_limit(server, &session)),
            session,
            admission: Admission::new(id),
            transaction: None,
            gathered: Vec::new(),
            running_weight: 0,
        }
    }

    async fn serve_requests(&mut self, stop: &CancellationToken) -> Result<std::convert::Infallible, End> {
        let mut stopped = pin!(stop.cancelled());
        loop {
            let has_more = self.batch().await?;
            self.socket.flush(self.buffered()).await?;
            let buffered = self.buffered();
            tokio::select! {
                biased;
                () = &mut stopped => return Err(End::Done),
                () = tokio::task::yield_now(), if has_more => {}
                filled = self.socket.fill(buffered), if !has_more => filled?,
            }
        }
    }

    /// Frees everything else.
    fn into_socket(self) -> BufferedSocket<'a> {
        self.socket
    }

    fn buffered(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, Transaction::weight);
        self.running_weight + self.parser.buffered() + queued + self.session.watched.weight()
    }

    /// Tells whether whole requests may be left in the input.
    async fn batch(&mut self) -> Result<bool, End> {
        let mut requests = 0;
        let mut total = 0;
        let has_more = loop {
            if requests == BATCH_REQUESTS || total >= BATCH_WEIGHT {
                break Ok(true);
            }
            match self.socket.take(|input| self.parser.next(input)) {
                Ok(Some(request)) => {
                    requests += 1;
                    total += weight(&request);
                    self.accept(request).await?;
                }
                Ok(None) => break Ok(false),
                Err(failure) => break Err(End::Refused(failure)),
            }
        };
        self.run_gathered().await?;
        has_more
    }

    async fn accept(&mut self, request: Vec<Bytes>) -> Result<(), End> {
        // A web page can make a browser send HTTP to this port, with commands in the body.
        if is(&request[0], "post") || is(&request[0], "host:") {
            return Err(End::CutOff("it speaks HTTP".into()));
        }
        self.session.count_request(self.server);
        match (Command::new(request), &mut self.transaction) {
            (Err(rejection), _) => Box::pin(self.reject(rejection)).await?,
            (Ok(command), _) if !self.session.is_authenticated() => {
                Box::pin(self.run_unauthenticated(command)).await?
            }
            (Ok(command), _) if let Run::Control(control) = command.spec.run => {
                Box::pin(self.control(control, &command)).await?
            }
            (Ok(command), None) => self.gathered.push(command),
            (Ok(command), Some(transaction)) => {
                let queued = transaction.push(command, self.server.config.connection_bytes);
                self.socket.output.reply(&Reply::of(queued.map(|()| Reply::Status("QUEUED"))));
            }
        }
        Ok(())
    }

    /// Runs what a client may before it has logged in, at once, so that the next command is judged by what came of it.
    async fn run_unauthenticated(&mut self, command: Command) -> Result<(), End> {
        match command.spec.name {
            "quit" => return self.control(Control::Quit, &command).await,
            "reset" => return self.control(Control::Reset, &command).await,
            "auth" | "hello" => self.gathered.push(command),
            name => {
                // Its secret may have been removed since the commands before this one came.
                self.run_gathered().await?;
                self.transaction.iter_mut().for_each(Transaction::mark_failed);
                self.session.actor().log_refusal(name, &Denial::NoToken);
                let refusal = Reply::Error(Denial::NoToken.into()).into();
                self.observe(&command, Duration::ZERO, &refusal);
                return self.send(refusal).await;
            }
        }
        self.run_gathered().await?;
        self.parser.set_limit(request_limit(self.server, &self.session));
        Ok(())
    }

    async fn reject(&mut self, rejection: Rejection) -> Result<(), End> {
        self.run_gathered().await?;
        if rejection.ends_transaction {
            self.end_transaction();
        }
        self.transaction.iter_mut().for_each(Transaction::mark_failed);
        self.send(Reply::Error(rejection.failure).into()).await
    }
}
