//! Reads a client's requests, and keeps track of its [`Context`].
//!
//! The database runs one connection's requests side by side. So a request that changes the context runs alone: it
//! waits for all before it, also those that a layer holds or has sent for others, and nothing is read until it is
//! answered. Every other request therefore runs in the context that its call names.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use tokio::io::AsyncRead;

use super::kinds::{Duty, Kind};
use super::link::{Link, Output, Side};
use super::nodes::Assignment;
use super::session::within;
use super::{Call, Connection, Context, Layer, Role, handshake};
use crate::topology;
use crate::transport::{Framing, RESPONSE, ReadError, Reader};
use crate::wire::{Envelope, Opcode, Outcome, Request, Response, Version, code};

/// What a client may send, and how long it may be silent, until it has logged in.
pub const LARGEST_BEFORE_LOGIN: usize = 128 << 10;
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    BeforeStartup,
    LoggingIn,
    Ready,
}

pub struct Requests {
    link: Arc<Link>,
    layer: Arc<dyn Layer>,
    id: u64,
    phase: Phase,
    context: Arc<Context>,
    framing: Framing,
    /// The next login's name is its role.
    reads_login: bool,
    assignment: Option<Assignment>,
}

impl Requests {
    pub fn new(link: Arc<Link>, layer: Arc<dyn Layer>, id: u64, assignment: Assignment) -> Self {
        let context =
            Context { node: link.node, version: Version::V4, role: Role::Opaque(id), keyspace: None };
        let framing = Framing::default();
        Self {
            link,
            layer,
            id,
            phase: Phase::BeforeStartup,
            context: context.into(),
            framing,
            reads_login: false,
            assignment: Some(assignment),
        }
    }

    /// Ends when the connection should.
    pub async fn read(mut self, first: Envelope, reader: &mut Reader<impl AsyncRead + Unpin>) {
        let mut next = Ok(first);
        let error = loop {
            let handled = match next {
                Ok(request) => self.handle(request).await,
                Err(error) => Err(error),
            };
            if let Err(error) = handled {
                break error;
            }
            self.link.room_for_request().await;
            reader.framing = self.framing;
            next = if self.phase == Phase::Ready {
                reader.largest = self.link.relay.config.request_bytes;
                reader.next().await
            } else {
                within(&self.link.relay.env, LOGIN_TIMEOUT, reader.next())
                    .await
                    .unwrap_or(Err(ReadError::Closed))
            };
        };
        let error = match error {
            ReadError::Version { stream, .. } if self.phase != Phase::BeforeStartup => {
                self.wrong_version(stream)
            }
            error => error,
        };
        refusal(error).into_iter().for_each(|refusal| self.link.push(Side::Client, refusal));
    }

    async fn handle(&mut self, request: Envelope) -> Result<(), ReadError> {
        let Envelope { version, stream, opcode, .. } = request;
        if self.phase != Phase::BeforeStartup && version != self.context.version {
            return Err(self.wrong_version(stream));
        }
        if stream < 0 || !opcode.is_request() {
            return Err(ReadError::Protocol { version, stream, problem: "The message is no request" });
        }
        if opcode.is_statement() && self.phase == Phase::Ready {
            self.statement(request).await;
            return Ok(());
        }
        let call = self.call(request);
        match (opcode, self.phase) {
            (Opcode::STARTUP, Phase::BeforeStartup) => return Box::pin(self.start(call)).await,
            (Opcode::STARTUP, _) => call.refuse(code::PROTOCOL, "The connection is already started"),
            (Opcode::AUTH_RESPONSE, Phase::LoggingIn | Phase::Ready) => {
                return Box::pin(self.log_in(call)).await;
            }
            (Opcode::OPTIONS, _) => {
                call.forward_then(|call, answer| {
                    call.answer(handshake::supported(&answer).unwrap_or(answer))
                });
            }
            (Opcode::REGISTER, Phase::Ready) => {
                // A driver registers its control connection, which carries none of the application's requests.
                drop(self.assignment.take());
                call.forward();
            }
            // Some authenticators would let it run, and no layer would have seen it.
            _ => call.refuse(code::PROTOCOL, "Unexpected message: expecting STARTUP and a login first"),
        }
        Ok(())
    }

    async fn start(&mut self, call: Call) -> Result<(), ReadError> {
        let version = call.request().version;
        let (startup, compression) = match handshake::split_startup(call.request()) {
            Ok(parts) => parts,
            Err(problem) => {
                call.refuse(code::PROTOCOL, problem);
                return Ok(());
            }
        };
        let answer = self.alone(startup).await?;
        if let Some(objection) = self.link.relay.nodes.objection(&answer) {
            tracing::error!(node = %self.link.node, "refused a client: {objection}");
            call.refuse(code::BAD_CREDENTIALS, &format!("The proxy refuses: {objection}"));
            return Err(ReadError::Closed);
        }
        let opcode = answer.opcode;
        self.reads_login = handshake::checks_passwords(&answer);
        if !matches!(opcode, Opcode::READY | Opcode::AUTHENTICATE) {
            call.answer(answer);
            return Ok(());
        }
        self.phase = Phase::LoggingIn;
        self.framing = Framing::new(version, compression);
        Arc::make_mut(&mut self.context).version = version;
        self.link.push(Side::Database, Output::Framing(Framing::new(version, None)));
        if opcode == Opcode::READY {
            self.admit(Role::Anonymous).await;
        }
        call.answer(answer);
        self.link.push(Side::Client, Output::Framing(self.framing));
        Ok(())
    }

    async fn log_in(&mut self, call: Call) -> Result<(), ReadError> {
        let answer = self.alone(call.request().clone()).await?;
        match answer.opcode {
            Opcode::AUTH_SUCCESS => {
                let name = handshake::login_name(call.request()).filter(|_| self.reads_login);
                self.admit(name.map_or(Role::Opaque(self.id), |name| Role::Named(name.into()))).await;
            }
            Opcode::AUTH_CHALLENGE => self.reads_login = false,
            _ => {}
        }
        call.answer(answer);
        Ok(())
    }

    async fn admit(&mut self, role: Role) {
        self.phase = Phase::Ready;
        Arc::make_mut(&mut self.context).role = role;
        topology::refresh_if_old(&self.link, self.context.version);
        self.layer.clone().connected(Connection::new(&self.link, self.context.version)).await;
    }

    async fn statement(&mut self, request: Envelope) {
        if self.link.read(|state| state.draining) {
            // Every driver knows from this code that the request did not run, and sends it to the next node.
            return self.call(request).refuse(code::IS_BOOTSTRAPPING, "The proxy is shutting down");
        }
        match self.classify(request) {
            Route::Malformed(call) => call.refuse(code::PROTOCOL, "The request is malformed"),
            Route::Layer(call) => self.layer.clone().call(call),
            Route::Topology(call, read) => topology::answer(call, read),
            Route::Alone(call) => Box::pin(self.change_keyspace(call)).await,
        }
    }

    fn classify(&self, envelope: Envelope) -> Route {
        let kind_of =
            |text, keyspace: Option<&str>| Kind::of(text, keyspace.or(self.context.keyspace.as_deref()));
        let (kind, duty) = match Request::parse(&envelope) {
            Err(_) => return Route::Malformed(self.call(envelope)),
            Ok(Request::Query { text, parameters }) => (kind_of(text, parameters.keyspace), None),
            Ok(Request::Prepare { text, keyspace }) => {
                (Kind::Ordinary, Some(Duty::NoteKind(kind_of(text, keyspace))))
            }
            Ok(Request::Batch(_)) => (Kind::Ordinary, None),
            Ok(Request::Execute { id, parameters, .. }) => match self.link.relay.prepared.get(id) {
                Some(kind) => (kind, None),
                None => {
                    // A `USE` has no values.
                    let kind = if parameters.values.count == 0 { Kind::Use } else { Kind::Ordinary };
                    (kind, Some(Duty::FindKind(id.into())))
                }
            },
        };
        let is_unknown = matches!(duty, Some(Duty::FindKind(_)));
        let changed = is_unknown.then(|| envelope.asking_for_metadata()).flatten();
        let mut call = self.call(changed.unwrap_or(envelope));
        call.duty = duty.or(matches!(kind, Kind::SchemaChange).then_some(Duty::AwaitAgreement));
        match kind {
            Kind::Ordinary | Kind::SchemaChange => Route::Layer(call),
            Kind::Use => Route::Alone(call),
            Kind::Topology(read) => Route::Topology(call, read),
        }
    }

    /// The layer gets the call as any other, since it may turn out to be no `USE`.
    async fn change_keyspace(&mut self, mut call: Call) {
        self.wait_for_earlier_requests().await;
        let (sender, receiver) = tokio::sync::oneshot::channel();
        call.witness = Some(sender);
        self.layer.clone().call(call);
        if let Ok(answer) = receiver.await
            && let Ok(Response { outcome: Outcome::SetKeyspace(keyspace), .. }) = Response::parse(&answer)
        {
            Arc::make_mut(&mut self.context).keyspace = Some(keyspace.into());
        }
    }

    /// Sends the request of the one call that is then open.
    async fn alone(&self, request: Envelope) -> Result<Envelope, ReadError> {
        self.wait_for_earlier_requests().await;
        self.link.ask(request).await.map_err(|_| ReadError::Closed)
    }

    async fn wait_for_earlier_requests(&self) {
        self.link.until(|state| state.calls == 1 && state.in_flight() == 0).await;
    }

    fn call(&self, request: Envelope) -> Call {
        Call::new(self.link.clone(), self.context.clone(), request)
    }

    fn wrong_version(&self, stream: i16) -> ReadError {
        let problem = "Invalid message version: the connection was started with another";
        ReadError::Protocol { version: self.context.version, stream, problem }
    }
}

enum Route {
    Malformed(Call),
    Layer(Call),
    Topology(Call, Arc<topology::TopologyRead>),
    Alone(Call),
}

/// The last thing that a client is told.
pub fn refusal(error: ReadError) -> Option<Output> {
    match error {
        ReadError::Closed => None,
        ReadError::Protocol { version, stream, problem } => {
            tracing::debug!(problem, "a CQL client broke the protocol");
            Some(Output::Envelope(Envelope { stream, ..Envelope::error(version, code::PROTOCOL, problem) }))
        }
        ReadError::Version { number, stream } => Some(Output::Raw(version_refusal(number, stream))),
    }
}

/// An older client gets a header of its own version, and a newer one of our newest. Drivers look for the words.
fn version_refusal(number: u8, stream: i16) -> Vec<u8> {
    let message =
        format!("Invalid or unsupported protocol version ({number}); supported versions are (4/v4, 5/v5)");
    let body = Envelope::error(Version::V4, code::PROTOCOL, &message).body;
    let mut bytes = vec![RESPONSE | number.clamp(1, Version::V5 as u8), 0];
    bytes.put_int(stream.into(), if number <= 2 { 1 } else { 2 });
    bytes.put_u8(Opcode::ERROR.0);
    bytes.put_u32(body.len() as u32);
    bytes.put_slice(&body);
    bytes
}
