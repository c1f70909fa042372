//! A proxy for the CQL protocol, versions 4 and 5. It writes nothing to the database and caches no answer.
//!
//! [`wire`] reads and writes messages, and `transport` moves them over sockets. [`relay`] gives each client connection
//! one connection to a database node, so logins, `USE` and permissions stay the database's business. It leaves to
//! `topology` the tables and events that tell a driver of addresses.
//!
//! Every other `QUERY`, `PREPARE`, `EXECUTE` and `BATCH` of a client that has logged in is handed to a [`Layer`] as a
//! [`Call`]. The layer owns the call and ends it in one of three ways:
//!
//! - [`Call::forward`] passes it through.
//! - [`Call::forward_then`] passes it through, and shows the layer the answer first.
//! - [`Call::answer`] gives any answer, at any time and from any task. The same [`wire::Envelope`] may answer many
//!   calls of one protocol version: each connection applies its own stream id, compression and checksums.
//!
//! While it holds a call, the layer may [`Call::send`] requests of its own on the caller's connection. They run in
//! the call's [`Context`], because a `USE` or a login waits for every call and every request before it.
//!
//! [`protect`] is the layer of `unskew proxy`. It learns each request's partitions from [`statements`], and counts them in
//! [`partitions`].

pub mod partitions;
pub mod protect;
mod query;
pub mod relay;
mod rescue;
pub mod statements;
#[cfg(test)]
mod testing;
mod topology;
mod transport;
pub mod wire;

pub use relay::{Call, Connection, Context, Layer, Lost, PassThrough, Relay, Role};
