//! The server over real sockets: beside `redis-server`, under bad input, and with the real clients.

#![expect(clippy::unwrap_used, reason = "all of this is tests")]

mod atomicity;
mod bad_input;
mod behaviour;
mod client;
mod clients;
mod differential;
mod generate;
mod servers;
