//! A client that shows replies as they were sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub type Request = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frame {
    /// With its first byte, as in `+OK` or `$text`, and with bytes outside ASCII escaped.
    Item(String),
    List(char, Vec<Frame>),
}

impl Frame {
    pub fn text(&self) -> String {
        match self {
            Self::Item(text) => text.clone(),
            Self::List(kind, items) => {
                format!("{kind}[{}]", items.iter().map(Self::text).collect::<Vec<_>>().join(" "))
            }
        }
    }

    pub fn items(self) -> Vec<Self> {
        match self {
            Self::Item(text) => panic!("{text} is no list"),
            Self::List(_, items) => items,
        }
    }
}

pub fn words(line: &str) -> Request {
    line.split(' ').map(Vec::from).collect()
}

pub fn encode(request: &Request) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", request.len()).into_bytes();
    for argument in request {
        bytes.extend_from_slice(&[format!("${}\r\n", argument.len()).as_bytes(), argument, b"\r\n"].concat());
    }
    bytes
}

pub trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

/// Only so that a test which hangs fails.
pub const TIMEOUT: Option<Duration> = Some(Duration::from_secs(120));

pub struct Client(BufReader<Box<dyn Socket>>);

impl Client {
    pub fn new(socket: impl Socket + 'static) -> Self {
        Self(BufReader::new(Box::new(socket)))
    }

    pub fn connect(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(TIMEOUT).unwrap();
        socket.set_write_timeout(TIMEOUT).unwrap();
        Self::new(socket)
    }

    pub fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).unwrap();
        (!line.is_empty()).then(|| String::from_utf8(line).unwrap().strip_suffix("\r\n").unwrap().into())
    }

    /// `None` once the server has closed the connection.
    pub fn read(&mut self) -> Option<Frame> {
        let line = self.line()?;
        let kind = line.chars().next().unwrap();
        Some(match (kind, line[1..].parse::<usize>()) {
            ('$' | '=', Ok(length)) => {
                let mut bytes = vec![0; length + 2];
                self.0.read_exact(&mut bytes).unwrap();
                assert_eq!(bytes.split_off(length), b"\r\n");
                Frame::Item(if bytes.is_ascii() {
                    format!("{kind}{}", str::from_utf8(&bytes).unwrap())
                } else {
                    format!("{kind}{}", bytes.escape_ascii())
                })
            }
            ('*' | '~', Ok(length)) => Frame::List(kind, self.read_many(length)),
            ('%', Ok(length)) => Frame::List(kind, self.read_many(2 * length)),
            ('$', Err(_)) => Frame::Item("nil".into()),
            _ => Frame::Item(line),
        })
    }

    pub fn read_many(&mut self, count: usize) -> Vec<Frame> {
        (0..count).map(|_| self.read().unwrap()).collect()
    }

    pub fn read_to_end(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.read()).map(|frame| frame.text()).collect()
    }

    pub fn pipeline(&mut self, requests: &[Request]) -> Vec<Frame> {
        self.write(&requests.iter().map(encode).collect::<Vec<_>>().concat()).unwrap();
        self.read_many(requests.len())
    }

    pub fn call(&mut self, line: &str) -> Frame {
        self.pipeline(&[words(line)]).remove(0)
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.call(line).text()
    }
}
