//! One client: read what it has sent, run that as a batch, and send the replies together.
//!
//! Commands on the data are gathered as they are parsed. Anything that is answered on the spot, such as an error or
//! `MULTI`, first runs what has been gathered, so that the replies stay in order.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use unskew_access::Denial;

use crate::arguments::is;
use crate::commands::{Answer, Command, Control, Handler, Rejection, Run, Session};
use crate::database::Database;
use crate::failure::Failure;
use crate::members::Members;
use crate::parse::{Parser, weight};
use crate::pipeline;
use crate::reply::{OK, Reply, Shape};
use crate::server::Server;
use crate::transaction::Transaction;
use crate::wire::{End, Wire};

/// A batch ends at this many requests, or with the one that reaches this weight.
const BATCH_REQUESTS: usize = 2_048;
const BATCH_WEIGHT: usize = 1 << 20;
/// The limit on a request from a client that has yet to show its token.
const STRANGER_WEIGHT: usize = 16 << 10;

struct Connection<'a> {
    server: &'a Server,
    wire: Wire<'a>,
    parser: Parser,
    session: Session,
    transaction: Option<Transaction>,
    gathered: Vec<Command>,
    /// The weight of the commands that are running, and of their answers.
    in_hand: usize,
}

pub async fn run(server: Arc<Server>, stream: TcpStream, id: u64, stop: CancellationToken) {
    let Ok(peer) = stream.peer_addr() else { return };
    let mut connection = Connection::new(&server, stream, id, peer);
    let Err(end) = connection.converse(&stop).await;
    if let Err(End::CutOff(reason)) = Box::pin(connection.into_wire().close(end)).await {
        tracing::warn!(%peer, ?reason, "cut off a Redis client");
    }
}

impl<'a> Connection<'a> {
    fn new(server: &'a Server, stream: TcpStream, id: u64, peer: SocketAddr) -> Self {
        let session = Session::new(server, id, peer);
        Self {
            server,
            wire: Wire::new(server, server.config.tls.accept(stream)),
            parser: Parser::new(if session.is_known() {
                server.config.connection_bytes
            } else {
                STRANGER_WEIGHT
            }),
            session,
            transaction: None,
            gathered: Vec::new(),
            in_hand: 0,
        }
    }

    async fn converse(&mut self, stop: &CancellationToken) -> Result<std::convert::Infallible, End> {
        let mut stopped = pin!(stop.cancelled());
        loop {
            let has_more = self.batch().await?;
            self.wire.flush(self.held()).await?;
            let held = self.held();
            tokio::select! {
                biased;
                () = &mut stopped => return Err(End::Done),
                () = tokio::task::yield_now(), if has_more => {}
                filled = self.wire.fill(held), if !has_more => filled?,
            }
        }
    }

    /// Frees everything else.
    fn into_wire(self) -> Wire<'a> {
        self.wire
    }

    fn held(&self) -> usize {
        self.in_hand + self.parser.held() + self.transaction.as_ref().map_or(0, Transaction::weight)
    }

    /// Tells whether whole requests may be left in the input.
    async fn batch(&mut self) -> Result<bool, End> {
        let (mut requests, mut total) = (0, 0);
        let has_more = loop {
            if requests == BATCH_REQUESTS || total >= BATCH_WEIGHT {
                break Ok(true);
            }
            match self.wire.take(|input| self.parser.next(input)) {
                Ok(Some(request)) => {
                    (requests, total) = (requests + 1, total + weight(&request));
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
        match (Command::new(request), &mut self.transaction) {
            (Err(rejection), _) => Box::pin(self.reject(rejection)).await?,
            (Ok(command), _) if !self.session.is_known() => Box::pin(self.meet(command)).await?,
            (Ok(command), _) if let Run::Control(control) = command.spec.run => {
                Box::pin(self.control(control)).await?
            }
            (Ok(command), None) => self.gathered.push(command),
            (Ok(command), Some(transaction)) => {
                let queued = transaction.push(command, self.server.config.connection_bytes);
                self.wire.output.reply(&Reply::of(queued.map(|()| Reply::Status("QUEUED"))));
            }
        }
        Ok(())
    }

    /// Runs what a stranger may, at once, so that the next command is judged by what came of it.
    async fn meet(&mut self, command: Command) -> Result<(), End> {
        match command.spec.name {
            "quit" => return self.control(Control::Quit).await,
            "auth" | "hello" => self.gathered.push(command),
            _ => {
                let refusal = Reply::Error(Denial::NoToken.into()).into();
                self.observe(&command, Duration::ZERO, &refusal);
                return self.send(refusal).await;
            }
        }
        self.run_gathered().await?;
        if self.session.is_known() {
            self.parser.set_limit(self.server.config.connection_bytes);
        }
        Ok(())
    }

    async fn reject(&mut self, rejection: Rejection) -> Result<(), End> {
        self.run_gathered().await?;
        if rejection.ends_transaction {
            self.transaction = None;
        }
        self.transaction.iter_mut().for_each(Transaction::spoil);
        self.send(Reply::Error(rejection.failure).into()).await
    }

    async fn control(&mut self, control: Control) -> Result<(), End> {
        self.run_gathered().await?;
        let reply = match control {
            Control::Quit => {
                self.wire.output.reply(&OK);
                return Err(End::Done);
            }
            Control::Multi if self.transaction.is_some() => {
                Err(Failure::new("MULTI calls can not be nested"))
            }
            Control::Multi => {
                self.transaction = Some(Transaction::default());
                Ok(OK)
            }
            Control::Discard => {
                self.transaction.take().map(|_| OK).ok_or_else(|| Failure::new("DISCARD without MULTI"))
            }
            Control::Exec => match self.transaction.take().map(Transaction::finish) {
                None => Err(Failure::new("EXEC without MULTI")),
                Some(Err(failure)) => Err(failure),
                Some(Ok(commands)) => return self.exec(commands).await,
            },
        };
        self.send(Reply::of(reply).into()).await
    }

    async fn exec(&mut self, commands: Vec<Command>) -> Result<(), End> {
        self.wire.output.list(Shape::Array, commands.len() as u64);
        self.gathered = commands;
        self.run_gathered().await
    }

    /// Runs them all even if the client goes meanwhile, so that it cannot leave half a transaction by hanging up.
    async fn run_gathered(&mut self) -> Result<(), End> {
        let mut commands = std::mem::take(&mut self.gathered);
        let own_weight = commands.iter().map(|command| weight(&command.arguments)).sum();
        let (mut rest, mut sent) = (&commands[..], Ok(()));
        while let [first, later @ ..] = rest {
            self.in_hand = own_weight;
            let is_allowed = |command: &Command| self.session.may_run(self.server, command.spec).is_ok();
            let group = if later.is_empty() { Vec::new() } else { pipeline::group(rest, is_allowed) };
            rest = &rest[group.len().max(1)..];
            if group.len() > 1 {
                for answer in Box::pin(self.run_group(&group)).await {
                    self.send_unless_failed(answer, &mut sent).await;
                }
                tokio::task::consume_budget().await;
            } else if let Some(answer) = self.run_one(first).await {
                self.send_unless_failed(answer, &mut sent).await;
            }
        }
        commands.clear();
        commands.shrink_to(128);
        (self.gathered, self.in_hand) = (commands, 0);
        sent
    }

    /// `None` for the commands that steer the connection, which are never gathered.
    async fn run_one(&mut self, command: &Command) -> Option<Answer> {
        let (spec, arguments) = (command.spec, command.own_arguments());
        match spec.run {
            Run::Control(_) => None,
            Run::Session(run) => {
                let reply = Reply::of(run(&mut self.session, self.server, arguments));
                self.wire.output.protocol = self.session.protocol;
                Some(reply.into())
            }
            Run::Data(run) => {
                let began = self.server.env.instant();
                let answer = match self.open(command).await {
                    Ok(database) => run(&database, arguments).await,
                    Err(failure) => Reply::Error(failure).into(),
                };
                self.observe(command, self.server.env.instant() - began, &answer);
                Some(answer)
            }
        }
    }

    async fn open(&mut self, Command { spec, .. }: &Command) -> Result<Database<'a>, Failure> {
        self.session.may_run(self.server, spec)?;
        Ok(Database::open(self.server, self.session.database, spec.writes() && spec.has_keys()).await?)
    }

    fn observe(&self, command: &Command, took: Duration, answer: &Answer) {
        if let Some(observer) = &self.server.config.observer {
            observer.served(command.spec.name, took, answer.failure().map(Failure::code));
        }
    }

    async fn run_group(&mut self, group: &[(Handler, &Command)]) -> Vec<Answer> {
        let writes = group.iter().any(|(_, command)| command.spec.writes());
        let began = self.server.env.instant();
        let answers: Vec<_> = match Database::open(self.server, self.session.database, writes).await {
            Ok(database) => pipeline::run(&database, group).await,
            Err(error) => group.iter().map(|_| Reply::Error(error.clone().into()).into()).collect(),
        };
        let took = self.server.env.instant() - began;
        group.iter().zip(&answers).for_each(|((_, command), answer)| self.observe(command, took, answer));
        self.in_hand += answers.iter().map(Answer::weight).sum::<usize>();
        answers
    }

    async fn send_unless_failed(&mut self, answer: Answer, sent: &mut Result<(), End>) {
        if sent.is_ok() {
            *sent = self.send(answer).await;
        }
    }

    async fn send(&mut self, answer: Answer) -> Result<(), End> {
        match answer {
            Answer::Whole(reply) => self.wire.output.reply(&reply),
            Answer::Streamed(members) => Box::pin(self.stream(*members)).await?,
        }
        if self.wire.is_full() { self.wire.flush(self.held()).await } else { Ok(()) }
    }

    async fn stream(&mut self, mut members: Members) -> Result<(), End> {
        let (Server { sets, env, .. }, count, held) =
            (self.server, members.left, self.held() + members.weight());
        let mut page = members.page(sets, env).await;
        if let Err(error) = page {
            self.wire.output.reply(&Reply::Error(error.into()));
            return Ok(());
        }
        self.wire.output.list(members.shape, count);
        loop {
            let strings = page.map_err(|error| End::CutOff(format!("a reply failed half-way: {error}")))?;
            strings.into_iter().for_each(|member| self.wire.output.bulk(&member));
            if members.left == 0 {
                return Ok(());
            }
            if self.wire.is_full() {
                self.wire.flush(held).await?;
            }
            tokio::task::yield_now().await;
            page = members.page(sets, env).await;
        }
    }
}
