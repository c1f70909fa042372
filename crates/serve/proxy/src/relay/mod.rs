//! Passes messages between each client and its database node.
//!
//! `server` accepts clients, and `nodes` finds each a node. A `session` is one task with both sockets. It reads
//! `requests`, of which `handshake` sees those that open a connection, and `kinds` tells apart the statements that the
//! relay must know of. Each becomes a `call`. The `link` holds the queues between the task and whoever has its calls.
//!
//! Compression ends at the proxy, and the relay gives out its own stream ids towards the database. So one answer can
//! go to any number of clients, and a connection can carry requests for others.

mod call;
mod config;
pub(crate) mod handshake;
mod kinds;
mod link;
mod nodes;
mod requests;
mod server;
mod session;
#[cfg(test)]
mod tests;

pub use call::{Call, Connection, Context, Layer, Lost, PassThrough, Role};
pub use config::{Config, Mode, Sidecar, UpstreamTls};
pub(crate) use link::Link;
#[cfg(test)]
pub(crate) use nodes::Socket;
pub use server::Relay;
pub(crate) use session::within;
