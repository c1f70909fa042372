//! The front of unskew: gRPC, with reflection and health, and JSON, on one port.
//!
//! `grpc` translates between messages and the calls of the data crates, and decides nothing. `json` turns an HTTP
//! request into the gRPC call of the same name, so the two can never behave differently.

mod grpc;
mod json;
mod routes;
mod server;

pub use grpc::plan;
pub use server::{Config, Server};

/// The largest request, in either encoding.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
