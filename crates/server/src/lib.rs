//! The front of unskew: gRPC, with reflection and health, and JSON, on one port; the Redis protocol on another.
//!
//! `grpc` translates between messages and the calls of the data crates, and decides nothing. `json` turns an HTTP
//! request into the gRPC call of the same name, so the two can never behave differently. Both pass through `router`, which
//! forwards a call to an owner by way of `peers`, and lets identical reads share an answer. It asks the `guard` first.

mod config;
mod grpc;
mod guard;
mod json;
mod kafka;
mod listener;
mod metrics;
mod node;
mod peers;
mod router;
mod routes;
mod server;
mod slow_reads;

pub use config::Config;
pub use grpc::plan;
pub use guard::Security;
pub use server::Server;

/// The largest request, in either encoding.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
