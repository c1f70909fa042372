//! The table of the methods that a port serves.
//!
//! A handler is an async function from one message to another. Only the few lines that decode its request and encode
//! its reply are compiled for each method. All else on a request's path sees one type of handler.

use std::any::type_name;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt};
use prost::Message;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use unskew_base::{Error, ErrorKind, Result};

use crate::call::{Caller, Encoded, Handler, Method, Reply};
use crate::status::status;

const PREFIX: &str = "/unskew.v1.";

/// Handlers by the names of their methods, on their way into [`Methods`].
#[derive(Default)]
pub(crate) struct Handlers(Vec<Registration>);

struct Registration {
    name: &'static str,
    /// The Rust types of the request and the reply.
    types: [&'static str; 2],
    is_stream: bool,
    handler: Handler,
}

impl Handlers {
    /// `handler` gets `state` with each request.
    pub fn unary<S, Q, A, F>(&mut self, name: &'static str, state: &Arc<S>, handler: fn(Arc<S>, Q) -> F)
    where
        S: Send + Sync + 'static,
        Q: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let state = state.clone();
        self.add_unary(name, move |_, request| handler(state.clone(), request));
    }

    /// For a method whose answer depends on who asks. It must not be one whose callers share their answers.
    pub fn unary_with_caller<S, Q, A, F>(
        &mut self,
        name: &'static str,
        state: &Arc<S>,
        handler: fn(Arc<S>, Caller, Q) -> F,
    ) where
        S: Send + Sync + 'static,
        Q: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let state = state.clone();
        self.add_unary(name, move |caller, request| handler(state.clone(), caller, request));
    }

    pub fn stream<S, Q, A, F, R>(&mut self, name: &'static str, state: &Arc<S>, handler: fn(Arc<S>, Q) -> F)
    where
        S: Send + Sync + 'static,
        Q: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
        R: Stream<Item = Result<A>> + Send + 'static,
    {
        let state = state.clone();
        let encode = |answer: Result<A>| answer.map(|answer| Encoded::of(&answer)).map_err(status);
        let reply = move |answers: Result<R>| Ok(Reply::Stream(answers.map_err(status)?.map(encode).boxed()));
        let handler: Handler = Box::new(move |_, request| match request.decode() {
            Ok(request) => handler(state.clone(), request).map(reply).boxed(),
            Err(status) => std::future::ready(Err(status)).boxed(),
        });
        self.0.push(Registration {
            name,
            types: [type_name::<Q>(), type_name::<A>()],
            is_stream: true,
            handler,
        });
    }

    fn add_unary<Q, A, F>(
        &mut self,
        name: &'static str,
        handler: impl Fn(Caller, Q) -> F + Send + Sync + 'static,
    ) where
        Q: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let reply = |answer: Result<A>| Ok(Reply::Unary(Encoded::of(&answer.map_err(status)?)));
        let handler: Handler = Box::new(move |caller, request| match request.decode() {
            Ok(request) => handler(caller, request).map(reply).boxed(),
            Err(status) => std::future::ready(Err(status)).boxed(),
        });
        self.0.push(Registration {
            name,
            types: [type_name::<Q>(), type_name::<A>()],
            is_stream: false,
            handler,
        });
    }
}

impl Registration {
    fn fits(&self, descriptor: &MethodDescriptor) -> bool {
        let types = self.types.map(|name| name.rsplit("::").next().unwrap_or(name));
        types == [descriptor.input().name(), descriptor.output().name()]
            && self.is_stream == descriptor.is_server_streaming()
    }
}

/// Sorted by name.
pub(crate) struct Methods(Vec<Arc<Method>>);

impl Methods {
    /// The methods of `services`, such as `unskew.v1.Events`. Fails unless each has its handler.
    pub fn new(services: &[&str], Handlers(mut handlers): Handlers) -> Result<Self> {
        let pool = DescriptorPool::decode(unskew_proto::FILE_DESCRIPTOR_SET).map_err(internal)?;
        let mut methods = Vec::new();
        for service in pool.services().filter(|service| services.contains(&service.full_name())) {
            for descriptor in service.methods() {
                let name = format!("{}/{}", service.name(), descriptor.name());
                let at = handlers.iter().position(|registration| registration.name == name);
                let at = at.ok_or_else(|| internal(format!("{name} has no handler")))?;
                methods.push(Arc::new(method(handlers.swap_remove(at), descriptor)?));
            }
        }
        methods.sort_by_key(|method| method.name);
        Ok(Self(methods))
    }

    pub fn find(&self, path: &str) -> Option<&Arc<Method>> {
        let name = path.strip_prefix(PREFIX)?;
        self.0.binary_search_by_key(&name, |method| method.name).ok().map(|at| &self.0[at])
    }
}

fn method(registration: Registration, descriptor: MethodDescriptor) -> Result<Method> {
    debug_assert!(registration.fits(&descriptor), "{} is defined with other types", registration.name);
    let Registration { name, handler, .. } = registration;
    let path = format!("{PREFIX}{name}");
    let routing = unskew_proto::methods::Method::of(&path);
    Ok(Method { name, uri: path.parse().map_err(internal)?, descriptor, routing, handler })
}

fn internal(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, problem)
}
