//! What a layer above the relay sees of a connection.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use tokio::sync::oneshot;

use super::kinds::Duty;
use super::link::{Link, Waiter, weight};
use crate::wire::{Envelope, Version, code};

/// Decides what becomes of each statement.
pub trait Layer: Send + Sync + 'static {
    /// Runs on the connection's task, in the order of its requests, so it must not block. To wait, move the call to a
    /// task of your own.
    fn call(self: Arc<Self>, call: Call);

    /// A client has logged in. It is told so once the future ends, and can send no statement before that.
    fn connected(self: Arc<Self>, _: Connection) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

/// The layer that does nothing.
pub struct PassThrough;

impl Layer for PassThrough {
    fn call(self: Arc<Self>, call: Call) {
        call.forward();
    }
}

/// All that a connection adds to the meaning of a request. In equal contexts, equal requests have equal answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub node: SocketAddr,
    pub version: Version,
    pub role: Role,
    /// As the database spelled it in its answer to `USE`.
    pub keyspace: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The database asked for no login.
    Anonymous,
    /// The database accepted this name's password.
    Named(Arc<str>),
    /// A login that the proxy cannot read. The number is the connection's, so it equals no other's role.
    Opaque(u64),
}

/// A request got no answer, because its connection closed or that connection's client has stopped reading. It may have
/// run. Send it on another caller's connection, or [`Call::forward`] the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection that carried the request is gone")]
pub struct Lost;

/// A client's connection to the database, for requests that name their keyspace. It does not keep it open.
#[derive(Clone)]
pub struct Connection {
    link: Weak<Link>,
    pub version: Version,
}

impl Connection {
    pub(super) fn new(link: &Arc<Link>, version: Version) -> Self {
        Self { link: Arc::downgrade(link), version }
    }

    pub fn is_closed(&self) -> bool {
        self.link.upgrade().is_none_or(|link| link.read(|state| state.hung_up))
    }

    /// Sends the request at once, under a stream id of its own. Dropping the future discards the answer.
    pub fn send(&self, request: Envelope) -> impl Future<Output = Result<Envelope, Lost>> + Send + use<> {
        let (sender, receiver) = oneshot::channel();
        if let Some(link) = self.link.upgrade() {
            link.send(request, Waiter::Layer(sender));
        }
        async { receiver.await.map_err(|_| Lost) }
    }
}

/// A client's request that is not answered yet. If it is dropped, the client gets a server error.
pub struct Call {
    pub(crate) link: Arc<Link>,
    pub(super) duty: Option<Duty>,
    /// Gets a copy of the answer.
    pub(super) witness: Option<oneshot::Sender<Envelope>>,
    context: Arc<Context>,
    request: Envelope,
    answered: bool,
}

impl Call {
    pub(super) fn new(link: Arc<Link>, context: Arc<Context>, request: Envelope) -> Self {
        link.open_call(weight(&request));
        Self { link, duty: None, witness: None, context, request, answered: false }
    }

    pub fn request(&self) -> &Envelope {
        &self.request
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Whether the connection is ending, and can carry no more requests.
    pub fn is_closed(&self) -> bool {
        self.link.read(|state| state.hung_up)
    }

    /// Sends the request to the database, and its answer to the client.
    pub fn forward(self) {
        self.link.clone().send(self.request.clone(), Waiter::Client(self));
    }

    /// Sends the request to the database, and gives `then` the call and the answer. `then` runs on the connection's
    /// task. If the connection closes first, it is dropped without being run.
    pub fn forward_then(self, then: impl FnOnce(Call, Envelope) + Send + 'static) {
        self.link.clone().send(self.request.clone(), Waiter::Callback(self, Box::new(then)));
    }

    pub fn connection(&self) -> Connection {
        Connection::new(&self.link, self.context.version)
    }

    /// Sends any request on the caller's connection, where it runs in the call's context.
    pub fn send(&self, request: Envelope) -> impl Future<Output = Result<Envelope, Lost>> + Send + use<> {
        self.connection().send(request)
    }

    /// Never waits.
    pub fn answer(mut self, answer: Envelope) {
        match self.duty.take() {
            Some(duty) => duty.perform(self, answer),
            None => self.finish(Some(answer)),
        }
    }

    /// Answers with an error whose [`code`] has no details.
    pub fn refuse(self, code: i32, message: &str) {
        let error = Envelope::error(self.request.version, code, message);
        self.answer(error);
    }

    fn finish(&mut self, answer: Option<Envelope>) {
        self.answered = true;
        if let (Some(witness), Some(answer)) = (self.witness.take(), &answer) {
            drop(witness.send(answer.clone()));
        }
        let answer = answer.map(|answer| Envelope { stream: self.request.stream, ..answer });
        self.link.end_call(weight(&self.request), answer);
    }
}

/// If the database has closed the connection, the client sees it close too. A driver knows from that, and from no error,
/// that the request may have run.
impl Drop for Call {
    fn drop(&mut self) {
        if !self.answered {
            let error = Envelope::error(self.request.version, code::SERVER, "The proxy dropped the request");
            self.finish((!self.is_closed()).then_some(error));
        }
    }
}
