//! The Redis protocol, RESP2 and RESP3, as a translator over `unskew-sets`. It stores nothing itself.
//!
//! [`serve`] gives each client a `connection`, which takes bytes from its `socket`, has `parse` turn them into requests
//! and finds each in the table of `commands`. They run against a `database`: `atomic` runs any number at one
//! moment, and `pipeline` uses that to run neighbours together.
//! `reply` encodes the answers, and `members` streams those that may be of any size. `admission` passes them
//! through the node's gate.

mod admission;
mod arguments;
mod atomic;
mod audit;
mod commands;
mod config;
mod connection;
mod cursors;
mod database;
mod failure;
mod float;
mod glob;
mod inline;
pub mod limits;
mod members;
mod parse;
mod pipeline;
mod reply;
mod server;
mod socket;
mod transaction;
mod watch;

pub use config::{Config, Observer};
pub use server::serve;
