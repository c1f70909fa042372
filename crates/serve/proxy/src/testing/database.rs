//! A mock node. It answers the handshake, `USE`, `PREPARE` and reads of the topology by itself, and leaves every other
//! statement to the test.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::BufMut;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use unskew_base::Env;
use unskew_base::tls::Acceptor;

use super::{MockNode, soon, system};
use crate::relay::Config;
use crate::transport::{Budget, Framing, Reader, Writer};
use crate::wire::{Cursor, Envelope, Metadata, Opcode, Outcome, Put, Request, Version, code};

pub const PASSWORD: &str = "hunter2";
pub const PASSWORD_AUTHENTICATOR: &str = "org.apache.cassandra.auth.PasswordAuthenticator";

pub struct Database {
    pub address: SocketAddr,
    pub state: Arc<Mutex<State>>,
    received: UnboundedReceiver<Received>,
    stop: CancellationToken,
}

pub type Script = Arc<dyn Fn(&Received) -> Envelope + Send + Sync>;

pub struct State {
    pub local: MockNode,
    pub peers: Vec<MockNode>,
    pub has_peers_v2: bool,
    pub authenticator: Option<&'static str>,
    pub tls: Acceptor,
    /// Each statement's text and keyspace, by its id.
    pub prepared: HashMap<Vec<u8>, (String, Option<String>)>,
    /// Answers the statements. Without one, they come out of [`Database::next`].
    pub script: Option<Script>,
    registered: Vec<(Version, Outbox)>,
    received: UnboundedSender<Received>,
}

/// `None` closes the connection.
type Outbox = UnboundedSender<Option<Envelope>>;

/// A statement that waits for its answer.
pub struct Received {
    pub request: Envelope,
    /// Also that of a prepared statement. Empty for a batch.
    pub text: String,
    pub keyspace: Option<String>,
    outbox: Outbox,
}

impl Received {
    pub fn answer(&self, answer: Envelope) {
        let answer = match (Request::parse(&self.request), super::outcome(&answer)) {
            (Ok(Request::Execute { parameters, .. }), Outcome::Rows(rows)) if parameters.skip_metadata => {
                answer.without_metadata(rows)
            }
            _ => answer,
        };
        drop(self.outbox.send(Some(Envelope { stream: self.request.stream, ..answer })));
    }

    /// One cell, with the statement's text.
    pub fn echo(&self) -> Envelope {
        super::cell(self.request.version, self.text.as_bytes())
    }

    pub fn close_connection(&self) {
        drop(self.outbox.send(None));
    }
}

impl Database {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, received) = unbounded_channel();
        let state = Arc::new(Mutex::new(State {
            local: MockNode::new(1, address),
            peers: Vec::new(),
            has_peers_v2: true,
            authenticator: None,
            tls: Acceptor::default(),
            prepared: HashMap::new(),
            script: None,
            registered: Vec::new(),
            received: sender,
        }));
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(accept(listener, state.clone(), stop.clone())));
        Self { address, state, received, stop }
    }

    /// It answers each statement with its text.
    pub async fn echoing() -> Self {
        let database = Self::start().await;
        database.answer_with(Received::echo);
        database
    }

    pub fn config(&self) -> Config {
        Config::new(vec![self.address.to_string()])
    }

    pub fn answer_with(&self, script: impl Fn(&Received) -> Envelope + Send + Sync + 'static) {
        self.state.lock().script = Some(Arc::new(script));
    }

    pub async fn next(&mut self) -> Received {
        soon(self.received.recv()).await.unwrap()
    }

    /// To every connection that has registered.
    pub fn push_event(&self, body: &[u8]) {
        for (version, outbox) in &self.state.lock().registered {
            drop(outbox.send(Some(Envelope {
                stream: -1,
                ..Envelope::new(*version, Opcode::EVENT, body.to_vec())
            })));
        }
    }

    /// Closes its listener and its connections.
    pub fn stop(&self) {
        self.stop.cancel();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>, stop: CancellationToken) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(stop.clone().run_until_cancelled_owned(serve(socket, state.clone())));
    }
}

async fn serve(socket: TcpStream, state: Arc<Mutex<State>>) {
    let (from, to) = tokio::io::split(state.lock().tls.accept(socket));
    let budget = Budget::new(1 << 30);
    let mut reader = Reader::of_requests(from, 1 << 30, budget.clone(), Env::system());
    let mut writer = Writer::of_responses(to, budget);
    let (outbox, mut answers) = unbounded_channel();
    let read = async {
        let mut keyspace = None;
        while let Ok(request) = reader.next().await {
            if request.opcode == Opcode::STARTUP {
                reader.framing = Framing::new(request.version, None);
            }
            let received =
                Received { request, text: String::new(), keyspace: keyspace.clone(), outbox: outbox.clone() };
            state.lock().handle(received, &mut keyspace);
        }
    };
    let write = async {
        while let Some(Some(answer)) = answers.recv().await {
            writer.send(&answer).await?;
            if matches!(answer.opcode, Opcode::READY | Opcode::AUTHENTICATE) {
                writer.change_framing(Framing::new(answer.version, None)).await?;
            }
            if answers.is_empty() {
                writer.flush().await?;
            }
        }
        writer.flush().await
    };
    tokio::select! {
        () = read => {}
        _ = write => {}
    }
}

impl State {
    fn handle(&mut self, mut received: Received, keyspace: &mut Option<String>) {
        let request = received.request.clone();
        let version = request.version;
        match Request::parse(&request) {
            Err(_) => return received.answer(self.handshake(&received)),
            Ok(Request::Prepare { text, .. }) => {
                return received.answer(self.prepare(version, text, keyspace));
            }
            Ok(Request::Batch(_)) => {}
            Ok(Request::Query { text, .. }) => received.text = text.into(),
            Ok(Request::Execute { id, .. }) => match self.prepared.get(id) {
                Some(statement) => (received.text, received.keyspace) = statement.clone(),
                None => return received.answer(Envelope::unprepared(version, id)),
            },
        }
        if let Some((_, name)) = received.text.split_once("USE ") {
            let name = if name.starts_with('"') { name.replace('"', "") } else { name.to_lowercase() };
            let mut body = 3i32.to_be_bytes().to_vec();
            body.put_string(keyspace.insert(name));
            return received.answer(Envelope::new(version, Opcode::RESULT, body));
        }
        match system::read(self, &received).or_else(|| self.script.as_ref().map(|script| script(&received))) {
            Some(answer) => received.answer(answer),
            None => drop(self.received.send(received)),
        }
    }

    fn handshake(&mut self, received: &Received) -> Envelope {
        let Envelope { version, opcode, body: request, .. } = &received.request;
        let mut body = Vec::new();
        let opcode = match (*opcode, self.authenticator) {
            (Opcode::OPTIONS, _) => return Envelope::new(*version, Opcode::SUPPORTED, supported()),
            (Opcode::STARTUP, _) if request.windows(11).any(|word| word == b"COMPRESSION") => {
                return Envelope::error(*version, code::PROTOCOL, "the mock has no compression");
            }
            (Opcode::STARTUP, Some(class)) => {
                body.put_string(class);
                Opcode::AUTHENTICATE
            }
            (Opcode::AUTH_RESPONSE, _) if Cursor(request).long_string().unwrap().ends_with(PASSWORD) => {
                body.put_cell(None);
                Opcode::AUTH_SUCCESS
            }
            (Opcode::AUTH_RESPONSE, _) => {
                return Envelope::error(*version, code::BAD_CREDENTIALS, "wrong password");
            }
            (Opcode::REGISTER, _) => {
                self.registered.push((*version, received.outbox.clone()));
                Opcode::READY
            }
            _ => Opcode::READY,
        };
        Envelope::new(*version, opcode, body)
    }

    /// It describes no markers and no columns.
    fn prepare(&mut self, version: Version, text: &str, keyspace: &Option<String>) -> Envelope {
        let id = xxhash_rust::xxh3::xxh3_128(format!("{keyspace:?}{text}").as_bytes()).to_be_bytes();
        self.prepared.insert(id.into(), (text.into(), keyspace.clone()));
        let mut body = 4i32.to_be_bytes().to_vec();
        (0..if version == Version::V5 { 2 } else { 1 }).for_each(|_| body.put_short_bytes(&id));
        body.put_slice(&[0; 12]);
        Metadata::default().encode(&mut body);
        Envelope::new(version, Opcode::RESULT, body)
    }
}

fn supported() -> Vec<u8> {
    let options: [(&str, &[&str]); 6] = [
        ("CQL_VERSION", &["3.4.7"]),
        ("COMPRESSION", &["snappy", "zstd", "lz4"]),
        ("PROTOCOL_VERSIONS", &["3/v3", "4/v4", "5/v5", "6/v6-beta"]),
        ("SCYLLA_SHARD", &["0"]),
        ("SCYLLA_SHARD_AWARE_PORT", &["19042"]),
        ("TABLETS_ROUTING_V1", &[""]),
    ];
    let mut body = Vec::new();
    body.put_u16(options.len() as u16);
    for (name, values) in options {
        body.put_string(name);
        body.put_string_list(values);
    }
    body
}
