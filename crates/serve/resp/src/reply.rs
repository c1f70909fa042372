//! Replies, and their encoding in either version of the protocol.

use bytes::Bytes;

use crate::failure::{Failure, Result};

pub const OK: Reply = Reply::Status("OK");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Null,
    /// Of an `EXEC` that did not run.
    NullArray,
    Status(&'static str),
    Error(Failure),
    Integer(i64),
    Bulk(Bytes),
    /// Lines for a person to read.
    Text(String),
    List(Shape, Vec<Reply>),
    Map(Vec<(&'static str, Reply)>),
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Array,
    Set,
}

impl Reply {
    pub fn count(count: impl Into<u64>) -> Self {
        Self::Integer(count.into().try_into().unwrap_or(i64::MAX))
    }

    pub fn bulk(bytes: impl Into<Bytes>) -> Self {
        Self::Bulk(bytes.into())
    }

    pub fn optional(bytes: Option<Bytes>) -> Self {
        bytes.map_or(Self::Null, Self::Bulk)
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Shape::Array, items.into_iter().collect())
    }

    pub fn of(outcome: Result<Self>) -> Self {
        outcome.unwrap_or_else(Self::Error)
    }

    /// About what it holds in memory.
    pub fn weight(&self) -> usize {
        match self {
            Self::Bulk(bytes) => bytes.len(),
            Self::List(_, items) => items.iter().map(|item| size_of::<Self>() + item.weight()).sum(),
            _ => 0,
        }
    }
}

/// Replies that are not yet sent.
#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
}

impl Output {
    pub fn reply(&mut self, reply: &Reply) {
        match (reply, self.protocol) {
            (Reply::Null, Protocol::Resp2) => self.line(b'$', b"-1"),
            (Reply::NullArray, Protocol::Resp2) => self.line(b'*', b"-1"),
            (Reply::Null | Reply::NullArray, Protocol::Resp3) => self.line(b'_', b""),
            (Reply::Status(status), _) => self.line(b'+', status.as_bytes()),
            (Reply::Error(failure), _) => self.line(b'-', failure.line().as_bytes()),
            (Reply::Integer(number), _) => self.number(b':', *number),
            (Reply::Bulk(bytes), _) => self.bulk(bytes),
            (Reply::Text(text), Protocol::Resp2) => self.bulk(text.as_bytes()),
            (Reply::Text(text), Protocol::Resp3) => self.string(b'=', format!("txt:{text}").as_bytes()),
            (Reply::List(shape, items), _) => {
                self.list(*shape, items.len() as u64);
                items.iter().for_each(|item| self.reply(item));
            }
            (Reply::Map(pairs), _) => self.map(pairs),
        }
    }

    /// Starts a list, whose items must follow.
    pub fn list(&mut self, shape: Shape, length: u64) {
        let is_set = matches!((shape, self.protocol), (Shape::Set, Protocol::Resp3));
        self.number(if is_set { b'~' } else { b'*' }, length);
    }

    pub fn bulk(&mut self, bytes: &[u8]) {
        self.string(b'$', bytes);
    }

    fn map(&mut self, pairs: &[(&str, Reply)]) {
        match self.protocol {
            Protocol::Resp2 => self.number(b'*', 2 * pairs.len()),
            Protocol::Resp3 => self.number(b'%', pairs.len()),
        }
        for (name, value) in pairs {
            self.bulk(name.as_bytes());
            self.reply(value);
        }
    }

    fn string(&mut self, kind: u8, bytes: &[u8]) {
        self.number(kind, bytes.len());
        self.end_with(bytes);
    }

    fn number(&mut self, kind: u8, number: impl itoa::Integer) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.end_with(text);
    }

    fn end_with(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }
}
