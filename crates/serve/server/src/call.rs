//! A request and its reply, whichever protocol they travel by.
//!
//! Messages stay encoded between the socket and the handler. Only the handler decodes a request, so one that is refused,
//! forwarded or answered by another's query is never decoded here. A reply is encoded once, however many callers get it.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::Uri;
use prost::Message;
use prost_reflect::MethodDescriptor;
use tonic::Status;
use unskew_base::Instant;
use unskew_base::access::{Grant, Pass, Right, Scope};
use unskew_base::audit::Actor;
use unskew_base::gate::Work;
use unskew_proto::methods;

use crate::answer;
use crate::status::undecodable;

/// What stands behind a port.
#[tonic::async_trait]
pub(crate) trait Service: Send + Sync {
    /// The caller has been identified, but its rights have not been checked.
    async fn dispatch(&self, call: Call) -> Result<Served, Status>;

    /// Why it should get no requests, if so.
    fn unready(&self) -> Option<&'static str>;

    /// The text of `/metrics`.
    async fn metrics(&self, caller: &Caller) -> String;

    /// Whether the dashboard shows a proxy's page, and not a server's.
    fn is_proxy(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub(crate) struct Call {
    pub method: Arc<Method>,
    pub caller: Caller,
    pub request: Encoded,
}

impl Call {
    /// Runs the method's handler in this process.
    pub async fn run(self) -> Result<Reply, Status> {
        (self.method.handler)(self.caller, self.request).await?.held()
    }
}

pub(crate) type Handler =
    Box<dyn Fn(Caller, Encoded) -> BoxFuture<'static, Result<Reply, Status>> + Send + Sync>;

pub(crate) struct Method {
    /// Such as `Events/Read`.
    pub name: &'static str,
    /// Such as `/unskew.v1.Events/Read`.
    pub uri: Uri,
    pub descriptor: MethodDescriptor,
    pub routing: methods::Method,
    pub handler: Handler,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub pass: Arc<Pass>,
    pub from: Option<SocketAddr>,
    /// Another node has sent the call on, so it goes no further.
    pub is_forwarded: bool,
    /// When it stops waiting, if it has said.
    pub deadline: Option<Instant>,
}

impl Caller {
    pub fn grant(&self) -> &Grant {
        &self.pass.grant
    }

    pub fn actor(&self) -> Actor {
        Actor { pass: Some(self.pass.clone()), from: self.from }
    }

    pub fn may_read(&self, namespace: &str) -> bool {
        self.grant().allows(Right::Read, Scope::Namespace(namespace))
    }
}

pub(crate) enum Reply {
    Unary(Encoded),
    /// It is not polled after an error.
    Stream(BoxStream<'static, Result<Encoded, Status>>),
}

impl Reply {
    /// Counts a new answer against the task's work, once for all who will share it.
    pub fn held(self) -> Result<Self, Status> {
        let Self::Unary(Encoded { frame }) = self else { return Ok(self) };
        Ok(Self::Unary(Encoded { frame: answer::hold(Work::current().as_ref(), frame)? }))
    }
}

pub(crate) struct Served {
    pub reply: Reply,
    /// What a protocol makes of the reply counts against it.
    pub work: Option<Work>,
}

/// A protobuf message behind gRPC's prefix, so that it can be sent to a caller or a peer as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoded {
    pub frame: Bytes,
}

impl Encoded {
    /// A flag that says whether the message is compressed, and its length.
    pub const PREFIX_BYTES: usize = 5;

    pub fn of(message: &impl Message) -> Self {
        let mut frame = Self::prefix(message.encoded_len());
        message.encode_raw(&mut frame);
        Self { frame: frame.into() }
    }

    pub fn copy_of(message: &[u8]) -> Self {
        let mut frame = Self::prefix(message.len());
        frame.extend_from_slice(message);
        Self { frame: frame.into() }
    }

    /// With room for the message.
    fn prefix(length: usize) -> Vec<u8> {
        let mut frame = Vec::with_capacity(Self::PREFIX_BYTES + length);
        frame.put_u8(0);
        frame.put_u32(length as u32);
        frame
    }

    pub fn message(&self) -> Bytes {
        self.frame.slice(Self::PREFIX_BYTES..)
    }

    /// As a request. Its fields of bytes share this buffer.
    pub fn decode<M: Message + Default>(&self) -> Result<M, Status> {
        M::decode(self.message()).map_err(undecodable)
    }
}

#[cfg(test)]
mod tests {
    use tonic::Code;
    use unskew_proto::v1;

    use super::*;

    #[test]
    fn a_request_that_cannot_be_decoded_is_the_callers_fault() {
        let not = |inner| v1::Filter { condition: Some(v1::filter::Condition::Not(Box::new(inner))) };
        let deep = (0..200).fold(v1::Filter::default(), |inner, _| not(inner));
        for (request, named) in [(Encoded::of(&deep), "nesting"), (Encoded::copy_of(b"\x0a\x09"), "decode")] {
            let status = request.decode::<v1::Filter>().unwrap_err();
            assert!(status.code() == Code::InvalidArgument && status.message().contains(named), "{status}");
        }
    }
}
