//! The front of unskew: gRPC, with reflection and health, and JSON, on one port; the Redis protocol on another.
//!
//! `front` sorts what arrives on the first port. `json` turns an HTTP request into the gRPC call of the same name, so the
//! two can never behave differently. Both pass through `router`, which asks the `guard`, forwards a call to one of its
//! `owners` by way of `peers`, and lets identical reads share an answer. `grpc` translates between messages and the calls
//! of the data crates, and decides nothing.

mod api;
mod config;
mod dashboard;
mod front;
mod guard;
mod gzip;
mod json;
mod kafka;
mod listener;
mod metrics;
mod node;
mod routing;
mod server;
mod slow_reads;

pub use api::plan;
pub use config::Config;
pub use guard::Security;
pub use json::restore_bounds;
pub use server::Server;

/// The largest request, in either encoding.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
