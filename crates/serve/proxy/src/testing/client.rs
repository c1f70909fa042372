//! A client that sends what it is told to.

use std::net::SocketAddr;

use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use unskew_base::Env;

use super::{outcome, soon};
use crate::relay::{Socket, handshake};
use crate::transport::{Budget, Compression, Framing, Reader, Writer};
use crate::wire::{Envelope, Opcode, Outcome, Parameters, Put, Request, Version};

pub struct Client {
    pub version: Version,
    pub reader: Reader<ReadHalf<Box<dyn Socket>>>,
    pub writer: Writer<WriteHalf<Box<dyn Socket>>>,
}

impl Client {
    /// It has sent nothing yet.
    pub async fn connect(address: SocketAddr, version: Version) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(Box::new(socket), version)
    }

    pub fn over(socket: Box<dyn Socket>, version: Version) -> Self {
        let (from, to) = tokio::io::split(socket);
        let budget = Budget::new(1 << 30);
        let reader = Reader::of_responses(from, 1 << 30, budget.clone(), Env::system());
        Self { version, reader, writer: Writer::of_requests(to, budget) }
    }

    pub async fn start(address: SocketAddr, version: Version, compression: Option<&str>) -> Self {
        let mut client = Self::connect(address, version).await;
        let answer = client.startup(compression).await;
        assert!(
            matches!(answer.opcode, Opcode::READY | Opcode::AUTHENTICATE),
            "{:?}",
            super::error_of(&answer)
        );
        client
    }

    pub async fn startup(&mut self, compression: Option<&str>) -> Envelope {
        let options: Vec<_> = compression
            .map(|name| ("COMPRESSION", name))
            .into_iter()
            .chain([("CQL_VERSION", "3.0.0")])
            .collect();
        let answer = self.ask(handshake::startup(self.version, &options)).await;
        if answer.opcode != Opcode::ERROR {
            self.reader.framing = Framing::new(self.version, compression.and_then(Compression::named));
            self.writer.change_framing(self.reader.framing).await.unwrap();
        }
        answer
    }

    pub async fn log_in(&mut self, name: &str, password: &str) -> Envelope {
        let mut body = Vec::new();
        body.put_long_string(&format!("\0{name}\0{password}"));
        self.ask(Envelope::new(self.version, Opcode::AUTH_RESPONSE, body)).await
    }

    pub async fn send(&mut self, stream: i16, request: Envelope) {
        self.writer.send(&Envelope { stream, ..request }).await.unwrap();
        self.writer.flush().await.unwrap();
    }

    pub async fn send_query(&mut self, stream: i16, text: &str) {
        self.send(stream, Request::query(text).encode(self.version)).await;
    }

    /// `None` if the connection is closed.
    pub async fn try_receive(&mut self) -> Option<Envelope> {
        soon(self.reader.next()).await.ok()
    }

    pub async fn receive(&mut self) -> Envelope {
        soon(self.reader.next()).await.unwrap()
    }

    pub async fn ask(&mut self, request: Envelope) -> Envelope {
        self.send(1, request).await;
        let answer = self.receive().await;
        assert_eq!(answer.stream, 1);
        answer
    }

    pub async fn query(&mut self, text: &str) -> Envelope {
        self.ask(Request::query(text).encode(self.version)).await
    }

    /// Returns the statement's id.
    pub async fn prepare(&mut self, text: &str) -> Vec<u8> {
        let answer = self.ask(Request::Prepare { text, keyspace: None }.encode(self.version)).await;
        let Outcome::Prepared(prepared) = outcome(&answer) else { panic!("{:?}", super::error_of(&answer)) };
        prepared.id.into()
    }

    pub async fn execute(&mut self, id: &[u8], parameters: Parameters<'_>) -> Envelope {
        self.ask(Request::Execute { id, result_metadata_id: None, parameters }.encode(self.version)).await
    }
}
